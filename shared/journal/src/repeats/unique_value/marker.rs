//! The item that says which step has a `uniqueBy` value, and each write that changes it.
//!
//! A value's marker is under its digest, where release 0.1.0 stored it. A digest can be guessed, so
//! an erasure moves the marker under an HMAC.

use remit_base::{Result, json, limits};
use remit_payments::{Payment, PaymentStatus};
use remit_store::{Commit, DeploymentKey, Key, Write};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::spellings::Spellings;
use crate::{ExecutionId, Journals, StepReference};

/// What a marker holds: the step that has the value. The step gives the value up only if its write is
/// known not to have happened.
#[derive(Serialize, Deserialize)]
pub(super) struct Holder {
    pub execution: ExecutionId,
    pub step: usize,
    pub input_digest: String,
}

impl Holder {
    pub fn reference(&self) -> StepReference {
        (self.execution, self.step)
    }
}

/// What a step needs to take a value that was found to be free.
pub struct UniqueClaim {
    pub(super) key: Key,
    pub(super) erased_key: Key,
    pub(super) spellings: Spellings,
    pub(super) input_digest: String,
}

impl UniqueClaim {
    /// Returns the key of the value's marker.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// Returns the writes that give the value to a step. They fail if a rival has taken any spelling
    /// of it since it was found to be free.
    pub fn writes(&self, (execution, step): StepReference) -> Result<[Write; 3]> {
        let holder = Holder {
            execution,
            step,
            input_digest: self.input_digest.clone(),
        };
        Ok([
            Write::create(self.key.clone(), &holder)?,
            Write::require_absent(self.erased_key.clone()),
            self.spellings.claim(&self.erased_key, (execution, step))?,
        ])
    }
}

/// Returns the write by which a payment that had failed holds its `uniqueBy` value again. Another
/// write may have taken the value meanwhile, so this is an item of its own, after the usual one.
pub fn hold_unique_value_again(key: &Key, payment: &Payment, input: &Value) -> Result<Write> {
    let holder = Holder {
        execution: payment.execution,
        step: payment.step,
        input_digest: json::digest(input),
    };
    Write::put(key.suffixed(payment.id), &holder)
}

/// Does what [`hold_unique_value_again`] does, for a payment that has been erased.
pub fn hold_erased_value_again(erased_key: &Key, payment: &Payment) -> Result<Write> {
    Write::put(erased_key.clone(), &payment.execution)
}

/// Returns the write by which a payment gives up its `uniqueBy` value. `payment` is as it was before
/// it failed.
pub fn release_unique_value(key: &Key, payment: &Payment) -> Write {
    let has_failed_before = payment
        .history
        .iter()
        .any(|change| change.status == PaymentStatus::Failed);
    Write::delete(if has_failed_before {
        key.suffixed(payment.id)
    } else {
        key.clone()
    })
}

impl Journals {
    /// Moves the marker of a step's `uniqueBy` value under an HMAC, if the step still holds the value.
    /// Returns the key that has that HMAC, which a failed payment needs if it was made after all.
    pub async fn erase_unique_value(
        &self,
        key: &Key,
        (execution, step): StepReference,
    ) -> Result<Key> {
        let erased_key = erased_key(key, &self.store.deployment_key().await?);
        for item in self.store.items_from(key, usize::MAX).await? {
            let holder: Holder = item.value()?;
            if holder.reference() == (execution, step) {
                let commit = Commit::of(Write::put(erased_key.clone(), &execution)?)
                    .with([Write::delete_revision(item.key().clone(), item.revision()?)]);
                self.store.commit(&commit, limits::COMMIT_TIME).await?;
            }
        }
        Ok(erased_key)
    }
}

/// Returns where the marker under `key` goes when its write is erased.
pub(super) fn erased_key(key: &Key, secret: &DeploymentKey) -> Key {
    let digest = secret.digest(&json!(["unique", key.partition()]));
    Key::new(format!("unique#erased#{digest}"), "unique")
}
