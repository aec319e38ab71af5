//! The commands that an execution's pages offer.

use remit_authority::Operation;
use remit_definitions::action;
use remit_engine::Viewer;
use remit_journal::{Execution, Step};
use uuid::Uuid;

/// What the page offers the user to do. An earlier version of an execution offers nothing.
#[derive(Default)]
pub struct Controls {
    /// The id of the review that the execution is waiting for.
    pub pending_review: Option<Uuid>,
    pub may_cancel: bool,
    pub may_replay: bool,
    /// The idempotency key for a rerun, if the user may start one. It makes a form that is
    /// submitted twice rerun only once.
    pub rerun_key: Option<Uuid>,
}

impl Controls {
    /// Returns what this viewer can do with the execution now.
    pub fn new(viewer: &Viewer, execution: &Execution) -> Self {
        if execution.version() != execution.latest_version() {
            return Self::default();
        }
        let could_invoke = |name: &str| viewer.could_allow(&action::invocation(name, None));
        let is_root = execution.id() == execution.id().root();
        let may_cancel = is_root
            && !execution.status().is_final()
            && viewer.is_allowed(&execution.access(Operation::Update));
        let may_replay = execution.check_replayable().is_ok()
            && execution
                .call_path()
                .first()
                .is_some_and(|outermost| could_invoke(&outermost.action));
        let may_rerun =
            execution.check_rerunnable().is_ok() && could_invoke(&execution.frame_start().action);
        Self {
            pending_review: execution.open_step().and_then(Step::pending_review),
            may_cancel,
            may_replay,
            rerun_key: may_rerun.then(Uuid::now_v7),
        }
    }
}
