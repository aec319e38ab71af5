//! The events that go out with an invocation's last commit.

use remit_authority::{Access, Operation, Origin};
use remit_base::{Result, limits};
use remit_record::execution::{ExecutionId, Starter, Status, Step};
use remit_record::work::{self, AgentSession, Event, Job};
use remit_store::Write;
use serde_json::{Value, json};

use super::Run;

impl Run {
    /// The end of started work. What was refused at the door never became that.
    pub(super) async fn announce_end(&self, outcome: &Result<Value>) -> Option<(Write, Job)> {
        self.journal.opening().start.as_ref().filter(|_| self.journal.has_committed())?;
        let data = json!({
            // The event has to fit in an input.
            "output": outcome.as_ref().ok().filter(|output| output.to_string().len() <= limits::PAYLOAD_BYTES / 2),
            "error": outcome.as_ref().err().map(|error| json!({"code": error.code, "message": error.message})),
        });
        let name = Event::name_of_end(Status::of(outcome));
        self.announce(&name, self.journal.root(), &self.journal.access(Operation::Select), data).await
    }

    /// That a step has begun to wait for a person.
    pub(super) async fn announce_request(&self) -> Option<(Write, Job)> {
        let request = self.journal.new_request()?;
        let data =
            json!({"approvalId": request.review.id, "operation": request.operation, "expires": request.expires()});
        let name = format!("{}.requested", request.kind);
        self.announce(&name, request.execution, &request.access(Operation::Select), data).await
    }

    /// For the end of a turn, which lets its session's next one go.
    pub(super) fn nudge_session(&self) -> Option<(Write, Job)> {
        let Starter::Session { id, .. } = self.journal.opening().start.as_ref()?.by else { return None };
        AgentSession::nudge(id, self.clock.now()).ok()
    }

    async fn announce(&self, name: &str, cause: ExecutionId, about: &Access, more: Value) -> Option<(Write, Job)> {
        let key = work::heard_key(name);
        // When that cannot be read, an event that nothing hears does no harm.
        let heard = self.engine.record().exempt().heads([key.clone()]).await;
        if heard.is_ok_and(|read| read.items.get::<bool>(&key) == Ok(None)) {
            return None;
        }
        // What it tells of may be a model's choice, or hold a model's words.
        let (mut data, has_model) = (about.document.clone(), self.journal.has_step_on(Step::MODEL));
        let origin = if has_model { Origin::UntrustedExternal } else { self.journal.opening().origin };
        data["executionId"] = json!(cause);
        data.as_object_mut()?.extend(more.as_object()?.clone());
        Event::built_in(name, self.clock.now(), (cause, self.journal.opening(), origin), about, data).write().ok()
    }
}
