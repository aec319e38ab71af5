//! One payment's page: how it stands, its history, and what Remit found at its provider.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use remit_base::{Code, Error, Result};
use remit_engine::Viewer;
use remit_journal::Step;
use remit_payments::{Change, Lookup, Payment, PaymentId, Source};
use uuid::Uuid;

use crate::view::payment::PaymentView;
use crate::view::urls;
use crate::web::context::RequestContext;

#[derive(Template)]
#[template(path = "payment.html")]
struct PaymentPage<'a> {
    view: PaymentView,
    /// The address of the step that made it.
    step_url: String,
    /// The approval or the unknown outcome that it waits for, if the user may read that.
    pending_review: Option<Uuid>,
    lookups: &'a [Lookup],
}

/// Shows a payment.
pub async fn show(context: Arc<RequestContext>) -> Result<Response> {
    let viewer = &context.viewer;
    let id = PaymentId(context.fields.parse_required("id")?);
    let found = viewer.payment(id).await?;
    let payment =
        found.ok_or_else(|| Error::new(Code::NotFound, format!("there is no payment {id}")))?;
    let execution = viewer.execution(payment.execution).await?;
    let step = execution
        .as_ref()
        .and_then(|execution| execution.step(payment.step));
    let lookups = viewer.lookups_of(&payment).await?;
    let body = PaymentPage {
        step_url: match &execution {
            Some(execution) => urls::step(execution, payment.step),
            None => urls::execution(payment.execution),
        },
        pending_review: pending_review(viewer, &payment, step).await?,
        lookups: &lookups,
        view: payment.into(),
    };
    Ok(context.render(&body.view.description, &body).await)
}

async fn pending_review(
    viewer: &Viewer,
    payment: &Payment,
    step: Option<&Step>,
) -> Result<Option<Uuid>> {
    let of_step = step.and_then(Step::pending_review);
    let Some(id) = viewer.reconciliation_of(payment).await?.or(of_step) else {
        return Ok(None);
    };
    match viewer.approval(id).await {
        Err(error) if error.code == Code::AccessDenied => Ok(None),
        found => Ok(found?.map(|_| id)),
    }
}

/// Says who or what changed a payment.
fn describe_source(change: &Change) -> String {
    match (change.source, &change.by) {
        (Source::Execution, None) => "Its own execution".to_owned(),
        (Source::Execution, Some(other)) => format!("The execution {other}"),
        (Source::Person, Some(subject)) => subject.clone(),
        (Source::Person, None) => "A person".to_owned(),
        (Source::Webhook, _) => "A webhook from the provider".to_owned(),
        (Source::Lookup, _) => "A lookup at the provider".to_owned(),
    }
}
