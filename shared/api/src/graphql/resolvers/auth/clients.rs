//! Clients, which hold the policies and budgets of a caller.

use std::sync::Arc;

use async_graphql::{ComplexObject, Context, InputObject, Object, SimpleObject};
use remit_base::Result;
use remit_definitions::Client as StoredClient;
use remit_repository::Version;

use crate::graphql::common::budget::Budget;
use crate::graphql::common::json::Json;
use crate::graphql::common::pagination::{Connection, page_cost, page_request};
use crate::graphql::common::policy::{Policy, PolicyInput};
use crate::graphql::common::state::{author, viewer};
use crate::graphql::common::versioned::{Revision, list_definitions, to_definition, to_patch};

/// The fields of `AuthQueries` that read clients.
#[derive(Default)]
pub struct ClientQueries;

#[Object]
impl ClientQueries {
    /// Finds a client, at the given version or else the latest.
    async fn client(
        &self,
        ctx: &Context<'_>,
        principal: String,
        version: Option<u64>,
    ) -> Result<Option<Client>> {
        let client = viewer(ctx).client(&principal, version).await?;
        Ok(client.map(Client::from))
    }

    /// Lists the clients.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn clients(
        &self,
        ctx: &Context<'_>,
        first: Option<usize>,
        after: Option<String>,
    ) -> Result<Connection<Client>> {
        list_definitions::<StoredClient, _>(ctx, first, after).await
    }
}

/// The fields of `AuthMutations` that write clients.
#[derive(Default)]
pub struct ClientMutations;

#[Object]
impl ClientMutations {
    /// Creates a client.
    async fn create_client(
        &self,
        ctx: &Context<'_>,
        input: CreateClientInput,
    ) -> Result<Option<ClientVersion>> {
        let author = author(ctx).await?;
        let client: StoredClient = to_definition(&input)?;
        let version = author.create(client).await?;
        Ok(Some(ClientVersion::from(&version)))
    }

    /// Changes a client, provided that its latest version is `expectedVersion`.
    async fn update_client(
        &self,
        ctx: &Context<'_>,
        input: UpdateClientInput,
    ) -> Result<Option<ClientVersion>> {
        let author = author(ctx).await?;
        let patch = to_patch(&input.fields)?;
        let version = author
            .update::<StoredClient>(&input.fields.principal, input.expected_version, patch)
            .await?;
        Ok(Some(ClientVersion::from(&version)))
    }

    /// Revokes a client. It can also revoke a person who has no client of their own.
    async fn delete_client(
        &self,
        ctx: &Context<'_>,
        principal: String,
    ) -> Result<Option<ClientVersion>> {
        let version = author(ctx).await?.revoke_client(&principal).await?;
        Ok(Some(ClientVersion::from(&version)))
    }

    /// Undoes a revocation. The Remit tokens and the sign-ins that the client had stay invalid.
    async fn reinstate_client(
        &self,
        ctx: &Context<'_>,
        principal: String,
    ) -> Result<Option<ClientVersion>> {
        let version = author(ctx).await?.reinstate_client(&principal).await?;
        Ok(Some(ClientVersion::from(&version)))
    }
}

/// A new client, with the same keys as in a definition file.
#[derive(InputObject)]
struct CreateClientInput {
    principal: String,
    description: Option<String>,
    policies: Option<Vec<PolicyInput>>,
    /// The budgets, each as it is written in a definition file.
    budgets: Option<Vec<Json>>,
}

/// Changes to a client. A key that is left out keeps its value.
#[derive(InputObject)]
struct UpdateClientInput {
    expected_version: u64,
    #[graphql(flatten)]
    fields: CreateClientInput,
}

/// The result of writing a client.
#[derive(SimpleObject)]
struct ClientVersion {
    principal: String,
    #[graphql(flatten)]
    revision: Revision,
}

impl From<&Version<StoredClient>> for ClientVersion {
    fn from(version: &Version<StoredClient>) -> Self {
        Self {
            principal: version.name().to_owned(),
            revision: version.into(),
        }
    }
}

/// One version of the policies and budgets of a principal.
#[derive(SimpleObject)]
#[graphql(complex)]
struct Client {
    #[graphql(flatten)]
    identity: ClientVersion,
    description: Option<String>,
    policies: Vec<Policy>,
    #[graphql(skip)]
    stored: Arc<Version<StoredClient>>,
}

impl From<Arc<Version<StoredClient>>> for Client {
    fn from(stored: Arc<Version<StoredClient>>) -> Self {
        let client = &stored.definition;
        Self {
            identity: ClientVersion::from(stored.as_ref()),
            description: client.description.clone(),
            policies: client.policies.iter().map(Policy::from).collect(),
            stored,
        }
    }
}

#[ComplexObject]
impl Client {
    async fn budgets(&self) -> Vec<Budget<'_>> {
        Budget::list(&self.identity.principal, &self.stored.definition.budgets)
    }

    async fn budget(&self, name: String) -> Option<Budget<'_>> {
        Budget::named(
            &self.identity.principal,
            &self.stored.definition.budgets,
            &name,
        )
    }

    /// The client's versions, newest first.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn history(
        &self,
        ctx: &Context<'_>,
        first: Option<usize>,
        after: Option<String>,
    ) -> Result<Connection<Client>> {
        let request = page_request(first, after)?;
        let page = viewer(ctx)
            .client_history(&self.identity.principal, &request)
            .await?;
        Ok(Connection::new(page))
    }
}
