//! How a call tree came about, as its first entry stores it. Changing a type here changes the format.

use remit_authority::Origin;
use remit_base::{Time, words};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::ExecutionId;
use crate::credential::Credential;

/// What every execution of a call tree shares.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Opening {
    /// The client whose layer began the chain. With no caller, that is the action's own.
    pub principal: String,
    pub credential: Credential,
    pub origin: Origin,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<Session>,
    /// Of the root alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mcp: Option<McpRequest>,
    /// Absent when the root was called, and its caller waited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start: Option<Start>,
    /// Its writes and starts are checked and recorded, and not applied.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub preview: bool,
}

impl Opening {
    /// The starter's call stack, whose layers come between the caller's and the root's.
    pub fn above(&self) -> &[CallFrame] {
        self.start.as_ref().map_or(&[], |start| &start.above)
    }

    /// The subject whose rerun set this work off, if one did.
    pub fn rerunner(&self) -> Option<&String> {
        let start = self.start.as_ref()?;
        start.rerun.as_ref().map(|rerun| &rerun.by).or(start.rerun_above.as_ref())
    }

    /// The agent's own words on why, from the MCP request that this work is part of or was started by.
    pub fn intent(&self) -> Option<&String> {
        self.mcp.as_ref().and_then(|request| request.intent.as_ref()).or_else(|| self.start.as_ref()?.intent.as_ref())
    }

    pub fn hops(&self) -> usize {
        self.start.as_ref().map_or(0, |start| start.hops)
    }

    pub fn scheduled_for(&self) -> Option<Time> {
        if let Starter::Schedule(time) = self.start.as_ref()?.by { Some(time) } else { None }
    }
}

/// How queued work began.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    pub by: Starter,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub above: Vec<CallFrame>,
    /// The starts and triggers that led here.
    pub hops: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rerun: Option<Rerun>,
    /// Whether its starter's step was approved, which is all the approval that starting it needs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub approved: bool,
    /// The subject whose rerun led to its starter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rerun_above: Option<String>,
    /// Whoever had taken its starter's work on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adopter: Option<Credential>,
    /// Its starter's, for whoever is asked to approve a step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub intent: Option<String>,
}

impl Start {
    pub fn by(by: Starter, hops: usize) -> Self {
        Self {
            by,
            above: Vec::new(),
            hops,
            rerun: None,
            approved: false,
            rerun_above: None,
            adopter: None,
            intent: None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Starter {
    Client,
    /// The last of the frames above.
    Execution,
    Trigger {
        event: String,
        id: Uuid,
        /// The execution that made the event happen.
        cause: Option<ExecutionId>,
    },
    Schedule(Time),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallFrame {
    pub id: ExecutionId,
    pub action: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rerun {
    pub of: ExecutionId,
    /// The subject who asked for it.
    pub by: String,
}

/// A label that groups an outside agent's requests. It carries no authority.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Session {
    pub id: String,
    pub source: SessionSource,
}

words! {
    pub enum SessionSource {
        /// `remit/sessionId` or `Remit-Session-Id`.
        Client = "CLIENT",
        /// A host's own key, such as `openai/session`.
        Host = "HOST",
        /// `Mcp-Session-Id`.
        Protocol = "PROTOCOL",
        Trace = "TRACE",
    }
}

/// An MCP request, apart from its arguments, which are the execution's input.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct McpRequest {
    /// Absent when the request was too malformed to have one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol_version: Option<String>,
    /// What the client calls itself. Nothing checks that it is true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub self_reported_client: Option<String>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub meta: Map<String, Value>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub meta_truncated: bool,
}
