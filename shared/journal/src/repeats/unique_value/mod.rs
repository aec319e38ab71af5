//! `uniqueBy`: at most one outside write for each value, whoever asks for it.
//!
//! This module finds the write that has a value. `marker.rs` takes a value and gives it up, and
//! `spellings.rs` covers the value's other spellings.

mod marker;
mod spellings;

use std::iter::once;

use futures::future::join_all;
use marker::{Holder, erased_key};
pub use marker::{
    UniqueClaim, hold_erased_value_again, hold_unique_value_again, release_unique_value,
};
use remit_authority::Formula;
use remit_base::{Code, Error, Result, json, text};
use remit_payments::{PaymentId, PaymentStatus};
use remit_store::{DeploymentKey, Key, Write};
use serde_json::{Value, json};
use spellings::Spellings;

use super::Wait;
use super::polling::delays;
use crate::{ExecutionId, Journals, Outcome, StepReference};

const DO_NOT_RETRY: &str = "Nothing was sent this time. Do not try again with another value.";

/// What an operation says about its `uniqueBy`, now and before.
pub struct UniqueRule<'a> {
    pub formula: &'a Formula,
    /// The expressions that `uniqueBy` was in earlier versions.
    pub earlier_formulas: &'a [Formula],
    /// The resource among whose writes a value is unique.
    pub scope: String,
    /// The other resources under which the operation has taken values.
    pub earlier_scopes: Vec<String>,
    /// Whether another spelling of a value is another value.
    pub has_exact_spelling: bool,
}

/// The `uniqueBy` value of one write.
pub struct UniqueValue {
    value: String,
    input_digest: String,
    has_exact_spelling: bool,
    /// Where the value is taken.
    place: Place,
    /// Where an earlier write may have taken it, under another scope or another expression.
    earlier_places: Vec<Place>,
}

/// The keys of the items that say whether a value is taken in one scope.
struct Place {
    /// The marker of the value as it is spelt.
    key: Key,
    /// Where that marker is if the write that has the value is erased.
    erased_key: Key,
    spellings_key: Key,
    /// The present expression, if the value is from an earlier one. It may tell the write that is
    /// found here from this one.
    judge: Option<Box<Formula>>,
}

impl Place {
    fn new(scope: &str, value: &str, secret: &DeploymentKey) -> Self {
        let digest = json::digest(&json!([scope, value]));
        let key = Key::new(format!("unique#{digest}"), "unique");
        Self {
            erased_key: erased_key(&key, secret),
            key,
            spellings_key: Spellings::key(scope, value, secret),
            judge: None,
        }
    }
}

/// Whether a write has a `uniqueBy` value.
pub enum Availability {
    /// This write has it.
    Taken(EarlierWrite),
    /// None has it. Nothing is reserved until the claim's writes have committed.
    Free(Box<UniqueClaim>),
}

/// The write that has a `uniqueBy` value.
pub struct EarlierWrite {
    /// The execution that made it.
    pub execution: ExecutionId,
    pub result: Value,
    /// Its payment, if later answers can change that.
    pub followed_payment: Option<PaymentId>,
}

impl UniqueValue {
    /// Works out the markers for a write whose input has this value under the rule.
    pub fn new(rule: &UniqueRule<'_>, value: &str, input: &Value, secret: &DeploymentKey) -> Self {
        let scopes = rule.earlier_scopes.iter();
        let mut earlier_places = Vec::from_iter(scopes.map(|it| Place::new(it, value, secret)));
        for formula in rule.earlier_formulas {
            let Some(earlier) = formula.key(input).ok().filter(|it| it != value) else {
                continue;
            };
            for scope in once(&rule.scope).chain(&rule.earlier_scopes) {
                earlier_places.push(Place {
                    judge: Some(Box::new(rule.formula.clone())),
                    ..Place::new(scope, &earlier, secret)
                });
            }
        }
        Self {
            value: value.to_owned(),
            input_digest: json::digest(input),
            has_exact_spelling: rule.has_exact_spelling,
            place: Place::new(&rule.scope, value, secret),
            earlier_places,
        }
    }

    /// Returns what the value has in common with every other that counts as the same.
    pub fn identity(&self) -> String {
        self.identity_of(&self.value)
    }

    fn identity_of(&self, value: &str) -> String {
        if self.has_exact_spelling {
            return value.to_owned();
        }
        text::canonical_id(value)
    }

    /// Returns the write by which a step of release 0.1.0, which has the value as it is spelt, takes
    /// its other spellings too.
    pub async fn claim_spellings(&self, step: StepReference, journals: &Journals) -> Result<Write> {
        let key = &self.place.spellings_key;
        let items = journals.store.read([key.clone()]).await?;
        Spellings::among(&items, key)?.claim(&self.place.erased_key, step)
    }

    /// Finds the write that has this value, if one does. It is an error if that write had another
    /// input, or if its outcome is still not known after the wait.
    pub async fn look_up(&self, journals: &Journals, wait: Wait) -> Result<Availability> {
        let earlier_places = self.earlier_places.iter();
        let (here, elsewhere) = futures::join!(
            self.look_at(&self.place, journals, wait),
            join_all(earlier_places.map(|place| self.look_at(place, journals, wait)))
        );
        // A value is only ever taken in its present place, so the other places' claims are dropped.
        let here = here?;
        if matches!(here, Availability::Free(_)) {
            for found in elsewhere {
                if let taken @ Availability::Taken(_) = found? {
                    return Ok(taken);
                }
            }
        }
        Ok(here)
    }

