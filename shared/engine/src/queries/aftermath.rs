//! What became of a step once a person had let it go on. The right to read their decision covers
//! this much of its execution.

use remit_base::{Code, Error, Result};
use remit_journal::{Approval, ApprovalKind, Execution, Outcome, Review, ReviewStatus, Step};
use remit_payments::{PaymentId, PaymentStatus};
use uuid::Uuid;

use super::viewer::Viewer;

/// What became of a step that was approved, or whose write was found to have happened.
pub enum Aftermath {
    /// Remit has yet to carry it out, or is at it.
    UnderWay,
    /// A pause holds it.
    Paused,
    /// It was carried out. A payment has this status now, for this reason.
    Done(Option<(PaymentStatus, Option<String>)>),
    /// The same write was made while it waited, so it was not made again.
    MadeMeanwhile,
    /// It was refused, or it failed. Only what the provider said of it is told in full.
    Failed {
        code: Code,
        answer: Option<Box<Error>>,
    },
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
    /// It was sent, and its outcome is unknown.
    Unknown,
}

impl Viewer {
    /// Returns what became of a review's step, unless the review is pending or has stopped the step.
    pub async fn aftermath(&self, approval: &Approval) -> Result<Option<Aftermath>> {
        let review = &approval.review;
        if !matches!(
            review.status,
            ReviewStatus::Approved | ReviewStatus::Applied
        ) {
            return Ok(None);
        }
        let (execution, step) = self.step_under_review(approval).await?;
        if let Some(asked_again) = later_review(approval, &execution, &step) {
            return Ok(Some(asked_again));
        }

        let id = PaymentId::of(approval.execution, approval.step);
        let stored = self.reader.storage.payments.stored(id).await?;
        let payment = stored.map(|stored| stored.payment);
        let reopened = payment.as_ref().and_then(|it| it.follow_up.review.as_ref());
        if let Some(later) = reopened.filter(|later| later.status == ReviewStatus::Pending) {
            return Ok(Some(Aftermath::AskedAgain(ReviewCause::Unknown, later.id)));
        }
        let standing = payment.map(|mut payment| {
            let reason = payment.history.pop().and_then(|change| change.reason);
            (payment.status, reason)
        });
        let is_made = standing
            .as_ref()
            .is_some_and(|(status, _)| status.is_made());
        Ok(Some(match step.outcome {
            Outcome::Approved | Outcome::Dispatched | Outcome::Throttled(_) => Aftermath::UnderWay,
            Outcome::Paused => Aftermath::Paused,
            Outcome::WroteBefore(_) | Outcome::CalledBefore(_) => Aftermath::MadeMeanwhile,
            // A later answer can show that a write which had failed was made after all.
            Outcome::Denied(error) | Outcome::Failed(error) if !is_made => Aftermath::Failed {
                code: error.code,
                answer: error.upstream.is_some().then(|| Box::new(error)),
            },
            _ => Aftermath::Done(standing),
        }))
    }
}

/// Returns the review that has followed an approval, if the approval did not finish its step.
fn later_review(approval: &Approval, execution: &Execution, step: &Step) -> Option<Aftermath> {
    if approval.kind != ApprovalKind::Approval {
        return None;
    }
    let is_another = |review: &&Review| review.id != approval.review.id;
    if let Some(review) = step.approval.as_ref().filter(is_another) {
        return Some(Aftermath::AskedAgain(ReviewCause::Changed, review.id));
    }
    if let Some(id) = step.pending_review() {
        return Some(Aftermath::AskedAgain(ReviewCause::Unknown, id));
    }
    let replacement = execution.open_step().filter(|_| step.is_void())?;
    Some(Aftermath::AskedAgain(
        ReviewCause::OtherValues,
        replacement.pending_review()?,
    ))
}
