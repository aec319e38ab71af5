//! The payments behind one figure of a budget.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use remit_base::{Code, Error, Result};
use remit_engine::share_of;

use super::find_owner;
use crate::pages::payments::Order;
use crate::view::budgets::{BudgetReader, BudgetUsage, describe_use};
use crate::view::payment::PaymentView;
use crate::web::context::RequestContext;

const PAYMENTS_PER_PAGE: usize = 50;

#[derive(Template)]
#[template(path = "budget_payments.html")]
struct FigurePage {
    /// The budget, with the one bar that is the figure.
    usage: BudgetUsage,
    /// The part of the figure that the listed payments do not make up.
    unexplained: Option<String>,
    /// Whether there were too many payments to look through.
    is_partial: bool,
    rows: Vec<PaymentView>,
    next_page: Option<String>,
}

/// Lists the payments that make up what the query's `per` has used of a budget in its `unit`.
pub async fn show_payments(context: Arc<RequestContext>) -> Result<Response> {
    let viewer = &context.viewer;
    let fields = &context.fields;
    let owner = &find_owner(&context).await?;
    let budget = owner.budget(fields.text("name"))?;
    let at = fields.parse_time("at")?;
    let per = budget.per.as_ref().map(|_| fields.untrimmed("per"));
    let mut units = viewer
        .usage(&owner.principal, budget, per, at)
        .await?
        .into_iter();
    let usage = units
        .find(|usage| usage.allowance.unit == fields.text("unit"))
        .ok_or_else(|| Error::new(Code::NotFound, "the budget has no such figure"))?;

    let found = viewer.payments_behind(budget, &usage, at).await?;
    let rest = usage.used - share_of(&usage, &found.payments).min(usage.used);
    let unexplained = (!rest.is_zero()).then(|| describe_use(&usage, rest));
    let request = context.page_request(PAYMENTS_PER_PAGE)?;
    let page = Order::Newest.page(viewer, &request, found.payments).await?;
    let reader = BudgetReader::new(viewer, at).await?;
    let body = FigurePage {
        usage: reader.describe(owner, budget, vec![usage])?,
        unexplained,
        is_partial: found.is_partial,
        next_page: context.next_page_url(&page),
        rows: page.nodes.into_iter().map(|(_, it)| it.into()).collect(),
    };
    Ok(context.render(&budget.name, &body).await)
}
