//! The lists by which payments are found. They may lag, so a reader checks each payment again.

use remit_base::Time;
use remit_base::json;
use remit_repository::indexes::{OTHER, PRINCIPAL, ROOT_ACTION, TIME, time_prefix};
use remit_store::List;

use crate::{Payment, PaymentId, PaymentStatus};

/// Returns the list of all payments.
pub fn all() -> List {
    List::indexed(TIME, "payments")
}

/// Returns the list of one subject's payments.
pub fn subject(subject: &str) -> List {
    // No principal has a control character, so this is never the list of one's executions.
    List::indexed(PRINCIPAL, format!("payments\u{1f}{subject}"))
}

/// Returns the list of the payments with a status. There is none for those that have settled, since
/// they are the majority and the other lists find them quickly.
pub fn with_status(status: PaymentStatus) -> Option<List> {
    (status != PaymentStatus::Settled).then(|| List::indexed(OTHER, format!("payments#{status}")))
}

/// Returns the list of the writes through one operation, and of one amount, that were made and have
/// no provider's id. A lookup must not take any of them for the write that it is looking for.
pub(crate) fn without_provider_id(like: &Payment) -> List {
    let details = &like.details;
    let amount = details.amount.as_deref().and_then(json::decimal);
    let amount = amount.map(|amount| amount.normalize().to_string());
    let digest = json::digest(&serde_json::json!([
        like.resource,
        amount,
        details.currency
    ]));
    List::indexed(ROOT_ACTION, format!("payments#{}", &digest[..32]))
}

/// Returns a payment's position on each of its lists, which sorts by its time.
pub fn position(payment: &Payment) -> String {
    format!("{}.{}", time_prefix(payment.at), payment.id)
}

/// Returns the payment that a position points to.
pub fn id_at(position: &str) -> Option<PaymentId> {
    position.split_once('.')?.1.parse().ok().map(PaymentId)
}

/// Returns whether a text has the form of a position.
pub(crate) fn is_position(text: &str) -> bool {
    let time = text
        .split_once('.')
        .and_then(|(micros, _)| Time::from_timestamp_micros(micros.parse().ok()?));
    time.zip(id_at(text))
        .is_some_and(|(time, id)| text == format!("{}.{id}", time_prefix(time)))
}
