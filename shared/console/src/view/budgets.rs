//! Displays how much of each budget has been used, as bars.

use std::cmp::Reverse;

use futures::future::try_join_all;
use remit_authority::Budget;
use remit_base::{Result, limits};
use remit_engine::Viewer;
use remit_repository::{PageRequest, Usage};
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;

use crate::view::text;

const MAX_BARS_PER_BUDGET: usize = 20;
const LISTS_ALL: &str = "The command “remit budgets --who” lists them all.";

/// The use of one budget in its current window.
pub struct BudgetUsage {
    pub name: String,
    /// The name of the current window.
    pub window: String,
    /// The budget's `per` expression, if each of its values has a separate allowance.
    pub per: Option<String>,
    /// A bar for each allowance, with the fullest first.
    pub bars: Vec<UsageBar>,
    /// A sentence that explains why some or all of the bars are missing.
    pub note: Option<String>,
}

impl BudgetUsage {
    /// Loads the use of each of the budgets that `principal` has.
    pub async fn load_all(
        viewer: &Viewer,
        principal: &str,
        budgets: &[Budget],
    ) -> Result<Vec<Self>> {
        let loads = budgets
            .iter()
            .map(|budget| Self::load(viewer, principal, budget));
        try_join_all(loads).await
    }

    async fn load(viewer: &Viewer, principal: &str, budget: &Budget) -> Result<Self> {
        let allowances = budget.allowances(principal, None, viewer.now())?;
        let window = allowances
            .first()
            .map(|allowance| allowance.window.clone())
            .unwrap_or_default();
        let (usage, mut note) = read_usage(viewer, principal, budget).await?;
        let mut bars: Vec<UsageBar> = usage.iter().map(UsageBar::new).collect();
        bars.sort_by_key(|bar| Reverse(bar.percent));
        if bars.len() > MAX_BARS_PER_BUDGET {
            let count = bars.len();
            note = Some(format!(
                "These are the fullest of the {count} that were read. {LISTS_ALL}"
            ));
            bars.truncate(MAX_BARS_PER_BUDGET);
        }
        Ok(Self {
            name: budget.name.clone(),
            window,
            per: budget.per.as_ref().map(|per| per.source().to_owned()),
            bars,
            note,
        })
    }
}

/// Returns the usage to show of a budget, with a sentence on whatever is missing from it.
async fn read_usage(
    viewer: &Viewer,
    principal: &str,
    budget: &Budget,
) -> Result<(Vec<Usage>, Option<String>)> {
    let unused = || "Nobody has used it in this window.".to_owned();
    if budget.per.is_none() {
        let usage = viewer.usage(principal, budget, None, None).await?;
        let note = usage.is_empty().then(unused);
        return Ok((usage, note));
    }
    if !viewer.may_see_who_used_budgets() {
        let reason = "Who has used it is for those who may read every execution.";
        return Ok((Vec::new(), Some(reason.to_owned())));
    }
    let request = PageRequest::new(limits::PAGE_NODES, None)?;
    let page = viewer
        .usage_of_each(principal, budget, None, &request)
        .await?;
    if page.has_next || !page.nodes.is_empty() {
        let note = page
            .has_next
            .then(|| format!("There may be more. {LISTS_ALL}"));
        let usage = page.nodes.into_iter().map(|(_, usage)| usage);
        return Ok((usage.collect(), note));
    }
    Ok((
        viewer.usage(principal, budget, None, None).await?,
        Some(unused()),
    ))
}

/// The use of one allowance.
pub struct UsageBar {
    /// The value of the budget's `per` expression that this allowance belongs to.
    pub label: Option<String>,
    /// The amount used, formatted with its unit.
    pub used: String,
    /// The limit, formatted with its unit.
    pub limit: String,
    /// The share used. It is rounded down, so 100 means that nothing is left.
    pub percent: u32,
}

impl UsageBar {
    fn new(usage: &Usage) -> Self {
        let Usage { allowance, used } = usage;
        let unit = if allowance.unit == "count" {
            "writes"
        } else {
            &allowance.unit
        };
        let with_unit =
            |amount: Decimal| text::money(Some(&amount.normalize().to_string()), Some(unit));
        Self {
            label: allowance.per.clone(),
            used: with_unit(*used),
            limit: allowance
                .limit
                .map_or_else(|| "a limit yet to be stated".to_owned(), with_unit),
            percent: allowance.limit.map_or(0, |limit| {
                percent_of(*used, limit).map_or(100, |percent| percent.min(100))
            }),
        }
    }

    /// Returns the CSS class that colours the bar by how full it is.
    pub fn class(&self) -> &'static str {
        match self.percent {
            ..80 => "busy",
            80..100 => "wait",
            _ => "bad",
        }
    }
}

/// Returns `None` if the limit is zero or the percentage is out of range.
fn percent_of(used: Decimal, limit: Decimal) -> Option<u32> {
    let share = used.checked_div(limit)?;
    share.checked_mul(Decimal::ONE_HUNDRED)?.floor().to_u32()
}
