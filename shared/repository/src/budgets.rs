//! The counters of budgets. A counter goes up in the same transaction as the write that it
//! counts, on the condition that it stays within the limit.

use std::collections::HashMap;

use remit_authority::{Allowance, Charge};
use remit_base::{Error, Result, Time, limits, text};
use remit_store::{Key, Store, Write};
use rust_decimal::Decimal;

/// A window's counters share a partition, so that they can be listed.
fn partition(allowance: &Allowance) -> String {
    format!("budget#{}", allowance.id)
}

fn key(allowance: &Allowance) -> Key {
    let unit = &allowance.unit;
    let sort = match &allowance.per {
        None => unit.clone(),
        Some(per) if per.len() <= limits::LABEL_BYTES => format!("{unit}#{per}"),
        Some(per) => {
            let start = text::truncate(per, limits::LABEL_BYTES);
            format!("{unit}#{start} {}", text::digest(per))
        }
    };
    Key::new(partition(allowance), sort)
}

/// What one write takes from the budgets of its chain.
#[derive(Default)]
pub struct Charges(Vec<Charge>);

/// What one write has added to each counter, as its step stores it.
pub type Shares = Vec<(Key, Decimal)>;

/// Returns the writes that give back the shares of a write which did not happen.
pub fn give_back(shares: &Shares) -> Vec<Write> {
    let subtract = |(key, amount): &(Key, Decimal)| Write::add(key.clone(), -*amount, None);
    shares.iter().map(subtract).collect()
}

/// Returns the writes that take shares again, for a write that may have happened after all. The
/// money is gone whatever the limit says, so they have no condition.
pub fn take_again(shares: &Shares) -> Vec<Write> {
    let add = |(key, amount): &(Key, Decimal)| Write::add(key.clone(), *amount, None);
    shares.iter().map(add).collect()
}

impl Charges {
    /// Returns the additions to the counters, each on the condition that it fits its limit.
    pub fn writes(&self) -> Vec<Write> {
        let add = |charge: &Charge| {
            Write::add_up_to(
                key(&charge.allowance),
                charge.amount,
                charge.allowance.limit,
            )
        };
        self.0.iter().map(add).collect()
    }

    /// Returns each counter with the amount taken from it, so that the amount can be given back.
    pub fn shares(&self) -> Shares {
        self.0
            .iter()
            .map(|charge| (key(&charge.allowance), charge.amount))
            .collect()
    }

    /// Whether the key is one of these counters.
    pub fn has_counter(&self, counter: &Key) -> bool {
        self.0
            .iter()
            .any(|charge| key(&charge.allowance) == *counter)
    }

    /// Returns the refusal of the first budget whose counter is among the failed conditions.
    pub fn refusal(&self, failed: &[Key]) -> Option<Error> {
        let exceeded = self
            .0
            .iter()
            .find(|charge| failed.contains(&key(&charge.allowance)));
        exceeded.map(|charge| charge.refusal.clone())
    }
}

/// Reads what has been used of budgets. Whoever holds an [`Allowance`] has already read the
/// definition that it comes from, so these reads take no further permit.
#[derive(Clone)]
pub struct BudgetCounters {
    store: Store,
}

impl BudgetCounters {
    /// Makes a handle on the counters.
    pub fn new(store: Store) -> Self {
        Self { store }
    }

    /// Works out how a write's charges are counted.
    pub async fn prepare(&self, charges: Vec<Charge>, _now: Time) -> Result<Charges> {
        Ok(Charges(charges))
    }

    /// Returns each allowance with what is used of it.
    pub async fn used(&self, allowances: Vec<Allowance>) -> Result<Vec<(Allowance, Decimal)>> {
        let keys: Vec<Key> = allowances.iter().map(key).collect();
        let items = self.store.read(keys).await?;
        let mut usage = Vec::new();
        for allowance in allowances {
            let used = items.counter(&key(&allowance))?;
            usage.push((allowance, used));
        }
        Ok(usage)
    }

    /// Returns what each value of `per` has used of one budget's allowances, up to a page of them.
    pub async fn used_by_each(
        &self,
        allowances: &[Allowance],
    ) -> Result<Vec<(Allowance, Decimal)>> {
        let Some(first) = allowances.first() else {
            return Ok(Vec::new());
        };
        let counters = self
            .store
            .counters(&partition(first), limits::PAGE_NODES)
            .await?;
        let usage = counters.into_iter().filter_map(|(sort, used)| {
            let (unit, per) = sort.split_once('#')?;
            let allowance = allowances.iter().find(|allowance| allowance.unit == unit)?;
            let per = Some(per.to_owned());
            Some((
                Allowance {
                    per,
                    ..allowance.clone()
                },
                used,
            ))
        });
        Ok(usage.collect())
    }

    /// Returns the counters, of budgets and of balances, that would refuse these writes. Nothing
    /// is written. `simulated` holds the values that earlier dry runs left, and is updated if
    /// every write would succeed.
    pub async fn dry_run(
        &self,
        writes: &[Write],
        simulated: &mut HashMap<Key, Decimal>,
    ) -> Result<Vec<Key>> {
        let keys: Vec<Key> = writes.iter().filter_map(Write::counter).cloned().collect();
        let stored = self.store.read(keys).await?;
        let mut changed = Vec::new();
        let mut failed = Vec::new();
        for write in writes {
            let Some(key) = write.counter() else { continue };
            let before = match simulated.get(key) {
                Some(value) => *value,
                None => stored.counter(key)?,
            };
            match write.applied_to(before) {
                Some(after) => changed.push((key.clone(), after)),
                None => failed.push(key.clone()),
            }
        }
        if failed.is_empty() {
            simulated.extend(changed);
        }
        Ok(failed)
    }
}
