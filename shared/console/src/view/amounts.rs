//! Adds up amounts of money. Currencies are never added to each other.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use remit_base::json;
use remit_engine::Total;
use remit_payments::{Payment, Sum};

use crate::view::text;

/// An exact sum in each currency, with the number of items behind them.
#[derive(Clone, Default)]
pub struct Amounts {
    by_currency: BTreeMap<String, Sum>,
    /// The number of items, including those that have no known amount.
    pub count: i64,
}

impl Amounts {
    /// Adds `count` items that come to an amount.
    pub fn add(&mut self, amount: Option<&str>, currency: Option<&str>, count: i64) {
        self.count += count;
        if amount.is_some() {
            let currency = currency.unwrap_or_default().to_owned();
            *self.by_currency.entry(currency).or_default() += Sum::of(amount, count);
        }
    }

    /// Adds one payment, whatever its status.
    pub fn add_payment(&mut self, payment: &Payment) {
        let details = &payment.details;
        self.add(details.amount.as_deref(), details.currency.as_deref(), 1);
    }

    /// Adds one row of a report.
    pub fn add_total(&mut self, total: &Total) {
        let currency = total.key.currency.as_deref();
        self.add(total.amount.as_deref(), currency, total.count);
    }

    /// Returns roughly how large the sum of a single currency is, for drawing it.
    pub fn magnitude(&self) -> f64 {
        let rough = |sum: &Sum| sum.amount_in(None).parse().unwrap_or(0.0);
        self.by_currency.values().next().map_or(0.0, rough)
    }

    /// Returns each currency's sum as text, in the order of the currencies' codes.
    pub fn sums(&self) -> Vec<String> {
        self.by_currency
            .keys()
            .filter_map(|currency| self.sum_in(currency))
            .collect()
    }

    /// Returns one currency's sum as text, if there is any of it.
    pub fn sum_in(&self, currency: &str) -> Option<String> {
        let amount = self.by_currency.get(currency)?.amount_in(Some(currency));
        Some(text::money(Some(&amount), Some(currency)))
    }
}

/// The sums in each system. Two systems can hold the same money, as when a refund at a provider is
/// posted to the ledger too.
#[derive(Default)]
pub struct SystemTotals(pub BTreeMap<String, Amounts>);

impl SystemTotals {
    /// Adds one row of a report.
    pub fn add_total(&mut self, total: &Total) {
        self.0
            .entry(total.key.system.clone())
            .or_default()
            .add_total(total);
    }

    /// Adds up rows of a report.
    pub fn of_totals<'a>(totals: impl IntoIterator<Item = &'a Total>) -> Self {
        let mut sums = Self::default();
        totals.into_iter().for_each(|total| sums.add_total(total));
        sums
    }

    /// Adds up payments, whatever their statuses.
    pub fn of_payments<'a>(payments: impl IntoIterator<Item = &'a Payment>) -> Self {
        let mut sums = Self::default();
        for payment in payments {
            sums.0
                .entry(payment.system().to_owned())
                .or_default()
                .add_payment(payment);
        }
        sums
    }
}

/// Orders two amounts as numbers, with the larger first. An unknown amount comes last.
pub fn largest_first(left: Option<&str>, right: Option<&str>) -> Ordering {
    right
        .and_then(json::decimal)
        .cmp(&left.and_then(json::decimal))
}

/// Orders two amounts as numbers, with the smaller first. An unknown amount comes last.
pub fn smallest_first(left: Option<&str>, right: Option<&str>) -> Ordering {
    let known_first = left.is_none().cmp(&right.is_none());
    known_first.then(largest_first(right, left))
}
