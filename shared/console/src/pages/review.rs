//! The page on which a person approves or rejects a step, or settles a write whose outcome is
//! unknown.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;

use remit_base::{Code, Error, Result, json};
use remit_engine::{ReviewDecision, Viewer};
use remit_journal::{Approval, Execution, ReviewStatus};
use remit_masking::mask_card_numbers;
use remit_payments::Lookup;
use serde_json::Value;
use uuid::Uuid;

use crate::view::inbox::ReviewSummary;
use crate::view::payment::{self, RelatedPayments};
use crate::view::person::Person;
use crate::view::text;
use crate::view::values::{self, Leaf};
use crate::web::context::RequestContext;
use crate::web::fields::Fields;
use crate::web::response;

#[derive(Template)]
#[template(path = "review.html")]
struct ReviewPage<'a> {
    summary: ReviewSummary,
    /// The step's document, unless it is too large for the page.
    leaves: Option<Vec<Leaf>>,
    /// What Remit found when it last looked for the write.
    lookup: Option<Lookup>,
    /// The fields that a result must have, each with its label.
    result_fields: Vec<(String, String)>,
    decider: Option<Person>,
    /// The step's execution, if the user may read it.
    execution: Option<&'a Execution>,
    /// The payments with the same references, or why they cannot be shown, while it is undecided.
    related: Option<Result<RelatedPayments>>,
    /// Why the step failed after it was approved, if the user may read its execution.
    failure: Option<&'a Error>,
    /// The review that the step now waits for, if that is a later one.
    successor: Option<Uuid>,
    /// Whether the user is offered any decision.
    may_decide: bool,
    /// Why the user cannot approve, if they have the right to decide and still cannot.
    obstacle: Option<String>,
    fields: &'a Fields,
    /// Why the form was refused.
    error: Option<&'a Error>,
}

/// Shows an approval or an unknown outcome.
pub async fn show(context: Arc<RequestContext>) -> Result<Response> {
    render(&context, None).await
}

/// Serves the document of the step under review in full, as JSON.
pub async fn show_values(context: Arc<RequestContext>) -> Result<Response> {
    let approval = find_approval(&context).await?;
    let document = context.viewer.document_of(&approval).await?;
    Ok(response::json(&document))
}

/// Records the user's decision. If it is refused, this shows the form again as they filled it in.
pub async fn decide(context: Arc<RequestContext>) -> Result<Response> {
    let id = context.fields.parse_required("id")?;
    match submit_decision(&context, id).await {
        Ok(decided) => {
            let url = format!("/console/inbox/{}", decided.review.id);
            Ok(response::redirect(url))
        }
        Err(_) if matches!(is_on_record(&context).await, Ok(true)) => Ok(response::redirect(
            format!("/console/inbox/{id}?repeated=1"),
        )),
        Err(error) => render(&context, Some(&error)).await,
    }
}

/// Reports whether just what the form says is on record as the user's decision, although the form
/// failed. That happens when a form is sent twice, and when its time runs out after its commit.
async fn is_on_record(context: &RequestContext) -> Result<bool> {
    let decision = parse_decision(&context.fields)?;
    let approval = find_approval(context).await?;
    let review = &approval.review;
    let user = &context.caller.credential.subject;
    let note = context.fields.optional("note");
    let note = note.as_deref().map(mask_card_numbers);

    let is_decider = review.by.as_ref() == Some(user);
    let has_decided = is_decider && review.status == decision.status() && review.note == note;
    match decision {
        ReviewDecision::Approve => {
            let mut signoffs = review.signoffs.iter();
            Ok(has_decided || signoffs.any(|signoff| signoff.by == *user && signoff.note == note))
        }
        ReviewDecision::Applied(result) if has_decided && context.fields.contains("result") => {
            Ok(recorded_result(&context.viewer, &approval).await? == Some(result))
        }
        _ => Ok(has_decided),
    }
}

async fn recorded_result(viewer: &Viewer, approval: &Approval) -> Result<Option<Value>> {
    let Some(execution) = viewer.execution(approval.execution).await? else {
        return Ok(None);
    };
    let step = execution.step(approval.step);
    match step.and_then(|step| execution.step_result(step)) {
        Some(Ok(result)) => Ok(Some(viewer.payload(&execution, result).await?)),
        _ => Ok(None),
    }
}

async fn submit_decision(context: &RequestContext, id: Uuid) -> Result<Approval> {
    let decision = parse_decision(&context.fields)?;
    let note = context.fields.optional("note");
    context
        .engine
        .review(&context.caller, id, decision, note)
        .await
}

fn parse_decision(fields: &Fields) -> Result<ReviewDecision> {
    let result = match fields.optional("result") {
        Some(result) => Some(json::parse(result.as_bytes())?),
        None => None,
    };
    match fields.text("do") {
        "approve" => Ok(ReviewDecision::Approve),
        "reject" => Ok(ReviewDecision::Reject),
        "applied" => ReviewDecision::applied(result),
        "not-applied" => ReviewDecision::not_applied(result),
        _ => Err(Error::invalid_input("the form has no decision")),
    }
}

async fn find_approval(context: &RequestContext) -> Result<Approval> {
    let id = context.fields.parse_required("id")?;
    context.viewer.approval(id).await?.ok_or_else(|| {
        Error::new(
            Code::NotFound,
            format!("nothing with the id {id} has waited for a person"),
        )
    })
}

async fn render(context: &RequestContext, error: Option<&Error>) -> Result<Response> {
    let viewer = &context.viewer;
    let approval = find_approval(context).await?;
    let execution = match viewer.execution(approval.execution).await {
        Err(error) if error.code == Code::AccessDenied => None,
        found => found?,
    };
    let document = viewer.document_of(&approval).await?;
    let mut may_decide = viewer.may_decide(&approval);
    let mut obstacle = None;
    if may_decide && !approval.waiting_for().is_empty() {
        let choices = viewer.choices(&approval).await?;
        may_decide = choices.approve.is_ok() || choices.reject.is_ok();
        let is_requester = approval.requester == context.caller.credential.subject;
        obstacle = choices.approve.err().map(|refusal| {
            if is_requester && !approval.self_approval {
                "You asked for this, so someone else has to approve it.".to_owned()
            } else {
                format!("{}.", text::capitalize(&refusal.message))
            }
        });
    }
    let related = if approval.review.status == ReviewStatus::Pending {
        Some(payment::related_to(viewer, &approval).await)
    } else {
        None
    };
    let step = execution
        .as_ref()
        .and_then(|execution| Some((execution, execution.step(approval.step)?)));
    let body = ReviewPage {
        related,
        failure: step.and_then(|(execution, step)| execution.step_result(step)?.err()),
        successor: step
            .and_then(|(_, step)| step.pending_review())
            .filter(|pending| *pending != approval.review.id),
        leaves: values::flatten(&document),
        lookup: viewer.last_lookup(&approval).await?,
        result_fields: viewer.result_fields(&approval).await?,
        decider: approval.review.by.clone().map(|subject| Person {
            name: approval.decider_name.clone(),
            subject,
        }),
        execution: execution.as_ref(),
        may_decide,
        obstacle,
        fields: &context.fields,
        error,
        summary: approval.into(),
    };
    let page = context.render(&body.summary.description, &body).await;
    let mut page = response::with_error_status(error, page);
    // Reloading a refused form would lose the error and what the user typed.
    if let Some(execution) = &execution
        && error.is_none()
    {
        context.refresh_while_active(execution, &mut page);
    }
    Ok(page)
}
