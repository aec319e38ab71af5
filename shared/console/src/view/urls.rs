//! The URLs by which one page links or redirects to another.

use remit_base::Time;
use remit_journal::{Execution, ExecutionId, FrameEvent};
use remit_payments::PaymentId;
use uuid::Uuid;

/// The number of events on each page of an execution. A link to a step has to name its page.
pub const EVENTS_PER_PAGE: usize = 100;

/// Encodes `value` for use in a query string.
pub fn encode(value: &str) -> String {
    form_urlencoded::byte_serialize(value.as_bytes()).collect()
}

/// Returns the URL of an action's page.
pub fn action(name: &str) -> String {
    format!("/console/actions/{name}")
}

/// Returns the URL of a client's page.
pub fn client(principal: &str) -> String {
    format!("/console/client?principal={}", encode(principal))
}

/// Returns the URL of a payment's page.
pub fn payment(id: PaymentId) -> String {
    format!("/console/payments/{id}")
}

/// Returns the URL of an execution's page.
pub fn execution(id: ExecutionId) -> String {
    format!("/console/executions/{id}")
}

/// Returns the URL that serves one of an execution's values in full, as it is at this version.
/// `name` is `input`, `output`, `document-N` or `result-N`, where N is a step's number.
pub fn value(execution: &Execution, name: &str) -> String {
    let id = execution.id();
    let version = execution.version();
    format!("/console/executions/{id}/{name}?version={version}")
}

/// Returns the URL of a step, on whichever page of its execution shows it. `index` counts from 0.
pub fn step(execution: &Execution, index: usize) -> String {
    let position = execution
        .events()
        .position(|event| matches!(event, FrameEvent::Stepped(stepped) if *stepped == index))
        .unwrap_or_default();
    let page_start = position - position % EVENTS_PER_PAGE;
    let query = if page_start == 0 {
        String::new()
    } else {
        format!("?after={page_start}")
    };
    let id = execution.id();
    let number = index + 1;
    format!("/console/executions/{id}{query}#step-{number}")
}

/// Returns the URL of the page of an approval or an unknown outcome.
pub fn review(id: Uuid) -> String {
    format!("/console/inbox/{id}")
}

/// Returns the URL of a proposal's page.
pub fn proposal(id: Uuid) -> String {
    format!("/console/inbox/proposals/{id}")
}

/// Returns a URL with a query. A field that has no value is left out.
pub fn with_query(path: &str, fields: &[(&str, &str)]) -> String {
    let present = fields.iter().filter(|(_, value)| !value.is_empty());
    let mut query = form_urlencoded::Serializer::new(String::new());
    match query.extend_pairs(present).finish() {
        query if query.is_empty() => path.to_owned(),
        query => format!("{path}?{query}"),
    }
}

/// Writes a time as a query's field holds it.
pub fn time(at: Time) -> String {
    at.format("%Y-%m-%dT%H:%M:%S").to_string()
}
