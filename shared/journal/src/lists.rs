//! The lists by which executions are found. One position on a list stands for all the executions
//! that began in one entry of one journal at about the same time, so a search checks each of them
//! against its filter.
//!
//! Each kind of list has an index of its own. This lets the first entry of a typical call tree be
//! on all of its lists, with no further writes.

use std::time::Duration;

use remit_base::{Time, text};
use remit_definitions::action;
use remit_repository::indexes::{
    CALLED_ACTION, OTHER, PRINCIPAL, ROOT_ACTION, SESSION, TIME, TRACE, time_prefix,
};
use remit_store::List;
use uuid::Uuid;

use crate::{ExecutionId, FrameStart, ReviewStatus, Status, TreeHeader};

/// An execution begins less than this long after its position's time.
pub const POSITION_SPAN: Duration = Duration::from_secs(1);

/// Returns the position of the executions that begin at this time in this entry.
pub fn position(at: Time, root: ExecutionId, entry: usize) -> String {
    format!("{}.{}.{entry:04}", time_prefix(at), root.0.simple())
}

/// Returns whether an execution that begins at this time can share the position.
pub fn spans(position: &str, at: Time) -> bool {
    time_prefix(at - POSITION_SPAN).as_str() < position
}

/// Returns the call tree that a position points to.
pub fn root_of(position: &str) -> Option<ExecutionId> {
    position.split('.').nth(1)?.parse().ok().map(ExecutionId)
}

/// Returns the list of all executions.
pub fn all() -> List {
    List::indexed(TIME, "all")
}

/// Returns the list of one principal's executions.
pub fn principal(principal: &str) -> List {
    List::indexed(PRINCIPAL, principal)
}

/// Returns the list of a subject who uses a shared client. Any other subject is its own principal,
/// and is on that list.
pub fn subject(subject: &str) -> List {
    List::indexed(OTHER, format!("subject#{subject}"))
}

/// Returns the list of an action's executions that are the root of their call tree.
pub fn root_action(id: Uuid) -> List {
    List::indexed(ROOT_ACTION, id.simple().to_string())
}

/// Returns the list of an action's executions that are nested calls.
pub fn called_action(id: Uuid) -> List {
    List::indexed(CALLED_ACTION, id.simple().to_string())
}

/// Returns the list of the executions with this session label.
pub fn session(id: &str) -> List {
    List::indexed(SESSION, id)
}

/// Returns the list of the executions in this trace.
pub fn trace(id: &str) -> List {
    List::indexed(TRACE, id)
}

/// Returns the list that an execution with this reference joins. It also holds those whose
/// reference is spelt in another letter case.
pub fn reference(value: &str) -> List {
    exact_reference(&text::search_key(value))
}

/// Returns the lists that together hold every execution with this reference. Release 0.1.0 listed a
/// reference as it was spelt, and the migration may not have listed it anew yet.
pub fn references(value: &str) -> Vec<List> {
    let mut lists = vec![reference(value), exact_reference(value)];
    lists.dedup();
    lists
}

fn exact_reference(value: &str) -> List {
    List::indexed(OTHER, format!("reference#{}", text::digest(value)))
}

/// Returns the list of the executions that have had a step denied.
pub fn denied() -> List {
    List::indexed(OTHER, "denied")
}

/// Returns the list of all approvals, or of those with one status. Its positions point to
/// approvals, not to journals.
pub fn approvals(status: Option<ReviewStatus>) -> List {
    match status {
        Some(status) => List::indexed(OTHER, format!("approvals#{status}")),
        None => List::indexed(TIME, "approvals"),
    }
}

/// Returns the list of failed or of cancelled executions. There is none for those that succeeded,
/// since they are the majority and the other lists find them quickly.
pub fn ended_as(status: Status) -> List {
    List::indexed(OTHER, status.as_str())
}

/// Returns the list that holds a tree's first position from its first commit until its root ends.
pub fn unfinished() -> List {
    List::indexed(OTHER, "unfinished")
}

/// Returns the lists that an execution joins when it begins.
pub fn joined(header: &TreeHeader, frame_start: &FrameStart) -> Vec<List> {
    let action_id = action::id(&frame_start.action);
    let by_action = match frame_start.parent {
        Some(_) => called_action(action_id),
        None => root_action(action_id),
    };
    let mut lists = vec![all(), principal(&header.principal), by_action];
    if let Some(label) = &header.session {
        lists.push(session(&label.id));
    }
    if let Some(id) = header.trace_id() {
        lists.push(trace(id));
    }
    if header.credential.subject != header.principal {
        lists.push(subject(&header.credential.subject));
    }
    lists
}
