//! The list of the work that one execution has started, such as the children of a batch.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use remit_base::Result;
use remit_journal::{Execution, Status};

use crate::pages::execution::detail::find_execution;
use crate::view::outcome::OutcomeSummary;
use crate::view::request::RequestRow;
use crate::web::context::RequestContext;
use crate::web::fields::Fields;

const REQUESTS_PER_PAGE: usize = 50;

#[derive(Template)]
#[template(path = "started.html")]
struct StartedPage<'a> {
    execution: &'a Execution,
    fields: &'a Fields,
    outcome: OutcomeSummary,
    rows: Vec<RequestRow>,
    next_page: Option<String>,
}

/// Lists what an execution has started, or only that which has the query's `status`.
pub async fn list_started(context: Arc<RequestContext>) -> Result<Response> {
    let viewer = &context.viewer;
    let execution = &find_execution(&context).await?;
    let status: Option<Status> = context.fields.parse_optional("status")?;
    let consequences = viewer.consequences_of(execution).await?;
    let outcome = OutcomeSummary::load(viewer, &consequences).await?;
    let mut started = consequences.started;
    started.retain(|child| status.is_none_or(|status| status == child.status()));
    let page = context.page_request(REQUESTS_PER_PAGE)?.of(started)?;
    let next_page = context.next_page_url(&page);
    let children = page.nodes.into_iter().map(|(_, child)| child);
    let body = StartedPage {
        execution,
        fields: &context.fields,
        outcome,
        rows: RequestRow::load_all(viewer, children.collect()).await?,
        next_page,
    };
    Ok(context.render("Started work", &body).await)
}
