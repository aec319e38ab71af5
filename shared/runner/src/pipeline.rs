//! The step loop. Every effect passes these stages, in this order:
//!
//! | Stage | What it asks |
//! |---|---|
//! | `answer_request` | Is the step on record already? |
//! | `prepare_unless_cancelled` | What would the effect do, and has the tree been cancelled? |
//! | `consult_history` | In a rerun, has an earlier run made it, or something in its place? |
//! | `refresh_authority` | Are the policies in hand too old? |
//! | `decide` | What does each layer say? |
//! | `check_resend` | If the step was dispatched before, is it safe to send again? |
//! | `made_before` | Has this write, or this whole request, been made before? If not, how is its `uniqueBy` value claimed? |
//! | `check_input` | Could the action that is to wait or be queued accept its input? |
//! | `budget_charges` | What does the write take from budgets? |
//! | `preview` | Is it only to be tried? |
//! | `admit_without_approval` | Is it a root whose approval is given already, or is passed on? |
//! | `void_if_overtaken` | Does it take the place of a step that has waited? |
//! | `hold_if_paused` | Is it a write that a pause holds? |
//! | `check_restore` | After a restore, may this outside write have been sent already? |
//! | `require_approval` | Does it have its permit, or must it wait for a person? |
//! | `read`, `write`, `invoke` or `dispatch` | Carry it out, or back off and go round again |

use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt};
use remit_authority::{Access, Authorization, Chain, Decision, Formula, Layer, Ruling};
use remit_base::{Code, Error, Result, Time, json};
use remit_definitions::action::Action;
use remit_journal::{Frame, Outcome, Payload, ROOT, Step, StepPosition, StepReference};
use remit_pause::Pauses;
use remit_payments::PaymentDetails;
use remit_repository::Version;
use serde_json::Value;

use crate::commit::start_result;
use crate::contention::{contention_delays, retry_delays};
use crate::dispatch::{Clearance, Connected};
use crate::effect::{DynEffect, SettledStep};
use crate::repeats::RepeatVerdict;
use crate::reruns::Precedence;
use crate::stop::is_transient;
use crate::{Effect, Flow, Plan, Prepared, Runner, StepContext, StepId, StepRequest, Stop};

/// Where a frame has got to among its requests. A resumed frame runs from its top with a new
/// cursor, and is handed the recorded results until they run out.
pub struct Cursor {
    frame: Frame,
    requests: usize,
    /// What the innermost model said as it chose the work that is being done.
    pub intent: Option<String>,
}

impl Cursor {
    /// Makes a cursor at the first request of a frame.
    pub fn new(frame: Frame, intent: Option<String>) -> Self {
        Self {
            frame,
            requests: 0,
            intent,
        }
    }

    /// Returns the cursor's frame.
    pub fn frame(&self) -> Frame {
        self.frame
    }

    /// Returns how many requests the frame has made.
    pub fn requests(&self) -> usize {
        self.requests
    }
}

/// What a frame asked for, in short. When it is resumed it must ask for the same again.
#[derive(Clone)]
pub struct RequestDigest(String);

impl RequestDigest {
    /// Digests a request.
    pub fn of(request: &Value) -> Self {
        Self(json::digest(request)[..32].to_owned())
    }

    /// Names the only request of a frame, which its input fixes.
    pub fn named(name: impl ToString) -> Self {
        Self(name.to_string())
    }
}

/// What a step came to.
pub enum Completion {
    /// It is done, with this result.
    Value(Value),
    /// An action may run in this frame. Run it, and then call [`Runner::end_frame`].
    Entered {
        frame: Frame,
        action: Arc<Version<Action>>,
    },
}

/// The place in the journal that a step will fill.
pub(crate) struct Slot {
    pub id: StepId,
    /// Absent for an admission or a check, which no script asked for.
    pub request_digest: Option<String>,
    pub intent: Option<String>,
    /// The actions whose layers hold the step, outermost first.
    pub stack: Vec<String>,
    /// The deferred or dispatched step that is there already, and is now taken up again.
    pub reopened: Option<Step>,
    /// How often the outside system has answered the step with 429.
    pub throttles: u32,
    /// The stale read that the step makes again.
    pub reread_of: Option<StepPosition>,
    /// The time that the script's clock must show after the step, if that is not the step's own.
    pub clock: Option<Time>,
}

impl Slot {
    pub fn frame(&self) -> Frame {
        self.id.position.0
    }

