//! A write to an outside system takes two entries. The first records the step as dispatched, with
//! its budget use and its unique value, and only the invocation whose commit of that is confirmed
//! sends the request. The second records the answer.
//!
//! A resend passes the whole pipeline again, and ends here just as a first send does.

use std::sync::Arc;
use std::time::Duration;

use remit_authority::{Formula, Operation, Permit};
use remit_base::{Code, Error, Result, Time, limits};
use remit_journal::{Dispatch, Outcome, ReviewStatus, Step, StepPosition, UniqueClaim};
use remit_payments::PaymentDetails;
use remit_repository::Charges;
use serde_json::Value;

use crate::commit::explain_failure;
use crate::pipeline::{Evaluated, Setback};
use crate::restores::RestoreVerdict;
use crate::throttling::wait_before_retry;
use crate::{DispatchPlan, DispatchReply, Plan, Runner, Sender, Sent, Stop, TimeLimit, WaitReason};

/// The time for adding an answer to a call tree that someone else has ended.
const LATE_SETTLING_TIME: Duration = Duration::from_secs(1);

/// A request that is ready to send. It is kept while its step goes round the loop again, and is
/// used only if the connection has not changed meanwhile.
pub(crate) struct Connected {
    sender: Sender,
    terms: Terms,
}

/// What the stages have found in this round of the step loop. None of it is kept for the next.
pub(crate) struct Clearance<'a> {
    pub permit: &'a Permit,
    pub charges: &'a Charges,
    pub unique_claim: Option<Box<UniqueClaim>>,
    pub restore_verdict: RestoreVerdict,
}

/// What a [`DispatchPlan`] says about sending its request.
struct Terms {
    version: u64,
    timeout: Duration,
    is_idempotent: bool,
    has_unique_value: bool,
    is_last_step: bool,
}

/// A clear answer that is buffered. Until it has committed, it exists nowhere else.
pub(crate) struct UncommittedAnswer {
    position: StepPosition,
    answer: Result<Value>,
    references: Vec<Formula>,
    input: Value,
    payment: Option<Box<PaymentDetails>>,
}

impl Runner {
    /// Refuses to resend a step that an earlier invocation dispatched, unless that is safe.
    pub(crate) fn check_resend(
        &self,
        step: &Evaluated<'_>,
        plan: &Result<Plan>,
    ) -> Result<(), Setback> {
        let Some(dispatched) = step.slot.dispatched() else {
            return Ok(());
        };
        let dispatch = dispatched.dispatch()?;
        match plan {
            Ok(Plan::Dispatch(plan))
                if plan.is_idempotent
                    && plan.version == dispatch.version
                    && has_resends_left(dispatch, step.at) =>
            {
                Ok(())
            }
            _ => Err(Setback::Refused(Error::new(
                Code::Interrupted,
                "no clear answer to it is on record",
            ))),
        }
    }

    /// Gets the request ready, which may mean fetching a token or opening a session.
    pub(crate) async fn connect(
        &self,
        step: &Evaluated<'_>,
        permit: &Arc<Permit>,
        plan: DispatchPlan,
        charges: &Charges,
        kept: &mut Option<Connected>,
    ) -> Result<Connected, Setback> {
        // Remit's own deadline never cuts a send short. The step moves to a later invocation.
        let time_limit = self.time_limit();
        time_limit.check_left(plan.timeout)?;
        if let Some(connected) = kept
            .take()
            .filter(|kept| kept.terms.version == plan.version)
        {
            return Ok(connected);
        }

        let DispatchPlan {
            version,
            timeout,
            is_idempotent,
            is_last_step,
            unique_value,
            connect,
            defined_at: _,
        } = plan;
        let sender = match time_limit.run(connect(permit.clone())).await {
            Ok(sender) => sender,
            // A resend that cannot connect goes to a person, even in an outage. If it used up the
            // tree's attempts instead, its script could not go on once the write is reconciled.
            Err(error) if step.slot.dispatched().is_some() => return Err(Setback::Refused(error)),
            Err(error) => return Err(Setback::by_cause(error)),
        };
        let connected = Connected {
            sender,
            terms: Terms {
                version,
                timeout,
                is_idempotent,
                has_unique_value: unique_value.is_some(),
                is_last_step,
            },
        };
        // If that took a while, the step is prepared and decided once more before it is sent, so
        // that a rolling budget counts it from then. The connection is kept, so this happens once.
        let now = self.now();
        if now > step.at + charges.patience() || self.authority.is_stale(now) {
            *kept = Some(connected);
            return Err(Setback::RetryAfter(Duration::ZERO));
        }
        time_limit.check_left(timeout)?;
        Ok(connected)
    }

