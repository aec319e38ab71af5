//! The last stage: putting a step on record, and committing a write together with its budget use.
//! Writes made through the API pass the same decision, budgets and commit, without a step.

use std::sync::Arc;
use std::time::Duration;

use remit_authority::{Access, Origin, Permit};
use remit_base::{Code, Error, Result, Time, limits};
use remit_identity::{Authority, Credential};
use remit_journal::{Caller, EarlierRequest, ExecutionId, Outcome, Payload, Snapshot, Step};
use remit_repository::{Charges, Job};
use remit_store::{Commit, Failure, Key, Write};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::contention::{contention_delays, retry_delays};
use crate::pipeline::{Evaluated, Setback};
use crate::stages::check_write;
use crate::{
    Completion, Flow, InvokeMode, InvokePlan, ReadFailure, ReadPlan, Runner, Services, Stop,
    WritePlan,
};

/// The least time for committing a reply that came at the invocation's last moment.
pub(crate) const FLUSH_TIME: Duration = Duration::from_secs(1);

impl Runner {
    /// Makes a read, and buffers its step.
    pub(crate) async fn read(
        &mut self,
        step: &Evaluated<'_>,
        permit: Arc<Permit>,
        plan: ReadPlan,
    ) -> Result<Value, Setback> {
        let time_limit = self.time_limit();
        time_limit.check_left(plan.time_needed)?;
        let reading = match time_limit
            .run(async { Ok((plan.read)(permit).await) })
            .await?
        {
            Ok(reading) => reading,
            Err(ReadFailure::Failed(error)) => return Err(Setback::by_cause(error)),
            Err(ReadFailure::RetryAfter(delay)) => {
                // If the delay does not fit in this invocation, the next one waits it out.
                if let Err(out_of_time) = time_limit.check_left(delay + plan.time_needed) {
                    self.not_before = Some(self.now() + delay);
                    return Err(out_of_time.into());
                }
                return Err(Setback::RetryAfter(delay));
            }
        };
        let outcome = Outcome::Read(self.journal.store_payload(&reading.result)?);
        let read = Step {
            uses: reading.uses,
            exchange: reading.exchange,
            ..self.new_step(step, outcome)?
        };
        self.journal.step(step.slot.id.position, read)?;
        if reading.exchange.is_some() {
            self.flush().await?;
        }
        Ok(reading.result)
    }

    /// Commits a write in one transaction with its step and its budget use.
    pub(crate) async fn write(
        &mut self,
        step: &Evaluated<'_>,
        permit: &Permit,
        mut plan: WritePlan,
        charges: &Charges,
    ) -> Result<Value, Setback> {
        let outcome = Outcome::Wrote(self.journal.store_payload(&plan.result)?);
        if plan.is_whole_request && !self.has_begun {
            plan.writes.extend(self.repeats.claim(self.journal.root())?);
        }
        self.commit_plan(step, permit, outcome, plan, charges).await
    }

    /// Admits the root, begins a nested call's frame, or commits the first entry of started work.
    pub(crate) async fn invoke(
        &mut self,
        step: &Evaluated<'_>,
        permit: &Permit,
        plan: InvokePlan,
        charges: &Charges,
    ) -> Result<Completion, Setback> {
        match plan.mode {
            InvokeMode::Admit | InvokeMode::AdmitGateway => Ok(self.record_admission(step, &plan)?),
            InvokeMode::Call(skill) => {
                let mut call = self.new_step(step, Outcome::Called(self.journal.next_frame()))?;
                call.uses.extend(skill);
                self.journal.step(step.slot.id.position, call)?;
                let earlier_call = step
                    .slot
                    .reread_of
                    .and_then(|position| self.journal.step_at(position));
                let caller = Caller {
                    frame: step.slot.frame(),
                    origin: self.chain(step.slot).origin(),
                    reread_of: earlier_call.and_then(Step::called),
                };
                let action = plan.action;
                let input = &step.access.document["input"];
                let frame = self.journal.begin(
                    step.at,
                    Some(caller),
                    action.name(),
                    Some(action.number),
                    input,
                )?;
                self.mark_call(frame)?;
                Ok(Completion::Entered { frame, action })
            }
            InvokeMode::Start(tree) => {
                let id = tree.root();
                let mut start = WritePlan::new(start_result(Some(id)), Vec::new());
                start.new_tree = Some(tree);
                start.jobs.push(Job::Run(id));
                if let Some(call) = self.checked_call.take() {
                    start.writes.extend(call.mark(id)?);
                }
                // If the start is all that the request does, its key names the started work.
                let is_whole_request = !self.has_begun;
                if is_whole_request {
                    start.writes.extend(self.repeats.claim(id)?);
                }
                let result = self
                    .commit_plan(step, permit, Outcome::Started(id), start, charges)
                    .await?;
                if is_whole_request {
                    let task = Snapshot::queued(id, self.journal.root(), step.at);
                    self.linked = Some(EarlierRequest::Same(task));
                }
                Ok(Completion::Value(result))
            }
        }
    }

