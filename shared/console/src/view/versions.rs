//! Displays the versions of a definition, and what changed between two of them.

use std::sync::Arc;

use remit_base::{Error, Result, Time};
use remit_repository::{Page, State, Version};
use serde::Serialize;

use crate::view::diff::{DiffLine, diff_lines};
use crate::view::person::Person;

/// The most lines of a diff on one page. Even after HTML escaping, they fit in a Lambda response.
const MAX_DIFF_LINES: usize = 5000;

/// One version of a definition in full, beside a page of its history.
pub struct Versions {
    /// The number of the version that is shown.
    pub selected: u64,
    /// Its definition.
    pub yaml: String,
    pub diff: Option<VersionDiff>,
    pub history: Vec<VersionRow>,
}

/// The changes from another version to the selected one.
pub struct VersionDiff {
    pub from_version: u64,
    pub lines: Vec<DiffLine>,
    pub is_truncated: bool,
}

/// One row of a definition's history.
pub struct VersionRow {
    pub number: u64,
    pub state: &'static str,
    pub author: Person,
    pub at: Time,
}

impl Versions {
    /// Displays `selected`, compared with `against`. `name_of` gives a state the name that people know
    /// it by for this kind of definition.
    pub fn new<T: Serialize>(
        selected: &Version<T>,
        against: Option<&Version<T>>,
        history: Page<Arc<Version<T>>>,
        name_of: fn(State) -> &'static str,
    ) -> Result<Self> {
        // The state is in a comment, so that a diff shows it too.
        let as_yaml = |version: &Version<T>| {
            let definition = serde_saphyr::to_string(&serde_json::json!(version.definition));
            let definition = definition.map_err(Error::internal)?;
            Ok::<_, Error>(format!("# {}\n{definition}", name_of(version.state)))
        };
        let yaml = as_yaml(selected)?;
        let mut diff = None;
        if let Some(against) = against {
            let mut lines = diff_lines(&as_yaml(against)?, &yaml);
            let is_truncated = lines.len() > MAX_DIFF_LINES;
            lines.truncate(MAX_DIFF_LINES);
            diff = Some(VersionDiff {
                from_version: against.number,
                lines,
                is_truncated,
            });
        }
        let row = |(_, version): (String, Arc<Version<T>>)| VersionRow {
            number: version.number,
            state: name_of(version.state),
            author: Person::author_of(&version),
            at: version.at,
        };
        Ok(Self {
            selected: selected.number,
            yaml,
            diff,
            history: history.nodes.into_iter().map(row).collect(),
        })
    }
}
