//! The commands that an execution's pages offer.

use remit_authority::Operation;
use remit_base::Result;
use remit_engine::Viewer;
use remit_journal::Execution;
use uuid::Uuid;

/// What the page offers the user to do. An earlier version of an execution offers nothing.
#[derive(Default)]
pub struct Controls {
    pub may_cancel: bool,
    pub may_replay: bool,
    /// The idempotency key for a rerun, if the user may start one. It makes a form that is
    /// submitted twice rerun only once.
    pub rerun_key: Option<Uuid>,
}

impl Controls {
    /// Returns what this viewer can do with the execution now.
    pub async fn load(viewer: &Viewer, execution: &Execution) -> Result<Self> {
        if execution.version() != execution.latest_version() {
            return Ok(Self::default());
        }
        let is_root = execution.id() == execution.id().root();
        let may_cancel = is_root
            && !execution.status().is_final()
            && viewer.is_allowed(&execution.access(Operation::Update));
        // A replay and a rerun are the user's own work, and each leads to the page of that work.
        let action = &execution.frame_start().action;
        let may_follow = viewer.may_read_own_run_of(action);
        let outermost = execution.call_path().into_iter().next();
        let may_replay = may_follow
            && execution.check_replayable().is_ok()
            && match outermost {
                Some(outermost) => viewer.could_run(&outermost.action).await?,
                None => false,
            };
        let may_rerun =
            may_follow && execution.check_rerunnable().is_ok() && viewer.could_run(action).await?;
        Ok(Self {
            may_cancel,
            may_replay,
            rerun_key: may_rerun.then(Uuid::now_v7),
        })
    }
}
