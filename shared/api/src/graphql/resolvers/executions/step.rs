//! An execution's steps with their decisions, and the comparison of a replay's steps with those of
//! its original.

use async_graphql::{Context, Object, SimpleObject};
use remit_base::{Result, Time};
use remit_engine::{ComparedStep, Difference};
use remit_journal::Execution;
use uuid::Uuid;

use crate::graphql::common::enums::{Operation, StepOutcome};
use crate::graphql::common::failure::Failure;
use crate::graphql::common::json::Json;
use crate::graphql::common::policy::{LayerVerdict, layer_verdicts};
use crate::graphql::common::state::{request_state, viewer};
use crate::graphql::resolvers::approvals::Review;
use crate::graphql::resolvers::payments::Payment;

/// A step, with the execution that it belongs to.
pub struct Step<'a> {
    pub execution: &'a Execution,
    pub number: usize,
    pub step: &'a remit_journal::Step,
}

impl<'a> From<&'a ComparedStep> for Step<'a> {
    fn from(compared: &'a ComparedStep) -> Self {
        Self {
            execution: &compared.of,
            number: compared.number,
            step: &compared.step,
        }
    }
}

/// One operation that an execution asked for, with the decision on it and its outcome.
#[Object]
impl Step<'_> {
    async fn at(&self) -> Time {
        self.step.at
    }

    async fn operation(&self) -> Operation {
        self.step.operation.into()
    }

    async fn resource(&self) -> &str {
        &self.step.resource
    }

    /// The values that assertions saw as `context.document`.
    async fn document(&self, ctx: &Context<'_>) -> async_graphql::Result<Option<Json>> {
        let document = &self.step.document;
        let state = request_state(ctx);
        state.load_payload(self.execution, document).await.map(Some)
    }

    async fn outcome(&self) -> StepOutcome {
        self.execution.step_status(self.step).into()
    }

    async fn result(&self, ctx: &Context<'_>) -> async_graphql::Result<Option<Json>> {
        let Some(Ok(result)) = self.execution.step_result(self.step) else {
            return Ok(None);
        };
        let state = request_state(ctx);
        state.load_payload(self.execution, result).await.map(Some)
    }

    async fn error(&self) -> Option<Failure> {
        let outcome = self.execution.step_result(self.step)?;
        outcome.err().map(Failure::from)
    }

    /// The verdict of each layer, starting with the caller's. This is empty if no policy was
    /// consulted for the step.
    async fn decision(&self) -> Vec<LayerVerdict> {
        layer_verdicts(&self.step.decision)
    }

    async fn approval(&self) -> Option<Review> {
        self.step.approval.as_ref().map(Review::from)
    }

    async fn reconciliation(&self) -> Option<Review> {
        self.step.reconciliation.as_ref().map(Review::from)
    }

    /// The step's payment as it is now, whichever version of the execution is read. A payment can
    /// fail or be voided after its step has succeeded.
    async fn payment(&self, ctx: &Context<'_>) -> Result<Option<Payment>> {
        let reading = viewer(ctx).payment_of_step(self.execution, self.number);
        Ok(reading.await?.map(Payment::from))
    }

    /// The tokens that were used, if the step is an exchange with a model.
    async fn usage(&self) -> Option<Usage> {
        self.step.exchange.map(|exchange| exchange.usage.into())
    }

    /// The number of times that a write to an outside system was dispatched.
    async fn sends(&self) -> Option<usize> {
        let throttled = self.step.throttles as usize;
        match &self.step.dispatch {
            Some(dispatch) => Some(throttled + dispatch.sends),
            None => self
                .step
                .is_deferred()
                .then_some(throttled)
                .filter(|&sends| sends > 0),
        }
    }

    /// Whether the step reads again what was read before a wait. The first read is on record too.
    async fn reread(&self) -> bool {
        self.step.reread_of.is_some()
    }

    /// The version of the connection through which the write was sent.
    async fn connection_version(&self) -> Option<u64> {
        self.step.dispatch.as_ref().map(|dispatch| dispatch.version)
    }

    /// In a rerun, the execution of an earlier run that made this write or start.
    async fn made_by(&self) -> Option<Uuid> {
        self.step.precedent.map(|(execution, _)| execution.0)
    }

    /// The execution that this step called or started, or whose result it repeated.
    async fn execution_id(&self) -> Option<Uuid> {
        self.execution.step_target(self.step).map(|id| id.0)
    }
}

/// The numbers of tokens that a model read and wrote.
#[derive(SimpleObject)]
pub struct Usage {
    input_tokens: u64,
    output_tokens: u64,
}

impl From<remit_journal::Usage> for Usage {
    fn from(usage: remit_journal::Usage) -> Self {
        Self {
            input_tokens: usage.input,
            output_tokens: usage.output,
        }
    }
}

/// One row of the comparison between a replay and its original.
pub struct Comparison {
    difference: Difference,
}

impl From<Difference> for Comparison {
    fn from(difference: Difference) -> Self {
        Self { difference }
    }
}

/// A step of a replay beside the same step of the original. One side is null if only the other took
/// the step.
#[Object]
impl Comparison {
    /// The action that took the step.
    async fn action(&self) -> Option<&String> {
        let original = self.difference.original.as_ref();
        let either = original.or(self.difference.replayed.as_ref())?;
        Some(&either.of.frame_start().action)
    }

    async fn original(&self) -> Option<Step<'_>> {
        self.difference.original.as_ref().map(Step::from)
    }

    async fn replayed(&self) -> Option<Step<'_>> {
        self.difference.replayed.as_ref().map(Step::from)
    }

    /// Which of `values`, `outcome` and `result` differ. That a write was only previewed does not
    /// count as a difference.
    async fn differs(&self) -> &[&str] {
        &self.difference.aspects
    }
}
