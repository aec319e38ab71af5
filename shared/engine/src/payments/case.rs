//! Reads all that is needed to judge an answer about an outside write.

use std::sync::Arc;

use remit_authority::resource;
use remit_base::{Code, Error, Result};
use remit_connections::{Connection, Judgement, Lookup, Operation};
use remit_journal::{Execution, Step};
use remit_payments::{Payment, PaymentId, ProviderId, Replaces};
use remit_repository::{State, Version};
use serde_json::Value;

use crate::Engine;

/// An outside write, with the definition that judges answers to it.
#[derive(Clone)]
pub(crate) struct SentWrite {
    /// The latest version of its connection, so that a faulty predicate can be mended and a lookup
    /// added. If that no longer has the operation, it is the version that sent the write.
    pub connection: Arc<Version<Connection>>,
    pub operation: Operation,
    pub input: Value,
    /// Whether `connection` is the latest version, and may be read through.
    is_usable: bool,
}

/// A payment that has been sent, as it was read and as it is being changed.
#[derive(Clone)]
pub(super) struct Case {
    pub payment: Payment,
    /// The payment as it is stored.
    pub before: Payment,
    pub replaces: Replaces,
    pub execution: Execution,
    pub step: Step,
    pub write: SentWrite,
}

impl SentWrite {
    /// Asks the operation's predicates about a later answer.
    pub fn judge(&self, answer: &Value) -> Judgement {
        self.connection
            .definition
            .judge_later(&self.operation, &self.input, answer)
    }

    /// Returns the operation's lookup, if it has one that can be made now.
    pub fn lookup(&self) -> Option<&Lookup> {
        self.operation.lookup.as_ref().filter(|_| self.is_usable)
    }
}

impl Engine {
    /// Reads a payment that was sent to an outside system. Returns `None` for any other.
    pub(super) async fn case(&self, id: PaymentId) -> Result<Option<Case>> {
        let storage = self.storage();
        let Some(stored) = storage.payments.stored(id).await? else {
            return Ok(None);
        };
        let payment = stored.payment;
        let execution = storage
            .journals
            .referenced_execution(payment.execution)
            .await?;
        let step = execution
            .as_ref()
            .and_then(|execution| execution.step(payment.step))
            .cloned();
        // A plain read can see the payment a moment before the entry that committed with it.
        let found = execution
            .zip(step)
            .filter(|(_, step)| payment.is_open || !step.is_open());
        let (execution, step) =
            found.ok_or_else(|| Error::new(Code::Unavailable, "the payment is being recorded"))?;
        if step.dispatch.is_none() {
            return Ok(None);
        }
        let document = storage.journals.payload(&execution, &step.document).await?;
        Ok(Some(Case {
            write: self.sent_write(&step, document).await?,
            before: payment.clone(),
            replaces: stored.replaces,
            payment,
            execution,
            step,
        }))
    }

    /// Reads the definition of a dispatched step's operation. `document` is the step's.
    pub(crate) async fn sent_write(&self, step: &Step, mut document: Value) -> Result<SentWrite> {
        let missing = || Error::internal("the operation of an outside write is missing");
        let (name, operation) = resource::operation_in(&step.resource).ok_or_else(missing)?;
        let registry = &self.storage().registry;
        let latest = registry.definition_to_use::<Connection>(name).await?;
        let latest = latest.filter(|latest| latest.definition.operations.contains_key(operation));
        let is_usable = latest
            .as_ref()
            .is_some_and(|latest| latest.state == State::Active);
        let connection = match latest {
            Some(latest) => Some(latest),
            None => {
                registry
                    .pinned_version(name, step.dispatch()?.version)
                    .await?
            }
        };
        let connection = connection.ok_or_else(missing)?;
        Ok(SentWrite {
            operation: connection
                .definition
                .operations
                .get(operation)
                .ok_or_else(missing)?
                .clone(),
            input: document["input"].take(),
            connection,
            is_usable,
        })
    }

    /// Identifies an object at a write's provider.
    pub(super) async fn provider_id(&self, write: &SentWrite, value: String) -> Result<ProviderId> {
        let key = self.storage().payments.deployment_key().await?;
        Ok(ProviderId::new(&key, write.connection.name(), value))
    }
}