    async fn commit_plan(
        &mut self,
        step: &Evaluated<'_>,
        permit: &Permit,
        outcome: Outcome,
        mut plan: WritePlan,
        charges: &Charges,
    ) -> Result<Value, Setback> {
        let mut written = self.new_step(step, outcome)?;
        written.note_counters(&charges.shares());
        let writes = take_writes(&mut plan, charges).await?;
        let explain = |failed| explain_failure(charges, &plan.explain, failed);
        self.commit_step(step, permit, &written, writes, explain)
            .await?;
        self.before_answering(self.services.jobs.wake(plan.jobs))
            .await;
        Ok(plan.result)
    }

    /// Commits a step with its writes, and with everything that was buffered before it. Every
    /// effect of a call tree lands through this function.
    pub(crate) async fn commit_step(
        &mut self,
        step: &Evaluated<'_>,
        permit: &Permit,
        written: &Step,
        mut writes: Vec<Write>,
        explain: impl FnOnce(Vec<Key>) -> Option<Error>,
    ) -> Result<(), Setback> {
        permit.require(&step.access)?;
        writes.extend(self.claims.clone());
        writes.extend(self.pending_call_markers());
        writes.extend(self.repeats.mark_begun(&self.journal)?);

        let committed = Box::pin(self.journal.commit_effect(
            permit,
            step.slot.id.position,
            written,
            writes,
            self.deadline,
        ))
        .await;
        self.note_commit(&committed)?;
        self.may_have_committed |= may_have_landed(&committed);
        match committed {
            Ok(()) => Ok(()),
            Err(Failure::Contended) => Err(Setback::Contended),
            Err(Failure::Condition(failed)) => {
                Err(explain(failed).map_or(Setback::Conflict, Setback::Refused))
            }
            Err(Failure::Unavailable | Failure::Unknown) => {
                self.time_limit().check()?;
                let message = format!(
                    "{} on {} could not be committed",
                    written.operation, written.resource
                );
                Err(Error {
                    message,
                    ..unrecorded()
                }
                .into())
            }
        }
    }

    /// Holds the next step to the call tree's limits, and commits early if the buffer is large.
    pub(crate) async fn make_room(&mut self) -> Flow<()> {
        self.journal.check_limits()?;
        // A request's first commit must take its idempotency key, which it has not claimed until a
        // tool has begun.
        let can_commit = self.has_begun || self.journal.has_committed();
        if can_commit && self.journal.should_commit() {
            self.time_limit().check()?;
            self.flush().await?;
        }
        Ok(())
    }

    /// Commits the buffer in mid-run.
    pub(crate) async fn flush(&mut self) -> Flow<()> {
        let deadline = self.deadline.max(self.now() + FLUSH_TIME);
        let markers = self.repeats.mark_begun(&self.journal)?;
        let committed = self.commit_buffer(markers, deadline).await?;
        self.may_have_committed |= may_have_landed(&committed);
        Ok(committed.map_err(|_| unrecorded())?)
    }

    /// Commits the buffer, with markers and events but no effect.
    pub(crate) async fn commit_buffer(
        &mut self,
        mut bookkeeping: Vec<Write>,
        deadline: Time,
    ) -> Flow<Result<(), Failure>> {
        bookkeeping.extend(self.claims.clone());
        bookkeeping.extend(self.pending_call_markers());
        let committed = Box::pin(self.journal.commit(bookkeeping, deadline)).await;
        self.note_commit(&committed)?;
        Ok(committed)
    }

    /// Clears what a commit has made durable, or restarts a request that lost a marker to a rival.
    fn note_commit(&mut self, committed: &Result<(), Failure>) -> Flow<()> {
        match committed {
            Ok(()) => {
                self.claims.clear();
                self.call_markers.clear();
                self.uncommitted_answer = None;
                Ok(())
            }
            // Only a request with nothing on record can be abandoned.
            Err(Failure::Condition(failed))
                if !self.journal.has_committed()
                    && self.repeats.keys().iter().any(|key| failed.contains(key)) =>
            {
                Err(Stop::Restart)
            }
            Err(_) => Ok(()),
        }
    }

