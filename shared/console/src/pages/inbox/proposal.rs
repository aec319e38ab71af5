//! The page on which a person previews, starts or declines an outside agent's proposal.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use remit_authority::Operation;
use remit_base::{Code, Error, Result};
use remit_context::{Proposal, ProposalStatus};
use remit_engine::{DecisionOutcome, Progress, Viewer, unless_denied};
use remit_journal::{Execution, ExecutionId};
use remit_masking::mask_card_numbers;
use remit_payments::PaymentDetails;
use serde_json::{Map, Value};

use super::navigation::{FormOutcome, InboxNavigation, url_after_form};
use super::outcome::StatusBadge;
use crate::view::inbox::InboxItem;
use crate::view::payment::{PaymentView, describe_details};
use crate::view::person::Person;
use crate::view::values::{self, Leaf};
use crate::view::{links, urls};
use crate::web::context::RequestContext;
use crate::web::fields::Fields;
use crate::web::response;

const PAYMENTS_SHOWN: usize = 20;

#[derive(Template)]
#[template(path = "proposal.html")]
struct ProposalPage<'a> {
    proposal: &'a Proposal,
    item: InboxItem,
    badge: StatusBadge,
    parameters: Vec<Leaf>,
    /// What the tool's schema says of each parameter, such as the unit of an amount.
    explanations: Vec<(String, String)>,
    claims: Vec<Leaf>,
    /// The page of the request in which the agent made it.
    request_url: Option<String>,
    /// The work that was started from it, or the preview that the user has just asked for.
    work: Option<Work>,
    may_decide: bool,
    may_preview: bool,
    /// Why the user cannot start the proposed tool, if they cannot.
    start_error: Option<Error>,
    navigation: InboxNavigation,
    fields: &'a Fields,
    /// Why the form was refused.
    error: Option<&'a Error>,
}

