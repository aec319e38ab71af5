//! The budgets of an action or a client, and how much of each is left.

use async_graphql::{Context, Object, SimpleObject};
use remit_base::{Result, Time};
use remit_repository::Usage;
use serde_json::json;

use super::json::Json;
use super::pagination::{Connection, page_cost, page_request};
use super::state::viewer;

/// A budget, with the principal of the client or action that has it.
pub struct Budget<'a> {
    principal: &'a str,
    budget: &'a remit_authority::Budget,
}

impl<'a> Budget<'a> {
    /// Returns the GraphQL form of each of a principal's budgets.
    pub fn list(principal: &'a str, budgets: &'a [remit_authority::Budget]) -> Vec<Self> {
        budgets
            .iter()
            .map(|budget| Self { principal, budget })
            .collect()
    }

    /// Returns the GraphQL form of the principal's budget that has this name.
    pub fn named(
        principal: &'a str,
        budgets: &'a [remit_authority::Budget],
        name: &str,
    ) -> Option<Self> {
        let budget = budgets.iter().find(|budget| budget.name == name)?;
        Some(Self { principal, budget })
    }
}

/// A limit on the amount or the number of writes in each window of time.
#[Object]
impl Budget<'_> {
    async fn name(&self) -> &str {
        &self.budget.name
    }

    /// The budget as it is written in a definition file.
    async fn definition(&self) -> Json {
        json!(self.budget).into()
    }

    /// The usage in the window that holds `at`, or else in the current one. A budget that has a `per`
    /// is counted separately for each value, so this is null unless the `per` argument names one.
    #[graphql(complexity = "20 + child_complexity")]
    async fn usage(
        &self,
        ctx: &Context<'_>,
        per: Option<String>,
        at: Option<Time>,
    ) -> Result<Option<Vec<Allowance>>> {
        let per = match (&self.budget.per, per.as_deref()) {
            (Some(_), None) => return Ok(None),
            (Some(_), Some(value)) => Some(value),
            (None, _) => None,
        };
        let usage = viewer(ctx)
            .usage(self.principal, self.budget, per, at)
            .await?;
        Ok(Some(usage.into_iter().map(Allowance::from).collect()))
    }

    /// What each value of `per` has used in the window that holds `at`, or else in the current one.
    /// This takes the right to read every execution.
    #[graphql(complexity = "page_cost(first, 5 + child_complexity)")]
    async fn used_by(
        &self,
        ctx: &Context<'_>,
        at: Option<Time>,
        first: Option<usize>,
        after: Option<String>,
    ) -> Result<Connection<Allowance>> {
        let request = page_request(first, after)?;
        let page = viewer(ctx)
            .usage_of_each(self.principal, self.budget, at, &request)
            .await?;
        Ok(Connection::new(page))
    }
}

/// A budget's limit and usage in one window, for one unit.
#[derive(SimpleObject)]
struct Allowance {
    /// The value of the budget's `per`.
    per: Option<String>,
    /// The window, such as `2030-01-31` in the budget's time zone, `30d` or `EVER`.
    window: String,
    /// A currency, or `count`.
    unit: String,
    /// This is null only if the budget has a `limitFrom`, and no write has stated the limit.
    limit: Option<String>,
    used: String,
    left: Option<String>,
}

impl From<Usage> for Allowance {
    fn from(usage: Usage) -> Self {
        Self {
            left: usage.left().map(|left| left.to_string()),
            used: usage.used.normalize().to_string(),
            limit: usage.allowance.limit.map(|limit| limit.to_string()),
            per: usage.allowance.per,
            window: usage.allowance.window,
            unit: usage.allowance.unit,
        }
    }
}
