//! How far the executions of release 0.1.0 have been given their payments.

use remit_base::{Result, Time};
use remit_store::{Key, Write};
use serde::{Deserialize, Serialize};

use crate::Payments;

/// The progress of the migration. It goes through every execution twice, since functions of the old
/// release may still be running while an upgrade is deployed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Migration {
    /// The last position on the list of executions that this pass has dealt with.
    pub reached: Option<String>,
    /// When the first pass ended. From then on, payments can be read.
    pub first_pass_ended: Option<Time>,
    pub is_done: bool,
    #[serde(skip)]
    revision: u64,
}

fn key() -> Key {
    Key::new("migration#payments", "migration")
}

impl Payments {
    /// Reads the migration's progress. There is none before it has begun.
    pub async fn migration(&self) -> Result<Option<Migration>> {
        let items = self.store.read([key()]).await?;
        let found = items.get_with_revision::<Migration>(&key())?;
        Ok(found.map(|(migration, revision)| Migration {
            revision,
            ..migration
        }))
    }

    /// Stores the migration's progress. Returns `false` if another worker has moved it on.
    pub async fn save_migration(&self, migration: &mut Migration) -> Result<bool> {
        let write = Write::replace(key(), migration.revision, migration)?;
        migration.revision += 1;
        self.commit(vec![write]).await
    }
}
