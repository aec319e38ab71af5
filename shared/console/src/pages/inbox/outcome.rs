//! Says how an item ended. A decision is shown as a success only if what was decided has been done.

use remit_base::{Error, Result};
use remit_context::{Proposal, ProposalStatus};
use remit_engine::{DecisionOutcome, ReviewCause, Viewer};
use remit_journal::{Approval, ApprovalKind, ReviewStatus};

use crate::view::{failure, links, text};

/// An item's state in a few words, with the CSS class that colours them.
pub struct StatusBadge {
    pub label: String,
    pub class: &'static str,
}

impl StatusBadge {
    fn new(label: impl Into<String>, class: &'static str) -> Self {
        Self {
            label: label.into(),
            class,
        }
    }

    /// Sums up an approval or an unknown outcome.
    pub fn of_review(approval: &Approval, outcome: Option<&DecisionOutcome>) -> Self {
        let decision = describe_decision(approval);
        match outcome {
            Some(outcome) => Self::of_outcome(decision, outcome),
            None => Self::new(
                decision,
                text::status_class(approval.review.status.as_str()),
            ),
        }
    }

    /// Sums up a proposal. It has an outcome if it was started, and the user may read that work.
    pub fn of_proposal(proposal: &Proposal, outcome: Option<&DecisionOutcome>) -> Self {
        let decision = text::humanize(proposal.status.as_str());
        match outcome {
            Some(outcome) => Self::of_outcome(&decision, outcome),
            None if proposal.status == ProposalStatus::Pending => Self::new("Proposed", "wait"),
            None => Self::new(decision, "plain"),
        }
    }

    fn of_outcome(decision: &str, outcome: &DecisionOutcome) -> Self {
        let (rest, class) = match outcome {
            DecisionOutcome::Done | DecisionOutcome::Paid | DecisionOutcome::Accepted => {
                return Self::new(decision, "good");
            }
            DecisionOutcome::Unconfirmed => return Self::new(decision, "plain"),
            DecisionOutcome::Undone { .. } => ("and undone since", "bad"),
            DecisionOutcome::UnderWay => ("and under way", "busy"),
            DecisionOutcome::Paused => ("and paused", "wait"),
            DecisionOutcome::MadeMeanwhile => ("and not needed", "plain"),
            DecisionOutcome::Failed { .. } => ("and not done", "bad"),
            DecisionOutcome::Incomplete {
                made: 0,
                not_made: 1..,
            } => ("and not paid", "bad"),
            DecisionOutcome::Incomplete { .. } => ("and partly done", "bad"),
            DecisionOutcome::AskedAgain(ReviewCause::Unknown, _) => ("outcome unknown", "wait"),
            DecisionOutcome::AskedAgain(ReviewCause::FurtherStep, _) => {
                ("and awaiting approval", "wait")
            }
            DecisionOutcome::AskedAgain(..) => ("and asked again", "wait"),
        };
        Self::new(format!("{decision}, {rest}"), class)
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
pub struct OutcomeNotice {
    pub sentence: String,
    /// The step's error, as far as the user may be told it.
    pub error: Option<Error>,
    /// The page of the review that has followed this one.
    pub successor_url: Option<String>,
}

impl OutcomeNotice {
    /// Explains an outcome. `recorded_error` is the step's own, if the user may read its execution.
    pub async fn load(
        viewer: &Viewer,
        outcome: DecisionOutcome,
        recorded_error: Option<&Error>,
    ) -> Result<Self> {
        let mut notice = Self {
            sentence: describe(&outcome),
            error: None,
            successor_url: None,
        };
        match outcome {
            DecisionOutcome::Failed { answer, .. } => {
                notice.error = recorded_error.cloned().or(answer.map(|answer| *answer));
            }
            DecisionOutcome::AskedAgain(_, id) => {
                notice.successor_url = links::review(viewer, Some(id)).await?
            }
            _ => {}
        }
        Ok(notice)
    }
}

fn describe(outcome: &DecisionOutcome) -> String {
    let sentence = match outcome {
        DecisionOutcome::UnderWay => {
            "Remit is carrying it out. This page reloads until it is done."
        }
        DecisionOutcome::Paused => {
            "Writes are paused, so nothing has been sent. It goes on when they are resumed."
        }
        DecisionOutcome::Done => "It has been done.",
        DecisionOutcome::Paid => "The money has moved.",
        DecisionOutcome::Accepted => "The provider has accepted it, and has yet to complete it.",
        DecisionOutcome::Undone { status, reason } => {
            let status = text::humanize(status.as_str()).to_lowercase();
            let reason = reason.as_ref().map(|reason| format!(": {reason}"));
            return format!(
                "It was made, and is now {status}{}.",
                reason.unwrap_or_default()
            );
        }
        DecisionOutcome::MadeMeanwhile => {
            "The same write was made while this one waited, so no money moved again."
        }
        DecisionOutcome::Failed { code, .. } => {
            return format!("It was not done. {}", failure::meaning(*code));
        }
        DecisionOutcome::Incomplete {
            made: 0,
            not_made: 0,
        } => "It ran, and a part of it failed.",
        DecisionOutcome::Incomplete { made, not_made: 0 } => {
            let made = text::counted(made, "payment was", "payments were");
            return format!("{made} made, and another part of the work failed.");
        }
        DecisionOutcome::Incomplete { made, not_made } => {
            let made = text::counted(made, "payment was", "payments were");
            let not_made = text::counted(
                not_made,
                "was refused, has failed or was undone",
                "were refused, have failed or were undone",
            );
            return format!("It ran. {made} made, and {not_made}.");
        }
        DecisionOutcome::Unconfirmed => {
            "It ran. What came of all of it cannot be shown to you here."
        }
        DecisionOutcome::AskedAgain(ReviewCause::FurtherStep, _) => {
            "It ran, and has come to a step that needs approval too."
        }
        DecisionOutcome::AskedAgain(ReviewCause::Changed, _) => {
            "This approval paid nothing. Its connection, its tool or its rules had changed since it \
             was asked for, so it was put to a person again."
        }
        DecisionOutcome::AskedAgain(ReviewCause::OtherValues, _) => {
            "This approval paid nothing. The tool read its facts again and asked for something else, \
             which was put to a person."
        }
        DecisionOutcome::AskedAgain(ReviewCause::Unknown, _) => {
            "It was sent, and the provider’s answers do not say whether the money moved. A person has \
             to find out."
        }
    };
    sentence.to_owned()
}
