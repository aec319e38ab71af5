//! Events, which wait in the table until each trigger has seen them.

use remit_authority::{Access, EventFilter, Operation, Origin, resource};
use remit_base::text::{nearest, quote};
use remit_base::{Error, Result, Time};
use remit_store::{Key, Write};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::Job;
use crate::check_label;
use crate::execution::{ExecutionId, Opening, Status};

const BUILT_IN: [&str; 7] = [
    Event::POSTED,
    Event::VOIDED,
    "approval.requested",
    "reconciliation.requested",
    "execution.succeeded",
    "execution.failed",
    "execution.cancelled",
];
/// A name that begins with one of these is Remit's own, whether it is in use or not.
const RESERVED: [&str; 6] = ["transaction.", "execution.", "approval.", "reconciliation.", "proposal.", "session."];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trigger {
    pub event: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<EventFilter>,
}

impl Trigger {
    pub(super) fn check(&self) -> Result<()> {
        check_label("the event's name", &self.event)?;
        if self.event.contains(['*', '?']) {
            return Err(Error::invalid_definition("`event` is one whole name, and not a pattern"));
        }
        if is_reserved(&self.event) && !BUILT_IN.contains(&self.event.as_str()) {
            let hint = nearest(&self.event, BUILT_IN).map(|name| format!("Did you mean {name}?"));
            return Err(Error {
                hint,
                ..Error::invalid_definition(format!("there is no built-in event {}", quote(&self.event)))
            });
        }
        self.when.iter().try_for_each(|when| when.check().map_err(|error| error.within("`when`")))
    }
}

fn is_reserved(name: &str) -> bool {
    RESERVED.iter().any(|prefix| name.to_lowercase().starts_with(prefix))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub id: Uuid,
    pub name: String,
    pub time: Time,
    /// `remit`, the subject who published it, or its EventBridge source.
    source: String,
    data: Value,
    /// The record that it tells of, which an action must be allowed to read.
    resource: String,
    document: Value,
    pub origin: Origin,
    pub hops: usize,
    pub trace_id: Option<String>,
    pub cause: Option<ExecutionId>,
}

impl Event {
    pub const POSTED: &str = "transaction.posted";
    pub const VOIDED: &str = "transaction.voided";

    pub fn name_of_end(status: Status) -> String {
        format!("execution.{}", status.as_str().to_lowercase())
    }

    /// Something that an execution did. It is trusted no further than that execution was.
    pub fn built_in(
        name: &str,
        time: Time,
        (cause, opening, origin): (ExecutionId, &Opening, Origin),
        about: &Access,
        data: Value,
    ) -> Self {
        Self {
            id: Uuid::now_v7(),
            name: name.to_owned(),
            time,
            source: "remit".to_owned(),
            data,
            resource: about.resource.clone(),
            document: about.document.clone(),
            origin: origin.max(Origin::TrustedContext),
            hops: opening.hops(),
            trace_id: opening.trace_id.clone(),
            cause: Some(cause),
        }
    }

    /// An event from outside. `identity` is what makes two deliveries the same event.
    pub fn outside(name: String, time: Time, source: String, identity: &Value, data: Value) -> Result<Self> {
        check_label("the event's name", &name).map_err(|error| Error::invalid_input(error.message))?;
        if is_reserved(&name) {
            return Err(Error::invalid_input(format!("the name {} is kept for built-in events", quote(&name))));
        }
        let id = Uuid::new_v5(&Uuid::NAMESPACE_OID, json!([source, name, identity]).to_string().as_bytes());
        let (resource, document) = (resource::EVENT.to_owned(), json!({"name": name, "source": source}));
        Ok(Self {
            id,
            name,
            time,
            source,
            data,
            resource,
            document,
            origin: Origin::UntrustedExternal,
            hops: 0,
            trace_id: None,
            cause: None,
        })
    }

    pub fn access(&self, operation: Operation) -> Access {
        Access::new(operation, &self.resource, self.document.clone())
    }

    /// As a trigger's `when` sees it, and as its tool's input.
    pub fn shown(&self) -> Value {
        json!({"id": self.id, "name": self.name, "time": self.time, "source": self.source, "data": self.data})
    }

    /// Whether any of the triggers fires. It is an error when none does and one cannot be evaluated.
    pub fn fires(&self, triggers: &[Trigger]) -> Result<bool> {
        let (shown, mut fires) = (self.shown(), Ok(false));
        for trigger in triggers.iter().filter(|trigger| trigger.event == self.name) {
            match trigger.when.as_ref().map_or(Ok(true), |when| {
                when.holds(&shown, matches!(self.resource.as_str(), resource::TRANSACTION | resource::APPROVAL))
            }) {
                Ok(true) => return Ok(true),
                Ok(false) => {}
                Err(cause) => {
                    fires = Err(Error::invalid_input(format!("the trigger's `when` could not be evaluated: {cause}")))
                }
            }
        }
        fires
    }

    pub fn key(id: Uuid) -> Key {
        Key::new(format!("event#{id}"), "event")
    }

    /// The item that says an outside event was taken in, and what it holds.
    pub fn mark(&self) -> (Key, String) {
        (Key::new(format!("event#{}", self.id), "taken"), remit_base::json::digest(&self.data))
    }

    /// Its place in the outbox, and the job that empties it.
    pub fn write(&self) -> Result<(Write, Job)> {
        let job = Job::Event(self.id);
        Ok((job.due(Write::create(Self::key(self.id), self)?, self.time), job))
    }
}