    /// Sends a request. A write is committed as dispatched first.
    pub(crate) async fn dispatch(
        &mut self,
        step: &Evaluated<'_>,
        connected: Connected,
        clearance: Clearance<'_>,
        references: Vec<Formula>,
        kept: &mut Option<Connected>,
    ) -> Result<Value, Setback> {
        if step.access.operation == Operation::Select {
            return self.send_read(step, connected, &references).await;
        }
        let committing = self.commit_dispatch(step, &connected.terms, &clearance);
        let dispatched = match committing.await {
            Ok(dispatched) => dispatched,
            Err(setback) => {
                *kept = Some(connected);
                return Err(setback);
            }
        };
        if clearance.restore_verdict == RestoreVerdict::AskFirst {
            return Err(self.ask_if_sent(step, dispatched));
        }
        self.send_write(step, dispatched, connected, references)
            .await
    }

    async fn send_read(
        &mut self,
        step: &Evaluated<'_>,
        connected: Connected,
        references: &[Formula],
    ) -> Result<Value, Setback> {
        match (connected.sender)(connected.terms.timeout).await.reply {
            DispatchReply::Done(body) | DispatchReply::Pending(body) => {
                let input = &step.access.document["input"];
                self.journal
                    .index_references(step.slot.frame(), references, input, Some(&body))?;
                self.record_result(step, Outcome::Read, &body)?;
                Ok(body)
            }
            DispatchReply::Throttled(error, retry_after) => {
                Err(match wait_before_retry(retry_after, step.slot.throttles) {
                    Some(wait) => self.retry_read(step, error, wait)?,
                    None => Setback::Refused(error),
                })
            }
            DispatchReply::Failed(error) | DispatchReply::Unclear(error) => {
                Err(Setback::Refused(error))
            }
        }
    }

    /// Commits the first entry, under the decision that has just been made.
    async fn commit_dispatch(
        &mut self,
        step: &Evaluated<'_>,
        terms: &Terms,
        clearance: &Clearance<'_>,
    ) -> Result<Step, Setback> {
        let permit = clearance.permit;
        let charges = clearance.charges;
        let (sends, until) = match clearance.restore_verdict {
            RestoreVerdict::Send => (1, self.now() + terms.timeout + limits::CLOSING_TIME),
            RestoreVerdict::AskFirst => (0, self.now()),
        };
        let mut writes = charges.writes();
        let dispatch = match step.slot.dispatched() {
            Some(earlier) => {
                let earlier = earlier.dispatch()?.clone();
                Dispatch {
                    sends: earlier.sends + 1,
                    until,
                    ..earlier
                }
            }
            None => {
                let claim = clearance.unique_claim.as_ref();
                if terms.has_unique_value && claim.is_none() {
                    return Err(Error::internal("a `uniqueBy` value has not been checked").into());
                }
                if let Some(claim) = claim {
                    writes.extend(claim.writes((step.slot.id.execution, step.slot.id.position.1))?);
                }
                Dispatch {
                    version: terms.version,
                    first: step.at,
                    sends,
                    until,
                    shares: charges.shares(),
                    unique: claim.map(|claim| claim.key().clone()),
                    amount: step.access.text("amount"),
                    currency: step.access.text("currency"),
                }
            }
        };
        let mut dispatched = self.new_step(step, Outcome::Dispatched)?;
        dispatched.note_counters(&dispatch.shares);
        dispatched.dispatch = Some(dispatch);
        // If a rival has taken the unique value, the next attempt finds that rival's write.
        let explain = |failed| explain_failure(charges, &|_: &[_]| None, failed);
        self.commit_step(step, permit, &dispatched, writes, explain)
            .await?;
        Ok(dispatched)
    }

    /// Sends a write that is on record as dispatched, once, and records what the reply proves.
    async fn send_write(
        &mut self,
        step: &Evaluated<'_>,
        mut dispatched: Step,
        connected: Connected,
        references: Vec<Formula>,
    ) -> Result<Value, Setback> {
        let Connected { sender, terms } = connected;
        let position = step.slot.id.position;
        let dispatch = dispatched.dispatch()?.clone();
        let time = terms.timeout.min(self.services.clock.until(dispatch.until));
        // Once its time is up, a person may have found that the write did not happen. So a process
        // that has stalled must not send it.
        let Sent { reply, provider_id } = if time.is_zero() {
            let error = Error::new(
                Code::UpstreamUnavailable,
                "its time ran out before it could be sent",
            );
            Sent {
                reply: DispatchReply::Failed(error),
                provider_id: None,
            }
        } else {
            sender(time).await
        };

        if let Some(payment) = &mut dispatched.payment {
            payment.provider_id = provider_id;
            payment.was_pending = matches!(reply, DispatchReply::Pending(_));
        }

        // The refusal of a resend says nothing of the first send.
        let is_first_send = dispatch.sends == 1;
        let mut retry_wait = None;
        let answer = match reply {
            DispatchReply::Done(body) | DispatchReply::Pending(body) => Ok(body),
            DispatchReply::Failed(error) if is_first_send => Err(error),
            DispatchReply::Throttled(error, retry_after) if is_first_send => {
                retry_wait = wait_before_retry(retry_after, dispatched.throttles);
                Err(error)
            }
            DispatchReply::Throttled(cause, retry_after) => {
                self.not_before = retry_after.map(|wait| self.now() + wait);
                return Err(self.leave_open(position, dispatched, &terms, cause)?.into());
            }
            DispatchReply::Failed(cause) | DispatchReply::Unclear(cause) => {
                return Err(self.leave_open(position, dispatched, &terms, cause)?.into());
            }
        };

        let input = step.access.document["input"].clone();
        let reference_values =
            self.journal
                .index_references(position.0, &references, &input, answer.as_ref().ok())?;
        if let Some(payment) = &mut dispatched.payment {
            payment.add_references(reference_values);
        }
        self.uncommitted_answer = Some(UncommittedAnswer {
            position,
            answer: answer.clone(),
            references,
            input,
            payment: dispatched.payment.clone(),
        });
        if let (Err(error), Some(wait)) = (&answer, retry_wait) {
            return Err(self
                .retry_write(step, dispatched, error.clone(), wait)
                .await?);
        }
        self.journal.settle(position, dispatched, &answer)?;
        // The answer commits before any script goes on, so no later crash can make it unknown.
        if !terms.is_last_step {
            self.flush().await?;
        }
        Ok(answer.map_err(Stop::Catchable)?)
    }

