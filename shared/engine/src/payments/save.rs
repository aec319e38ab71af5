//! Commits a change to a payment. Its budget shares, its `uniqueBy` value, the question to a person
//! and the event for triggers all follow from its status, and land in the same transaction.

use std::time::Duration;

use remit_authority::{Operation, Review, ReviewStatus};
use remit_base::{Result, Time, limits};
use remit_connections::Judgement;
use remit_definitions::event_name::{PAYMENT_FAILED, PAYMENT_SETTLED};
use remit_events::Event;
use remit_journal::Outcome;
use remit_payments::{LaterAnswer, PaymentStatus, Replaces, Source};
use remit_repository::{give_back, take_again};
use remit_store::Write;
use serde_json::json;

use super::case::Case;
use crate::Engine;
use crate::work::review_requested;

/// How often a worker checks whether an outcome can be announced yet. The end of its execution wakes
/// one anyway, so this only covers a lost message.
const ANNOUNCEMENT_CHECK: Duration = Duration::from_secs(10 * 60);
/// The sweep finds work that is due later than this, and no message is sent ahead.
const LONGEST_WAKE: Duration = Duration::from_secs(60);

impl Case {
    /// Applies a later answer to a payment whose step has closed.
    pub(super) fn apply(&mut self, judgement: Judgement, answer: LaterAnswer, now: Time) {
        let corrects_result = answer.source == Source::Person && self.step.reconciliation.is_some();
        let is_success = answer.verdict.status().is_made();
        self.payment.apply(answer, now);
        let lacks_result =
            self.step.outcome.result().is_none() && self.payment.follow_up.result.is_none();
        if is_success && self.payment.status.is_made() && (lacks_result || corrects_result) {
            self.payment.follow_up.result = Some(judgement.result);
        }
    }

    /// Returns when the payment is next to be looked up, if it is.
    pub(super) fn next_lookup(&self) -> Option<Time> {
        let is_being_sent = matches!(self.step.outcome, Outcome::Dispatched);
        self.write.lookup().filter(|_| !is_being_sent)?;
        let next = self.payment.next_lookup()?;
        let sender = self.step.dispatch.as_ref().filter(|_| self.payment.is_open);
        Some(sender.map_or(next, |sender| next.max(sender.until)))
    }

    fn next_due(&self, now: Time) -> Option<Time> {
        let check = self.payment.news().map(|_| {
            let planned = self.before.follow_up.due.filter(|due| *due > now);
            planned.unwrap_or(now + ANNOUNCEMENT_CHECK)
        });
        self.next_lookup().into_iter().chain(check).min()
    }
}

impl Engine {
    /// Commits a case's payment if it has changed, along with `writes`. Returns `false` if a rival
    /// changed it first, and the case must then be read again.
    pub(super) async fn save(&self, case: &mut Case, mut writes: Vec<Write>) -> Result<bool> {
        let now = self.now();
        let mut events = Vec::new();
        if !case.payment.is_open {
            writes.extend(self.move_shares(case).await?);
            events.extend(self.update_review(case, &mut writes).await?);
            events.extend(self.announce(case).await?);
        }
        case.payment.follow_up.due = case.next_due(now);
        let payments = &self.storage().payments;
        if json!(case.payment) == json!(case.before) {
            return payments.commit(writes).await;
        }

        let mut all_writes = case.payment.writes(case.replaces)?;
        all_writes.extend(writes);
        let mut jobs = Vec::new();
        for event in events {
            let (write, job) = event.write()?;
            all_writes.push(write);
            jobs.push(job);
        }
        if !payments.commit(all_writes).await? {
            return Ok(false);
        }

        self.intake.jobs.wake(jobs).await;
        let due = case
            .payment
            .follow_up
            .due
            .filter(|due| Some(*due) != case.before.follow_up.due);
        let delay = due.map(|due| self.storage().clock.until(due));
        if let Some(delay) = delay.filter(|delay| *delay <= LONGEST_WAKE) {
            self.intake
                .jobs
                .wake_after(delay, [case.payment.job()])
                .await;
        }
        case.before = case.payment.clone();
        if let Replaces::Revision(revision, _) = case.replaces {
            case.replaces = Replaces::Revision(revision + 1, case.payment.status);
        }
        Ok(true)
    }

