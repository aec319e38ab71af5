//! Connections to outside systems, and their secrets. `apply` creates and changes connections.
//!
//! The schema calls a connection an `Upstream`, because `Connection` is the suffix of every page.

use std::sync::Arc;

use async_graphql::{ComplexObject, Context, Object, SimpleObject};
use remit_base::Result;
use remit_connections::Connection as StoredConnection;
use remit_repository::{State, Version};
use serde_json::json;

use crate::graphql::common::budget::Budget;
use crate::graphql::common::json::Json;
use crate::graphql::common::pagination::{Connection, page_cost};
use crate::graphql::common::policy::Policy;
use crate::graphql::common::state::{author, caller, engine, request_state, viewer};
use crate::graphql::common::versioned::{Revision, list_definitions};

/// The fields of `Query` that read connections to outside systems.
#[derive(Default)]
pub struct ConnectionQueries;

#[Object]
impl ConnectionQueries {
    /// Finds a connection to an outside system, at the given version or else the latest.
    async fn connection(
        &self,
        ctx: &Context<'_>,
        name: String,
        version: Option<u64>,
    ) -> Result<Option<Upstream>> {
        let connection = viewer(ctx).find::<StoredConnection>(&name, version).await?;
        Ok(connection.map(Upstream::from))
    }

    /// Lists the connections to outside systems.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn connections(
        &self,
        ctx: &Context<'_>,
        first: Option<usize>,
        after: Option<String>,
    ) -> Result<Connection<Upstream>> {
        list_definitions::<StoredConnection, _>(ctx, first, after).await
    }
}

/// The fields of `Mutation` that delete connections and store secrets.
#[derive(Default)]
pub struct ConnectionMutations;

#[Object]
impl ConnectionMutations {
    /// Deletes a connection permanently. No step can use it any more. Its versions stay readable.
    async fn delete_connection(&self, ctx: &Context<'_>, name: String) -> Result<Option<Revision>> {
        let author = author(ctx).await?;
        let version = author
            .set_state::<StoredConnection>(&name, State::Deleted)
            .await?;
        Ok(Some(Revision::from(&version)))
    }

    /// Stores a secret that connections may send to this one origin. With no origin it is sent
    /// nowhere, which suits a webhook's secret. No query can read it back.
    async fn set_secret(
        &self,
        ctx: &Context<'_>,
        name: String,
        origin: Option<String>,
        #[graphql(secret)] value: String,
    ) -> Result<Option<SecretSet>> {
        let stored = engine(ctx)
            .set_secret(caller(ctx), &name, origin.as_deref(), value)
            .await?;
        Ok(Some(SecretSet {
            name,
            is_used: stored.is_used,
            is_needed_elsewhere: stored.is_needed_elsewhere,
            origin: stored.origin,
        }))
    }
}

/// One version of a connection to an outside system.
#[derive(SimpleObject)]
#[graphql(complex)]
struct Upstream {
    name: String,
    url: String,
    #[graphql(flatten)]
    revision: Revision,
    /// The policies that hold on every route to the connection.
    policies: Vec<Policy>,
    #[graphql(skip)]
    principal: String,
    #[graphql(skip)]
    stored: Arc<Version<StoredConnection>>,
}

impl From<Arc<Version<StoredConnection>>> for Upstream {
    fn from(stored: Arc<Version<StoredConnection>>) -> Self {
        Self {
            name: stored.name().to_owned(),
            url: stored.definition.url.clone(),
            revision: Revision::from(stored.as_ref()),
            policies: stored
                .definition
                .policies
                .iter()
                .map(Policy::from)
                .collect(),
            principal: stored.definition.principal(),
            stored,
        }
    }
}

#[ComplexObject]
impl Upstream {
    /// The budgets that hold on every route to the connection.
    async fn budgets(&self) -> Vec<Budget<'_>> {
        Budget::list(&self.principal, &self.stored.definition.budgets)
    }

    async fn budget(&self, name: String) -> Option<Budget<'_>> {
        Budget::named(&self.principal, &self.stored.definition.budgets, &name)
    }

    /// The connection as it is written in a definition file. It holds only the names of secrets.
    async fn definition(&self, ctx: &Context<'_>) -> Result<Option<Json>> {
        let definition = json!(self.stored.definition);
        request_state(ctx).counted_json(definition).map(Some)
    }
}

/// The result of storing a secret.
#[derive(SimpleObject)]
struct SecretSet {
    name: String,
    /// Whether an active definition refers to the secret. This is null if that could not be found out.
    is_used: Option<bool>,
    /// Whether an active definition sends the secret to another origin, so that its requests fail.
    /// This is null if that could not be found out.
    is_needed_elsewhere: Option<bool>,
    /// The one origin that the secret may be sent to, if there is one.
    origin: Option<String>,
}
