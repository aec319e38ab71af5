//! Follows a payment: applies what webhooks have said about it, and looks it up when that is due.
//! Following a payment twice changes nothing the second time.

use remit_base::{Code, Error, Result, limits};
use remit_connections::Judgement;
use remit_journal::Outcome;
use remit_payments::{KeptAnswer, LaterAnswer, PaymentId, ProviderObject, Source, Verdict};
use remit_runner::retry_delays;

use super::case::Case;
use crate::Engine;

impl Engine {
    /// Does whatever is to be done about a payment now.
    pub(crate) async fn follow_payment(&self, id: PaymentId) -> Result<()> {
        if let Some(case) = self.catch_up(id).await?
            && case.next_lookup().is_some_and(|time| time <= self.now())
        {
            Box::pin(self.look_up(case, None)).await?;
        }
        Ok(())
    }

    /// Applies the answers that are kept under a provider's id to each payment that has the id.
    pub(crate) async fn apply_answers(&self, digest: &str) -> Result<()> {
        for holder in self
            .storage()
            .payments
            .provider_object(digest)
            .await?
            .holders
        {
            self.catch_up(holder).await?;
        }
        Ok(())
    }

    /// Applies a payment's new answers and announces its outcome. Returns it as it is then stored.
    pub(super) async fn catch_up(&self, id: PaymentId) -> Result<Option<Case>> {
        let deadline = self.now() + limits::COMMIT_TIME;
        let mut delays = retry_delays();
        while self.now() < deadline {
            let Some(mut case) = self.case(id).await? else {
                return Ok(None);
            };
            let object = match &case.payment.details.provider_id {
                Some(id) => self.storage().payments.provider_object(&id.digest).await?,
                None => ProviderObject::default(),
            };
            if !case.payment.is_open {
                self.apply_kept_answers(&mut case, &object);
            } else if let Some((judgement, answer)) = case.answer_for_open_step(&object) {
                // Whether or not this lands, the next round finds out how the step stands.
                Box::pin(self.settle_step(&case, judgement, &answer, Vec::new())).await?;
                tokio::time::sleep(delays.next().unwrap_or_default()).await;
                continue;
            }
            if self.save(&mut case, Vec::new()).await? {
                return Ok(Some(case));
            }
            tokio::time::sleep(delays.next().unwrap_or_default()).await;
        }
        Err(payment_is_busy())
    }

    fn apply_kept_answers(&self, case: &mut Case, object: &ProviderObject) {
        let answered = std::mem::take(&mut case.payment.follow_up.answered);
        for kept in &object.answers {
            if !answered.contains(&kept.event) {
                let (judgement, answer) = case.judge_kept(kept, object);
                case.apply(judgement, answer, self.now());
            }
            case.payment.follow_up.answered.push(kept.event);
        }
    }
}

impl Case {
    fn judge_kept(&self, kept: &KeptAnswer, object: &ProviderObject) -> (Judgement, LaterAnswer) {
        let judgement = self.write.judge(&kept.object);
        // Two kinds of object can have the same id, as when a provider numbers each kind from 1.
        let is_ambiguous =
            object.holders.len() > 1 && judgement.verdict.status() != self.payment.status;
        let answer = LaterAnswer {
            verdict: if is_ambiguous {
                Verdict::Unclear("a webhook spoke of an id that several payments have".to_owned())
            } else {
                judgement.verdict.clone()
            },
            source: Source::Webhook,
            by: Some(kept.event.to_string()),
            note: None,
            received: kept.received,
            provider_time: kept.provider_time,
        };
        (judgement, answer)
    }

    /// Picks the webhook's answer that settles a step whose own reply gave an id and no outcome. A
    /// failure is picked last, since it cannot be taken back once the script has been told of it.
    fn answer_for_open_step(&self, object: &ProviderObject) -> Option<(Judgement, LaterAnswer)> {
        if !matches!(self.step.outcome, Outcome::Unknown(_)) {
            return None;
        }
        let answers = object
            .answers
            .iter()
            .map(|kept| self.judge_kept(kept, object));
        answers
            .filter(|(_, answer)| {
                !matches!(answer.verdict, Verdict::Unclear(_)) && !self.payment.is_older(answer)
            })
            .min_by_key(|(_, answer)| answer.verdict == Verdict::Failed)
    }
}

/// Makes the error for a payment that rivals kept changing for as long as there was time.
pub(super) fn payment_is_busy() -> Error {
    Error::new(Code::Unavailable, "the payment is being changed by others")
        .hint("Try again shortly.")
}
