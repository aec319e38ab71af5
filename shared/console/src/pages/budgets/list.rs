//! The page that shows the budgets of every connection, action and client.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use futures::future::try_join_all;
use remit_base::Result;

use crate::view::budgets::{BudgetOwner, BudgetReader, BudgetUsage};
use crate::web::context::RequestContext;

#[derive(Template)]
#[template(path = "budgets.html")]
struct BudgetsPage {
    owners: Vec<(BudgetOwner, Vec<BudgetUsage>)>,
}

/// Shows the budgets of the connections, actions and clients that the user may read.
pub async fn list(context: Arc<RequestContext>) -> Result<Response> {
    let viewer = &context.viewer;
    let (owners, reader) =
        futures::try_join!(BudgetOwner::all(viewer), BudgetReader::new(viewer, None))?;
    let usage = try_join_all(owners.iter().map(|owner| reader.read_all(owner))).await?;
    let body = BudgetsPage {
        owners: owners.into_iter().zip(usage).collect(),
    };
    Ok(context.render("Budgets", &body).await)
}
