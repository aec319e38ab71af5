//! What a backtest reports about one step.

use remit_authority::{Access, Charge, Decision, LayerVerdict};
use remit_base::{Error, Time, keyword_enum};

keyword_enum! {
    /// How a step is decided. A stricter verdict compares as greater.
    pub enum BacktestVerdict {
        Allowed = "ALLOWED",
        NeedsApproval = "NEEDS_APPROVAL",
        Denied = "DENIED",
    }
}

/// How a recorded step was decided, and how it would be under the proposed definitions.
pub struct BacktestResult {
    /// The step's place in its execution, counted from 0.
    pub step: usize,
    /// The step's access, as the proposed definitions describe it.
    pub access: Access,
    /// The verdict that the step received.
    pub was: BacktestVerdict,
    /// The verdict that the step would receive. It leaves out whether a budget is used up, which
    /// depends on every step before this one.
    pub would: BacktestVerdict,
    /// Why the step would be denied, or would wait for approval.
    pub cause: Option<Error>,
    /// Whether the step's amount counts, because it is a write that neither failed by itself nor
    /// repeated an earlier one.
    pub counts: bool,
    /// Whether a policy, a budget or the lack of an approval kept the step from happening.
    pub was_stopped: bool,
    /// The step's transaction id or `uniqueBy` value.
    pub unique_value: Option<String>,
    /// What the step would take from budgets.
    pub charges: Vec<Charge>,
    /// When it gave that back, if its payment was made and has failed since.
    pub failed_at: Option<Time>,
    /// Whether the step's budgets, or what they would count, differ from when it ran.
    pub meets_new_budgets: bool,
    /// The verdicts of the layers that would ask for approval.
    pub(super) approval_flags: Vec<LayerVerdict>,
}

impl BacktestResult {
    /// Marks the step as one that would be denied.
    pub(super) fn deny(&mut self, cause: Error) {
        self.would = BacktestVerdict::Denied;
        self.cause = Some(cause);
    }

    /// Treats the need for an approval as no obstacle, both then and now.
    pub(super) fn waive_approval(&mut self) {
        for verdict in [&mut self.was, &mut self.would] {
            if *verdict == BacktestVerdict::NeedsApproval {
                *verdict = BacktestVerdict::Allowed;
            }
        }
    }
}

/// Returns the verdict that a decision amounts to, with the cause if the access cannot go ahead.
pub(super) fn verdict_of(decision: &Decision, access: &Access) -> (BacktestVerdict, Option<Error>) {
    if let Some(denial) = decision.denial(access) {
        return (BacktestVerdict::Denied, Some(denial));
    }
    match decision.approval_error(access) {
        Some(hold) => (BacktestVerdict::NeedsApproval, Some(hold)),
        None => (BacktestVerdict::Allowed, None),
    }
}