    /// Returns the step that an earlier invocation has dispatched, if this is a resend.
    pub fn dispatched(&self) -> Option<&Step> {
        self.reopened.as_ref().filter(|step| step.is_unsettled())
    }
}

/// An access with the chain's decision on it, on its way to becoming a step.
pub(crate) struct Evaluated<'a> {
    pub slot: &'a Slot,
    pub at: Time,
    pub access: Access,
    pub decision: Decision,
    /// The step of an earlier run that it stands for.
    pub precedent: Option<StepReference>,
    /// The layer that joins the chain for this step alone.
    pub layer: Option<Layer>,
    pub payment: Option<PaymentDetails>,
}

impl<'a> Evaluated<'a> {
    /// Describes a step that only has to be recorded.
    pub fn plain(slot: &'a Slot, at: Time, access: Access, decision: Decision) -> Self {
        Self {
            slot,
            at,
            access,
            decision,
            precedent: None,
            layer: None,
            payment: None,
        }
    }
}

/// Why a stage does not let a step through.
pub(crate) enum Setback {
    /// The step is refused or has failed. That is recorded, and its script is told.
    Refused(Error),
    /// A rival got in the way, which is no refusal. The step goes round again.
    Conflict,
    /// The store cancelled or throttled its commit. The step backs off, and goes round again.
    Contended,
    /// The step goes round again after this delay.
    RetryAfter(Duration),
    /// The outside system has asked for a later try, so the step goes round again after this delay.
    Throttled(Duration),
    /// The step is on record as it should be, and this stops its frame.
    Stopped(Stop),
}

impl Setback {
    /// Refuses the step, unless the error is an outage that says nothing about the step.
    pub fn by_cause(error: Error) -> Self {
        if is_transient(&error) {
            error.into()
        } else {
            Self::Refused(error)
        }
    }
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Stopped(Stop::Fatal(error))
    }
}

impl From<Stop> for Setback {
    fn from(stop: Stop) -> Self {
        Self::Stopped(stop)
    }
}

impl Runner {
    /// Carries out a frame's next request, or returns its recorded result.
    pub async fn step(
        &mut self,
        cursor: &mut Cursor,
        request: RequestDigest,
        effect: &mut impl Effect,
    ) -> Flow {
        match self.call(cursor, request, effect).await? {
            Completion::Value(result) => Ok(result),
            Completion::Entered { .. } => Err(Error::internal("a step began a frame").into()),
        }
    }

