//! The list of what waits for a person: unknown outcomes, approvals and proposals.

use std::collections::BTreeSet;
use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use chrono::TimeDelta;
use remit_base::{Result, Time};
use remit_engine::{Viewer, unless_denied};
use remit_repository::invalid_cursor;
use uuid::Uuid;

use super::navigation::{item_url, parse_selection};
use crate::view::amounts::Amounts;
use crate::view::inbox::{self, InboxItem, InboxOrder, ItemKind, Waiting};
use crate::web::context::RequestContext;
use crate::web::fields::Fields;
use crate::web::paging;

const ITEMS_PER_PAGE: usize = 50;
const FILTER_FIELDS: [&str; 3] = ["kind", "currency", "mine"];
/// An approval with less time left than this is marked as urgent.
const SOON: TimeDelta = TimeDelta::hours(4);

#[derive(Template)]
#[template(path = "inbox.html")]
struct InboxPage<'a> {
    fields: &'a Fields,
    now: Time,
    is_filtered: bool,
    /// The currencies of all that waits, for the filter.
    currencies: BTreeSet<String>,
    /// What the items that pass the filters come to, on every page.
    totals: Vec<(ItemKind, Amounts)>,
    /// Whether more waits than the inbox can hold.
    is_partial: bool,
    items: Vec<InboxItem>,
    next_page: Option<String>,
}

impl InboxPage<'_> {
    fn url_of(&self, item: &InboxItem) -> String {
        item_url(&item.url, &self.fields.to_first_page())
    }

    fn time_left(&self, item: &InboxItem) -> Option<TimeDelta> {
        Some(item.expires? - self.now)
    }

    fn is_urgent(&self, item: &InboxItem) -> bool {
        self.time_left(item).is_some_and(|left| left < SOON)
    }
}

/// Lists the waiting items that pass the query's filters.
pub async fn list_waiting(context: Arc<RequestContext>) -> Result<Response> {
    let viewer = &context.viewer;
    let fields = &context.fields;
    let selection = parse_selection(fields)?;
    let waiting = Waiting::load(viewer).await?;
    let is_partial = waiting.is_partial;
    let all = waiting.into_items(viewer).await?;
    let currencies = all
        .iter()
        .filter_map(|item| item.currency.clone())
        .collect();
    let matches = selection.apply(viewer, all).await?;
    let totals = inbox::totals_by_kind(&matches);
    let request = context.page_request(ITEMS_PER_PAGE)?;
    let mut last = None;
    if let Some(id) = paging::last_shown(&request)? {
        last = Some(find_item(viewer, id).await?);
    }
    let compare = |left: &InboxItem, right: &InboxItem| selection.compare(left, right);
    let page = paging::page_after(&request, matches, last, compare, |item| item.id);
    let body = InboxPage {
        fields,
        now: viewer.now(),
        is_filtered: FILTER_FIELDS.iter().any(|name| fields.contains(name)),
        currencies,
        totals,
        is_partial,
        next_page: context.next_page_url(&page),
        items: page.nodes.into_iter().map(|(_, item)| item).collect(),
    };
    Ok(context.render("Inbox", &body).await)
}

/// Finds the item that a cursor names, which may have been decided since.
async fn find_item(viewer: &Viewer, id: Uuid) -> Result<InboxItem> {
    if let Some(approval) = unless_denied(viewer.approval(id).await)? {
        return Ok(InboxItem::of_approval(approval));
    }
    let proposal = unless_denied(viewer.proposal(id).await)?;
    InboxItem::of_proposal(viewer, proposal.ok_or_else(invalid_cursor)?).await
}
