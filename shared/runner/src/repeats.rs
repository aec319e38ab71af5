//! The stage that knows a write, a model's call or a whole request to have been made before.

use remit_authority::Formula;
use remit_base::Result;
use remit_definitions::action::Kind;
use remit_journal::{
    Availability, CheckedCall, EarlierRequest, ExecutionId, Frame, Outcome, Step, UniqueClaim, Wait,
};
use remit_store::Write;
use serde_json::Value;

use crate::pipeline::{Evaluated, Setback, Slot};
use crate::{InvokeMode, InvokePlan, Plan, Runner, Stop};

/// How many nested calls one commit has room to mark.
const MARKED_CALLS: usize = 4;

/// Whether a step has been made before.
pub(crate) enum RepeatVerdict {
    /// It has, with this result.
    Repeat(Value),
    /// It has not. An outside write with a `uniqueBy` value takes that value by this claim.
    New(Option<Box<UniqueClaim>>),
}

impl Runner {
    /// Finds out whether the write or the whole request has been made before.
    pub(crate) async fn made_before(
        &mut self,
        step: &Evaluated<'_>,
        plan: &Plan,
        references: &[Formula],
    ) -> Result<RepeatVerdict, Setback> {
        let (result, first_made_by) = match plan {
            Plan::Write(plan) if plan.is_already_done => (plan.result.clone(), plan.first_made_by),
            // A step that is being resent holds its unique value itself.
            Plan::Dispatch(plan)
                if step.slot.dispatched().is_none()
                    && let Some(unique) = &plan.unique_value =>
            {
                let looking = unique.look_up(&self.services.journals, Wait::Briefly);
                let found = self.time_limit().run(looking).await;
                let earlier = match found.map_err(Setback::by_cause)? {
                    Availability::Free(claim) => return Ok(RepeatVerdict::New(Some(claim))),
                    Availability::Taken(earlier) => earlier,
                };
                if let Some(payment) = earlier.followed_payment {
                    self.journal.note_repeat_of(payment, step.slot.frame())?;
                }
                (earlier.result, Some(earlier.execution))
            }
            _ => {
                if let Plan::Invoke(invoke) = plan {
                    self.refuse_models_repeat(step, invoke).await?;
                }
                let earlier = self.requested_before(step, plan).await?;
                return Ok(earlier.map_or(RepeatVerdict::New(None), RepeatVerdict::Repeat));
            }
        };
        self.record_repeat(step, references, &result, first_made_by)?;
        Ok(RepeatVerdict::Repeat(result))
    }

    /// Buffers a step that is given the result of the same write, made before.
    pub(crate) fn record_repeat(
        &mut self,
        step: &Evaluated<'_>,
        references: &[Formula],
        result: &Value,
        first_made_by: Option<ExecutionId>,
    ) -> Result<()> {
        let input = &step.access.document["input"];
        self.journal
            .index_references(step.slot.frame(), references, input, Some(result))?;
        let outcome = Outcome::WroteBefore(self.journal.store_payload(result)?);
        let repeat = Step {
            first_made_by,
            ..self.new_step(step, outcome)?
        };
        self.journal.step(step.slot.id.position, repeat)
    }

    /// Refuses a call that a model has chosen before, if that call has paid. The model is one of
    /// Remit's own agents, or has sent a program to an MCP server.
    async fn refuse_models_repeat(
        &mut self,
        step: &Evaluated<'_>,
        plan: &InvokePlan,
    ) -> Result<(), Setback> {
        let subject = self.subject_who_can_call(step.slot, plan)?;
        self.checked_call =
            subject.map(|subject| CheckedCall::by_script(subject, &step.access.document));
        let (Some(call), Some(window)) = (plan.model_call, plan.action.definition.repeat_window()?)
        else {
            return Ok(());
        };
        let frame = step.slot.frame();
        let document = &step.access.document;
        let checking = self
            .repeats
            .check_model_call(&self.journal, frame, call, document, window);
        let checked = self.time_limit().run(checking).await;
        self.checked_call = checked
            .map_err(Setback::by_cause)?
            .or(self.checked_call.take());
        Ok(())
    }

    /// Returns the subject whose model could make a nested call by itself, as when it retries one
    /// item of a batch. That takes an MCP server above the call which offers the same tool.
    pub(crate) fn subject_who_can_call(
        &self,
        slot: &Slot,
        plan: &InvokePlan,
    ) -> Result<Option<&String>> {
        let [server, _, ..] = slot.stack.as_slice() else {
            return Ok(None);
        };
        let is_offered = slot.request_digest.is_some()
            && self.authority.action(server).is_some_and(|server| {
                server.definition.kind() == Kind::McpServer
                    && server.definition.mode_of(plan.action.name()).is_some()
            });
        if !is_offered || plan.action.definition.repeat_window()?.is_none() {
            return Ok(None);
        }
        let header = self.journal.header();
        let requester = header.rerun().and_then(|rerun| rerun.requester.as_ref());
        Ok(Some(requester.unwrap_or(&header.credential.subject)))
    }

    /// Keeps the markers of a call that has begun in this frame, for the commit of its first effect.
    pub(crate) fn mark_call(&mut self, frame: Frame) -> Result<()> {
        let journal = &self.journal;
        self.call_markers
            .retain(|(marked, _)| journal.outcome(*marked).is_none());
        if let Some(call) = self.checked_call.take()
            && self.call_markers.len() < MARKED_CALLS
        {
            let writes = call.mark(journal.root().with_frame(frame))?;
            self.call_markers.push((frame, writes));
        }
        Ok(())
    }

    /// Returns the markers of the calls that are under way, and that no commit has marked yet.
    pub(crate) fn pending_call_markers(&self) -> impl Iterator<Item = Write> {
        let is_open = |(frame, _): &&(Frame, Vec<Write>)| self.journal.outcome(*frame).is_none();
        self.call_markers
            .iter()
            .filter(is_open)
            .flat_map(|(_, writes)| writes.clone())
    }

    /// Returns the earlier request's result if this step is all that a repeated request asks for.
    async fn requested_before(
        &mut self,
        step: &Evaluated<'_>,
        plan: &Plan,
    ) -> Result<Option<Value>, Setback> {
        let wait = match plan {
            Plan::Write(plan) if plan.is_whole_request => Wait::Briefly,
            Plan::Invoke(plan) => match plan.mode {
                InvokeMode::AdmitGateway => return Ok(None),
                InvokeMode::Start(_) => Wait::Never,
                InvokeMode::Admit if self.journal.header().start.is_some() => Wait::Never,
                InvokeMode::Admit | InvokeMode::Call(_) => Wait::Briefly,
            },
            Plan::Read(_) | Plan::Write(_) | Plan::Dispatch(_) => return Ok(None),
        };
        let Some(earlier) = self
            .find_earlier_request(wait)
            .await
            .map_err(Setback::by_cause)?
        else {
            return Ok(None);
        };
        self.record(step, Outcome::CalledBefore(earlier.id()))?;
        Ok(Some(earlier.as_result().map_err(Stop::Catchable)?))
    }

    /// Finds the execution that the request repeats. Only the first thing that a request does can
    /// be a repeat of an earlier request.
    pub(crate) async fn find_earlier_request(
        &mut self,
        wait: Wait,
    ) -> Result<Option<EarlierRequest>> {
        if self.has_begun {
            return Ok(None);
        }
        let time_limit = self.time_limit();
        let looking = self.repeats.find_earlier(&self.services.journals, wait);
        self.linked = time_limit.run(looking).await?;
        Ok(self.linked.clone())
    }
}
