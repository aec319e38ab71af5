//! The bearer tokens that Remit itself issues.

use std::sync::Arc;
use std::time::Duration;

use async_graphql::{ComplexObject, Context, InputObject, Object, SimpleObject};
use remit_base::{Error, Result, Time, text};
use remit_engine::{TokenRequest, TokenStatus};
use remit_identity::Token as StoredToken;
use remit_repository::{State, Version};

use crate::graphql::common::enums::Scope;
use crate::graphql::common::pagination::{Connection, page_cost};
use crate::graphql::common::state::{author, viewer};
use crate::graphql::common::versioned::{Revision, list_definitions};

/// The fields of `AuthQueries` that read tokens.
#[derive(Default)]
pub struct TokenQueries;

#[Object]
impl TokenQueries {
    /// Lists the tokens, without their secrets.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn tokens(
        &self,
        ctx: &Context<'_>,
        first: Option<usize>,
        after: Option<String>,
    ) -> Result<Connection<Token>> {
        list_definitions::<StoredToken, _>(ctx, first, after).await
    }
}

/// The fields of `AuthMutations` that create and revoke tokens.
#[derive(Default)]
pub struct TokenMutations;

#[Object]
impl TokenMutations {
    /// Creates a token for a client.
    async fn create_token(
        &self,
        ctx: &Context<'_>,
        input: CreateTokenInput,
    ) -> Result<Option<NewToken>> {
        let request = TokenRequest {
            client: input.client,
            scope: input.scope.into(),
            agent: input.agent,
            lifetime: input.expires.as_deref().map(parse_lifetime).transpose()?,
        };
        let (secret, version) = author(ctx).await?.create_token(request).await?;
        Ok(Some(NewToken {
            token: secret,
            details: Token::from(Arc::new(version)),
        }))
    }

    /// Revokes a token.
    async fn revoke_token(&self, ctx: &Context<'_>, id: String) -> Result<Option<Token>> {
        let author = author(ctx).await?;
        let version = author.set_state::<StoredToken>(&id, State::Deleted).await?;
        Ok(Some(Token::from(Arc::new(version))))
    }
}

fn parse_lifetime(lifetime: &str) -> Result<Duration> {
    humantime::parse_duration(lifetime).map_err(|cause| {
        let message = format!("{} is not a lifetime: {cause}", text::quote(lifetime));
        Error::invalid_input(message).hint("Write it like 90d or 12h.")
    })
}

/// The token to create.
#[derive(InputObject)]
struct CreateTokenInput {
    client: String,
    scope: Scope,
    /// A name for the agent that will hold the token. Policies see it as
    /// `context.auth.claims.agent`.
    agent: Option<String>,
    /// The token's lifetime, such as `12h`. The default is `90d`.
    expires: Option<String>,
}

/// A token that has just been created, with its secret.
#[derive(SimpleObject)]
struct NewToken {
    /// The secret. It is shown only this once.
    token: String,
    #[graphql(flatten)]
    details: Token,
}

/// A bearer token that Remit issued, without its secret.
#[derive(SimpleObject)]
#[graphql(complex)]
struct Token {
    id: String,
    client: String,
    scope: Scope,
    agent: Option<String>,
    expires: Time,
    #[graphql(flatten)]
    revision: Revision,
    #[graphql(skip)]
    stored: Arc<Version<StoredToken>>,
}

#[ComplexObject]
impl Token {
    /// Whether it would still work, had its client not been revoked since it was made.
    async fn void(&self, ctx: &Context<'_>) -> Result<bool> {
        let tokens = [Arc::clone(&self.stored)];
        let statuses = viewer(ctx).token_statuses(&tokens).await?;
        Ok(statuses == [TokenStatus::Void])
    }
}

impl From<Arc<Version<StoredToken>>> for Token {
    fn from(stored: Arc<Version<StoredToken>>) -> Self {
        let token = &stored.definition;
        Self {
            id: token.id.clone(),
            client: token.client.clone(),
            scope: token.scope.into(),
            agent: token.agent.clone(),
            expires: token.expires,
            revision: Revision::from(stored.as_ref()),
            stored,
        }
    }
}