    /// Gives back the shares and the `uniqueBy` value of a payment that has failed, or takes them
    /// again for one that may have been made after all.
    async fn move_shares(&self, case: &mut Case) -> Result<Vec<Write>> {
        let dispatch = case.step.dispatch()?;
        let payment = &mut case.payment;
        let mut writes = Vec::new();
        match (
            case.before.status.may_be_made(),
            payment.status.may_be_made(),
        ) {
            (true, false) => {
                writes.extend(give_back(&dispatch.shares));
                let held = dispatch
                    .unique
                    .clone()
                    .filter(|_| !payment.follow_up.has_lost_unique_value);
                writes.extend(held.map(Write::delete));
            }
            (false, true) => {
                writes.extend(take_again(&dispatch.shares));
                if let Some(key) = &dispatch.unique {
                    let journals = &self.storage().journals;
                    let step = (payment.execution, payment.step);
                    let claim = journals
                        .reclaim_unique_value(key, step, &case.write.input)
                        .await?;
                    payment.follow_up.has_lost_unique_value = claim.is_none();
                    writes.extend(claim);
                }
            }
            (true, true) | (false, false) => {}
        }
        Ok(writes)
    }

    /// Asks a person about a payment that has come into doubt, or closes that question.
    async fn update_review(
        &self,
        case: &mut Case,
        writes: &mut Vec<Write>,
    ) -> Result<Option<Event>> {
        let payment = &mut case.payment;
        let is_in_doubt = payment.status == PaymentStatus::Unknown;
        let latest_first = payment.history.iter().rev();
        let Some(change) = latest_first
            .take_while(|change| change.status == payment.status)
            .last()
        else {
            return Ok(None);
        };
        let review = match payment.follow_up.review.take() {
            None if is_in_doubt => {
                let details = &payment.details;
                let review = Review {
                    cause: change.reason.clone(),
                    ..Review::pending(
                        change.at,
                        None,
                        details.amount.clone(),
                        details.currency.clone(),
                    )
                };
                payment.follow_up.review = Some(review.clone());
                review
            }
            Some(mut review) if !is_in_doubt => {
                let status = if payment.status.is_made() {
                    ReviewStatus::Applied
                } else {
                    ReviewStatus::NotApplied
                };
                let person = change
                    .by
                    .as_deref()
                    .filter(|_| change.source == Source::Person);
                review.decide(status, person, change.at, change.reason.clone());
                review
            }
            unchanged => {
                payment.follow_up.review = unchanged;
                return Ok(None);
            }
        };
        let Some(approval) = case.execution.late_reconciliation(payment.step, review) else {
            return Ok(None);
        };
        writes.push(approval.write()?);
        if !is_in_doubt {
            return Ok(None);
        }
        let execution = &case.execution;
        Ok(review_requested(
            self.storage(),
            &approval,
            execution.header(),
            execution.origin(),
        )
        .await)
    }

    /// Tells triggers that a payment has settled or failed. That waits for its call tree to end, so
    /// that a trigger finds whatever the script has posted since.
    async fn announce(&self, case: &mut Case) -> Result<Option<Event>> {
        let execution = &case.execution;
        let payment = &mut case.payment;
        let Some(status) = payment.news().filter(|_| execution.has_tree_ended()) else {
            return Ok(None);
        };
        payment.follow_up.announced = Some(status);
        let name = if status == PaymentStatus::Failed {
            PAYMENT_FAILED
        } else {
            PAYMENT_SETTLED
        };
        if !self.storage().actions.has_listeners(name).await? {
            return Ok(None);
        }
        let details = &payment.details;
        // The event has to fit in an input, so a large input is left out.
        let has_room = case.step.document.bytes() <= limits::PAYLOAD_BYTES / 2;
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
            "transactionIds": execution.transaction_ids(),
            "input": has_room.then_some(&case.write.input),
        });
        let about = execution.access(Operation::Select);
        let event = Event::built_in(name, self.now(), execution.origin(), &about, data);
        Ok(Some(event.caused_by(execution.id(), execution.header())))
    }
}
