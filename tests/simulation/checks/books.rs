//! The guarantees about Remit's record of payments. Once it is quiet, that agrees with the bank's
//! books and the ledger's postings, and triggers have heard of each late failure once.

use remit_journal::{Execution, Outcome, Starter};
use remit_payments::{Payment, PaymentStatus, Source};
use rust_decimal::Decimal;

use super::Evidence;
use super::evidence::MadePayment;
use crate::scenario::REVERSER;
use crate::world::{EffectKind, PayoutStatus};

/// Runs the checks on payments.
pub(super) fn check(evidence: &Evidence, violations: &mut Vec<String>) {
    let payments = &evidence.payments;
    add_to_story(evidence, payments);
    let mut made_payments = evidence.made_payments();
    made_payments.retain(|made| made.effect.kind != EffectKind::Voided);

    for made in &made_payments {
        let is_its_own = |payment: &&Payment| made.reference() == (payment.execution, payment.step);
        match payments.iter().filter(is_its_own).collect::<Vec<_>>()[..] {
            [payment] => violations.extend(compare(evidence, made, payment)),
            ref others => violations.push(format!(
                "a step without exactly one payment: {} has {}",
                made.effect.tag,
                others.len()
            )),
        }
        violations.extend(check_announcements(evidence, made));
        violations.extend(check_not_reused(evidence, made));
    }
    for payment in payments {
        let step = (payment.execution, payment.step);
        let was_made = made_payments.iter().any(|made| made.reference() == step);
        if !was_made && (payment.status.may_be_made() || payment.is_open) {
            violations.push(format!(
                "a payment disagrees with the books: one that was never made is {}",
                payment.status
            ));
        }
    }
    violations.extend(check_triggered(evidence));
}

/// Returns the status that the books or the ledger give a payment.
fn true_status(evidence: &Evidence, made: &MadePayment) -> PaymentStatus {
    match made.payout.map(|payout| payout.status()) {
        Some(PayoutStatus::Pending | PayoutStatus::UnderReview) => PaymentStatus::Pending,
        Some(PayoutStatus::Failed) => PaymentStatus::Failed,
        None if evidence.void_of(made.effect).is_some() => PaymentStatus::Voided,
        Some(PayoutStatus::Paid) | None => PaymentStatus::Settled,
    }
}

fn compare(evidence: &Evidence, made: &MadePayment, payment: &Payment) -> Option<String> {
    let details = &payment.details;
    let provider_id = details.provider_id.as_ref().map(|id| &id.value);
    let id = provider_id.or(details.transaction_id.as_ref());
    // A person who says that a write was not applied gives no id.
    let may_lack_id = !matches!(made.step.outcome, Outcome::Wrote(_));
    let amount = details.amount.as_ref().and_then(|text| text.parse().ok());
    let status = true_status(evidence, made);
    let agrees = payment.status == status
        && id.map_or(may_lack_id, |id| *id == made.effect.id)
        && amount == Some(Decimal::from(evidence.payment(made.effect).amount));
    (!agrees).then(|| {
        format!(
            "a payment disagrees with the books: {} is {status}, and Remit has {amount:?} {} as {id:?}: {:?}",
            made.effect.id, payment.status, payment.history
        )
    })
}

/// A failure is announced if the script was told that the payout was made.
fn check_announcements(evidence: &Evidence, made: &MadePayment) -> Option<String> {
    let payout = made.payout?;
    let id = &payout.id;
    let announcements = evidence.log.failure_announcements(id);
    let is_late = payout.failed_at().is_some() && matches!(made.step.outcome, Outcome::Wrote(_));
    if announcements.len() != usize::from(is_late) {
        return Some(format!(
            "a failure not announced exactly once: {id} is {:?}, with {} events",
            payout.status(),
            announcements.len()
        ));
    }
    let announced = *announcements.first()?;
    let ended = evidence.log.tree_of(made.execution.id())?.ended;
    ended
        .is_none_or(|ended| announced < ended)
        .then(|| format!("a failure announced too early: {id}"))
}

/// A rerun that begins after a failure was announced must not be told that the payout stands.
fn check_not_reused(evidence: &Evidence, made: &MadePayment) -> Option<String> {
    let id = &made.payout?.id;
    let announced = *evidence.log.failure_announcements(id).first()?;
    let is_later = |execution: &&Execution| {
        let tree = evidence.log.tree_of(execution.id());
        tree.is_some_and(|tree| tree.created > announced)
    };
    let later = evidence.executions.iter().filter(is_later);
    let mut steps = later.flat_map(|execution| execution.steps());
    steps
        .any(|step| step.precedent == Some(made.reference()))
        .then(|| format!("a failed payout taken for paid: {id}"))
}

fn check_triggered(evidence: &Evidence) -> Option<String> {
    let triggered = evidence.roots().filter(|(root, _)| {
        root.frame_start().action == REVERSER
            && matches!(root.header().starter(), Some(Starter::Trigger { .. }))
    });
    let triggered = triggered.count();
    let announced = evidence.log.announced_failures.len();
    (triggered != announced).then(|| {
        format!("accepted work lost: {announced} failures triggered {triggered} executions")
    })
}

/// Notes the later answers that moved each payment.
fn add_to_story(evidence: &Evidence, payments: &[Payment]) {
    for payment in payments {
        let id = payment.details.provider_id.as_ref().map(|id| &id.value);
        for (before, change) in payment.history.iter().zip(&payment.history[1..]) {
            let event = match (change.source, before.status, change.status) {
                (Source::Webhook, from, to) if from == to => "older webhook ignored",
                (Source::Webhook, _, PaymentStatus::Unknown) => "payment in doubt",
                (Source::Webhook, PaymentStatus::Settled, _) => "settled payment failed",
                (Source::Webhook, ..) => "moved by a webhook",
                (Source::Lookup, ..) => "moved by a lookup",
                (Source::Person, PaymentStatus::Unknown, _) => "moved by a person",
                _ => continue,
            };
            let detail = format_args!("{id:?} from {} to {}", before.status, change.status);
            evidence.world.note(event, detail);
        }
    }
}