/// A run or a preview of the proposed tool.
struct Work {
    execution: Execution,
    outcome: DecisionOutcome,
    /// The first of its payments.
    payments: Vec<PaymentView>,
    payment_count: usize,
    /// The payment that it made or asked for, if there is just one.
    only_payment: Option<PaymentDetails>,
    /// The description, the amount and the status of each write that a preview came to.
    previewed: Vec<(String, String, &'static str)>,
}

/// What a page shows beside the proposal itself.
enum Extra<'a> {
    Nothing,
    Preview(ExecutionId),
    Refusal(&'a Error),
}

/// Shows a proposal.
pub async fn show(context: Arc<RequestContext>) -> Result<Response> {
    render(&context, Extra::Nothing).await
}

/// Starts, declines or previews a proposal. If that is refused, this shows the form again as the
/// user filled it in.
pub async fn decide(context: Arc<RequestContext>) -> Result<Response> {
    let fields = &context.fields;
    let outcome = match submit(&context).await {
        Ok(Some(preview)) => return render(&context, Extra::Preview(preview)).await,
        Ok(None) => FormOutcome::Done,
        Err(_) if is_on_record(&context).await => FormOutcome::DoneBefore,
        Err(error) => return render(&context, Extra::Refusal(&error)).await,
    };
    let url = urls::proposal(fields.parse_required("id")?);
    Ok(response::redirect(url_after_form(&url, fields, outcome)))
}

/// Reports whether the user has already decided as the form asks, as when it is sent twice.
async fn is_on_record(context: &RequestContext) -> bool {
    let Ok(proposal) = find_proposal(context).await else {
        return false;
    };
    let user = &context.caller.credential.subject;
    let is_theirs = matches!(&proposal.decided, Some((subject, ..)) if subject == user);
    let is_same = match (context.fields.text("do"), proposal.status) {
        ("start", ProposalStatus::Started) => true,
        ("decline", ProposalStatus::Declined) => {
            let correction = context.fields.optional("correction");
            proposal.correction == correction.as_deref().map(mask_card_numbers)
        }
        _ => false,
    };
    is_theirs && is_same
}

/// Does what the form asks, and returns the preview's id if it asks for one.
async fn submit(context: &RequestContext) -> Result<Option<ExecutionId>> {
    let engine = &context.engine;
    let caller = &context.caller;
    let id = context.fields.parse_required("id")?;
    match context.fields.text("do") {
        "start" => engine.start_proposal(caller, id).await.map(|_| None),
        "decline" => {
            let correction = context.fields.optional("correction");
            engine
                .decline_proposal(caller, id, correction)
                .await
                .map(|_| None)
        }
        "preview" => {
            let answer = engine.preview_proposal(caller, id).await?;
            match (answer.execution_id, answer.progress) {
                (None, Progress::Ended(Err(error))) => Err(error),
                (preview, _) => Ok(preview),
            }
        }
        _ => Err(Error::invalid_input("the form has no decision")),
    }
}

async fn find_proposal(context: &RequestContext) -> Result<Proposal> {
    let id = context.fields.parse_required("id")?;
    let found = context.viewer.proposal(id).await?;
    found.ok_or_else(|| Error::new(Code::NotFound, format!("there is no proposal {id}")))
}

async fn render(context: &RequestContext, extra: Extra<'_>) -> Result<Response> {
    let viewer = &context.viewer;
    let proposal = &find_proposal(context).await?;
    let (work_id, error) = match extra {
        Extra::Nothing => (proposal.started, None),
        Extra::Preview(id) => (proposal.started.or(Some(id)), None),
        Extra::Refusal(error) => (proposal.started, Some(error)),
    };
    let work = Work::load(viewer, work_id).await?;
    let started = work.as_ref().filter(|_| proposal.started.is_some());
    let mut item = InboxItem::of_proposal(viewer, proposal.clone()).await?;
    if let Some(payment) = work.as_ref().and_then(|work| work.only_payment.as_ref()) {
        item.describe_as(payment);
    }
    let tool = viewer.proposed_tool(proposal).await;
    let schema = tool
        .as_ref()
        .ok()
        .and_then(|tool| tool.definition.input_schema());
    let body = ProposalPage {
        proposal,
        badge: StatusBadge::of_proposal(proposal, started.map(|work| &work.outcome)),
        parameters: leaves_of(&proposal.action.parameters),
        explanations: schema.map_or_else(Vec::new, |schema| explain(proposal, &schema.document)),
        claims: leaves_of(&proposal.claims),
        request_url: links::execution(viewer, Some(proposal.request)).await?,
        work,
        may_decide: viewer.is_allowed(&proposal.access(Operation::Update)),
        may_preview: viewer.may_read_own_run_of(&proposal.action.name),
        start_error: tool.err(),
        navigation: InboxNavigation::load(context, &item).await?,
        item,
        fields: &context.fields,
        error,
    };
    let page = context.render("A proposal", &body).await;
    let mut page = response::with_error_status(error, page);
    if let Some(work) = body.work.as_ref().filter(|_| error.is_none()) {
        context.refresh_while_active(&work.execution, &mut page);
    }
    Ok(page)
}

impl Work {
    /// Loads an execution with its payments, if there is one and the user may read it.
    async fn load(viewer: &Viewer, id: Option<ExecutionId>) -> Result<Option<Self>> {
        let Some(id) = id else { return Ok(None) };
        let Some(execution) = unless_denied(viewer.execution(id).await)? else {
            return Ok(None);
        };
        let consequences = viewer.consequences_of(&execution).await?;
        let mut previewed = Vec::new();
        for part in consequences
            .executions
            .iter()
            .filter(|it| it.header().preview)
        {
            for step in part.steps().filter(|step| step.is_write()) {
                let (description, amount) =
                    describe_details(&step.operation, &step.resource, step.payment.as_deref());
                previewed.push((description, amount, part.step_status(step).as_str()));
            }
        }
        let asked_for = Vec::from_iter(
            consequences
                .steps()
                .filter_map(|step| step.payment.as_deref()),
        );
        let only_payment = match asked_for.as_slice() {
            [only] => Some((*only).clone()),
            _ => None,
        };
        let outcome = DecisionOutcome::of_work(&consequences);
        let payment_count = consequences.payments.len();
        let payments = consequences.payments.into_iter().take(PAYMENTS_SHOWN);
        Ok(Some(Self {
            execution,
            outcome,
            payment_count,
            only_payment,
            payments: payments.map(PaymentView::from).collect(),
            previewed,
        }))
    }

    fn error(&self) -> Option<&Error> {
        self.execution.end()?.1.as_ref().err()
    }
}

/// Returns each of a proposal's parameters that a schema describes, with that description.
fn explain(proposal: &Proposal, schema: &Value) -> Vec<(String, String)> {
    let describe = |name: &String| {
        let description = schema["properties"][name]["description"].as_str()?;
        Some((name.clone(), description.to_owned()))
    };
    proposal
        .action
        .parameters
        .keys()
        .filter_map(describe)
        .collect()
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
