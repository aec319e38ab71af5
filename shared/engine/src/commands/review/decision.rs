//! What a person decides about a step that waits.

use remit_base::{Code, Error, Result, Time, limits};
use remit_identity::Credential;
use remit_journal::{ApprovalKind, Review, ReviewStatus};
use serde_json::{Value, json};

use crate::Viewer;

/// What a person decides about a step that waits.
pub enum ReviewDecision {
    /// The step may go ahead.
    Approve,
    /// The step must not go ahead.
    Reject,
    /// The outside write did happen, and its script is told that this was the answer.
    Applied(Value),
    /// The outside write did not happen.
    NotApplied,
}

impl ReviewDecision {
    /// Makes the decision that a write did happen. Its result is an empty object if none is given.
    pub fn applied(result: Option<Value>) -> Result<Self> {
        let Some(result) = result else {
            return Ok(Self::Applied(json!({})));
        };
        let size = result.to_string().len();
        limits::check_size("the result", size, limits::PAYLOAD_BYTES)?;
        Ok(Self::Applied(result))
    }

    /// Makes the decision that a write did not happen, and refuses a result entered along with it.
    pub fn not_applied(result: Option<Value>) -> Result<Self> {
        match result {
            None => Ok(Self::NotApplied),
            Some(_) => Err(Error::invalid_input(
                "a write that was not applied has no result",
            )),
        }
    }

    pub(super) fn kind(&self) -> ApprovalKind {
        match self {
            Self::Approve | Self::Reject => ApprovalKind::Approval,
            Self::Applied(_) | Self::NotApplied => ApprovalKind::Reconciliation,
        }
    }

    /// Returns the status that the decision gives a review.
    pub fn status(&self) -> ReviewStatus {
        match self {
            Self::Approve => ReviewStatus::Approved,
            Self::Reject => ReviewStatus::Rejected,
            Self::Applied(_) => ReviewStatus::Applied,
            Self::NotApplied => ReviewStatus::NotApplied,
        }
    }
}

/// A decision with its circumstances.
pub(super) struct SignedDecision<'a> {
    pub decision: ReviewDecision,
    pub note: Option<String>,
    pub by: &'a Credential,
    /// The decider's own layer.
    pub viewer: &'a Viewer,
    pub at: Time,
}

impl SignedDecision<'_> {
    /// Whether a review holds this very decision.
    pub fn is_recorded_in(&self, review: &Review) -> bool {
        let subject = &self.by.subject;
        if matches!(self.decision, ReviewDecision::Approve) {
            let mut signoffs = review.signoffs.iter();
            return signoffs.any(|signoff| signoff.by == *subject && signoff.at == self.at);
        }
        review.status == self.decision.status()
            && review.at == Some(self.at)
            && review.by.as_ref() == Some(subject)
    }

    /// Makes the error that the step's script is given, with the decider's note.
    pub fn error(&self, code: Code, message: String) -> Error {
        let hint = self.note.as_ref().map(|note| format!("Their note: {note}"));
        Error {
            hint,
            ..Error::new(code, message)
        }
    }
}
