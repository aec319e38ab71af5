//! Budgets: as the engine is given them, and as the checks understand them.

use std::time::Duration;

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use super::rule::PAYMENTS;
use super::{AGENT, BANK_TOOLS, CLIENTS, Payment, SCRIPTED_TOOLS};

/// A limit on the payments under one layer, or through one connection.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub owner: Owner,
    pub terms: Terms,
}

/// What a budget is defined on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    /// A client or an action.
    Layer(&'static str),
    Connection(&'static str),
}

/// What a budget limits. Amounts are in dollars.
#[derive(Clone, Copy, Debug)]
pub enum Terms {
    /// The sum of a month.
    Amount(i64),
    /// The number of a month's payments.
    Count(i64),
    /// The sum of a month for each customer.
    PerCustomer(i64),
    /// The sum in any window of this length.
    Rolling(i64, Duration),
    /// The sum of all time for each charge, whose amount each payment states.
    PerCharge,
}

impl Budget {
    pub(super) fn random_set(random: &mut StdRng) -> Vec<Self> {
        let on_layers = [
            (CLIENTS[0], Terms::Amount(random.random_range(50..600))),
            (CLIENTS[1], Terms::random_rolling(random)),
            (SCRIPTED_TOOLS[0], Terms::Count(random.random_range(1..8))),
            (AGENT, Terms::Amount(random.random_range(50..400))),
        ];
        let mut budgets = Vec::from(on_layers.map(|(layer, terms)| Self {
            owner: Owner::Layer(layer),
            terms,
        }));
        for owner in BANK_TOOLS.map(Owner::Connection) {
            let choices = [
                Terms::Amount(random.random_range(150..400)),
                Terms::PerCustomer(random.random_range(100..250)),
                Terms::random_rolling(random),
                Terms::PerCharge,
            ];
            let chosen = choices.into_iter().filter(|_| random.random_bool(0.3));
            budgets.extend(chosen.map(|terms| Self { owner, terms }));
        }
        budgets
    }

    /// Returns its name, which no other budget of its owner has.
    pub fn name(self) -> &'static str {
        match self.terms {
            Terms::Amount(_) | Terms::Count(_) => "monthly",
            Terms::PerCustomer(_) => "per-customer",
            Terms::Rolling(..) => "rolling",
            Terms::PerCharge => "per-charge",
        }
    }

    /// Returns the value of `per` under which a payment is counted, if the budget has a `per`.
    pub fn per(self, payment: &Payment) -> Option<&'static str> {
        match self.terms {
            Terms::PerCustomer(_) => Some(payment.charge.customer),
            Terms::PerCharge => Some(payment.charge.id),
            Terms::Amount(_) | Terms::Count(_) | Terms::Rolling(..) => None,
        }
    }

    /// Returns what a payment takes from the budget.
    pub fn share(self, payment: &Payment) -> i64 {
        match self.terms {
            Terms::Count(_) => 1,
            _ => payment.amount,
        }
    }

    /// Returns the most that may be used for as long as this payment stands.
    pub fn limit(self, payment: &Payment) -> i64 {
        match self.terms {
            Terms::Amount(limit)
            | Terms::Count(limit)
            | Terms::PerCustomer(limit)
            | Terms::Rolling(limit, _) => limit,
            Terms::PerCharge => payment.charge.amount,
        }
    }

    pub(super) fn definition(self) -> Value {
        let mut definition = match self.terms {
            Terms::Amount(limit) => json!({"window": "MONTH", "limit": {"USD": limit}}),
            Terms::Count(count) => json!({"window": "MONTH", "count": count}),
            Terms::PerCustomer(limit) => json!({
                "window": "MONTH", "per": "context.document.input.customer", "limit": {"USD": limit},
            }),
            Terms::Rolling(limit, length) => {
                json!({"window": format!("{}s", length.as_secs()), "limit": {"USD": limit}})
            }
            Terms::PerCharge => json!({
                "window": "EVER",
                "per": "context.document.input.charge",
                "limitFrom": "context.document.input.chargeAmount",
            }),
        };
        definition["name"] = self.name().into();
        definition["resources"] = match self.owner {
            Owner::Layer(_) => json!(PAYMENTS),
            Owner::Connection(name) => json!([format!("external.{name}.pay")]),
        };
        definition
    }
}

impl Terms {
    fn random_rolling(random: &mut StdRng) -> Self {
        let seconds = *[20, 150, 3600, 48 * 3600].choose(random).unwrap();
        Self::Rolling(random.random_range(100..250), Duration::from_secs(seconds))
    }
}
