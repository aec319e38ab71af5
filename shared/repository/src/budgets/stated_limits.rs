//! The limits that writes have stated through `limitFrom`, for one value of `per` in one window.
//!
//! They are the fields of one counter. Each field counts the writes that were made under its limit
//! and have not failed, and the lowest limit that has such a write is in force. So a failure takes
//! back its limit by a plain subtraction. The counter's total is a revision: each write adds 1, on
//! the condition that no other has since it read the counter.

use remit_authority::{Allowance, Charge, Rolling};
use remit_base::{Error, Result, Time, json, limits};
use remit_store::{Addition, Counter, Key, Write};
use rust_decimal::Decimal;

/// The field that holds the tick of the latest write.
const LATEST_TICK: &str = "latest";
/// The field that holds the revision before which every limit has lapsed.
const FIRST_REVISION: &str = "first";
/// The most fields that one write clears away, since DynamoDB bounds an expression's length.
const REMOVALS_PER_WRITE: usize = 50;

/// A limit that a write has stated.
#[derive(Clone, PartialEq)]
pub(super) struct StatedLimit {
    pub currency: String,
    pub amount: Decimal,
    /// The revision at which it was stated. This keeps a late failure of a write under a lapsed
    /// limit from taking back an equal limit that is in force.
    revision: Decimal,
}

impl StatedLimit {
    fn of_field(name: &str) -> Option<Self> {
        let mut words = name.split(' ');
        Some(Self {
            currency: words.next()?.to_owned(),
            amount: json::decimal(words.next()?)?,
            revision: json::decimal(words.next()?)?,
        })
    }

    pub fn field(&self) -> String {
        format!("{} {} {}", self.currency, self.amount, self.revision)
    }
}

/// The stated limits as they were read.
pub(super) struct StatedLimits {
    counter: Counter,
    first_revision: Decimal,
    /// The limits under which a write stands.
    standing: Vec<StatedLimit>,
    /// The fields of the others.
    unused_fields: Vec<String>,
}

/// A write's place under a stated limit.
pub(super) struct Claim {
    pub limit: StatedLimit,
    pub addition: Addition,
}

impl StatedLimits {
    /// Reads the limits in their counter. Those of a rolling window lapse together, once the latest
    /// write has left the window.
    pub fn new(counter: Counter, allowance: &Allowance, now: Time) -> Self {
        let has_lapsed = allowance
            .rolling
            .is_some_and(|rolling| counter.field(LATEST_TICK) < rolling.first_tick(now).into());
        let first_revision = if has_lapsed {
            counter.total
        } else {
            counter.field(FIRST_REVISION)
        };
        let mut standing = Vec::new();
        let mut unused_fields = Vec::new();
        for (name, writes) in &counter.fields {
            match StatedLimit::of_field(name) {
                Some(limit) if *writes > Decimal::ZERO && limit.revision >= first_revision => {
                    standing.push(limit);
                }
                Some(_) => unused_fields.push(name.clone()),
                None => {}
            }
        }
        Self {
            counter,
            first_revision,
            standing,
            unused_fields,
        }
    }

    /// Returns the limit that is in force, if there is one.
    pub fn lowest(&self) -> Option<&StatedLimit> {
        self.standing.iter().min_by_key(|limit| limit.amount)
    }

    /// Puts a write under the lower of the limit in force and the one that it states. A higher one
    /// is not kept, or it would come into force if the earlier writes failed.
    pub fn claim(&self, charge: &Charge, stated: Decimal, now: Time) -> Result<Claim, Error> {
        let currency = &charge.allowance.unit;
        if self
            .standing
            .iter()
            .any(|limit| limit.currency != *currency)
        {
            return Err(charge.other_currency());
        }
        let revision = self.counter.total;
        let limit = match self.lowest() {
            Some(lowest) if lowest.amount <= stated => lowest.clone(),
            _ if self.standing.len() > limits::STATED_LIMITS => {
                return Err(charge.lowered_too_often());
            }
            _ => StatedLimit {
                currency: currency.clone(),
                amount: stated,
                revision,
            },
        };
        let raise = |name: &str, to: Decimal| {
            let growth = to - self.counter.field(name);
            (name.to_owned(), growth.max(Decimal::ZERO))
        };
        let unused = self.unused_fields.iter().take(REMOVALS_PER_WRITE);
        let addition = Addition {
            amount: Decimal::ONE,
            ceiling: Some(revision + Decimal::ONE),
            fields: vec![
                (limit.field(), Decimal::ONE),
                raise(LATEST_TICK, Rolling::tick(now).into()),
                raise(FIRST_REVISION, self.first_revision),
            ],
            removed_fields: unused.cloned().collect(),
            ..Addition::default()
        };
        Ok(Claim { limit, addition })
    }
}

/// Returns an addition whose condition always fails, since no revision is negative. A write that
/// can claim no limit is refused by its commit, which may find that it is a repeat.
pub(super) fn refused_addition() -> Addition {
    Addition {
        ceiling: Some(Decimal::NEGATIVE_ONE),
        ..Addition::default()
    }
}

/// Returns the write that changes the number of writes under a limit. It is a new revision, so that
/// nobody who has found the field unused removes it afterwards.
pub(super) fn add_writes(key: &Key, field: &str, writes: Decimal) -> Write {
    let addition = Addition {
        amount: Decimal::ONE,
        fields: vec![(field.to_owned(), writes)],
        ..Addition::default()
    };
    Write::count(key.clone(), addition)
}
