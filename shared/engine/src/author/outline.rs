//! What the rules of other definitions can tell about a definition.

use std::collections::{BTreeMap, HashSet};

use remit_authority::guard::OperationOutline;
use remit_authority::resource::{self, Pattern};
use remit_connections::Connection;
use remit_definitions::Client;
use remit_definitions::action::Action;
use remit_identity::Issuer;
use remit_repository::Versioned;
use remit_store::Key;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Definable;
use super::succession::HasBudgets;
use crate::definition::{Definition, with_definition};

/// The little of a definition that rules are checked against. An apply that takes several requests
/// sends these with each, so that each is judged by the state after the whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Outline {
    Action(ActionOutline),
    Connection {
        name: String,
        operations: BTreeMap<String, OperationOutline>,
    },
    /// A client, by its principal.
    Client(String),
    /// An issuer, by its URL.
    Issuer(String),
    /// A budget of an action or a client, by its digest. It tells a connection in another request
    /// that the budget is not given up.
    Budget(String),
}

/// The outline of a tool, an agent, a skill or a server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ActionOutline {
    pub(super) name: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) sessions: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) input_schema: Option<Value>,
    /// A server's tools. A rule about the server sees the arguments of each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) offers: Vec<String>,
    /// Whether it is a server that also offers `run_program`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) offers_programs: bool,
}

impl Outline {
    /// Returns the outlines of a set of definitions. Schemas can be large, so only those are kept
    /// that a rule in the set looks into.
    pub fn of_all<'a>(definitions: impl IntoIterator<Item = &'a Definition>) -> Vec<Self> {
        let mut outlines = Vec::new();
        let mut patterns: Vec<&Pattern> = Vec::new();
        for definition in definitions {
            outlines.extend(with_definition!(definition, typed => typed.outline()));
            match definition {
                Definition::Action(action) => outlines.extend(Self::of_budgets(action)),
                Definition::Client(client) => outlines.extend(Self::of_budgets(client)),
                _ => {}
            }
            let rules = with_definition!(definition, typed => typed.rules());
            patterns.extend(rules.iter().flat_map(|(_, rule)| rule.inputs_read()));
        }
        let mut looked_into = HashSet::new();
        for outline in &outlines {
            let is_covered = |name: &String| patterns.iter().any(|pattern| pattern.covers(name));
            if let Self::Action(action) = outline
                && outline.resources().iter().any(is_covered)
            {
                looked_into.insert(action.name.clone());
                looked_into.extend(action.offers.iter().cloned());
            }
        }
        for outline in &mut outlines {
            if let Self::Action(action) = outline
                && !looked_into.contains(&action.name)
            {
                action.input_schema = None;
                action.offers.clear();
                action.offers_programs = false;
            }
        }
        outlines
    }

    pub(super) fn of_action(action: &Action) -> Self {
        let server = action.as_server();
        Self::Action(ActionOutline {
            name: action.name().to_owned(),
            sessions: action.has_sessions(),
            input_schema: action.input_schema().map(|schema| schema.document.clone()),
            offers: server.map_or_else(Vec::new, |_| action.tool_names().cloned().collect()),
            offers_programs: server.is_some_and(|server| server.programs),
        })
    }

    pub(super) fn of_connection(connection: &Connection) -> Self {
        Self::Connection {
            name: connection.name.clone(),
            operations: connection.operations.outlines(),
        }
    }

    fn of_budgets(layer: &impl HasBudgets) -> Vec<Self> {
        let principal = layer.budget_principal();
        let budgets = layer.own_budgets().iter();
        budgets
            .map(|budget| Self::Budget(budget.rule_digest(&principal)))
            .collect()
    }

    /// Returns the key of the latest version of the definition, if this is the outline of one.
    pub(super) fn head(&self) -> Option<Key> {
        match self {
            Self::Action(action) => Some(Action::head(&action.name)),
            Self::Connection { name, .. } => Some(Connection::head(name)),
            Self::Client(principal) => Some(Client::head(principal)),
            Self::Issuer(url) => Some(Issuer::head(url)),
            Self::Budget(_) => None,
        }
    }

    /// Returns the resources that the definition brings into being.
    pub(super) fn resources(&self) -> Vec<String> {
        match self {
            Self::Action(action) => {
                let sessions = action.sessions.then(|| resource::sessions(&action.name));
                let own = resource::action(&action.name);
                sessions.into_iter().chain([own]).collect()
            }
            Self::Connection { name, operations } => operations
                .keys()
                .map(|operation| resource::external(name, operation))
                .collect(),
            Self::Client(_) | Self::Issuer(_) | Self::Budget(_) => Vec::new(),
        }
    }
}
