//! Answers "would this principal be allowed this, through these actions?" without doing it.

use std::sync::Arc;

use remit_authority::{Access, Auth, Basis, Chain, Decision, Layer, Operation, Origin, resource};
use remit_base::{Error, Result, limits};
use remit_connections::Connection;
use remit_definitions::action::{self, Action, Kind};
use remit_identity::Authority;
use remit_repository::{Version, Versioned};
use serde_json::Value;

use super::viewer::Viewer;
use crate::checks::require_active;

/// An operation that a principal might attempt, through a stack of actions.
pub struct Question {
    /// A client's principal, or a person's `<iss>#<sub>`.
    pub principal: String,
    /// The claims that the principal's credential would carry.
    pub claims: Value,
    /// The origin of the work. The default is untrusted if the first action is an MCP server, and
    /// user-originated otherwise.
    pub origin: Option<Origin>,
    /// The actions that would be called on the way, outermost first.
    pub through: Vec<String>,
    /// The input of each of those actions. Without it, rules about arguments are skipped.
    pub input: Option<Value>,
    pub operation: Operation,
    pub resource: String,
    /// The values of the operation, which policies see as `context.document`.
    pub document: Value,
}

/// The answer to a [`Question`].
#[derive(Default)]
pub struct Explanation {
    /// The decision on each call on the way and then on the operation, up to the first denial.
    pub decisions: Vec<(Access, Decision)>,
    /// Why the operation would not go ahead. With the code `approval_required`, it would wait for a
    /// person instead of being denied.
    pub refusal: Option<Error>,
}

impl Viewer {
    /// Answers a question without running anything. The answer reveals policies, so it takes SELECT
    /// on the client, on each action, and on the operation's connection if that has rules.
    pub async fn explain(&self, question: Question) -> Result<Explanation> {
        let Question {
            principal,
            claims,
            origin,
            mut through,
            mut input,
            operation,
            resource,
            document,
        } = question;
        limits::check_count("actions in a call stack", through.len(), limits::CALL_DEPTH)?;
        resource::check(&resource)?;
        let access = Access::new(operation, resource, document);
        if let Some(callee) = access.callee() {
            through.push(callee.to_owned());
            input = input.or_else(|| access.document.get("input").cloned());
        }

        let client = self.client_of(&principal).await?;
        let layer = Authority::client_layer(&principal, client.as_deref());
        let mut actions = Vec::new();
        for name in &through {
            let action = self.find::<Action>(name, None).await?;
            actions.push(action.ok_or_else(|| Action::not_found(name))?);
        }
        let origin = origin.unwrap_or_else(|| default_origin(&actions));
        let auth = Auth {
            principal: layer.name.clone(),
            subject: principal,
            claims,
        };
        let mut authority = Authority::of_client(auth, origin, layer, self.now());
        for action in &actions {
            authority.add_action(action.clone());
        }
        let connection = self.connection_layer(&access).await?;
        Ok(self.decide_in_order(&authority, &actions, input.as_ref(), access, connection))
    }

    /// Returns the layer of the connection that an access goes to, if that has rules.
    async fn connection_layer(&self, access: &Access) -> Result<Option<Layer>> {
        let Some((name, _)) = resource::operation_in(&access.resource) else {
            return Ok(None);
        };
        let registry = &self.reader.storage.registry;
        let found = registry.definition_to_use::<Connection>(name).await?;
        let Some(version) = found.filter(|version| version.definition.has_rules()) else {
            return Ok(None);
        };
        let definition = &version.definition;
        self.require(&Connection::access(
            Operation::Select,
            name,
            Some(definition),
        ))?;
        Ok(Some(definition.layer(version.number)))
    }

    /// Decides the call of each action and then the access itself, and stops at the first denial.
    fn decide_in_order(
        &self,
        authority: &Authority,
        actions: &[Arc<Version<Action>>],
        input: Option<&Value>,
        access: Access,
        connection: Option<Layer>,
    ) -> Explanation {
        let mut decisions = Vec::new();
        let mut first_hold = None;
        let mut stack = Vec::new();
        for action in actions {
            if let Err(unlisted) = authority.require_listed(&stack, action.name()) {
                return Explanation {
                    decisions,
                    refusal: Some(unlisted),
                };
            }
            let call = action::invocation(action.name(), input)
                .destructive(action.definition.is_destructive());
            let basis = if stack.is_empty() {
                Basis::Policy
            } else {
                Basis::Listed
            };
            let decision = authority.chain(&stack).evaluate(&call, basis, self.now());
            first_hold = first_hold.or(decision.approval_error(&call));
            let refusal = decision
                .denial(&call)
                .or_else(|| require_active(action).err());
            decisions.push((call, decision));
            if refusal.is_some() {
                return Explanation { decisions, refusal };
            }
            stack.push(action.name().to_owned());
        }

        // An access that is itself a call has just been decided, as the last of the actions.
        if access.callee().is_some() {
            return Explanation {
                decisions,
                refusal: first_hold,
            };
        }
        let chain = connection
            .into_iter()
            .fold(authority.chain(&stack), Chain::with);
        let decision = chain.decide(&access, Basis::Policy, self.now()).decision;
        first_hold = first_hold.or(decision.approval_error(&access));
        let refusal = decision.denial(&access).or(first_hold);
        decisions.push((access, decision));
        Explanation { decisions, refusal }
    }
}

/// Returns the origin that a request to the first of the actions would have.
fn default_origin(actions: &[Arc<Version<Action>>]) -> Origin {
    match actions.first() {
        Some(first) if first.definition.kind() == Kind::McpServer => Origin::UntrustedExternal,
        _ => Origin::UserOriginated,
    }
}
