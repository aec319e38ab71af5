//! Keeps a `uniqueBy` value from being paid again in another spelling, such as `a-1` after `A-1`.
//!
//! All spellings of a value share one item, which names the last write that took each of them. The
//! item is never deleted. A write counts only while its own marker is there, so nothing has to change
//! the item when a payment fails, is made after all or is erased.

use remit_base::{Result, limits, text};
use remit_store::{DeploymentKey, Items, Key, Write};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{ExecutionId, Journals, StepReference};

/// The item that a value shares with its other spellings in one scope, as it was read.
pub(super) struct Spellings {
    key: Key,
    /// The item's revision, if it exists.
    revision: Option<u64>,
    /// The last write of each spelling, with the newest first.
    writes: Vec<LastWrite>,
}

/// The last write that took one spelling.
#[derive(Clone, Serialize, Deserialize)]
struct LastWrite {
    execution: ExecutionId,
    step: usize,
    /// Where that write's marker is once it is erased. This is an HMAC, as the item's own key is, and
    /// it tells the spelling from the others.
    erased_key: Key,
}

impl Spellings {
    /// Returns the key of the item.
    pub fn key(scope: &str, value: &str, secret: &DeploymentKey) -> Key {
        let digest = secret.digest(&json!(["spellings", scope, text::canonical_id(value)]));
        Key::new(format!("unique#spellings#{digest}"), "unique")
    }

    /// Takes the item from a read that asked for its key.
    pub fn among(items: &Items, key: &Key) -> Result<Self> {
        Ok(Self {
            key: key.clone(),
            revision: items.revision(key)?,
            writes: items.get(key)?.unwrap_or_default(),
        })
    }

    /// Returns the steps that have the value in another spelling than that with this `erased_key`.
    pub async fn other_holders(
        &self,
        erased_key: &Key,
        journals: &Journals,
    ) -> Result<Vec<StepReference>> {
        let mut holders = Vec::new();
        for write in self.others(erased_key) {
            if write.holds_its_value(journals).await? {
                holders.push((write.execution, write.step));
            }
        }
        Ok(holders)
    }

    /// Returns the write that names a step as the last of its spelling. It fails if a rival has
    /// changed the item since it was read.
    pub fn claim(&self, erased_key: &Key, (execution, step): StepReference) -> Result<Write> {
        let mut writes = vec![LastWrite {
            execution,
            step,
            erased_key: erased_key.clone(),
        }];
        writes.extend(self.others(erased_key).cloned());
        writes.truncate(limits::SPELLINGS);
        match self.revision {
            Some(revision) => Write::replace(self.key.clone(), revision, &writes),
            None => Write::create(self.key.clone(), &writes),
        }
    }

    fn others(&self, erased_key: &Key) -> impl Iterator<Item = &LastWrite> {
        let writes = self.writes.iter();
        writes.filter(move |write| write.erased_key != *erased_key)
    }
}

impl LastWrite {
    async fn holds_its_value(&self, journals: &Journals) -> Result<bool> {
        let execution = journals.referenced_execution(self.execution).await?;
        let step = execution.as_ref().and_then(|it| it.step(self.step));
        let marker = step.and_then(|step| step.dispatch.as_ref()?.unique.as_ref());
        if let Some(key) = marker
            && !journals.store.items_from(key, 1).await?.is_empty()
        {
            return Ok(true);
        }
        // An erasure may be moving the marker, so the place that it goes to is read second.
        Ok(journals.store.item(&self.erased_key).await?.is_some())
    }
}