    /// Makes the journal's form of a step. A reopened step keeps its approval.
    pub(crate) fn new_step(&mut self, step: &Evaluated<'_>, outcome: Outcome) -> Result<Step> {
        // A step that is refused, or that waits, has not used up what an earlier run made.
        let is_done = matches!(
            outcome,
            Outcome::WroteBefore(_) | Outcome::Started(_) | Outcome::Previewed(_)
        );
        Ok(Step {
            precedent: step.precedent.filter(|_| is_done),
            first_made_by: None,
            at: step.at,
            operation: step.access.operation,
            resource: step.access.resource.clone(),
            document: self.journal.store_payload(&step.access.document)?,
            decision: step.decision.clone(),
            outcome,
            request_digest: step.slot.request_digest.clone(),
            approval: step
                .slot
                .reopened
                .as_ref()
                .and_then(|reopened| reopened.approval.clone()),
            dispatch: None,
            reconciliation: None,
            exchange: None,
            uses: Vec::new(),
            throttles: step.slot.throttles,
            reread_of: step.slot.reread_of,
            clock: step.slot.clock,
            payment: match (&step.payment, &step.slot.reopened) {
                (Some(details), _) => Some(Box::new(details.clone())),
                // A step whose operation has gone since it waited still has its payment to close.
                (None, reopened) => reopened.as_ref().and_then(|step| step.payment.clone()),
            },
        })
    }

    /// Buffers a step that has no effect.
    pub(crate) fn record(&mut self, step: &Evaluated<'_>, outcome: Outcome) -> Result<()> {
        let recorded = self.new_step(step, outcome)?;
        self.journal.step(step.slot.id.position, recorded)
    }

    /// Buffers a step that has no effect, with its result.
    pub(crate) fn record_result(
        &mut self,
        step: &Evaluated<'_>,
        outcome: fn(Payload) -> Outcome,
        result: &Value,
    ) -> Result<()> {
        let payload = self.journal.store_payload(result)?;
        self.record(step, outcome(payload))
    }

    pub(crate) fn record_admission(
        &mut self,
        step: &Evaluated<'_>,
        plan: &InvokePlan,
    ) -> Result<Completion> {
        self.record(step, Outcome::Admitted)?;
        Ok(Completion::Entered {
            frame: step.slot.frame(),
            action: plan.action.clone(),
        })
    }

    /// Buffers a step for which there was nothing to carry out.
    pub(crate) fn record_settled(
        &mut self,
        step: &Evaluated<'_>,
        result: Result<Value>,
    ) -> Flow<Completion> {
        let result = result.map_err(|error| self.record_refusal(step, error))?;
        self.record_result(step, Outcome::Read, &result)?;
        Ok(Completion::Value(result))
    }

    /// Buffers a step that was refused or has failed, and returns how that stops its frame.
    pub(crate) fn record_refusal(&mut self, step: &Evaluated<'_>, error: Error) -> Stop {
        // Refusing a resend says nothing of the first send, which may have been carried out.
        if let Some(dispatched) = step.slot.dispatched() {
            return self.refuse_resend(step.slot.id.position, dispatched.clone(), error);
        }
        if let Some(cause) = self.failure_to_reread(step, &error) {
            return Stop::Fatal(cause);
        }
        let outcome = match error.code {
            Code::AccessDenied | Code::BudgetExceeded => Outcome::Denied(error.clone()),
            _ => Outcome::Failed(error.clone()),
        };
        match self.record(step, outcome) {
            Ok(()) => Stop::Catchable(error),
            Err(fault) => Stop::Fatal(fault),
        }
    }
}

/// A write that a full credential makes through the API, outside any call tree.
pub struct ApiWrite<T> {
    /// What the caller's chain must allow.
    pub access: Access,
    /// The plan, or why there can be none. The error is shown only if the access is allowed.
    pub plan: Result<WritePlan<T>>,
}