    /// Does what [`Self::look_up`] does, for one place.
    async fn look_at(
        &self,
        place: &Place,
        journals: &Journals,
        wait: Wait,
    ) -> Result<Availability> {
        let mut delays = delays();
        loop {
            let keys = [place.erased_key.clone(), place.spellings_key.clone()];
            let (holders, items) = futures::try_join!(
                journals.store.values_from::<Holder>(&place.key, 1),
                journals.store.read(keys)
            )?;
            if let Some(id) = items.get(&place.erased_key)? {
                return Err(made_and_erased(id));
            }
            if let Some(holder) = holders.first()
                && !self
                    .is_other_write(place, holder.reference(), journals)
                    .await?
            {
                if let Some(earlier) = self.write_of(holder, journals).await? {
                    return Ok(Availability::Taken(earlier));
                }
                match (wait, delays.next()) {
                    (Wait::Briefly, Some(delay)) => tokio::time::sleep(delay).await,
                    _ => return Err(unsettled(holder.execution)),
                }
                continue;
            }
            let spellings = Spellings::among(&items, &place.spellings_key)?;
            self.check_spellings(place, &spellings, journals).await?;
            return Ok(Availability::Free(Box::new(UniqueClaim {
                key: place.key.clone(),
                erased_key: place.erased_key.clone(),
                spellings,
                input_digest: self.input_digest.clone(),
            })));
        }
    }

    /// Fails if a write has another spelling of the value.
    async fn check_spellings(
        &self,
        place: &Place,
        spellings: &Spellings,
        journals: &Journals,
    ) -> Result<()> {
        if self.has_exact_spelling {
            return Ok(());
        }
        for holder in spellings.other_holders(&place.erased_key, journals).await? {
            if !self.is_other_write(place, holder, journals).await? {
                return Err(respelt(holder.0));
            }
        }
        Ok(())
    }

    /// Returns whether a step that was found under an earlier expression is known to have another
    /// value under the present one.
    async fn is_other_write(
        &self,
        place: &Place,
        (id, step): StepReference,
        journals: &Journals,
    ) -> Result<bool> {
        let Some(formula) = &place.judge else {
            return Ok(false);
        };
        let execution = journals.referenced_execution(id).await?;
        let step = execution.as_ref().and_then(|it| it.step(step));
        let Some((execution, step)) = execution.as_ref().zip(step) else {
            return Ok(false);
        };
        let document = journals.payload(execution, &step.document).await?;
        let value = formula.key(&document["input"]);
        Ok(value.is_ok_and(|value| self.identity_of(&value) != self.identity()))
    }

    /// Returns the holder's write. Nothing means that the marker has to be read again, as when the
    /// write is still being sent.
    async fn write_of(&self, holder: &Holder, journals: &Journals) -> Result<Option<EarlierWrite>> {
        let id = holder.execution;
        if holder.input_digest != self.input_digest {
            let message =
                format!("execution {id} made a write with this `uniqueBy` value and another input");
            return Err(Error::new(Code::IdempotencyConflict, message).hint(DO_NOT_RETRY));
        }
        let Some(execution) = journals.referenced_execution(id).await? else {
            return Ok(None);
        };
        let Some(step) = execution.step(holder.step) else {
            return Ok(None);
        };
        if step.is_erased() {
            return Err(made_and_erased(id));
        }

        let payment_id = PaymentId::of(id, holder.step);
        let stored = journals.payments.stored(payment_id).await?;
        let payment = stored.map(|it| it.payment).filter(|it| !it.is_open);
        let status = payment.as_ref().map(|payment| payment.status);
        let followed_payment = payment
            .as_ref()
            .filter(|payment| payment.details.provider_id.is_some())
            .map(|payment| payment.id);
        let later_result = payment.and_then(|payment| payment.follow_up.result);
        let result = match (status, later_result, &step.outcome) {
            (Some(PaymentStatus::Unknown), ..) | (.., Outcome::Unknown(_)) => {
                return Err(unsettled(id));
            }
            // It has just given up the value, as the next read will show.
            (Some(PaymentStatus::Failed), ..) => return Ok(None),
            (_, Some(result), _) => result,
            (.., Outcome::Wrote(result)) => journals.payload(&execution, result).await?,
            _ => return Ok(None),
        };
        Ok(Some(EarlierWrite {
            execution: id,
            result,
            followed_payment,
        }))
    }
}

fn respelt(id: ExecutionId) -> Error {
    let message =
        format!("execution {id} made a write with another spelling of this `uniqueBy` value");
    Error::new(Code::IdempotencyConflict, message).hint(DO_NOT_RETRY)
}

fn made_and_erased(id: ExecutionId) -> Error {
    let message = format!("execution {id} made a write with this `uniqueBy` value, and is erased");
    Error::new(Code::Erased, message).hint("Nothing was sent this time. Do not try another way.")
}

fn unsettled(id: ExecutionId) -> Error {
    let message = format!("execution {id} sent the same write, and its outcome is not known yet");
    Error::new(Code::Unsettled, message).hint("Do not try another way.")
}
