//! The guarantees about writes that wait: none is made during its pause or on facts that have
//! changed meanwhile, and none fails only because the bank asked for a later try.

use remit_authority::resource;
use remit_base::Time;
use remit_journal::{Outcome, Step};

use super::Evidence;
use super::evidence::MadePayment;

/// The time from a pause's confirmation to the request to lift it.
pub(super) struct Pause {
    /// The connection whose writes it holds. `None` means all writes.
    pub connection: Option<&'static str>,
    pub from: Time,
    pub until: Option<Time>,
}

impl Pause {
    fn holds(&self, made: &MadePayment<'_>) -> bool {
        let connection = resource::operation_in(&made.step.resource).map(|(name, _)| name);
        // The send that paid was decided at some time between these two.
        let was_decided_within = self.from < made.decided()
            && self
                .until
                .is_none_or(|until| made.step.at.min(made.effect.at) < until);
        was_decided_within
            && self
                .connection
                .is_none_or(|paused| Some(paused) == connection)
    }
}

/// Runs the checks on writes that have waited.
pub(super) fn check(evidence: &Evidence, pauses: &[Pause], violations: &mut Vec<String>) {
    for made in evidence.made_payments() {
        let tag = made.effect.tag;
        if pauses.iter().any(|pause| pause.holds(&made)) {
            violations.push(format!("a write was made during a pause: payment {tag}"));
        }
        let withdrawn = evidence.world.state().withdrawn.get(&tag).copied();
        if withdrawn.is_some_and(|withdrawn| withdrawn < made.effect.at) {
            violations.push(format!("a payment was made on stale facts: payment {tag}"));
        }
    }
    // The bank never throttles one request so often that it would be given up.
    let failed_for_throttling = |step: &Step| {
        matches!(&step.outcome, Outcome::Failed(error)
            if error.upstream.as_ref().is_some_and(|answer| answer.status == 429))
            && resource::operation_in(&step.resource).is_some()
    };
    for execution in &evidence.executions {
        for (number, step) in execution.numbered_steps() {
            if !failed_for_throttling(step) {
                continue;
            }
            // A call tree that was cancelled while the 429 was on its way must not try again.
            let log = evidence.log.step((execution.id(), number));
            if log.is_some_and(|log| log.is_after_the_end) {
                evidence
                    .world
                    .note("throttled and cancelled", &step.resource);
            } else {
                violations.push(format!("a throttled request failed: {}", step.resource));
            }
        }
    }
}