impl Services {
    /// Decides a write that is made through the API, counts it against the caller's budgets and
    /// commits it. After a conflict `prepare` is called again, with the number of earlier attempts.
    pub async fn write<T, Preparing>(
        &self,
        credential: &Credential,
        authority: &Authority,
        answer_by: Time,
        prepare: impl Fn(usize) -> Preparing,
    ) -> Result<T>
    where
        Preparing: Future<Output = Result<ApiWrite<T>>>,
    {
        let deadline = answer_by.min(self.clock.now() + limits::COMMIT_TIME);
        let mut delays = retry_delays();
        let mut contended_delays = contention_delays();
        let mut refreshed = None;
        for attempt in 0.. {
            let ApiWrite { access, plan } = prepare(attempt).await?;
            if refreshed
                .as_ref()
                .unwrap_or(authority)
                .is_stale(self.clock.now())
            {
                let loading = self.authorities.for_request(
                    credential,
                    Origin::UserOriginated,
                    &[],
                    Vec::new(),
                );
                refreshed = Some(loading.await?);
            }
            let chain = refreshed.as_ref().unwrap_or(authority).chain(&[]);
            let now = self.clock.now();
            chain.require(&access, now)?;
            let mut plan = plan?;
            if plan.is_already_done {
                return Ok(plan.result);
            }

            let charges = check_write(&self.counters, &chain, &access, now).await?;
            let commit = witnessed(take_writes(&mut plan, &charges).await?)?.giving_way();
            let delay = match self.store.commit(&commit, self.clock.until(deadline)).await {
                Ok(()) => {
                    self.jobs.wake(plan.jobs).await;
                    return Ok(plan.result);
                }
                Err(Failure::Contended) => contended_delays.next(),
                Err(Failure::Condition(failed)) => {
                    if let Some(refusal) = explain_failure(&charges, &plan.explain, failed) {
                        return Err(refusal);
                    }
                    delays.next()
                }
                Err(failure) => return Err(failure.into()),
            };
            let delay = delay.unwrap_or_default();
            drop(plan);
            if self.clock.until(deadline) <= delay {
                break;
            }
            tokio::time::sleep(delay).await;
        }
        Err(
            Error::new(Code::Unavailable, "too many are making this write at once")
                .hint("Nothing was written. Try again shortly."),
        )
    }
}

/// Takes all of a plan's writes, followed by the additions to its budgets' counters.
async fn take_writes<T>(plan: &mut WritePlan<T>, charges: &Charges) -> Result<Vec<Write>> {
    let mut writes = match plan.new_tree.take() {
        Some(tree) => tree.into_commit().await?.into_writes(),
        None => Vec::new(),
    };
    writes.append(&mut plan.writes);
    writes.extend(charges.writes());
    Ok(writes)
}

/// Makes a commit that counts once even if it is sent again after a lost reply. That takes a first
/// write with a condition, so a commit that moves a counter and has none is given a receipt.
fn witnessed(mut writes: Vec<Write>) -> Result<Commit> {
    let moves_a_counter = writes.iter().any(|write| write.counter().is_some());
    if moves_a_counter && !writes.first().is_some_and(Write::is_conditional_put) {
        let receipt = Key::new(format!("budget#receipt#{}", Uuid::now_v7()), "receipt");
        writes.insert(0, Write::create(receipt, &true)?);
    }
    let mut writes = writes.into_iter();
    let witness = writes
        .next()
        .ok_or_else(|| Error::internal("a commit has no writes"))?;
    Ok(Commit::of(witness).with(writes))
}

/// Says why a write is refused, given the keys whose conditions failed. `None` means that a rival
/// got in the way. The write's own conditions come before its budgets, since a write that turns out
/// to be a repeat uses no budget.
pub(crate) fn explain_failure(
    charges: &Charges,
    explain: &(impl Fn(&[Key]) -> Option<Error> + ?Sized),
    mut failed: Vec<Key>,
) -> Option<Error> {
    let over_budget = charges.refusal(&failed);
    failed.retain(|key| !charges.has_counter(key));
    if failed.is_empty() {
        over_budget
    } else {
        explain(&failed)
    }
}

/// Returns what a start gives its starter. A previewed start has no execution.
pub(crate) fn start_result(id: Option<ExecutionId>) -> Value {
    json!({"executionId": id})
}

/// Whether a commit may have landed. A failed condition does not rule that out, since an earlier
/// send whose reply was lost may still be under way.
pub(crate) fn may_have_landed(committed: &Result<(), Failure>) -> bool {
    !matches!(committed, Err(Failure::Contended | Failure::Unavailable))
}

/// Makes the error for a request of which nothing could be recorded.
pub(crate) fn unrecorded() -> Error {
    Error::new(Code::Unavailable, "the record could not be written")
        .hint("Nothing took effect. Try again shortly.")
}
