//! Answers "would this principal be allowed this, through these actions?" without doing it.

use remit_authority::{Access, Auth, Chain, Decision, Operation, Origin, resource};
use remit_base::{Error, Result, limits};
use remit_record::Noun;
use remit_record::action::{self, Action, Kind};
use serde_json::Value;

use crate::Viewer;
use crate::authority::client_layer;
use crate::run::call::{not_listed, require_active};

pub struct Question {
    /// A client's principal, or a person's `<iss>#<sub>`.
    pub principal: String,
    pub claims: Value,
    /// By default, what it would be at the first action's own door.
    pub origin: Option<Origin>,
    pub through: Vec<String>,
    /// What each of those actions is called with. Without it, rules about arguments are passed over.
    pub input: Option<Value>,
    pub operation: Operation,
    pub resource: String,
    pub document: Value,
}

#[derive(Default)]
pub struct Explanation {
    /// Each call on the way and then the operation, as far as the first refusal.
    pub decisions: Vec<(Access, Decision)>,
    /// With the code `approval_required`, it would wait and not be refused.
    pub refusal: Option<Error>,
}

impl Viewer {
    /// The answer shows policies at work, so it needs SELECT on the client and on each action.
    pub async fn explain(&self, question: Question) -> Result<Explanation> {
        let Question { principal, claims, origin, mut through, mut input, operation, resource, document } = question;
        limits::check_count("actions in a call stack", through.len(), limits::CALL_DEPTH)?;
        resource::check(&resource)?;
        let called = resource
            .strip_prefix(resource::ACTIONS)
            .and_then(|rest| rest.strip_prefix('.'))
            .filter(|_| operation == Operation::Invoke);
        if let Some(called) = called {
            through.push(called.to_owned());
            input = input.or_else(|| document.get("input").cloned());
        }

        let client = self.client_of(&principal).await?;
        let mut actions = Vec::new();
        for name in &through {
            actions.push(self.find::<Action>(name, None).await?.ok_or_else(|| Action::not_found(name))?);
        }
        let over_mcp = actions.first().is_some_and(|action| action.definition.kind == Kind::McpServer);
        let origin = origin.unwrap_or(if over_mcp { Origin::UntrustedExternal } else { Origin::UserOriginated });
        let layer = client_layer(&principal, client.as_deref());
        let mut chain = Chain::new(Auth { principal: layer.name.clone(), subject: principal, claims }, origin, layer);

        let (mut explanation, mut held) = (Explanation::default(), None);
        for (depth, action) in actions.iter().enumerate() {
            let caller = depth.checked_sub(1).map(|outer| &actions[outer].definition);
            if let Some(caller) = caller.filter(|caller| !caller.lists(action.name())) {
                return Ok(Explanation { refusal: Some(not_listed(&caller.name, action.name())), ..explanation });
            }
            let access = action::invocation(action.name(), input.as_ref()).destructive(action.definition.destructive);
            let decision = match input {
                None => chain.foresee(&access, caller.is_some(), self.now()),
                _ => chain.decide_step(&access, caller.is_some(), self.now()).decision,
            };
            held = held.or(decision.hold(&access));
            explanation.refusal = decision.denial(&access).or_else(|| require_active(action).err());
            explanation.decisions.push((access, decision));
            if explanation.refusal.is_some() {
                return Ok(explanation);
            }
            chain = crate::authority::through(chain, Some(action), Some(action.layer()));
        }
        if called.is_none() {
            let destructive = operation == Operation::Delete
                && (resource == resource::TRANSACTION || resource.starts_with(resource::EXTERNAL));
            let access = Access::new(operation, resource, document).destructive(destructive);
            let decision = chain.decide(&access, self.now()).decision;
            explanation.refusal = decision.denial(&access);
            held = held.or(decision.hold(&access));
            explanation.decisions.push((access, decision));
        }
        Ok(Explanation { refusal: explanation.refusal.or(held), ..explanation })
    }
}
