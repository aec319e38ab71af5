//! The table that sets a replay's steps beside those of the original execution.

use remit_base::Result;
use remit_engine::{ComparedStep, Difference, Viewer};
use remit_journal::{Execution, Outcome};

use crate::view::values;

/// One step as the original and the replay each took it.
pub struct ComparisonRow {
    pub difference: Difference,
    /// The formatted amount of money in the original's step, or the empty string.
    pub original_amount: String,
    /// The formatted amount of money in the replay's step, or the empty string.
    pub replayed_amount: String,
}

impl ComparisonRow {
    /// Reports whether the original's step started other work. A replay does not run that work, so
    /// it cannot tell what would differ there.
    pub fn has_started_work(&self) -> bool {
        let original = self.difference.original.as_ref();
        original.is_some_and(|compared| matches!(compared.step.outcome, Outcome::Started(_)))
    }
}

/// Loads the table's rows, or returns `None` if the execution has no original to compare with.
pub async fn load(viewer: &Viewer, replay: &Execution) -> Result<Option<Vec<ComparisonRow>>> {
    let Some(differences) = viewer.compare(replay).await? else {
        return Ok(None);
    };
    let mut rows = Vec::new();
    for difference in differences {
        rows.push(ComparisonRow {
            original_amount: amount(viewer, difference.original.as_ref()).await?,
            replayed_amount: amount(viewer, difference.replayed.as_ref()).await?,
            difference,
        });
    }
    Ok(Some(rows))
}

async fn amount(viewer: &Viewer, compared: Option<&ComparedStep>) -> Result<String> {
    match compared {
        Some(compared) => values::step_amount(viewer, &compared.of, &compared.step).await,
        None => Ok(String::new()),
    }
}
