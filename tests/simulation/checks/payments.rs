//! The guarantees about money: each effect is on record, happens once unless someone asked for it
//! again, was allowed by its whole chain, and the ledger adds up.

use remit_base::limits;
use remit_journal::Outcome;

use super::evidence::MadePayment;
use super::{Checker, Evidence};
use crate::scenario::{APPROVAL_RULES, FUNDS, Purpose, Rule, Tag};
use crate::world::{Effect, EffectKind};

/// Checks each planned payment's effects against its steps.
pub(super) fn check_effects(evidence: &Evidence, checker: &Checker, violations: &mut Vec<String>) {
    for tag in 0..evidence.scenario.planner.payments.len() {
        let all_effects = evidence.effects.iter();
        let effects: Vec<&Effect> = all_effects.filter(|effect| effect.tag == tag).collect();
        violations.extend(check_record(evidence, tag, &effects));
        violations.extend(check_once(evidence, checker, tag, &effects));
    }
    for made in evidence.made_payments() {
        let tag = made.effect.tag;
        if made
            .step
            .dispatch
            .as_ref()
            .is_some_and(|dispatch| made.effect.at > dispatch.until)
        {
            violations.push(format!(
                "an effect without its record: payment {tag} was sent after the time on record"
            ));
        }
        let amount = evidence.payment(made.effect).amount;
        if amount < 0 {
            violations.push(format!("a negative amount was paid: payment {tag}"));
        }
        violations.extend(check_approvers(evidence, &made, checker));
        for layer in objecting_layers(evidence, &made) {
            violations.push(format!(
                "an effect that its chain did not allow: payment {tag} of {amount}, by {layer}"
            ));
        }
    }
}

/// Each effect has a step of its own, which has it as made unless the bank failed it. No other step
/// has the payment as made.
fn check_record(evidence: &Evidence, tag: Tag, effects: &[&Effect]) -> Option<String> {
    let is_on_record = |effect: &&Effect| {
        evidence
            .with_step(effect)
            .is_some_and(|made| match made.step.outcome {
                Outcome::Wrote(_) => true,
                _ => made
                    .payout
                    .is_some_and(|payout| payout.failed_at().is_some()),
            })
    };
    let steps = evidence.steps_that_made(tag);
    let effects_of = |step| {
        effects
            .iter()
            .filter(move |effect| effect.step == Some(step))
    };
    let agrees =
        effects.iter().all(is_on_record) && steps.iter().all(|step| effects_of(*step).count() == 1);
    (!agrees).then(|| {
        format!(
            "an effect without its record: payment {tag} happened {} times, in {} steps",
            effects.len(),
            steps.len()
        )
    })
}

/// At no time does a payment stand more often than someone has asked for.
fn check_once(
    evidence: &Evidence,
    checker: &Checker,
    tag: Tag,
    effects: &[&Effect],
) -> Option<String> {
    // There is a reversal for each posting that is undone. `check_ledger` finds a second.
    if evidence.scenario.planner.payments[tag].purpose == Purpose::Reversal {
        return None;
    }
    let repeats = checker.deliberate_repeats.iter();
    let repeats = repeats.filter(|repeated| **repeated == tag).count();
    // A person who confirms a rerun's differences has asked for them too.
    let made_payments = effects
        .iter()
        .filter_map(|effect| evidence.with_step(effect));
    let confirmed = made_payments
        .filter(|made| evidence.has_confirmed_difference(made.execution))
        .count();
    let standing_after = |latest: &&Effect| {
        let earlier = effects.iter().filter(|effect| effect.at < latest.at);
        1 + earlier
            .filter(|effect| !evidence.was_undone_by(effect, latest.at))
            .count()
    };
    let most_standing = effects.iter().map(standing_after).max()?;
    if most_standing > 1 + repeats + confirmed {
        return Some(format!("an effect happened twice: payment {tag}"));
    }
    if most_standing > 1 {
        evidence.world.note("paid again on purpose", tag);
    }
    None
}

/// Returns the rules of a layer by which an effect may have been decided. Those are the ones that
/// held at some time since its invocation began, and within the age that authority may have.
fn rules_in_force(evidence: &Evidence, made: &MadePayment<'_>, layer: &str) -> Vec<Rule> {
    let effect = made.effect;
    let since = effect
        .invocation_began
        .max(made.decided() - limits::AUTHORITY_AGE);
    evidence
        .scenario
        .rules_between(layer, since, effect.at)
        .collect()
}

/// Checks that as many different people have approved an effect's step as each rule asks for.
fn check_approvers(
    evidence: &Evidence,
    made: &MadePayment<'_>,
    checker: &Checker,
) -> Option<String> {
    let tag = made.effect.tag;
    let payment = evidence.payment(made.effect);
    for layer in evidence.layers_over(made) {
        let rules = rules_in_force(evidence, made, layer);
        for name in APPROVAL_RULES {
            let needs = rules
                .iter()
                .map(|rule| rule.approvers_needed(payment, name));
            let needed = needs.min().unwrap();
            let approvers = checker.approvers_of(made.reference(), name);
            if approvers < needed {
                return Some(format!(
                    "too few approvers: payment {tag} has {approvers} of {needed} for {name}, in {layer}"
                ));
            }
            if needed > 1 {
                evidence.world.note("one rule approved by two", tag);
            }
        }
    }
    None
}

/// Returns the layers that should have refused an effect.
fn objecting_layers(evidence: &Evidence, made: &MadePayment<'_>) -> Vec<&'static str> {
    let payment = evidence.payment(made.effect);
    let rules_in_force = |layer| rules_in_force(evidence, made, layer).into_iter();
    let mut objecting = evidence.layers_over(made);
    objecting.retain(|layer| !rules_in_force(layer).any(|rule| rule.allows(payment)));
    if let Some(sender) = payment.context.client
        && payment.context.is_in_session
        && !made.is_by_rerun()
        && !rules_in_force(sender).any(|rule| rule.is_active)
    {
        objecting.push(sender);
    }
    objecting
}

/// Checks each account's balance against the postings and voids that landed.
pub(super) fn check_ledger(evidence: &Evidence, violations: &mut Vec<String>) {
    let mut posted = 0;
    for effect in &evidence.effects {
        match effect.kind {
            EffectKind::Posted => posted += evidence.payment(effect).amount,
            EffectKind::Voided => posted -= evidence.payment(effect).amount,
            EffectKind::Paid => {}
        }
    }
    let expected_balances = [
        ("cash", FUNDS - posted),
        ("paid", posted),
        ("capital", FUNDS),
    ];
    for (account, expected) in expected_balances {
        let balance = evidence.operator.balance(account);
        if expected < 0 || balance["amount"] != format!("{expected}.00") {
            violations.push(format!(
                "the ledger does not balance: {balance}, and its postings come to {expected}"
            ));
        }
    }
}