    /// Does what [`Self::step`] does, for an effect that may begin a new frame.
    pub fn call<'a>(
        &'a mut self,
        cursor: &'a mut Cursor,
        request: RequestDigest,
        effect: &'a mut impl Effect,
    ) -> BoxFuture<'a, Flow<Completion>> {
        self.answer_request(cursor, request, effect)
    }

    /// Decides whether the root may run. This is the first step of every invocation.
    pub fn admit<'a>(&'a mut self, effect: &'a mut impl Effect) -> BoxFuture<'a, Flow<Completion>> {
        let mut slot = self.slot_for_check(ROOT);
        slot.stack = self.journal.stack_above();
        if let Some((position, step)) = self.journal.open_step()
            && !step.is_requested()
        {
            slot.id.position = position;
            slot.reopened = Some(step.clone());
        }
        self.run_step(slot, effect)
    }

    /// Moves a cursor on to a request that is on record. Returns `false` if it is not on record.
    pub fn skip_to(&self, cursor: &mut Cursor, request: &RequestDigest) -> bool {
        let mut steps = (0..).map_while(|number| self.journal.requested_step(cursor.frame, number));
        let found = steps.position(|(_, step)| step.request_digest.as_ref() == Some(&request.0));
        cursor.requests = found.unwrap_or(cursor.requests);
        found.is_some()
    }

    /// Returns a frame's own time, which is that of its last step, so that a resumed script reads
    /// the same clock as it did the first time.
    pub fn frame_time(&self, cursor: &Cursor) -> Time {
        let last = cursor.requests.checked_sub(1);
        match last.and_then(|last| self.journal.requested_step(cursor.frame, last)) {
            Some((_, step)) => step.clock(),
            None => self.journal.first_run(cursor.frame),
        }
    }

    /// Fails unless the frame's first request is on record. A worker checks this before it takes up
    /// a request that is one step, since it must finish that step and never begin it.
    pub fn check_first_step_is_recorded(&self, frame: Frame) -> Result<()> {
        let mut steps = self.journal.steps_of(frame);
        match steps.find(|(_, step)| step.is_requested()) {
            Some(_) => Ok(()),
            None => Err(diverged()),
        }
    }

    /// Fails if a frame that has run to its end left out steps that are on record.
    pub fn check_caught_up(&self, cursor: &Cursor) -> Result<()> {
        match self.journal.requested_step(cursor.frame, cursor.requests) {
            Some(_) => Err(diverged()),
            None => Ok(()),
        }
    }

    /// The first stage: a step that is on record is neither decided nor carried out again.
    fn answer_request<'a>(
        &'a mut self,
        cursor: &'a mut Cursor,
        request: RequestDigest,
        effect: &'a mut dyn DynEffect,
    ) -> BoxFuture<'a, Flow<Completion>> {
        async move {
            let frame = cursor.frame;
            let time_before = self.frame_time(cursor);
            if self
                .journal
                .requested_step(frame, cursor.requests)
                .is_none()
            {
                self.journal.keep_if_set_aside(frame, &request.0)?;
            }
            let recorded = self.journal.requested_step(frame, cursor.requests);
            cursor.requests += 1;
            if let Some((_, step)) = recorded {
                if step.request_digest.as_ref() != Some(&request.0) {
                    return Err(diverged().into());
                }
                if !step.is_deferred() && !matches!(step.outcome, Outcome::Dispatched) {
                    return self.recorded_result(step).await;
                }
            }

            let mut slot = self.slot_for_check(frame);
            slot.intent.clone_from(&cursor.intent);
            if let Some((position, step)) = recorded {
                // The open step keeps the id that it had.
                slot.id.position = position;
                slot.id.number = self.journal.request_number(position).ok_or_else(diverged)?;
                slot.throttles = step.throttles;
                slot.reopened = Some(step.clone());
            } else if self.journal.is_rereading() {
                let stale = self.journal.stale_read(frame, &request.0);
                slot.reread_of = stale.map(|(position, _)| position);
                slot.clock = Some(stale.map_or(time_before, |(_, step)| step.clock()));
            }
            slot.request_digest = Some(request.0);
            self.make_room().await?;
            self.run_step(slot, effect).await
        }
        .boxed()
    }

    /// The one loop: it goes round until the step is done, refused or has to wait.
    fn run_step<'a>(
        &'a mut self,
        mut slot: Slot,
        effect: &'a mut dyn DynEffect,
    ) -> BoxFuture<'a, Flow<Completion>> {
        async move {
            let mut backoff = retry_delays();
            let mut contended_delays = contention_delays();
            let first_try = self.now();
            let mut connected = None;
            let mut attempt = 0;
            loop {
                let (prepared, pauses) = self
                    .prepare_unless_cancelled(&slot, effect, attempt)
                    .await?;
                let mut request = match prepared {
                    Prepared::Request(request) => *request,
                    Prepared::Settled(settled) => {
                        let SettledStep {
                            access,
                            decision,
                            result,
                        } = *settled;
                        let step = Evaluated::plain(&slot, self.now(), access, decision);
                        return self.record_settled(&step, result);
                    }
                };
                check_description(&request, effect)?;
                if attempt == 0 && self.reused_reads_are_too_old(&slot, request.access.operation) {
                    attempt += 1;
                    continue;
                }
                let precedence = self.consult_history(&slot, &mut request).await?;
                if self.refresh_for_connection(&slot, &request).await? {
                    attempt += 1;
                    continue;
                }
                // A read of Remit's own table is decided on the policies that are in hand.
                if !(effect.is_passive() && matches!(request.plan, Ok(Plan::Read(_)))) {
                    self.refresh_authority(&slot).await?;
                }
                let (step, work) = self.decide(&slot, request, precedence)?;
                let delay = match self.carry_out(&step, work, &pauses, &mut connected).await {
                    Ok(completion) => return Ok(completion),
                    Err(Setback::Refused(error)) => {
                        let error = self.qualify_refusal(&step, &pauses, error).await?;
                        return Err(self.record_refusal(&step, error));
                    }
                    Err(Setback::Stopped(stop)) => return Err(stop),
                    Err(Setback::Conflict) => backoff.next().unwrap_or_default(),
                    Err(Setback::Contended) => {
                        let delay = contended_delays.next().unwrap_or_default();
                        self.check_patience(first_try, delay)?;
                        delay
                    }
                    Err(Setback::RetryAfter(delay)) => delay,
                    Err(Setback::Throttled(delay)) => {
                        slot.throttles += 1;
                        slot.reopened = self.journal.step_at(slot.id.position).cloned();
                        delay
                    }
                };
                if !delay.is_zero() {
                    tokio::time::sleep(delay).await;
                }
                attempt += 1;
            }
        }
        .boxed()
    }

    /// The stages that follow the decision. A rule for every step goes here. A rule that must also
    /// hold for writes made through the API goes in `check_write`.
    async fn carry_out(
        &mut self,
        step: &Evaluated<'_>,
        work: Work,
        pauses: &Pauses,
        connected: &mut Option<Connected>,
    ) -> Result<Completion, Setback> {
        let Work {
            authorization,
            plan,
            precedence,
            can_wait,
            references,
        } = work;
        self.check_resend(step, &plan)?;
        authorization.check_not_denied().map_err(Setback::Refused)?;
        if let Precedence::Made(_, result) = precedence {
            self.record_repeat(step, &references, &result, None)?;
            return Ok(Completion::Value(result));
        }
        let plan = plan.map_err(Setback::Refused)?;

        let unique_claim = match self.made_before(step, &plan, &references).await? {
            RepeatVerdict::Repeat(result) => return Ok(Completion::Value(result)),
            RepeatVerdict::New(claim) => claim,
        };
        self.check_input(step, &plan, &authorization)?;
        let charges = self.budget_charges(step).await?;
        if let Some(result) = self.preview(step, &plan, &charges).await? {
            return Ok(Completion::Value(result));
        }
        if let Some(admitted) = self.admit_without_approval(step, &plan)? {
            return Ok(admitted);
        }
        self.void_if_overtaken(step, &plan, &authorization)?;
        if can_wait {
            self.hold_if_paused(step, pauses)?;
        }
        let restore_verdict = self.check_restore(step, &plan, pauses).await?;
        let permit = Arc::new(self.require_approval(step, &plan, authorization)?);

        match plan {
            Plan::Read(plan) => self.read(step, permit, plan).await.map(Completion::Value),
            Plan::Write(plan) => self
                .write(step, &permit, plan, &charges)
                .await
                .map(Completion::Value),
            Plan::Invoke(plan) => self.invoke(step, &permit, plan, &charges).await,
            Plan::Dispatch(plan) => {
                let ready = self
                    .connect(step, &permit, plan, &charges, connected)
                    .await?;
                let clearance = Clearance {
                    permit: &permit,
                    charges: &charges,
                    unique_claim,
                    restore_verdict,
                };
                self.dispatch(step, ready, clearance, references, connected)
                    .await
                    .map(Completion::Value)
            }
        }
    }

    /// Prepares the effect, and meanwhile looks for a cancellation of the call tree and for pauses.
    async fn prepare_unless_cancelled(
        &mut self,
        slot: &Slot,
        effect: &mut dyn DynEffect,
        attempt: usize,
    ) -> Result<(Prepared, Pauses)> {
        self.time_limit().check()?;
        if let Some(callee) = effect.callee() {
            // A request has just read the policies of the first tool that it calls.
            let is_loaded =
                attempt == 0 && !self.has_begun && self.authority.action(callee).is_some();
            if !is_loaded {
                let actions = [slot.stack.as_slice(), &[callee.to_owned()]].concat();
                self.load_authority(&actions).await?;
            }
        } else {
            self.complete_authority(slot).await?;
        }
        let step = StepContext {
            id: slot.id,
            now: self.now(),
            attempt,
            stack: &slot.stack,
            journal: &self.journal,
            authority: &self.authority,
            intent: slot.intent.as_deref(),
            is_approved: slot
                .reopened
                .as_ref()
                .is_some_and(|step| step.approval.is_some()),
            is_worker: self.is_worker(),
            may_reuse_entry_reads: self.may_reuse_entry_reads(slot, attempt),
        };
        if effect.is_passive() {
            return Ok((
                self.time_limit().run(effect.prepare(&step)).await?,
                Pauses::default(),
            ));
        }
        let both = futures::future::try_join(effect.prepare(&step), self.read_holds(slot, attempt));
        self.time_limit().run(both).await
    }

    /// Asks the chain. Even a step that is refused can be found by its references.
    fn decide<'a>(
        &mut self,
        slot: &'a Slot,
        request: StepRequest,
        precedence: Precedence,
    ) -> Result<(Evaluated<'a>, Work)> {
        let StepRequest {
            access,
            plan,
            basis,
            inherited_flags,
            can_wait,
            references,
            layer,
            payment,
        } = request;
        let reference_values = self.journal.index_references(
            slot.frame(),
            &references,
            &access.document["input"],
            None,
        )?;

        let at = self.now();
        let mut ruling = self
            .chain_with(slot, layer.as_ref())
            .decide(&access, basis, at);
        if let Precedence::Differs(earlier) = precedence {
            ruling = ruling.differing_from(earlier.0);
        }
        let Ruling {
            decision,
            mut authorization,
        } = ruling.with_flags(inherited_flags);
        if !can_wait {
            authorization = authorization
                .into_permit()
                .map_or_else(Authorization::Denied, Authorization::Allowed);
        }
        Ok((
            Evaluated {
                slot,
                at,
                access,
                decision,
                precedent: precedence.precedent(),
                layer,
                payment: payment.map(|details| self.attribute(slot, details, reference_values)),
            },
            Work {
                authorization,
                plan,
                precedence,
                can_wait,
                references,
            },
        ))
    }

    /// Returns the chain that holds a step. An adopter answers for the steps ahead of them, and not
    /// for the admission of the work.
    pub(crate) fn chain(&self, slot: &Slot) -> Chain {
        match slot.request_digest {
            Some(_) => self.authority.chain(&slot.stack),
            None => self.authority.starters_chain(&slot.stack),
        }
    }

    /// Returns the chain that holds a step, with the layer that its effect brings.
    pub(crate) fn chain_with(&self, slot: &Slot, layer: Option<&Layer>) -> Chain {
        layer
            .cloned()
            .into_iter()
            .fold(self.chain(slot), Chain::with)
    }

    /// Returns the frame's next free slot, for a step that no script asked for.
    pub(crate) fn slot_for_check(&self, frame: Frame) -> Slot {
        let id = StepId {
            execution: self.journal.root().with_frame(frame),
            position: self.journal.next_position(frame),
            number: self.journal.steps(),
        };
        Slot {
            id,
            request_digest: None,
            intent: None,
            stack: self.journal.stack(frame),
            reopened: None,
            throttles: 0,
            reread_of: None,
            clock: None,
        }
    }

    async fn recorded_result(&self, step: &Step) -> Flow<Completion> {
        let recorded: Result<&Payload, &Error> = match &step.outcome {
            Outcome::Read(result)
            | Outcome::Wrote(result)
            | Outcome::WroteBefore(result)
            | Outcome::Previewed(result) => Ok(result),
            Outcome::Denied(error) | Outcome::Failed(error) => Err(error),
            Outcome::Started(id) => return Ok(Completion::Value(start_result(Some(*id)))),
            Outcome::Called(frame) => match self.journal.outcome(*frame) {
                Some(outcome) => outcome.as_ref(),
                None => {
                    let action = self.pinned_action(*frame).await?;
                    return Ok(Completion::Entered {
                        frame: *frame,
                        action,
                    });
                }
            },
            // These answer no request, or are in the same entry as the end of their tree.
            Outcome::Admitted | Outcome::CalledBefore(_) => return Err(diverged().into()),
            Outcome::AwaitingApproval
            | Outcome::Approved
            | Outcome::Paused
            | Outcome::Throttled(_)
            | Outcome::Dispatched
            | Outcome::Unknown(_) => {
                return Err(Error::internal("an open step has no result to hand over").into());
            }
        };
        let payload = recorded.map_err(|error| Stop::Catchable(error.clone()))?;
        let result = self.time_limit().run(self.journal.load(payload)).await?;
        Ok(Completion::Value(result))
    }
}

/// What is left to do for a step once the chain has been asked.
struct Work {
    authorization: Authorization,
    plan: Result<Plan>,
    precedence: Precedence,
    can_wait: bool,
    references: Vec<Formula>,
}

/// Stops an effect that describes itself in a way that would let it skip a stage.
fn check_description(request: &StepRequest, effect: &dyn DynEffect) -> Result<()> {
    let Ok(plan) = &request.plan else {
        return Ok(());
    };
    let Access {
        operation,
        resource,
        ..
    } = &request.access;
    if !plan.fits(*operation) || (effect.is_passive() && plan.is_active()) {
        let message = format!("the plan for {operation} on {resource} does not fit it");
        return Err(Error::internal(message));
    }
    Ok(())
}

fn diverged() -> Error {
    Error::new(
        Code::ScriptDiverged,
        "the resumed script did not ask for the steps that are on record",
    )
}