    /// Has a write that may have happened sent again if that is safe, or else left to a person.
    fn leave_open(
        &mut self,
        position: StepPosition,
        mut dispatched: Step,
        terms: &Terms,
        cause: Error,
    ) -> Result<Stop> {
        let now = self.now();
        let dispatch = dispatched.dispatch()?.clone();
        let earliest_resend = self.not_before.map_or(now, |time| time.max(now));
        if terms.is_idempotent && has_resends_left(&dispatch, earliest_resend) {
            let cause = Error {
                code: Code::Unsettled,
                ..cause
            };
            return Ok(Stop::Wait(WaitReason::Resend(cause)));
        }
        dispatched.dispatch = Some(Dispatch {
            until: now,
            ..dispatch
        });
        Ok(self.leave_to_a_person(position, dispatched, cause))
    }

    /// Leaves a write that cannot be resent to a person. The reason alone, such as a need for
    /// approval, could be read as "it was never sent", so the person is told otherwise.
    pub(crate) fn refuse_resend(
        &mut self,
        position: StepPosition,
        dispatched: Step,
        reason: Error,
    ) -> Stop {
        let cause = match reason.code {
            Code::Interrupted => reason,
            _ => reason.within(
                "it was sent with no clear answer, and may have been carried out; a resend was \
                 refused",
            ),
        };
        self.leave_to_a_person(position, dispatched, cause)
    }

    /// Records that only a person can say whether a dispatched write happened.
    pub(crate) fn leave_to_a_person(
        &mut self,
        position: StepPosition,
        dispatched: Step,
        cause: Error,
    ) -> Stop {
        let message = format!(
            "{} on {} may or may not have happened: {}",
            dispatched.operation, dispatched.resource, cause.message
        );
        match self
            .journal
            .step(position, dispatched.unknown(cause, self.now()))
        {
            Ok(()) => Stop::Wait(WaitReason::Reconciliation(Error::new(
                Code::OutcomeUnknown,
                message,
            ))),
            Err(fault) => Stop::Fatal(fault),
        }
    }

    /// Adds a buffered answer to a call tree that was cancelled while the outside system was
    /// answering. If this fails too, the step stays open for a person, which is safe.
    pub(crate) async fn settle_late(&self) {
        let Some(answer) = &self.uncommitted_answer else {
            return;
        };
        let deadline = self.now() + LATE_SETTLING_TIME;
        let time_limit = TimeLimit {
            deadline,
            ..self.time_limit()
        };
        if let Err(error) = time_limit.run(self.append_answer(answer, deadline)).await {
            let execution_id = self.journal.root();
            tracing::warn!(%execution_id, code = %error.code, "a late answer was not recorded");
        }
    }

    async fn append_answer(&self, late: &UncommittedAnswer, deadline: Time) -> Result<()> {
        let reopened = self.services.journals.reopen(self.journal.root()).await?;
        let Some(mut journal) = reopened.filter(|journal| journal.status().is_final()) else {
            return Ok(());
        };
        let mut step = match journal.open_step() {
            Some((position, step)) if position == late.position => step.clone(),
            _ => return Ok(()),
        };
        if let Some(review) = &mut step.reconciliation {
            let status = match late.answer {
                Ok(_) => ReviewStatus::Applied,
                Err(_) => ReviewStatus::NotApplied,
            };
            review.decide(status, None, self.now(), None);
        }
        journal.index_references(
            late.position.0,
            &late.references,
            &late.input,
            late.answer.as_ref().ok(),
        )?;
        step.payment.clone_from(&late.payment);
        journal.settle(late.position, step, &late.answer)?;
        Ok(journal.commit(Vec::new(), deadline).await?)
    }
}

/// Whether a write may be sent again under its key. An outside system forgets a key in time.
fn has_resends_left(dispatch: &Dispatch, now: Time) -> bool {
    dispatch.sends <= limits::RESEND_DELAYS.len() && now < dispatch.first + limits::RESEND_TIME
}
