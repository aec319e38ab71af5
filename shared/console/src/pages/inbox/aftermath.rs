//! Says how an item ended. A decision is shown as a success only if what was decided has been done.

use remit_base::{Error, Result};
use remit_context::{Proposal, ProposalStatus};
use remit_engine::{Aftermath, ReviewCause, Viewer};
use remit_journal::{Approval, ApprovalKind, Execution, ReviewStatus, Status};
use remit_payments::PaymentStatus;

use crate::view::{failure, links, text};

/// An item's state in a few words, with the CSS class that colours them.
pub struct Verdict {
    pub label: String,
    pub class: &'static str,
}

impl Verdict {
    fn new(label: impl Into<String>, class: &'static str) -> Self {
        Self {
            label: label.into(),
            class,
        }
    }

    /// Sums up an approval or an unknown outcome.
    pub fn of_review(approval: &Approval, aftermath: Option<&Aftermath>) -> Self {
        let decision = describe_decision(approval);
        let (rest, class) = match aftermath {
            None => {
                return Self::new(
                    decision,
                    text::status_class(approval.review.status.as_str()),
                );
            }
            Some(Aftermath::Done(Some((status, _)))) if !status.is_made() => {
                ("and undone since", "bad")
            }
            Some(Aftermath::Done(_)) => return Self::new(decision, "good"),
            Some(Aftermath::UnderWay) => ("and under way", "busy"),
            Some(Aftermath::Paused) => ("and paused", "wait"),
            Some(Aftermath::MadeMeanwhile) => ("and not needed", "plain"),
            Some(Aftermath::Failed { .. }) => ("and not done", "bad"),
            Some(Aftermath::AskedAgain(ReviewCause::Unknown, _)) => ("outcome unknown", "wait"),
            Some(Aftermath::AskedAgain(..)) => ("and asked again", "wait"),
        };
        Self::new(format!("{decision}, {rest}"), class)
    }

    /// Sums up a proposal. `work` is what was started from it, if the user may read that.
    pub fn of_proposal(proposal: &Proposal, work: Option<&Execution>) -> Self {
        let Some(status) = work.map(Execution::status) else {
            let status = proposal.status.as_str();
            return match proposal.status {
                ProposalStatus::Pending => Self::new("Proposed", "wait"),
                _ => Self::new(text::humanize(status), text::status_class(status)),
            };
        };
        let rest = match status {
            Status::Succeeded => "done".to_owned(),
            other => text::humanize(other.as_str()).to_lowercase(),
        };
        Self::new(
            format!("Started, and {rest}"),
            text::status_class(status.as_str()),
        )
    }
}

/// Names a review's own status, whatever came of it.
pub fn describe_decision(approval: &Approval) -> &'static str {
    match (approval.review.status, approval.kind) {
        (ReviewStatus::Pending, ApprovalKind::Approval) => "Needs approval",
        (ReviewStatus::Pending, ApprovalKind::Reconciliation) => "Outcome unknown",
        (ReviewStatus::Approved, _) => "Approved",
        (ReviewStatus::Rejected, _) => "Rejected",
        (ReviewStatus::Expired, _) => "Expired",
        (ReviewStatus::Cancelled, _) => "Cancelled",
        (ReviewStatus::Applied, _) => "It happened",
        (ReviewStatus::NotApplied, _) => "It did not happen",
    }
}

/// What came of a decision, in full.
pub struct Sequel {
    pub sentence: String,
    /// The step's error, as far as the user may be told it.
    pub error: Option<Error>,
    /// The page of the review that has followed this one.
    pub successor_url: Option<String>,
}

impl Sequel {
    /// Explains an aftermath. `recorded_error` is the step's own, if the user may read its execution.
    pub async fn load(
        viewer: &Viewer,
        aftermath: Aftermath,
        recorded_error: Option<&Error>,
    ) -> Result<Self> {
        let mut sequel = Self {
            sentence: describe(&aftermath),
            error: None,
            successor_url: None,
        };
        match aftermath {
            Aftermath::Failed { answer, .. } => {
                sequel.error = recorded_error.cloned().or(answer.map(|answer| *answer));
            }
            Aftermath::AskedAgain(_, id) => {
                sequel.successor_url = links::review(viewer, Some(id)).await?
            }
            _ => {}
        }
        Ok(sequel)
    }
}

fn describe(aftermath: &Aftermath) -> String {
    let sentence = match aftermath {
        Aftermath::UnderWay => "Remit is carrying it out. This page reloads until it is done.",
        Aftermath::Paused => {
            "Writes are paused, so nothing has been sent. It goes on when they are resumed."
        }
        Aftermath::Done(None) => "It has been done.",
        Aftermath::Done(Some((PaymentStatus::Settled, _))) => "The money has moved.",
        Aftermath::Done(Some((PaymentStatus::Pending, _))) => {
            "The provider has accepted it, and has yet to complete it."
        }
        Aftermath::Done(Some((status, reason))) => {
            let status = text::humanize(status.as_str()).to_lowercase();
            let reason = reason.as_ref().map(|reason| format!(": {reason}"));
            return format!(
                "It was made, and is now {status}{}.",
                reason.unwrap_or_default()
            );
        }
        Aftermath::MadeMeanwhile => {
            "The same write was made while this one waited, so no money moved again."
        }
        Aftermath::Failed { code, .. } => {
            return format!("It was not done. {}", failure::meaning(*code));
        }
        Aftermath::AskedAgain(ReviewCause::Changed, _) => {
            "This approval paid nothing. Its connection, its tool or its rules had changed since it \
             was asked for, so it was put to a person again."
        }
        Aftermath::AskedAgain(ReviewCause::OtherValues, _) => {
            "This approval paid nothing. The tool read its facts again and asked for something else, \
             which was put to a person."
        }
        Aftermath::AskedAgain(ReviewCause::Unknown, _) => {
            "It was sent, and the provider’s answers do not say whether the money moved. A person has \
             to find out."
        }
    };
    sentence.to_owned()
}
