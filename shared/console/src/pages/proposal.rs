//! The page on which a person previews, starts or declines an outside agent's proposal.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use remit_authority::Operation;
use remit_base::{Code, Error, Result};
use remit_context::{Proposal, ProposalStatus};
use remit_engine::Progress;
use serde_json::{Map, Value};
use uuid::Uuid;

use crate::view::person::Person;
use crate::view::urls;
use crate::view::values::{self, Leaf};
use crate::web::context::RequestContext;
use crate::web::fields::Fields;
use crate::web::response;

#[derive(Template)]
#[template(path = "proposal.html")]
struct ProposalPage<'a> {
    proposal: &'a Proposal,
    parameters: Vec<Leaf>,
    claims: Vec<Leaf>,
    decider: Option<Person>,
    may_decide: bool,
    /// Why the user cannot start the proposed tool, if they cannot.
    start_error: Option<Error>,
    fields: &'a Fields,
    /// Why the form was refused.
    error: Option<&'a Error>,
}

/// Shows a proposal.
pub async fn show(context: Arc<RequestContext>) -> Result<Response> {
    render(&context, None).await
}

/// Starts, declines or previews a proposal. If that is refused, this shows the form again as the
/// user filled it in.
pub async fn decide(context: Arc<RequestContext>) -> Result<Response> {
    let id = context.fields.parse_required("id")?;
    match submit_decision(&context, id).await {
        Ok(url) => Ok(response::redirect(url)),
        Err(_) if is_on_record(&context, id).await => Ok(response::redirect(format!(
            "/console/inbox/proposals/{id}?repeated=1"
        ))),
        Err(error) => render(&context, Some(&error)).await,
    }
}

/// Reports whether the user has already decided as the form asks, as when it is sent twice.
async fn is_on_record(context: &RequestContext, id: Uuid) -> bool {
    let Ok(Some(proposal)) = context.viewer.proposal(id).await else {
        return false;
    };
    let user = &context.caller.credential.subject;
    let is_theirs = matches!(&proposal.decided, Some((subject, ..)) if subject == user);
    let is_same = match (context.fields.text("do"), proposal.status) {
        ("start", ProposalStatus::Started) => true,
        ("decline", ProposalStatus::Declined) => {
            proposal.correction == context.fields.optional("correction")
        }
        _ => false,
    };
    is_theirs && is_same
}

/// Does what the form asks, and returns the URL of the page to show next.
async fn submit_decision(context: &RequestContext, id: Uuid) -> Result<String> {
    let engine = &context.engine;
    let caller = &context.caller;
    match context.fields.text("do") {
        "start" => {
            engine.start_proposal(caller, id).await?;
        }
        "decline" => {
            let correction = context.fields.optional("correction");
            engine.decline_proposal(caller, id, correction).await?;
        }
        "preview" => {
            let answer = engine.preview_proposal(caller, id).await?;
            if let Some(preview) = answer.execution_id {
                return Ok(urls::execution(preview));
            }
            if let Progress::Ended(Err(error)) = answer.progress {
                return Err(error);
            }
        }
        _ => return Err(Error::invalid_input("the form has no decision")),
    }
    Ok(format!("/console/inbox/proposals/{id}"))
}

async fn render(context: &RequestContext, error: Option<&Error>) -> Result<Response> {
    let viewer = &context.viewer;
    let id = context.fields.parse_required("id")?;
    let proposal = &viewer
        .proposal(id)
        .await?
        .ok_or_else(|| Error::new(Code::NotFound, format!("there is no proposal {id}")))?;
    let body = ProposalPage {
        proposal,
        parameters: leaves_of(&proposal.action.parameters),
        claims: leaves_of(&proposal.claims),
        decider: proposal
            .decided
            .clone()
            .map(|(subject, name, _)| Person { name, subject }),
        may_decide: viewer.is_allowed(&proposal.access(Operation::Update)),
        start_error: viewer.proposed_tool(proposal).await.err(),
        fields: &context.fields,
        error,
    };
    let page = context.render("A proposal", &body).await;
    Ok(response::with_error_status(error, page))
}

/// Flattens an object for display. If deep nesting makes the paths too long for the page, this
/// falls back to plain JSON, which always fits because a proposal's size is limited.
fn leaves_of(object: &Map<String, Value>) -> Vec<Leaf> {
    if object.is_empty() {
        return Vec::new();
    }
    let value = Value::from(object.clone());
    values::flatten(&value).unwrap_or_else(|| vec![Leaf::json("As JSON".to_owned(), &value)])
}
