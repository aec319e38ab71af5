//! Taking events in, passing them on as signals, and starting the actions that they trigger.

use std::time::Duration;

use remit_authority::Operation;
use remit_base::{Code, Error, Result, limits};
use remit_record::execution::{ExecutionId, Starter, Trace};
use remit_record::work::{Event, Job};
use remit_store::{Commit, Failure, Write};
use serde_json::{Value, json};
use uuid::Uuid;

use super::own_opening;
use crate::authority::own_chain;
use crate::run::call::check_hops;
use crate::{Caller, Engine};

pub struct Publication {
    pub name: String,
    pub data: Value,
    /// With the name and the source, it makes two deliveries one event.
    pub id: Option<String>,
    pub trace: Option<Trace>,
    /// Whose signal it is.
    pub subject: Option<String>,
}

impl Engine {
    pub async fn publish(&self, caller: &Caller, publication: Publication) -> Result<Uuid> {
        let viewer = self.reader.viewer(caller).await?;
        let event = self.outside_event("api", caller.credential.subject.clone(), publication)?;
        viewer.chain.decide(&event.access(Operation::Insert), viewer.now()).permit?;
        self.take_in(&event).await
    }

    /// An event from EventBridge, whose sender IAM has already let in.
    pub async fn receive(&self, source: String, publication: Publication) -> Result<Uuid> {
        self.take_in(&self.outside_event("bus", source, publication)?).await
    }

    fn outside_event(
        &self,
        door: &str,
        source: String,
        Publication { name, data, id, trace, subject }: Publication,
    ) -> Result<Event> {
        if id.as_ref().is_some_and(|id| !(1..=limits::LABEL_BYTES).contains(&id.len())) {
            return Err(Error::invalid_input(format!("an event's id has 1 to {} bytes", limits::LABEL_BYTES)));
        }
        let identity = json!([door, id.unwrap_or_else(|| Uuid::now_v7().to_string())]);
        let mut event = Event::outside(name, self.clock().now(), source, &identity, data, subject)?;
        limits::check_size("the event", event.shown().to_string().len(), limits::PAYLOAD_BYTES)?;
        event.trace = trace;
        Ok(event)
    }

    /// The first delivery fixes the event. A mark of it stays for good, so that a later one triggers nothing.
    async fn take_in(&self, event: &Event) -> Result<Uuid> {
        let (exempt, (mark, digest), (write, job)) = (self.record().exempt(), event.mark(), event.write()?);
        match exempt.commit(&Commit::creating(mark.clone(), &digest)?.with([write])).await {
            Ok(()) => self.wake([job], Duration::ZERO).await,
            Err(Failure::Condition(_)) if exempt.get::<String>(&mark).await?.is_none_or(|first| first == digest) => {}
            Err(Failure::Condition(_)) => {
                return Err(Error::new(
                    Code::IdempotencyConflict,
                    "an event with this name and id was published with different data",
                ));
            }
            Err(failure) => {
                return Err(Error::from(failure).hint("Publish it again with an id, which makes that safe."));
            }
        }
        Ok(event.id)
    }

    /// Each execution's id follows from the event and the action, so doing this twice starts nothing twice.
    pub(super) async fn fan_out(&self, id: Uuid) -> Result<()> {
        let (exempt, key) = (self.record().exempt(), Event::key(id));
        let Some(event) = exempt.get::<Event>(&key).await? else { return Ok(()) };
        if let Some((subject, signal)) = event.signal() {
            self.record().signal(subject, &signal).await?;
        }
        let listeners = if event.quiet { Vec::new() } else { exempt.listeners(&event.name).await? };
        for action in listeners.iter().filter(|action| !action.is_deleted()) {
            let fires = event.fires(&action.definition.triggers);
            if fires == Ok(false) {
                continue;
            }
            if let Err(refusal) =
                own_chain(action, event.origin).decide(&event.access(Operation::Select), self.clock().now()).permit
            {
                tracing::warn!(event_id = %id, action = action.name(), refusal = refusal.message, "a trigger did not fire: its action is disabled, or may not read the event");
                continue;
            }
            let (hops, refusal) = (event.hops + 1, fires.and(check_hops(event.hops + 1)).err());
            let by = Starter::Trigger { event: event.name.clone(), id, cause: event.cause };
            let (execution, opening) = (
                ExecutionId::root_for(&json!([action.name(), id])),
                own_opening(action.name(), event.origin, by, hops, event.trace.clone()),
            );
            let job = refusal.is_none().then_some(Job::Run(execution));
            self.commit_once(&self.accept(execution, opening, action, &event.shown(), refusal).await?, job).await?;
        }
        Ok(exempt.commit(&Commit::of(Write::delete(key))).await?)
    }
}
