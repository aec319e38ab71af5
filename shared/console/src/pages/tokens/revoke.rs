//! The page that asks whether to revoke a token, and its form.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use remit_authority::Operation;
use remit_base::Result;
use remit_identity::{Source, Token};
use remit_repository::{State, Version, Versioned};

use crate::web::context::RequestContext;
use crate::web::response;

#[derive(Template)]
#[template(path = "revoke_token.html")]
struct RevocationPage<'a> {
    version: &'a Version<Token>,
    may_revoke: bool,
    /// Whether the user is signed in with this very token.
    is_own: bool,
}

/// Asks whether to revoke a token, and says what that would do.
pub async fn confirm_revocation(context: Arc<RequestContext>) -> Result<Response> {
    let id = context.fields.text("id");
    let found = context.viewer.find::<Token>(id, None).await?;
    let version = found.ok_or_else(|| Token::not_found(id))?;
    let revocation = Token::access(Operation::Delete, id, Some(&version.definition));
    let body = RevocationPage {
        version: &version,
        may_revoke: context.viewer.is_allowed(&revocation),
        is_own: matches!(&context.caller.credential.source, Source::Token(own) if own == id),
    };
    Ok(context.render("Revoke a token", &body).await)
}

/// Revokes a token.
pub async fn revoke(context: Arc<RequestContext>) -> Result<Response> {
    let id = context.fields.text("id");
    let author = context.engine.author(&context.caller).await?;
    author.set_state::<Token>(id, State::Deleted).await?;
    Ok(response::redirect("/console/tokens"))
}
