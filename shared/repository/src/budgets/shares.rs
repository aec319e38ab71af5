//! What a write took from budgets, kept so that it can be given back at any later time.

use remit_store::{Key, Write};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::{CounterTag, stated_limits, timeline};

/// What one write has added to each counter, as its step stores it.
pub type Shares = Vec<Share>;

/// What one write has added to one counter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredShare", into = "StoredShare")]
pub struct Share {
    pub(super) counter: Key,
    pub(super) amount: Decimal,
    /// Where the amount went, unless that is the counter's total alone.
    pub(super) place: Option<Place>,
}

/// A share is stored as a list, which in release 0.1.0 always had two members.
#[derive(Serialize, Deserialize)]
struct StoredShare(
    Key,
    Decimal,
    #[serde(default, skip_serializing_if = "Option::is_none")] Option<Place>,
);

impl From<StoredShare> for Share {
    fn from(StoredShare(counter, amount, place): StoredShare) -> Self {
        Self {
            counter,
            amount,
            place,
        }
    }
}

impl From<Share> for StoredShare {
    fn from(share: Share) -> Self {
        Self(share.counter, share.amount, share.place)
    }
}

/// The place of a share within its counter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Place {
    /// A tick of the timeline whose root the counter is.
    Tick(i64),
    /// The field of a stated limit.
    Limit(String),
}

impl Share {
    fn returning(&self, amount: Decimal) -> Vec<Write> {
        let key = &self.counter;
        match &self.place {
            None => vec![Write::add(key.clone(), -amount, None)],
            Some(Place::Tick(tick)) => timeline::give_back(key, *tick, amount),
            Some(Place::Limit(field)) => vec![stated_limits::add_writes(key, field, -amount)],
        }
    }
}

/// Returns the writes that give back the shares of a write which did not happen.
pub fn give_back(shares: &Shares) -> Vec<Write> {
    let writes = shares.iter().map(|share| share.returning(share.amount));
    writes.flatten().collect()
}

/// Returns the writes that take shares again, for a write that may have happened after all. The
/// money is gone whatever the limit says, so they have no condition.
pub fn take_again(shares: &Shares) -> Vec<Write> {
    let writes = shares.iter().map(|share| share.returning(-share.amount));
    writes.flatten().collect()
}

/// Returns the tags of the counters that hold these shares.
pub fn counter_tags(shares: &Shares) -> Vec<CounterTag> {
    let is_use = |share: &&Share| !matches!(share.place, Some(Place::Limit(_)));
    let uses = shares.iter().filter(is_use);
    uses.map(|share| CounterTag::of(&share.counter)).collect()
}
