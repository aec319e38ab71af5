//! The counters of budgets, as they would have stood at each step of a backtest.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use remit_base::Time;
use rust_decimal::Decimal;

use super::step::{Share, Step};

/// What the steps so far would hold of budgets.
#[derive(Default)]
pub struct Counters {
    used: HashMap<String, Decimal>,
    stated_limits: HashMap<String, StatedLimits>,
    /// What is to be given up at each time.
    releases: BTreeMap<Time, Vec<Release>>,
    /// The number of steps that have been charged.
    writes: usize,
}

/// The limits of the writes that stand, for one key.
#[derive(Default)]
struct StatedLimits {
    currency: String,
    /// The limit that each write was made under, with the write's number.
    standing: BTreeSet<(Decimal, usize)>,
    /// When the latest write leaves its rolling window.
    lapses_at: Option<Time>,
}

enum Release {
    Amount {
        counter: String,
        amount: Decimal,
    },
    Limit {
        key: String,
        write: (Decimal, usize),
    },
}

impl Counters {
    /// Gives up what has left its window, or has failed, by this time.
    pub fn advance_to(&mut self, now: Time) {
        while let Some(due) = self.releases.first_entry().filter(|due| *due.key() <= now) {
            for release in due.remove() {
                match release {
                    Release::Amount { counter, amount } => {
                        let used = self.used.entry(counter).or_default();
                        *used = used.saturating_sub(amount);
                    }
                    Release::Limit { key, write } => {
                        self.stated_limits
                            .entry(key)
                            .or_default()
                            .standing
                            .remove(&write);
                    }
                }
            }
        }
    }

    /// Returns the message with which a budget would refuse a step.
    pub fn refusal(&self, step: &Step) -> Option<String> {
        let mut shares = step.shares.iter();
        shares.find_map(|share| self.refusal_of(share, step.at).cloned())
    }

    fn refusal_of<'a>(&self, share: &'a Share, now: Time) -> Option<&'a String> {
        let mut limit = share.limit;
        if let Some(stated) = &share.stated_limit
            && let Some(earlier) = self.stated_limits.get(&stated.key)
            && let Some(lowest) = earlier.lowest(now)
        {
            if earlier.currency != stated.currency {
                return Some(&stated.refusal);
            }
            limit = limit.min(lowest);
        }
        let used = self.used.get(&share.counter).copied().unwrap_or_default();
        (used.saturating_add(share.amount) > limit).then_some(&share.refusal)
    }

    /// Adds a step's shares.
    pub fn charge(&mut self, step: &Step) {
        self.writes += 1;
        for share in &step.shares {
            let used = self.used.entry(share.counter.clone()).or_default();
            *used = used.saturating_add(share.amount);
            let release = Release::Amount {
                counter: share.counter.clone(),
                amount: share.amount,
            };
            self.release_at(
                share.held_until.into_iter().chain(step.failed_at).min(),
                release,
            );

            let Some(stated) = &share.stated_limit else {
                continue;
            };
            let key = stated.key.clone();
            let limits = self.stated_limits.entry(key.clone()).or_default();
            let lowest = limits.lowest(step.at);
            if lowest.is_none() {
                limits.standing.clear();
            }
            let write = (
                stated.amount.min(lowest.unwrap_or(Decimal::MAX)),
                self.writes,
            );
            limits.standing.insert(write);
            limits.currency.clone_from(&stated.currency);
            limits.lapses_at = share.held_until;
            self.release_at(step.failed_at, Release::Limit { key, write });
        }
    }

    fn release_at(&mut self, time: Option<Time>, release: Release) {
        if let Some(time) = time {
            self.releases.entry(time).or_default().push(release);
        }
    }
}

impl StatedLimits {
    /// Returns the limit that is in force, if there is one.
    fn lowest(&self, now: Time) -> Option<Decimal> {
        let (limit, _) = self.standing.first()?;
        self.lapses_at
            .is_none_or(|lapse| now < lapse)
            .then_some(*limit)
    }
}
