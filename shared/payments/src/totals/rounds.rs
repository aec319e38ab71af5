//! The roll-up's record of its rounds. Changing a type here changes the stored format.

use remit_base::{Code, Error, Result, Time};
use remit_store::{Key, Write};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Payments;

const ROUNDS: &str = "totals#rounds";

/// How far the roll-up has got. Each round replaces it, so of two rivals only one commits.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Head {
    /// The number of the last round, counted from 1.
    pub round: u64,
    /// The number of the last round whose changes are known to be deleted.
    pub cleared: u64,
    #[serde(skip)]
    revision: u64,
}

/// What one round did. It is kept for as long as a report could need it.
#[derive(Serialize, Deserialize)]
pub(super) struct Round {
    pub number: u64,
    pub at: Time,
    /// The names of the changes that it added to the totals.
    pub absorbed: Vec<String>,
    /// The days that those belong to.
    pub days: Vec<Time>,
    /// The sheets that it merged into new ones.
    pub replaced: Vec<Uuid>,
}

impl Head {
    fn key() -> Key {
        Key::new("totals#head", "head")
    }

    /// Returns the write that stores the head, unless a rival has changed it since it was read.
    pub fn write(&mut self) -> Result<Write> {
        let write = Write::replace(Self::key(), self.revision, self)?;
        self.revision += 1;
        Ok(write)
    }
}

impl Round {
    pub fn key(number: u64) -> Key {
        Key::numbered(ROUNDS, number)
    }
}

impl Payments {
    pub(super) async fn head(&self) -> Result<Head> {
        let items = self.store.read([Head::key()]).await?;
        let found = items.get_with_revision::<Head>(&Head::key())?;
        let head = found.map(|(head, revision)| Head { revision, ..head });
        Ok(head.unwrap_or_default())
    }

    /// Reads the rounds after one number and up to another. Returns `None` if one is not there.
    pub(super) async fn rounds(&self, after: u64, through: u64) -> Result<Option<Vec<Round>>> {
        let keys: Vec<Key> = (after + 1..=through).map(Round::key).collect();
        let items = self.store.read(keys.clone()).await?;
        keys.iter().map(|key| items.get(key)).collect()
    }

    /// Reads the oldest round that is still kept.
    pub(super) async fn oldest_round(&self) -> Result<Option<Round>> {
        Ok(self.store.entries(ROUNDS, 0, 1).await?.pop())
    }
}

/// Makes the error for a round of which only a part could be read.
pub(super) fn partly_visible() -> Error {
    Error::new(Code::Unavailable, "the totals are being rewritten").hint("Try again shortly.")
}
