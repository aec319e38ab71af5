//! One budget's page: everyone who has used it, in its present window or an earlier one.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use chrono::TimeDelta;
use remit_authority::Budget;
use remit_base::{Result, Time};

use super::find_owner;
use crate::view::budgets::{BudgetOwner, BudgetReader, BudgetUsage, UsageBar};
use crate::view::urls;
use crate::web::context::RequestContext;
use crate::web::fields::Fields;

const BARS_PER_PAGE: usize = 100;
/// How many rounds of allowances are read, and sorted among themselves, at a time.
const ROUNDS_PER_PART: usize = 5;
/// The query field that says which part of a very long list is shown.
const PART_FIELD: &str = "part";

#[derive(Template)]
#[template(path = "budget.html")]
struct BudgetPage<'a> {
    fields: &'a Fields,
    owner: &'a BudgetOwner,
    usage: BudgetUsage,
    /// When the window begins and ends.
    bounds: Option<(Time, Time)>,
    neighbours: Neighbours,
    /// Whether the user may look up one value of `per`.
    may_search: bool,
    /// The number of allowances, on every page of this part.
    count: usize,
    bars: Vec<UsageBar>,
    next_page: Option<String>,
}

/// The pages of the windows before and after one.
#[derive(Default)]
struct Neighbours {
    earlier: Option<String>,
    later: Option<String>,
    present: Option<String>,
}

/// Shows the use of a budget in the window that holds the query's `at`, or else in the present one.
pub async fn show(context: Arc<RequestContext>) -> Result<Response> {
    let viewer = &context.viewer;
    let fields = &context.fields;
    let owner = &find_owner(&context).await?;
    let budget = owner.budget(fields.text("name"))?;
    let at = fields.parse_time("at")?;
    let reader = BudgetReader::new(viewer, at).await?;
    let mut usage = match fields.optional("q").filter(|_| budget.per.is_some()) {
        Some(value) => {
            let usage = viewer
                .usage(&owner.principal, budget, Some(&value), at)
                .await?;
            reader.describe(owner, budget, usage)?
        }
        None => {
            reader
                .read(owner, budget, fields.optional(PART_FIELD), ROUNDS_PER_PART)
                .await?
        }
    };

    let count = usage.bars.len();
    let page = context
        .page_request(BARS_PER_PAGE)?
        .of(std::mem::take(&mut usage.bars))?;
    let next_part = usage
        .rest
        .as_ref()
        .map(|rest| format!("?{}", fields.to_first_page_with(PART_FIELD, rest)));
    let body = BudgetPage {
        fields,
        owner,
        bounds: budget.window_bounds(at.unwrap_or_else(|| viewer.now()))?,
        neighbours: Neighbours::of(owner, budget, at, viewer.now())?,
        may_search: budget.per.is_some() && viewer.may_see_who_used_budgets(),
        count,
        next_page: context.next_page_url(&page).or(next_part),
        bars: page.nodes.into_iter().map(|(_, bar)| bar).collect(),
        usage,
    };
    Ok(context.render(&budget.name, &body).await)
}

impl Neighbours {
    fn of(owner: &BudgetOwner, budget: &Budget, at: Option<Time>, now: Time) -> Result<Self> {
        let Some((start, end)) = budget.window_bounds(at.unwrap_or(now))? else {
            return Ok(Self::default());
        };
        let url_at = |time: &str| owner.budget_url("/console/budget", budget, &[("at", time)]);
        // A rolling window is named by its end, and a calendar window by any time within it.
        let (earlier, later) = match budget.timezone() {
            Some(_) => (start - TimeDelta::seconds(1), end),
            None => (start, end + (end - start)),
        };
        let has_later = at.is_some() && later <= now;
        Ok(Self {
            earlier: url_at(&urls::time(earlier)),
            later: url_at(&urls::time(later)).filter(|_| has_later),
            present: url_at("").filter(|_| at.is_some()),
        })
    }
}
