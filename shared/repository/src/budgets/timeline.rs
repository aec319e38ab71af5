//! What was taken from a rolling allowance, and when.
//!
//! A timeline is a tree of counters over time. A leaf has a field for each of 256 ticks, a counter
//! above it has one for each of 256 leaves, and so on up to the root, which gains a field every 19
//! days. A write adds to one field on each level. So the sum since any time takes one counter from
//! each level, however long the window and however busy the budget, and nothing is ever expired.
//!
//! The root's total is all that was ever taken, and never falls. A write that has read the timeline
//! is made on the condition that the total has since grown by no more than the room that it saw.

use std::ops::RangeBounds;

use remit_authority::Rolling;
use remit_base::Result;
use remit_store::{Addition, Counter, Items, Key, Write};
use rust_decimal::Decimal;

/// A counter beneath the root has two to the power of this many spans.
const SPAN_BITS: usize = 8;
const ROOT_LEVEL: usize = Rolling::ITEMS - 1;

/// What the name of a field begins with if it holds what was taken in its span.
const TAKEN: char = 't';
/// The same for what has been given back of that, whenever it was given back.
const RETURNED: char = 'r';

/// The span that holds a tick, on one level of a timeline.
struct Span {
    counter: Key,
    /// Its number within that counter.
    number: i64,
}

impl Span {
    fn new(root: &Key, level: usize, tick: i64) -> Self {
        let number = tick >> (SPAN_BITS * level);
        if level == ROOT_LEVEL {
            let counter = root.clone();
            return Self { counter, number };
        }
        Self {
            counter: root.beneath(format!("{level}#{}", number >> SPAN_BITS)),
            number: number.rem_euclid(1 << SPAN_BITS),
        }
    }

    fn add(self, kind: char, amount: Decimal, mut addition: Addition) -> Write {
        addition
            .fields
            .push((format!("{kind}{}", self.number), amount));
        Write::count(self.counter, addition)
    }
}

fn spans_beneath(root: &Key, tick: i64) -> impl Iterator<Item = Span> {
    (0..ROOT_LEVEL).map(move |level| Span::new(root, level, tick))
}

/// Returns the keys beneath the root that [`used_since`] needs for a tick.
pub(super) fn keys(root: &Key, tick: i64) -> impl Iterator<Item = Key> {
    spans_beneath(root, tick).map(|span| span.counter)
}

/// Returns the writes that take an amount at a tick. `addition` is the change to the root's total.
pub(super) fn take(root: &Key, tick: i64, addition: Addition) -> Vec<Write> {
    let amount = addition.amount;
    let mut writes = vec![Span::new(root, ROOT_LEVEL, tick).add(TAKEN, amount, addition)];
    writes
        .extend(spans_beneath(root, tick).map(|span| span.add(TAKEN, amount, Addition::default())));
    writes
}

/// Returns the writes that give back an amount which was taken at a tick. A negative amount undoes
/// that.
pub(super) fn give_back(root: &Key, tick: i64, amount: Decimal) -> Vec<Write> {
    (0..=ROOT_LEVEL)
        .map(|level| Span::new(root, level, tick).add(RETURNED, amount, Addition::default()))
        .collect()
}

/// Returns what was taken at a tick or later, and has not been given back. That includes what an
/// instance with a faster clock has taken in the reader's future.
///
/// The counters are not read at one instant, so a rival's transaction may show in only some. The
/// sum is arranged so that this cannot make room. What was taken is the root's figure less what is
/// known to be older, so it covers all that the root's total does. What was given back is added up
/// from spans that do not overlap, so nothing is subtracted that is not known to be in the window.
pub(super) fn used_since(root: &Key, top: &Counter, items: &Items, tick: i64) -> Result<Decimal> {
    let edge = Span::new(root, ROOT_LEVEL, tick).number;
    let mut taken = sum(top, TAKEN, edge..);
    let mut returned = sum(top, RETURNED, edge + 1..);
    for (level, span) in spans_beneath(root, tick).enumerate() {
        let counter = items.whole_counter(&span.counter)?;
        let first_within = span.number + i64::from(level > 0);
        taken = taken.saturating_sub(sum(&counter, TAKEN, ..span.number));
        returned = returned.saturating_add(sum(&counter, RETURNED, first_within..));
    }
    Ok(taken.saturating_sub(returned).max(Decimal::ZERO))
}

fn sum(counter: &Counter, kind: char, spans: impl RangeBounds<i64>) -> Decimal {
    let is_wanted = |name: &str| {
        name.strip_prefix(kind)
            .and_then(|number| number.parse().ok())
            .is_some_and(|number| spans.contains(&number))
    };
    counter
        .fields
        .iter()
        .filter(|(name, _)| is_wanted(name))
        .fold(Decimal::ZERO, |sum, (_, amount)| {
            sum.saturating_add(*amount)
        })
}
