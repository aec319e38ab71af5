//! What a person can say or ask about a payment that has been sent. Their result is checked like any
//! other answer, and is refused if it contradicts them.

use remit_authority::{Operation, Review, ReviewStatus, resource};
use remit_base::text::quote;
use remit_base::{Code, Error, Result, limits};
use remit_connections::Judgement;
use remit_journal::{Approval, Step};
use remit_masking::mask_card_numbers;
use remit_payments::{LaterAnswer, Lookup, Payment, PaymentId, PaymentStatus, Source, Verdict};
use remit_runner::retry_delays;
use serde_json::Value;

use super::case::{Case, SentWrite};
use super::follow::payment_is_busy;
use crate::{Caller, Engine, ReviewDecision, Viewer};

impl Engine {
    /// Looks a payment up at its provider now, and returns what that found.
    pub async fn look_up_payment(
        &self,
        caller: &Caller,
        id: PaymentId,
    ) -> Result<(Payment, Lookup)> {
        let viewer = self.reader.viewer(caller).await?;
        self.case_to_decide(&viewer, id).await?;
        let case = Box::pin(self.catch_up(id))
            .await?
            .ok_or_else(|| no_sent_payment(id))?;
        if case.write.lookup().is_none() {
            let message = format!(
                "{} has no `lookup`, or its connection is not active",
                case.payment.resource
            );
            return Err(Error::new(Code::InvalidRequest, message));
        }
        let is_being_sent = case.payment.is_open && case.step.dispatch()?.until > self.now();
        if is_being_sent || (case.payment.is_open && case.step.reconciliation.is_none()) {
            return Err(
                Error::new(Code::Unsettled, "the payment is still being sent")
                    .hint("Try again shortly."),
            );
        }
        if !case.payment.is_open && case.payment.details.provider_id.is_none() {
            let message = format!(
                "the payment is {}, and has no provider's id to find it by",
                case.payment.status
            );
            return Err(Error::new(Code::InvalidRequest, message));
        }
        let looking = Box::pin(self.look_up(case, Some(&caller.credential.subject)));
        let lookup = viewer
            .in_time(looking)
            .await??
            .ok_or_else(payment_is_busy)?;
        let stored = self.storage().payments.stored(id).await?;
        Ok((stored.ok_or_else(|| no_sent_payment(id))?.payment, lookup))
    }

    /// Records what a person has learned about a payment that nobody was asked about, such as a
    /// payout that their bank has returned. The note says how they know.
    pub async fn correct_payment(
        &self,
        caller: &Caller,
        id: PaymentId,
        decision: ReviewDecision,
        note: &str,
    ) -> Result<Payment> {
        limits::check_size("the note", note.len(), limits::NOTE_BYTES)?;
        if note.trim().is_empty() {
            return Err(Error::invalid_input(
                "a correction needs a note that says how you know",
            ));
        }
        let viewer = self.reader.viewer(caller).await?;
        let case = self.case_to_decide(&viewer, id).await?;
        let subject = &caller.credential.subject;
        // A failure gives back budgets, so nobody could otherwise be held to theirs.
        if matches!(decision, ReviewDecision::NotApplied)
            && case.execution.header().beneficiary() == subject
        {
            return Err(Error::new(
                Code::AccessDenied,
                "marking a payment as failed is denied to the subject who asked for it",
            )
            .hint("Someone else has to."));
        }
        let check = |case: &Case| match case.payment.status {
            PaymentStatus::Unknown => Err(Error::new(
                Code::Unsettled,
                "the payment's outcome is unknown",
            )
            .hint("Reconcile it instead.")),
            _ => Ok(()),
        };
        let note = Some(mask_card_numbers(note));
        Ok(self
            .take_answer(id, subject, &decision, note, check)
            .await?
            .payment)
    }

    /// Decides a reconciliation that was opened after its step had closed.
    pub(crate) async fn reconcile_late(
        &self,
        mut approval: Approval,
        subject: &str,
        decision: &ReviewDecision,
        note: Option<String>,
    ) -> Result<Approval> {
        let id = PaymentId::of(approval.execution, approval.step);
        let check = |case: &Case| match &case.payment.follow_up.review {
            Some(review) if review.id == approval.review.id => Ok(()),
            _ => Err(Error::new(
                Code::AlreadyDecided,
                format!(
                    "it is decided already, and the payment is {}",
                    case.payment.status
                ),
            )),
        };
        let case = self
            .take_answer(id, subject, decision, note.clone(), check)
            .await?;
        let status = if case.payment.status.is_made() {
            ReviewStatus::Applied
        } else {
            ReviewStatus::NotApplied
        };
        approval
            .review
            .decide(status, Some(subject), self.now(), note);
        Ok(approval)
    }

