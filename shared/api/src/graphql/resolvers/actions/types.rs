//! An action's definition, as GraphQL shows it.

use std::sync::Arc;

use async_graphql::{ComplexObject, Context, SimpleObject};
use remit_base::Result;
use remit_definitions::action::{self, Action as StoredAction};
use remit_repository::Version;
use serde_json::json;
use uuid::Uuid;

use crate::graphql::common::budget::Budget;
use crate::graphql::common::enums::ActionKind;
use crate::graphql::common::json::Json;
use crate::graphql::common::pagination::{Connection, page_cost, page_request};
use crate::graphql::common::policy::Policy;
use crate::graphql::common::state::{request_state, viewer};
use crate::graphql::common::versioned::Revision;

/// The result of writing an action. It leaves out the definition, because the right to write an
/// action does not include the right to read it.
#[derive(SimpleObject)]
pub struct ActionVersion {
    action_id: Uuid,
    name: String,
    kind: ActionKind,
    /// The principal of the action's own client.
    principal: String,
    #[graphql(flatten)]
    revision: Revision,
}

impl From<&Version<StoredAction>> for ActionVersion {
    fn from(version: &Version<StoredAction>) -> Self {
        let name = version.name();
        Self {
            action_id: action::id(name),
            name: name.to_owned(),
            kind: version.definition.kind().into(),
            principal: action::principal(name),
            revision: version.into(),
        }
    }
}

/// One version of a tool, an MCP server, an agent or a skill.
#[derive(SimpleObject)]
#[graphql(complex)]
pub struct Action {
    #[graphql(flatten)]
    identity: ActionVersion,
    description: Option<String>,
    /// The tools that the action may use, as they are written in a definition file.
    tools: Json,
    /// The action's triggers, as they are written in a definition file.
    triggers: Json,
    /// The action's schedules, as they are written in a definition file.
    schedules: Json,
    destructive: bool,
    require_intent: bool,
    /// The URL of the issuer that a server sends its clients to.
    issuer: Option<String>,
    /// The policies as they were written. The action's client also shows those that `tools` adds.
    policies: Vec<Policy>,
    #[graphql(skip)]
    stored: Arc<Version<StoredAction>>,
}

impl From<Arc<Version<StoredAction>>> for Action {
    fn from(stored: Arc<Version<StoredAction>>) -> Self {
        let action = &stored.definition;
        let server = action.as_server();
        Self {
            identity: ActionVersion::from(stored.as_ref()),
            description: action.description().map(str::to_owned),
            tools: json!(action.tools()).into(),
            triggers: json!(action.triggers()).into(),
            schedules: json!(action.schedules()).into(),
            destructive: action.is_destructive(),
            require_intent: server.is_none_or(|server| server.require_intent),
            issuer: server.and_then(|server| server.issuer.clone()),
            policies: action.policies().iter().map(Policy::from).collect(),
            stored,
        }
    }
}

#[ComplexObject]
impl Action {
    async fn input_schema(&self) -> Option<Json> {
        let schema = self.stored.definition.input_schema()?;
        Some(schema.document.clone().into())
    }

    /// The operation that a tool calls in place of running a script, as `connection.operation`.
    async fn operation(&self) -> Option<&str> {
        self.stored.definition.operation()
    }

    async fn references(&self) -> Json {
        json!(self.stored.definition.references()).into()
    }

    async fn budgets(&self) -> Vec<Budget<'_>> {
        Budget::list(&self.identity.principal, self.stored.definition.budgets())
    }

    async fn budget(&self, name: String) -> Option<Budget<'_>> {
        Budget::named(
            &self.identity.principal,
            self.stored.definition.budgets(),
            &name,
        )
    }

    async fn instructions(&self, ctx: &Context<'_>) -> Result<Option<&str>> {
        let instructions = self.stored.definition.instructions();
        request_state(ctx).count_bytes(instructions.map_or(0, str::len))?;
        Ok(instructions)
    }

    /// The whole action, as it is written in a definition file.
    async fn definition(&self, ctx: &Context<'_>) -> Result<Option<Json>> {
        let definition = json!(self.stored.definition);
        request_state(ctx).counted_json(definition).map(Some)
    }

    async fn script(&self, ctx: &Context<'_>) -> Result<Option<&str>> {
        let script = self.stored.definition.script();
        request_state(ctx).count_bytes(script.map_or(0, str::len))?;
        Ok(script)
    }

    /// The action's versions, newest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn history(
        &self,
        ctx: &Context<'_>,
        first: Option<usize>,
        after: Option<String>,
    ) -> Result<Connection<Action>> {
        let request = page_request(first, after)?;
        let page = viewer(ctx)
            .history::<StoredAction>(self.stored.name(), &request)
            .await?;
        Ok(Connection::new(page))
    }
}
