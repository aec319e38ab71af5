//! One payment's page: how it stands, its history, and what Remit found at its provider.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use remit_base::{Code, Error, Result};
use remit_engine::Viewer;
use remit_journal::{Execution, ExecutionId};
use remit_payments::{Change, Lookup, PaymentId, Source};

use crate::view::intent::readable_intent;
use crate::view::payment::PaymentView;
use crate::view::person::Person;
use crate::view::{links, urls};
use crate::web::context::RequestContext;

#[derive(Template)]
#[template(path = "payment.html")]
struct PaymentPage<'a> {
    view: PaymentView,
    /// The address of the step that made it.
    step_url: String,
    intent: Option<String>,
    /// Why its step was refused or has failed.
    failure: Option<&'a Error>,
    /// The page of the approval or the unknown outcome that it waits for.
    pending_review_url: Option<String>,
    /// The page of the approval that it needed, once that is decided.
    approval_url: Option<String>,
    history: Vec<ChangeRow>,
    lookups: Vec<Lookup>,
}

/// One entry of the payment's history.
struct ChangeRow {
    change: Change,
    /// Who or what made the change.
    source: String,
    /// The page of the other execution that made it.
    url: Option<String>,
}

/// Shows a payment.
pub async fn show(context: Arc<RequestContext>) -> Result<Response> {
    let viewer = &context.viewer;
    let id = PaymentId(context.fields.parse_required("id")?);
    let not_found = || Error::new(Code::NotFound, format!("there is no payment {id}"));
    let payment = viewer.payment(id).await?.ok_or_else(not_found)?;
    let execution = viewer.execution(payment.execution).await?;
    let execution = execution.ok_or_else(not_found)?;
    let step = execution.step(payment.step).ok_or_else(not_found)?;

    let reconciliation = viewer.reconciliation_of(&payment).await?;
    let pending_review = reconciliation.or(step.pending_review());
    let approval = step.approval.as_ref().map(|review| review.id);
    let decided_approval = approval.filter(|id| Some(*id) != pending_review);
    let failure = execution.step_result(step).and_then(Result::err);
    let mut history = Vec::new();
    for change in &payment.history {
        history.push(ChangeRow::load(viewer, &execution, change).await?);
    }
    let body = PaymentPage {
        step_url: urls::step(&execution, payment.step),
        intent: readable_intent(viewer, &execution),
        failure: failure.filter(|_| !payment.status.is_made()),
        pending_review_url: links::review(viewer, pending_review).await?,
        approval_url: links::review(viewer, decided_approval).await?,
        history,
        lookups: viewer.lookups_of(&payment).await?,
        view: payment.into(),
    };
    Ok(context.render(&body.view.description, &body).await)
}

impl ChangeRow {
    async fn load(viewer: &Viewer, execution: &Execution, change: &Change) -> Result<Self> {
        let mut url = None;
        let source = match (change.source, &change.by) {
            (Source::Execution, None) => "Its own execution".to_owned(),
            (Source::Execution, Some(other)) => {
                url = links::execution(viewer, other.parse().ok().map(ExecutionId)).await?;
                "Another execution".to_owned()
            }
            (Source::Person, Some(subject)) => {
                match Person::in_execution(execution, subject).name {
                    Some(name) => format!("{name} ({subject})"),
                    None => subject.clone(),
                }
            }
            (Source::Person, None) => "A person".to_owned(),
            (Source::Webhook, _) => "A webhook from the provider".to_owned(),
            (Source::Lookup, _) => "A lookup at the provider".to_owned(),
        };
        Ok(Self {
            change: change.clone(),
            source,
            url,
        })
    }
}