    /// Applies a person's answer to a closed payment, provided that `check` accepts the payment.
    async fn take_answer(
        &self,
        id: PaymentId,
        subject: &str,
        decision: &ReviewDecision,
        note: Option<String>,
        check: impl Fn(&Case) -> Result<()>,
    ) -> Result<Case> {
        let received = self.now();
        let mut delays = retry_delays();
        while self.now() < received + limits::COMMIT_TIME {
            let mut case = Box::pin(self.catch_up(id))
                .await?
                .ok_or_else(|| no_sent_payment(id))?;
            check(&case)?;
            let judgement = match decision {
                ReviewDecision::Applied(result) => {
                    self.check_result(id, &case.step, &case.write, result)
                        .await?
                }
                _ => Judgement {
                    verdict: Verdict::Failed,
                    provider_id: None,
                    result: Value::Null,
                },
            };
            let mut writes = Vec::new();
            let details = &mut case.payment.details;
            if let (None, Some(value)) = (&details.provider_id, judgement.provider_id.clone()) {
                let provider_id = self.provider_id(&case.write, value).await?;
                writes = vec![
                    provider_id.claim(&case.payment.resource, id)?,
                    provider_id.hold(id)?,
                ];
                details.provider_id = Some(provider_id);
            }
            let answer = LaterAnswer {
                verdict: judgement.verdict.clone(),
                source: Source::Person,
                by: Some(subject.to_owned()),
                note: note.clone(),
                received,
                provider_time: None,
            };
            case.apply(judgement, answer, self.now());
            if self.save(&mut case, writes).await? {
                return Ok(case);
            }
            tokio::time::sleep(delays.next().unwrap_or_default()).await;
        }
        Err(payment_is_busy())
    }

    /// Judges the result that a person has entered for a write which they say was made.
    pub(crate) async fn check_result(
        &self,
        id: PaymentId,
        step: &Step,
        write: &SentWrite,
        result: &Value,
    ) -> Result<Judgement> {
        write.operation.check_result_fields(result)?;
        let judgement = write.judge(result);
        match &judgement.verdict {
            Verdict::Settled | Verdict::Pending => {}
            Verdict::Failed => {
                return Err(Error::invalid_input(
                    "by the operation's `failedWhen`, this result says that the write failed",
                )
                .hint("If it did, say that it was not applied. Nothing was decided."));
            }
            Verdict::Unclear(reason) => {
                return Err(Error::invalid_input(format!("this result does not say what happened: {reason}"))
                    .hint("Give the provider's own record of the write as the result. Nothing was decided."));
            }
        }
        let Some(value) = judgement.provider_id.clone() else {
            return Ok(judgement);
        };
        let payments = &self.storage().payments;
        let known = step
            .payment
            .as_ref()
            .and_then(|details| details.provider_id.as_ref());
        if let Some(known) = known.filter(|known| known.value != value) {
            let message = format!(
                "the provider gave this write the id {}, not {}",
                quote(&known.value),
                quote(&value)
            );
            return Err(Error::invalid_input(message));
        }
        let provider_id = self.provider_id(write, value).await?;
        let holders = payments.provider_object(&provider_id.digest).await?.holders;
        let holders = payments.several(&holders).await?;
        match holders
            .iter()
            .find(|other| other.id != id && other.resource == step.resource)
        {
            Some(other) if known.is_none() => {
                let message = format!(
                    "the id {} belongs to payment {}",
                    quote(&provider_id.value),
                    other.id
                );
                Err(Error::invalid_input(message)
                    .hint("That is another write. Nothing was decided."))
            }
            _ => Ok(judgement),
        }
    }

    /// Reads a sent payment for someone who would be allowed to reconcile it.
    async fn case_to_decide(&self, viewer: &Viewer, id: PaymentId) -> Result<Case> {
        viewer.require_any(Operation::Update, resource::APPROVAL)?;
        let case = self.case(id).await?.ok_or_else(|| no_sent_payment(id))?;
        let details = &case.payment.details;
        let review = Review::pending(
            self.now(),
            None,
            details.amount.clone(),
            details.currency.clone(),
        );
        let approval = case
            .execution
            .late_reconciliation(case.payment.step, review);
        let approval = approval.ok_or_else(|| no_sent_payment(id))?;
        viewer.require(&approval.access_by(&viewer.chain, Operation::Update, self.now()))?;
        Ok(case)
    }
}

fn no_sent_payment(id: PaymentId) -> Error {
    let message = format!("no payment {id} has been sent to an outside system");
    Error::new(Code::NotFound, message).hint("`remit payments` lists their ids.")
}
