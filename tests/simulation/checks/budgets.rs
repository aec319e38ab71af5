//! The guarantees about budgets: what stands is never more than a limit, and once it is quiet each
//! counter holds exactly what stands.

use std::collections::BTreeMap;
use std::time::Duration;

use remit_base::Time;
use rust_decimal::Decimal;

use super::Evidence;
use super::evidence::MadePayment;
use crate::scenario::{Budget, Owner, Terms};

/// A rolling window holds a payment for at most this much longer than its length.
const ROLLING_MARGIN: Duration = Duration::from_secs(2);

/// Runs the checks on each allowance of each budget.
pub(super) fn check(evidence: &Evidence, violations: &mut Vec<String>) {
    let made_payments = evidence.made_payments();
    for &budget in &evidence.scenario.budgets {
        // A counter is read even for a value of `per` under which nothing was made.
        let planned = evidence.scenario.planner.payments.iter();
        let mut allowances: BTreeMap<_, Vec<&MadePayment>> = planned
            .map(|payment| (budget.per(payment), Vec::new()))
            .collect();
        for made in &made_payments {
            let is_counted = match budget.owner {
                Owner::Layer(layer) => evidence.layers_over(made).contains(&layer),
                Owner::Connection(name) => made.system() == name,
            };
            if is_counted {
                let per = budget.per(evidence.payment(made.effect));
                allowances.entry(per).or_default().push(made);
            }
        }
        for (per, payments) in allowances {
            violations.extend(find_overshoot(evidence, budget, &payments));
            violations.extend(check_counter(evidence, budget, per, &payments));
        }
    }
}

/// Looks at what stood just after each payment, in each window that begins with a payment.
fn find_overshoot(evidence: &Evidence, budget: Budget, all: &[&MadePayment]) -> Option<String> {
    for latest in all {
        for first in all {
            let is_in_window = |made: &MadePayment| match budget.terms {
                Terms::Rolling(_, length) => {
                    (first.time()..=first.time() + length).contains(&made.time())
                }
                _ => true,
            };
            let mut standing = all.to_vec();
            standing.retain(|made| made.stands_at(latest.effect.at) && is_in_window(made));
            let used = sum(evidence, budget, &standing);
            let limits = standing
                .iter()
                .map(|made| budget.limit(evidence.payment(made.effect)));
            if let Some(limit) = limits.min().filter(|limit| used > *limit) {
                return Some(format!(
                    "a {} budget overshot: {:?} used {used} of {limit}",
                    budget.name(),
                    budget.owner
                ));
            }
        }
    }
    None
}

/// Compares a counter with what stands. A rolling one is read as of the latest payment.
fn check_counter(
    evidence: &Evidence,
    budget: Budget,
    per: Option<&str>,
    all: &[&MadePayment],
) -> Option<String> {
    let now = evidence.world.clock.now();
    let standing_since = |start: Time| {
        let mut standing = all.to_vec();
        standing.retain(|made| made.stands_at(now) && made.time() >= start);
        Decimal::from(sum(evidence, budget, &standing))
    };
    let (at, expected) = match budget.terms {
        Terms::Rolling(_, length) => {
            let end = all.iter().map(|made| made.time()).max().unwrap_or(now);
            let start = end - length;
            let expected = standing_since(start)..=standing_since(start - ROLLING_MARGIN);
            (end, expected)
        }
        _ => {
            let standing = standing_since(Time::MIN_UTC);
            (now, standing..=standing)
        }
    };
    let counted = evidence.operator.used_of(budget, per, at);
    (!expected.contains(&counted)).then(|| {
        format!("a counter differs from what stands: {budget:?} has {counted} for {per:?}, not {expected:?}")
    })
}

fn sum(evidence: &Evidence, budget: Budget, payments: &[&MadePayment]) -> i64 {
    let planned = payments.iter().map(|made| evidence.payment(made.effect));
    planned.map(|payment| budget.share(payment)).sum()
}
