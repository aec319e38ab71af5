//! The list of payments, with its search box, its filters and its totals.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use remit_base::{Code, Result};
use remit_engine::{Dimension, ReportRequest, SortOrder, Total, Viewer};
use remit_payments::{Payment, PaymentFilter, PaymentId, PaymentStatus};

use super::search;
use crate::view::payment::PaymentView;
use crate::view::urls;
use crate::web::context::RequestContext;
use crate::web::fields::Fields;
use crate::web::response;

const PAYMENTS_PER_PAGE: usize = 50;
const FILTER_FIELDS: [&str; 5] = ["who", "status", "from", "to", "oldest"];

#[derive(Template)]
#[template(path = "payments.html")]
struct PaymentsPage<'a> {
    fields: &'a Fields,
    is_filtered: bool,
    /// The reference that was found, if it is spelt otherwise than the search term.
    respelt: Option<String>,
    totals: Vec<Total>,
    rows: Vec<PaymentView>,
    next_page: Option<String>,
}

/// Lists the payments that match the query. A search for a payment's id redirects to it.
pub async fn list(context: Arc<RequestContext>) -> Result<Response> {
    let viewer = &context.viewer;
    let fields = &context.fields;
    let term = fields.untrimmed("q");
    if let Some(payment) = payment_with_id(viewer, term).await? {
        return Ok(response::redirect(urls::payment(payment.id)));
    }

    let filter = PaymentFilter {
        status: fields.parse_optional("status")?,
        subject: fields.optional("who"),
        from: fields.parse_time("from")?,
        to: fields.parse_time("to")?,
        ..PaymentFilter::default()
    };
    let order = if fields.contains("oldest") {
        SortOrder::OldestFirst
    } else {
        SortOrder::NewestFirst
    };
    let request = context.page_request(PAYMENTS_PER_PAGE)?;
    let mut respelt = None;
    let mut totals = Vec::new();
    let page = if term.is_empty() {
        totals = load_totals(viewer, &filter).await?;
        viewer.payments(&filter, order, &request).await?
    } else {
        let (found, page) = search::by_reference(viewer, term, &filter, order, &request).await?;
        respelt = (found != term.trim()).then_some(found);
        page
    };

    let next_page = context.next_page_url(&page);
    let payments = page.nodes.into_iter().map(|(_, payment)| payment);
    let body = PaymentsPage {
        fields,
        is_filtered: FILTER_FIELDS.iter().any(|name| fields.contains(name)),
        respelt,
        totals,
        rows: payments.map(PaymentView::from).collect(),
        next_page,
    };
    Ok(context.render("Payments", &body).await)
}

/// Returns the payment whose id is the term, if the user may read it. A reference can be a UUID too.
async fn payment_with_id(viewer: &Viewer, term: &str) -> Result<Option<Payment>> {
    let Ok(id) = search::tidy(term).parse() else {
        return Ok(None);
    };
    match viewer.payment(PaymentId(id)).await {
        Err(error) if error.code == Code::AccessDenied => Ok(None),
        found => found,
    }
}

/// Returns what the filter's payments have moved, in each system and currency. A report cannot
/// tell statuses apart, so a list of one status has no totals.
async fn load_totals(viewer: &Viewer, filter: &PaymentFilter) -> Result<Vec<Total>> {
    if filter.status.is_some() {
        return Ok(Vec::new());
    }
    let request = ReportRequest {
        by: Vec::from_iter(filter.subject.as_ref().map(|_| Dimension::Subject)),
        from: filter.from,
        to: filter.to,
        timezone: Default::default(),
    };
    let mut totals = viewer.report(&request).await?;
    totals.retain(|total| total.key.labels.iter().all(|who| *who == filter.subject));
    Ok(totals)
}
