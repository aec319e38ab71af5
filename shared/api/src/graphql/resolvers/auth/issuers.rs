//! Issuers, which are the identity providers whose JWTs Remit accepts.

use std::sync::Arc;

use async_graphql::{Context, InputObject, Object, SimpleObject};
use remit_base::Result;
use remit_identity::Issuer as StoredIssuer;
use remit_repository::{State, Version};

use crate::graphql::common::pagination::{Connection, page_cost};
use crate::graphql::common::state::{author, viewer};
use crate::graphql::common::versioned::{Revision, list_definitions, to_definition, to_patch};

/// The fields of `AuthQueries` that read issuers.
#[derive(Default)]
pub struct IssuerQueries;

#[Object]
impl IssuerQueries {
    /// Finds an issuer, at the given version or else the latest.
    async fn issuer(
        &self,
        ctx: &Context<'_>,
        url: String,
        version: Option<u64>,
    ) -> Result<Option<Issuer>> {
        let issuer = viewer(ctx).find::<StoredIssuer>(&url, version).await?;
        Ok(issuer.map(Issuer::from))
    }

    /// Lists the issuers.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn issuers(
        &self,
        ctx: &Context<'_>,
        first: Option<usize>,
        after: Option<String>,
    ) -> Result<Connection<Issuer>> {
        list_definitions::<StoredIssuer, _>(ctx, first, after).await
    }
}

/// The fields of `AuthMutations` that write issuers.
#[derive(Default)]
pub struct IssuerMutations;

#[Object]
impl IssuerMutations {
    /// Creates an issuer.
    async fn create_issuer(
        &self,
        ctx: &Context<'_>,
        input: CreateIssuerInput,
    ) -> Result<Option<Revision>> {
        let author = author(ctx).await?;
        let issuer: StoredIssuer = to_definition(&input)?;
        let version = author.create(issuer).await?;
        Ok(Some(Revision::from(&version)))
    }

    /// Changes an issuer, provided that its latest version is `expectedVersion`.
    async fn update_issuer(
        &self,
        ctx: &Context<'_>,
        input: UpdateIssuerInput,
    ) -> Result<Option<Revision>> {
        let author = author(ctx).await?;
        let patch = to_patch(&input.fields)?;
        let version = author
            .update::<StoredIssuer>(&input.fields.url, input.expected_version, patch)
            .await?;
        Ok(Some(Revision::from(&version)))
    }

    /// Deletes an issuer, whose JWTs stop working at once. Writing the issuer again restores it.
    async fn delete_issuer(&self, ctx: &Context<'_>, url: String) -> Result<Option<Revision>> {
        let author = author(ctx).await?;
        let version = author
            .set_state::<StoredIssuer>(&url, State::Deleted)
            .await?;
        Ok(Some(Revision::from(&version)))
    }
}

/// A new issuer, with the same keys as in a definition file.
#[derive(InputObject)]
struct CreateIssuerInput {
    url: String,
    audience: Option<String>,
    subject_claim: Option<String>,
    full_clients: Option<Vec<String>>,
    agent_clients: Option<Vec<String>>,
    scopes: Option<Vec<String>>,
    console_client: Option<String>,
    console_secret: Option<String>,
    console_scopes: Option<Vec<String>>,
}

/// Changes to an issuer. A key that is left out keeps its value.
#[derive(InputObject)]
struct UpdateIssuerInput {
    expected_version: u64,
    #[graphql(flatten)]
    fields: CreateIssuerInput,
}

/// One version of an identity provider whose JWTs Remit accepts.
#[derive(SimpleObject)]
struct Issuer {
    /// The URL, exactly as it appears in the `iss` claim.
    url: String,
    audience: Option<String>,
    /// The claim that identifies a person, if not `sub`.
    subject_claim: Option<String>,
    /// The OAuth clients whose JWTs are full credentials.
    full_clients: Vec<String>,
    /// The OAuth clients whose JWTs are accepted as agent credentials even if they have no `aud`.
    agent_clients: Vec<String>,
    scopes: Vec<String>,
    /// The OAuth client that the console uses to sign people in.
    console_client: Option<String>,
    /// A reference to that client's secret, if it is a confidential one.
    console_secret: Option<String>,
    /// The scopes that the console requests, if not those of `scopes`.
    console_scopes: Option<Vec<String>>,
    #[graphql(flatten)]
    revision: Revision,
}

impl From<Arc<Version<StoredIssuer>>> for Issuer {
    fn from(stored: Arc<Version<StoredIssuer>>) -> Self {
        let issuer = stored.definition.clone();
        Self {
            url: issuer.url,
            audience: issuer.audience,
            subject_claim: issuer.subject_claim,
            full_clients: issuer.full_clients,
            agent_clients: issuer.agent_clients,
            scopes: issuer.scopes,
            console_client: issuer.console_client,
            console_secret: issuer.console_secret,
            console_scopes: issuer.console_scopes,
            revision: Revision::from(stored.as_ref()),
        }
    }
}
