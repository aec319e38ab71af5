//! The inputs that write definitions. Their keys are those of the YAML files, and both become the
//! same stored types.

use async_graphql::{InputObject, InputType};
use remit_base::{Error, Result};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use uuid::Uuid;

use super::scalars::{ActionKind, Effect, Json, Operation, Recall, Side};

/// The keys that an input gave.
pub fn given(input: &impl InputType) -> Result<Map<String, Value>> {
    let Value::Object(mut fields) = input.to_value().into_json().map_err(Error::internal)? else {
        return Err(Error::internal("an input is not an object"));
    };
    fields.retain(|_, value| !value.is_null());
    Ok(fields)
}

pub fn definition<T: DeserializeOwned>(input: &impl InputType) -> Result<T> {
    serde_json::from_value(given(input)?.into()).map_err(Error::invalid_definition)
}

#[derive(InputObject)]
struct PolicyInput {
    name: Option<String>,
    effect: Effect,
    actions: Vec<Operation>,
    resources: Vec<String>,
    /// CEL expressions, by label.
    assertions: Option<Json>,
    self_approval: Option<bool>,
}

#[derive(InputObject)]
struct TriggerInput {
    event: String,
    /// A CEL expression over `event`.
    when: Option<String>,
}

/// It has one of `cron`, `rate` and `at`.
#[derive(InputObject)]
struct ScheduleInput {
    cron: Option<String>,
    timezone: Option<String>,
    rate: Option<String>,
    at: Option<String>,
    input: Option<Json>,
}

#[derive(InputObject)]
pub struct ActionFields {
    description: Option<String>,
    input_schema: Option<Json>,
    script: Option<String>,
    /// In place of a script: `connection.operation`.
    operation: Option<String>,
    references: Option<Vec<String>>,
    /// Each is a name, or `{name, mode}`.
    tools: Option<Vec<Json>>,
    triggers: Option<Vec<TriggerInput>>,
    schedules: Option<Vec<ScheduleInput>>,
    destructive: Option<bool>,
    require_intent: Option<bool>,
    policies: Option<Vec<PolicyInput>>,
    /// Each as a definition writes it.
    budgets: Option<Vec<Json>>,
    instructions: Option<String>,
    /// As a definition writes it.
    model: Option<Json>,
    skills: Option<Vec<String>>,
    callable: Option<bool>,
    sessions: Option<bool>,
    memory: Option<Recall>,
    programs: Option<bool>,
    max_rounds: Option<u64>,
    max_tokens: Option<u64>,
    frontmatter: Option<Json>,
    /// Texts, by path.
    files: Option<Json>,
}

#[derive(InputObject)]
pub struct CreateActionInput {
    kind: ActionKind,
    name: String,
    #[graphql(flatten)]
    fields: ActionFields,
}

/// A key that is left out keeps its value.
#[derive(InputObject)]
pub struct UpdateActionInput {
    pub name: Option<String>,
    pub id: Option<Uuid>,
    pub expected_version: u64,
    #[graphql(flatten)]
    pub fields: ActionFields,
}

#[derive(InputObject)]
pub struct CreateClientInput {
    pub principal: String,
    description: Option<String>,
    policies: Option<Vec<PolicyInput>>,
    /// Each as a definition writes it.
    budgets: Option<Vec<Json>>,
}

/// A key that is left out keeps its value.
#[derive(InputObject)]
pub struct UpdateClientInput {
    pub expected_version: u64,
    #[graphql(flatten)]
    pub fields: CreateClientInput,
}

#[derive(InputObject)]
pub struct CreateIssuerInput {
    pub url: String,
    audience: Option<String>,
    full_clients: Option<Vec<String>>,
    agent_clients: Option<Vec<String>>,
    scopes: Option<Vec<String>>,
    console_client: Option<String>,
}

/// A key that is left out keeps its value.
#[derive(InputObject)]
pub struct UpdateIssuerInput {
    pub expected_version: u64,
    #[graphql(flatten)]
    pub fields: CreateIssuerInput,
}

#[derive(InputObject)]
pub struct AccountFields {
    pub code: String,
    description: Option<String>,
    allow_negative: Option<bool>,
}

#[derive(InputObject)]
pub struct CreateAccountInput {
    normal_balance: Side,
    #[graphql(flatten)]
    fields: AccountFields,
}

/// A key that is left out keeps its value.
#[derive(InputObject)]
pub struct UpdateAccountInput {
    pub expected_version: u64,
    #[graphql(flatten)]
    pub fields: AccountFields,
}
