//! Executions. A call tree is stored as one append-only journal, and everything that can be asked
//! about its executions is worked out from that.

mod approval;
mod bookings;
mod cascade;
mod causes;
mod copies;
mod deciders;
mod event;
mod exempt;
mod header;
mod invocation;
mod journal;
mod late_outcomes;
mod lineage;
mod lists;
mod loading;
mod overview;
mod paused;
mod payload;
mod payments;
mod progress;
mod repeats;
mod rereading;
mod reruns;
mod sealing;
mod search;
mod selection;
mod snapshot;
mod step;
mod step_status;
mod trace;
mod tree;
mod unused_payloads;
mod upgrade;
mod view;

pub use approval::{Approval, ApprovalKind, review_url};
pub use cascade::{Cascade, LoopCharge};
pub use copies::Original;
pub use deciders::{Decider, LayerKind};
pub use event::FrameStart;
pub use header::{
    CallFrame, McpRequest, Replay, Rerun, Session, SessionSource, Start, Starter, TreeHeader,
};
pub use invocation::{Invocation, Status};
pub use journal::{Caller, Journal, reference_values};
pub use lineage::{Direction, Relative};
pub use payload::{Payload, PayloadPart};
pub use remit_authority::{Review, ReviewStatus};
use remit_base::Clock;
use remit_payments::Payments;
pub use remit_repository::{ExecutionId, Frame};
use remit_store::Store;
pub use repeats::{
    Availability, CheckedCall, EarlierRequest, EarlierWrite, KEY_PREFIX, MARKER_PREFIX, ModelCall,
    RecordedKey, RepeatCheck, RequestIdentity, UniqueClaim, UniqueRule, UniqueValue, Wait,
    hold_erased_value_again, hold_unique_value_again, release_unique_value,
};
pub use reruns::{Bearing, Family, History, Precedent, StartedWork, WriteIdentity};
pub use sealing::{
    APPROVAL_PREFIX, DescribedEntry, ENTRY_PREFIX, Extent, StoredEntry, Topic, erasure_claim,
};
pub use search::Filter;
pub use selection::{Selection, Selector, has_reference};
pub use snapshot::{Progress, Snapshot};
pub use step::{
    ContextKind, ContextUse, Dispatch, Exchange, Outcome, Step, StepPosition, StepReference, Usage,
};
pub use step_status::StepStatus;
pub use trace::Trace;
pub use tree::FrameEvent;
pub use unused_payloads::PAYLOAD_PREFIX;
pub use view::Execution;

/// The frame of a call tree's root execution.
pub const ROOT: Frame = 0;

/// The handle on every call tree's journal. Executions and approvals come out of it protected, apart
/// from the reads in `exempt.rs`.
#[derive(Clone)]
pub struct Journals {
    store: Store,
    clock: Clock,
    large_trees: loading::LargeTrees,
    payments: Payments,
}

impl Journals {
    /// Makes a handle on the journals in a store.
    pub fn new(store: Store, clock: Clock) -> Self {
        Self {
            payments: Payments::new(store.clone(), clock.clone()),
            store,
            clock,
            large_trees: loading::LargeTrees::new(),
        }
    }
}
