//! The list of payments, with its search box, its filters and its totals.

use std::collections::BTreeSet;
use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use remit_base::{Error, Result, text};
use remit_engine::{Dimension, Gathered, ReportRequest, SortOrder, Total, Viewer, unless_denied};
use remit_payments::{Payment, PaymentFilter, PaymentId, PaymentStatus};
use remit_repository::{Page, PageRequest};

use super::query::{Order, PaymentQuery, too_many};
use crate::view::amounts::SystemTotals;
use crate::view::payment::PaymentView;
use crate::view::{urls, who};
use crate::web::context::RequestContext;
use crate::web::fields::Fields;
use crate::web::response;

const PAYMENTS_PER_PAGE: usize = 50;
const FILTER_FIELDS: [&str; 9] = [
    "who", "agent", "direct", "action", "status", "system", "currency", "from", "to",
];

#[derive(Template)]
#[template(path = "payments.html")]
struct PaymentsPage<'a> {
    fields: &'a Fields,
    is_filtered: bool,
    /// The names that the Who filter offers.
    names: BTreeSet<String>,
    /// What the matches add up to, or `None` if they are too many to add up.
    totals: Option<SystemTotals>,
    rows: Vec<PaymentView>,
    next_page: Option<String>,
    /// Why the list is missing or is not whole.
    shortfall: Option<Error>,
}

/// A page of payments, with the totals of all the pages.
struct Listing {
    page: Page<Payment>,
    totals: Option<SystemTotals>,
    shortfall: Option<Error>,
}

/// Lists the payments that match the query. A search for a payment's id redirects to it.
pub async fn list(context: Arc<RequestContext>) -> Result<Response> {
    let viewer = &context.viewer;
    let fields = &context.fields;
    if let Some(payment) = payment_with_id(viewer, fields.text("q")).await? {
        return Ok(response::redirect(urls::payment(payment.id)));
    }

    let query = PaymentQuery::parse(viewer, fields).await?;
    let request = context.page_request(PAYMENTS_PER_PAGE)?;
    let listing = if query.follows_a_list() {
        follow_list(viewer, &query, &request).await?
    } else {
        gather(viewer, &query, &request).await?
    };
    let next_page = context.next_page_url(&listing.page);
    let payments = listing.page.nodes.into_iter();
    let rows = Vec::from_iter(payments.map(|(_, payment)| PaymentView::from(payment)));
    let body = PaymentsPage {
        fields,
        is_filtered: FILTER_FIELDS.iter().any(|name| fields.contains(name)),
        names: who::offered(viewer, rows.iter().map(|row| &row.requester)).await,
        totals: listing.totals,
        rows,
        next_page,
        shortfall: listing.shortfall,
    };
    Ok(context.render("Payments", &body).await)
}

/// Returns the payment whose id is the term, if the user may read it. A reference can be a UUID too.
async fn payment_with_id(viewer: &Viewer, term: &str) -> Result<Option<Payment>> {
    match text::tidy(term).parse() {
        Ok(id) => unless_denied(viewer.payment(PaymentId(id)).await),
        Err(_) => Ok(None),
    }
}

async fn follow_list(
    viewer: &Viewer,
    query: &PaymentQuery,
    request: &PageRequest,
) -> Result<Listing> {
    let filter = &query.filter;
    let order = match query.order {
        Order::Oldest => SortOrder::OldestFirst,
        _ => SortOrder::NewestFirst,
    };
    // The stored totals cannot tell statuses or actions apart, so those are added up one by one.
    let adding_up = async {
        if filter.status.is_some() || filter.action.is_some() {
            return Ok(add_up(&viewer.gather_payments(filter).await?, filter));
        }
        reported_totals(viewer, filter).await.map(Some)
    };
    let (page, totals) = futures::try_join!(viewer.payments(filter, order, request), adding_up)?;
    Ok(Listing {
        page,
        totals,
        shortfall: None,
    })
}

async fn gather(viewer: &Viewer, query: &PaymentQuery, request: &PageRequest) -> Result<Listing> {
    let mut found = query.gather(viewer).await?;
    let totals = add_up(&found, &query.filter);
    let mut shortfall = None;
    if found.is_partial && query.order == Order::Newest {
        shortfall = Some(too_many("show them all"));
    } else if found.is_partial {
        // The first of some payments would pass for the first of all.
        shortfall = Some(too_many("sort"));
        found.payments.clear();
    }
    Ok(Listing {
        page: query.order.page(viewer, request, found.payments).await?,
        totals,
        shortfall,
    })
}

/// Adds up the payments of the filter's status, or else those that were made.
fn add_up(found: &Gathered, filter: &PaymentFilter) -> Option<SystemTotals> {
    if found.is_partial {
        return None;
    }
    let counts = |payment: &&Payment| filter.status.is_some() || payment.status.is_made();
    Some(SystemTotals::of_payments(
        found.payments.iter().filter(counts),
    ))
}

/// Returns what the filter's payments have moved, from the stored totals.
async fn reported_totals(viewer: &Viewer, filter: &PaymentFilter) -> Result<SystemTotals> {
    let request = ReportRequest {
        by: vec![Dimension::Subject, Dimension::Agent],
        from: filter.from,
        to: filter.to,
        timezone: Default::default(),
    };
    let totals = viewer.report(&request).await?;
    let matches = totals.iter().filter(|total| is_within(total, filter));
    Ok(SystemTotals::of_totals(matches))
}

fn is_within(total: &Total, filter: &PaymentFilter) -> bool {
    let key = &total.key;
    let [Some(subject), agent] = key.labels.as_slice() else {
        return false;
    };
    filter.accepts_payer(subject, agent.as_deref())
        && filter.accepts_money(&key.system, key.currency.as_deref())
}
