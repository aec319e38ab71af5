//! The events `remit.payment.settled` and `remit.payment.failed`.

use remit_authority::Operation;
use remit_base::{Result, limits};
use remit_definitions::event_name::{PAYMENT_FAILED, PAYMENT_SETTLED};
use remit_events::Event;
use remit_payments::{Announcement, PaymentStatus};
use serde_json::json;

use super::sent::SentPayment;
use crate::Engine;

impl Engine {
    /// Tells triggers that a payment has settled or failed. That waits for its call tree to end, so
    /// that a trigger finds whatever the script has posted since.
    pub(super) async fn announce(&self, sent: &mut SentPayment) -> Result<Option<Event>> {
        let execution = &sent.execution;
        let payment = &mut sent.payment;
        let Some(status) = payment.unannounced_outcome() else {
            return Ok(None);
        };
        let Some(transaction_ids) = self.storage().journals.postings_of(payment).await? else {
            return Ok(None);
        };
        payment.follow_up.announced = Some(status);
        let name = if status == PaymentStatus::Failed {
            PAYMENT_FAILED
        } else {
            PAYMENT_SETTLED
        };
        let listeners = self.storage().actions.listeners(name).await?;
        if listeners.is_empty() {
            return Ok(None);
        }
        let details = &payment.details;
        // The event has to fit in an input, so a large input is left out.
        let has_room = sent.step.document.bytes() <= limits::PAYLOAD_BYTES / 2;
        let data = json!({
            "paymentId": payment.id,
            "at": payment.at,
            "status": status,
            "amount": details.amount,
            "currency": details.currency,
            "resource": payment.resource,
            "system": payment.system(),
            "subject": payment.subject,
            "agent": details.agent,
            "action": payment.action,
            "summary": details.summary,
            "references": details.references,
            "providerId": details.provider_id.as_ref().map(|id| &id.value),
            "executionId": payment.execution,
            "transactionIds": transaction_ids,
            "input": has_room.then_some(&sent.write.input),
        });
        let about = execution.access(Operation::Select);
        let event = Event::built_in(name, self.now(), execution.origin(), &about, data);
        payment.follow_up.announcement = Some(Announcement {
            event: Event::key(event.id),
            runs: listeners
                .iter()
                .map(|action| event.run_of(action.name()))
                .collect(),
        });
        Ok(Some(event.caused_by(execution.id(), execution.header())))
    }
}
