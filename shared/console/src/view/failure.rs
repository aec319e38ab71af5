//! Says in everyday words why something was not done.

use remit_base::{Code, Error, text};
use serde_json::Value;

use crate::view::values;

/// The names of the fields in which providers explain themselves, the most telling first.
const REASON_FIELDS: [&str; 9] = [
    "message",
    "description",
    "detail",
    "reason",
    "text",
    "title",
    "error",
    "code",
    "status",
];
const REASON_BYTES: usize = 400;

/// Returns the reason that an outside system gave in its answer, if the error holds one.
pub fn providers_reason(error: &Error) -> Option<String> {
    let body = &error.upstream.as_ref()?.body;
    let reason = match body {
        Value::String(whole) => whole.clone(),
        _ => reason_in(body)?,
    };
    let reason = reason.trim();
    (!reason.is_empty()).then(|| text::truncate(reason, REASON_BYTES))
}

/// Finds the text of the most telling field, such as `error.message` or `failure_reason`.
fn reason_in(body: &Value) -> Option<String> {
    let leaves = values::flatten(body)?;
    let ending_in = |name: &&str| {
        let mut texts = leaves.iter().filter(|leaf| leaf.is_text);
        texts.find(|leaf| leaf.path.to_lowercase().ends_with(name))
    };
    Some(REASON_FIELDS.iter().find_map(ending_in)?.value.clone())
}

/// Returns a sentence for the code of a step that was not done. It tells nothing of any policy.
pub fn meaning(code: Code) -> &'static str {
    match code {
        Code::AccessDenied => "A policy refused it, or whoever asked for it had been revoked.",
        Code::BudgetExceeded => "It did not fit a budget.",
        Code::ActionDisabled => "Its action or its connection had been disabled.",
        Code::UpstreamFailed => "The provider refused it.",
        Code::UpstreamUnavailable => "The provider could not be reached.",
        Code::UpstreamChanged => "The provider’s tool had changed since it was imported.",
        Code::InsufficientFunds => "An account in the ledger had too little for it.",
        Code::IdempotencyConflict => "A different write had been made under the same id.",
        Code::Voided | Code::ApprovalStale => {
            "The tool read its facts again, and no longer asked for it."
        }
        Code::Cancelled => "Its execution was cancelled.",
        Code::NotApplied => "It was sent, and was then found not to have happened.",
        _ => "Its execution stopped with an error.",
    }
}

/// Returns an error in one line for a list, with the provider's own reason if there is one.
pub fn in_brief(error: &Error) -> String {
    let reason = providers_reason(error).unwrap_or_else(|| match error.code {
        Code::AccessDenied => "Refused by a policy".to_owned(),
        Code::BudgetExceeded => "Over a budget".to_owned(),
        Code::ApprovalRejected => "Rejected by a person".to_owned(),
        Code::ApprovalExpired => "Not approved in time".to_owned(),
        Code::NotApplied => "Found not to have happened".to_owned(),
        _ => super::text::capitalize(&error.message),
    });
    text::truncate(&reason, 100)
}
