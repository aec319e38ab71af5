//! What payments add up to. No item is written by every call: the commit that makes or undoes a
//! payment leaves an item of its own, and those are added to the totals in the background.

use remit_base::{Result, Time};
use remit_store::{Key, Write};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::Payment;

/// Part of the stored format: the uncounted changes are spread over exactly this many partitions.
const SHARDS: usize = 8;

/// A payment that has been made or undone, and is not in the totals yet.
#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
struct Uncounted {
    at: Time,
    subject: String,
    principal: String,
    agent: Option<String>,
    action: String,
    system: String,
    currency: Option<String>,
    amount: Option<String>,
    /// Whether the payment is to be added. If not, it is to be taken out again.
    made: bool,
}

/// Returns the write that has a payment added to the totals, or taken out, as its status now says.
pub(crate) fn uncounted(payment: &Payment) -> Result<Write> {
    let id = payment.id.to_string();
    let shard = id.bytes().map(usize::from).sum::<usize>() % SHARDS;
    let key = Key::new(
        format!("totals#uncounted#{shard}"),
        format!("{id}.{}", payment.history.len()),
    );
    let change = Uncounted {
        at: payment.at,
        subject: payment.subject.clone(),
        principal: payment.principal.clone(),
        agent: payment.details.agent.clone(),
        action: payment.action.clone(),
        system: payment.system().to_owned(),
        currency: payment.details.currency.clone(),
        amount: payment.details.amount.clone(),
        made: payment.status.is_made(),
    };
    Write::put(key, &change)
}
