//! What became of a step once a person had let it go on. The right to read their decision covers
//! this much of its execution.

use remit_base::{Code, Error, Result};
use remit_journal::{
    Approval, ApprovalKind, Execution, Outcome, Review, ReviewStatus, Status, Step,
};
use remit_payments::{Payment, PaymentId, PaymentStatus};
use uuid::Uuid;

use super::Consequences;
use super::viewer::Viewer;

/// What became of a step that was approved, of a write that was found to have happened, or of a
/// proposal that was started.
pub enum DecisionOutcome {
    /// Remit has yet to carry it out, or is at it.
    UnderWay,
    /// A pause holds it.
    Paused,
    /// It was carried out, and has no payment.
    Done,
    /// Its payments are settled.
    Paid,
    /// The provider has accepted its payments, and has yet to complete at least one.
    Accepted,
    /// Its payment was made, and has come to this status since.
    Undone {
        status: PaymentStatus,
        reason: Option<String>,
    },
    /// The same write was made while it waited, so it was not made again.
    MadeMeanwhile,
    /// It was refused, or it failed. Only what the provider said of it is told in full.
    Failed {
        code: Code,
        answer: Option<Box<Error>>,
    },
    /// Its work has ended, and a part of that failed. These many of its payments stand, and do not.
    Incomplete { made: usize, not_made: usize },
    /// Its work has ended as far as can be told. Some of it is unreadable, or too much to read.
    Unconfirmed,
    /// It has been put to a person again, under this review.
    AskedAgain(ReviewCause, Uuid),
}

/// Why a step was put to a person again.
#[derive(Clone, Copy, PartialEq)]
pub enum ReviewCause {
    /// Its connection, its callee or its rules had changed.
    Changed,
    /// Its script read afresh, and asked for something else.
    OtherValues,
    /// The work that it began has come to a step that needs approval too.
    FurtherStep,
    /// It was sent, and its outcome is unknown.
    Unknown,
}

impl DecisionOutcome {
    /// Judges work by all that came of it. A script can succeed although its payment was refused, and
    /// a payment can fail long after its script has ended.
    pub fn of_work(work: &Consequences) -> Self {
        if let Some(waiting) = work.executions.iter().find_map(Self::of_waiting) {
            return waiting;
        }
        if work.executions.iter().any(|it| it.end().is_none()) {
            return Self::UnderWay;
        }
        let payments = &work.payments;
        let made = payments.iter().filter(|it| it.status.is_made()).count();
        let not_made = payments.len() - made;
        if let Some(origin) = work.executions.first()
            && let Some((_, Err(error))) = origin.end()
            && made == 0
            && !origin.failed_after_write()
        {
            return Self::of_error(error);
        }
        let has_failure = work
            .executions
            .iter()
            .any(|it| it.status() != Status::Succeeded);
        if not_made > 0 || has_failure {
            Self::Incomplete { made, not_made }
        } else if work.is_partial() {
            Self::Unconfirmed
        } else if payments
            .iter()
            .any(|it| it.status == PaymentStatus::Pending)
        {
            Self::Accepted
        } else if made > 0 {
            Self::Paid
        } else if Execution::all_only_repeat(&work.executions) {
            Self::MadeMeanwhile
        } else {
            Self::Done
        }
    }

    fn of_waiting(execution: &Execution) -> Option<Self> {
        let cause = match execution.status() {
            Status::Paused => return Some(Self::Paused),
            Status::AwaitingApproval => ReviewCause::FurtherStep,
            Status::AwaitingReconciliation => ReviewCause::Unknown,
            _ => return None,
        };
        Some(Self::AskedAgain(
            cause,
            execution.open_step()?.pending_review()?,
        ))
    }

    fn of_error(error: &Error) -> Self {
        Self::Failed {
            code: error.code,
            answer: error.upstream.is_some().then(|| Box::new(error.clone())),
        }
    }

