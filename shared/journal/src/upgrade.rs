//! Reading entries that release 0.1.0 wrote. The text in this module is part of that stored
//! format, and must not change when today's messages do.

use remit_payments::PaymentDetails;

use crate::event::JournalEvent;
use crate::tree::Tree;
use crate::{Frame, Step};

/// Release 0.1.0 stored this warning inside an error's hint, after the number of effects.
const EFFECTS_WARNING: &str = "of its writes and starts took effect before it ended, and they \
    stand. Do not repeat it without checking its record.";

/// Fills in the fields that release 0.1.0 did not store. `tree` has the events before this one.
pub(crate) fn upgrade(mut event: JournalEvent, tree: &Tree) -> JournalEvent {
    if let JournalEvent::Stepped((frame, _), step) = &mut event
        && step.is_open()
        && step.payment.is_none()
    {
        step.payment = payment_of_open_step(step, *frame, tree).map(Box::new);
    }
    upgrade_error(event)
}

/// A step that is still open can be rejected, cancelled or reconciled without being prepared again,
/// and its payment must follow. The migration gives every other step its payment.
fn payment_of_open_step(step: &Step, frame: Frame, tree: &Tree) -> Option<PaymentDetails> {
    let sent = step
        .dispatch
        .as_ref()
        .map(|sent| (&sent.amount, &sent.currency));
    let reviewed = step
        .approval
        .as_ref()
        .map(|review| (&review.amount, &review.currency));
    let (amount, currency) = sent.or(reviewed).filter(|_| step.can_be_payment())?;
    let mut details = PaymentDetails {
        amount: Some(amount.clone()?),
        currency: currency.clone(),
        agent: tree.header.credential.agent().map(str::to_owned),
        ..PaymentDetails::default()
    };
    // After another write, there is no telling which of the frames' references are this one's.
    let mut steps = tree.nodes.get(frame)?.steps();
    if !steps.any(|step| step.is_write() && !step.is_open()) {
        details.add_references(tree.nodes[frame].references.iter().cloned());
    }
    Some(details)
}

fn upgrade_error(mut event: JournalEvent) -> JournalEvent {
    if let JournalEvent::Ended(_, _, Err(error)) = &mut event
        && error.hint_without_warning.is_none()
        && let Some(hint) = &error.hint
        && let Some((_, advice)) = hint.rsplit_once(EFFECTS_WARNING)
    {
        error.hint_without_warning = Some(advice.trim().into());
    }
    event
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_released_warning_is_replaced_and_its_advice_kept() {
        let hint = "1 of its writes and starts took effect before it ended, and they stand. \
            Do not repeat it without checking its record. Ask finance.";
        let error = json!({"code": "script_error", "message": "no", "hint": hint});
        let stored = json!({"ended": [1, "2030-01-01T00:00:00Z", {"Err": error}]});

        let event = upgrade_error(serde_json::from_value(stored).unwrap());

        let JournalEvent::Ended(_, _, Err(error)) = event else {
            panic!("the event changed its kind");
        };
        assert_eq!(error.hint.as_deref(), Some(hint));
        let warned_again = error.with_warning("2 stand.").with_warning("3 stand.");
        assert_eq!(warned_again.hint.as_deref(), Some("3 stand. Ask finance."));
    }
}
