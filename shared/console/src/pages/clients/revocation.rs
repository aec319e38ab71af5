//! The page that asks whether to revoke or reinstate a client or a person, and its form.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use remit_base::{Error, Result, keyword_enum};
use remit_engine::{TokenStatus, unless_denied};

use super::profile::Profile;
use crate::view::{tokens, urls};
use crate::web::context::RequestContext;
use crate::web::response;

keyword_enum! {
    /// What the form asks for.
    pub enum Command {
        Revoke = "revoke",
        Reinstate = "reinstate",
    }
}

#[derive(Template)]
#[template(path = "confirm_client.html")]
struct ConfirmationPage<'a> {
    profile: &'a Profile,
    command: Command,
    /// Whether the command can be given now, by this user.
    is_possible: bool,
    live_tokens: usize,
    /// Whether the user's own sign-in rests on this client.
    is_own: bool,
    /// Whether it is an issuer's client, which all its people share.
    is_shared: bool,
}

/// Asks whether to give the command that the query's `do` names, and says what that would do.
pub async fn confirm(context: Arc<RequestContext>) -> Result<Response> {
    let viewer = &context.viewer;
    let command = context.fields.parse_required("do")?;
    let profile = &Profile::find(viewer, context.fields.text("principal")).await?;
    let principal = profile.principal();
    let tokens = unless_denied(tokens::matching(viewer, |token| token.client == principal).await)?;
    let issuers = context.engine.reader().advertised_issuers().await?;
    let body = ConfirmationPage {
        profile,
        command,
        is_possible: profile.is_revoked() == (command == Command::Reinstate)
            && profile.may_be_changed_by(viewer),
        live_tokens: tokens
            .iter()
            .filter(|(_, status)| *status == TokenStatus::Active)
            .count(),
        is_own: viewer.acts_as(principal),
        is_shared: issuers.iter().any(|issuer| issuer.url == principal),
    };
    Ok(context.render(profile.label(), &body).await)
}

/// Revokes or reinstates a client or a person. Asking for the present state changes nothing.
pub async fn set_state(context: Arc<RequestContext>) -> Result<Response> {
    let principal = context.fields.text("principal");
    let own = context.viewer.client(principal, None).await?;
    let author = context.engine.author(&context.caller).await?;
    match (context.fields.parse_required("do")?, &own) {
        (Command::Revoke, _) => author.revoke_client(principal).await?,
        (Command::Reinstate, Some(latest)) => {
            if latest.is_deleted() {
                context.require_shown_version(latest)?;
            }
            author.reinstate_client(principal).await?
        }
        (Command::Reinstate, None) => {
            return Err(Error::invalid_input("they have never been revoked"));
        }
    };
    Ok(response::redirect(urls::client(principal)))
}