    fn of_payment(mut payment: Payment) -> Self {
        match payment.status {
            PaymentStatus::Settled => Self::Paid,
            PaymentStatus::Pending => Self::Accepted,
            status => Self::Undone {
                status,
                reason: payment.history.pop().and_then(|change| change.reason),
            },
        }
    }
}

impl Viewer {
    /// Returns what became of a review's step, unless the review is pending or has stopped the step.
    pub async fn decision_outcome(&self, approval: &Approval) -> Result<Option<DecisionOutcome>> {
        let status = approval.review.status;
        if !matches!(status, ReviewStatus::Approved | ReviewStatus::Applied) {
            return Ok(None);
        }
        let (execution, step) = self.step_under_review(approval).await?;
        if let Some(asked_again) = later_review(approval, &execution, &step) {
            return Ok(Some(asked_again));
        }
        let work = match step.outcome {
            Outcome::Admitted => Some(execution),
            Outcome::Called(_) | Outcome::Started(_) => self.work_of(&execution, &step).await?,
            _ => return self.outcome_of_step(approval, &step).await.map(Some),
        };
        let work = work.ok_or_else(|| Error::internal("a step names no execution"))?;
        let consequences = self.consequences_of(&work).await?;
        Ok(Some(DecisionOutcome::of_work(&consequences)))
    }

    /// Returns the execution that a step has called or started.
    async fn work_of(&self, execution: &Execution, step: &Step) -> Result<Option<Execution>> {
        let journals = &self.reader.storage.journals;
        match execution.step_target(step) {
            Some(id) => journals.referenced_execution(id).await,
            None => Ok(None),
        }
    }

    /// Judges a step that has begun no work of its own.
    async fn outcome_of_step(&self, approval: &Approval, step: &Step) -> Result<DecisionOutcome> {
        let id = PaymentId::of(approval.execution, approval.step);
        let stored = self.reader.storage.payments.stored(id).await?;
        let payment = stored.map(|stored| stored.payment);
        let reopened = payment.as_ref().and_then(|it| it.follow_up.review.as_ref());
        if let Some(later) = reopened.filter(|later| later.status == ReviewStatus::Pending) {
            return Ok(DecisionOutcome::AskedAgain(ReviewCause::Unknown, later.id));
        }
        let is_made = payment.as_ref().is_some_and(|it| it.status.is_made());
        Ok(match &step.outcome {
            Outcome::Approved | Outcome::Dispatched | Outcome::Throttled(_) => {
                DecisionOutcome::UnderWay
            }
            Outcome::Paused => DecisionOutcome::Paused,
            Outcome::WroteBefore(_) | Outcome::CalledBefore(_) => DecisionOutcome::MadeMeanwhile,
            // A later answer can show that a write which had failed was made after all.
            Outcome::Denied(error) | Outcome::Failed(error) if !is_made => {
                DecisionOutcome::of_error(error)
            }
            _ => payment.map_or(DecisionOutcome::Done, DecisionOutcome::of_payment),
        })
    }
}

/// Returns the review that has followed an approval, if the approval did not finish its step.
fn later_review(
    approval: &Approval,
    execution: &Execution,
    step: &Step,
) -> Option<DecisionOutcome> {
    if approval.kind != ApprovalKind::Approval {
        return None;
    }
    let is_another = |review: &&Review| review.id != approval.review.id;
    if let Some(review) = step.approval.as_ref().filter(is_another) {
        return Some(DecisionOutcome::AskedAgain(ReviewCause::Changed, review.id));
    }
    if let Some(id) = step.pending_review() {
        return Some(DecisionOutcome::AskedAgain(ReviewCause::Unknown, id));
    }
    let replacement = execution.open_step().filter(|_| step.is_void())?;
    Some(DecisionOutcome::AskedAgain(
        ReviewCause::OtherValues,
        replacement.pending_review()?,
    ))
}
