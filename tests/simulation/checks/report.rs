//! The guarantee about reports: each total is the sum of its payments, and of the books.

use std::collections::BTreeMap;

use remit_base::Time;
use remit_payments::Payment;
use rust_decimal::Decimal;

use super::Evidence;
use crate::world::EffectKind;

/// The amount and the number of the payments that stand, by day and system.
type Totals = BTreeMap<(String, String), (Decimal, i64)>;

/// Checks the report that begins at the first payment, and the one that begins at the middle one.
pub(super) fn check(evidence: &Evidence, violations: &mut Vec<String>) {
    let payments = &evidence.payments;
    let starts = [payments.first(), payments.get(payments.len() / 2)];
    for from in starts.into_iter().flatten().map(|payment| payment.at) {
        let reported = reported(evidence, from);
        let sums = [
            ("its payments", of_payments(payments, from)),
            ("the books", of_books(evidence, from)),
        ];
        for (source, sum) in sums.iter().filter(|(_, sum)| *sum != reported) {
            violations.push(format!(
                "a report differs from {source}: it has {reported:?} from {from}, not {sum:?}"
            ));
        }
    }
}

fn reported(evidence: &Evidence, from: Time) -> Totals {
    let mut totals = Totals::new();
    for total in evidence.operator.report_by_day(from) {
        let day = total.key.labels[0].clone().unwrap();
        let amount = total.amount.unwrap().parse().unwrap();
        totals.insert((day, total.key.system), (amount, total.count));
    }
    totals
}

fn of_payments(payments: &[Payment], from: Time) -> Totals {
    let made = payments.iter().filter(|payment| payment.status.is_made());
    let rows = made.map(|payment| {
        let amount = payment.details.amount.as_ref().unwrap();
        (payment.at, payment.system(), amount.parse().unwrap())
    });
    add_up(rows, from)
}

fn of_books(evidence: &Evidence, from: Time) -> Totals {
    let now = evidence.world.clock.now();
    let mut made_payments = evidence.made_payments();
    made_payments.retain(|made| {
        made.effect.kind != EffectKind::Voided
            && made.stands_at(now)
            && evidence.void_of(made.effect).is_none()
    });
    let rows = made_payments.iter().map(|made| {
        let amount = evidence.payment(made.effect).amount;
        (made.time(), made.system(), amount.into())
    });
    add_up(rows, from)
}

fn add_up<'a>(rows: impl Iterator<Item = (Time, &'a str, Decimal)>, from: Time) -> Totals {
    let mut totals = Totals::new();
    for (at, system, amount) in rows.filter(|(at, ..)| *at >= from) {
        let key = (at.date_naive().to_string(), system.to_owned());
        let (sum, count) = totals.entry(key).or_default();
        *sum += amount;
        *count += 1;
    }
    totals
}
