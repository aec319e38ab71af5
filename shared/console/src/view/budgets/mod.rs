//! Displays how much of each budget has been used, as bars.

mod bar;
mod owner;

use std::cmp::Reverse;

pub use bar::{UsageBar, describe_use};
use futures::future::try_join_all;
pub use owner::BudgetOwner;
use remit_authority::Budget;
use remit_base::{Result, Time, limits};
use remit_engine::Viewer;
use remit_payments::{Payment, PaymentFilter, PaymentStatus};
use remit_repository::{PageRequest, Usage};

use crate::view::{links, urls};

/// A card shows this many of a budget's fullest allowances. The budget's own page has them all.
const BARS_PER_CARD: usize = 5;

/// Reads the use of budgets for one page.
pub struct BudgetReader<'a> {
    viewer: &'a Viewer,
    /// The time whose window is read. `None` is the present.
    at: Option<Time>,
    /// The payments whose outcome is unknown. They keep their shares.
    unknown: Vec<Payment>,
}

/// The use of one budget in one window.
pub struct BudgetUsage {
    pub name: String,
    /// The page that has all of it. A budget of an earlier version has none.
    pub url: Option<String>,
    /// The window in words, with its time zone.
    pub window: String,
    /// The budget's `per` expression, if each of its values has a separate allowance.
    pub per: Option<String>,
    /// A bar for each allowance that was read, with the fullest first.
    pub bars: Vec<UsageBar>,
    /// The cursor after which there are more allowances than were read.
    pub rest: Option<String>,
    /// A sentence that explains why there are no bars, or none that is used.
    pub note: Option<&'static str>,
}

impl BudgetUsage {
    /// Loads the present use of each budget of one owner.
    pub async fn load_all(viewer: &Viewer, owner: &BudgetOwner) -> Result<Vec<Self>> {
        if owner.budgets.is_empty() {
            return Ok(Vec::new());
        }
        BudgetReader::new(viewer, None).await?.read_all(owner).await
    }

    /// Returns the bars that a card has room for.
    pub fn fullest(&self) -> &[UsageBar] {
        &self.bars[..self.bars.len().min(BARS_PER_CARD)]
    }
}

impl<'a> BudgetReader<'a> {
    /// Prepares to read the windows that hold `at`, or else the present ones.
    pub async fn new(viewer: &'a Viewer, at: Option<Time>) -> Result<Self> {
        let filter = PaymentFilter {
            status: Some(PaymentStatus::Unknown),
            ..PaymentFilter::default()
        };
        let mut unknown = Vec::new();
        if viewer.can_read_payments().await? {
            unknown = viewer.gather_payments(&filter).await?.payments;
        }
        Ok(Self {
            viewer,
            at,
            unknown,
        })
    }

    /// Reads each of an owner's budgets, with as many allowances as one round gives.
    pub async fn read_all(&self, owner: &BudgetOwner) -> Result<Vec<BudgetUsage>> {
        let budgets = owner.budgets.iter();
        try_join_all(budgets.map(|budget| self.read(owner, budget, None, 1))).await
    }

    /// Reads one budget. If it has a `per`, this reads that many rounds of its allowances, from a
    /// cursor on.
    pub async fn read(
        &self,
        owner: &BudgetOwner,
        budget: &Budget,
        after: Option<String>,
        rounds: usize,
    ) -> Result<BudgetUsage> {
        let viewer = self.viewer;
        let mut view = self.describe(owner, budget, Vec::new())?;
        if budget.per.is_some() && !viewer.may_see_who_used_budgets() {
            view.note = Some("Who has used it is for those who may read every execution.");
            return Ok(view);
        }
        let mut usage = Vec::new();
        let mut request = PageRequest::new(limits::PAGE_NODES, after)?;
        for _ in 0..rounds {
            let page = viewer
                .usage_of_each(&owner.principal, budget, self.at, &request)
                .await?;
            usage.extend(page.nodes.into_iter().map(|(_, usage)| usage));
            request.after = page.end.filter(|_| page.has_next);
            if request.after.is_none() {
                break;
            }
        }
        let has_no_users = usage.is_empty() && request.after.is_none();
        if has_no_users {
            usage = viewer
                .usage(&owner.principal, budget, None, self.at)
                .await?;
        }
        view = self.describe(owner, budget, usage)?;
        view.rest = request.after;
        if has_no_users && (budget.per.is_some() || view.bars.is_empty()) {
            view.note = Some("Nobody has used it in this window.");
        }
        Ok(view)
    }

    /// Displays some usage of a budget that has been read already.
    pub fn describe(
        &self,
        owner: &BudgetOwner,
        budget: &Budget,
        usage: Vec<Usage>,
    ) -> Result<BudgetUsage> {
        let time = self.at.unwrap_or_else(|| self.viewer.now());
        let at = self.at.map(urls::time).unwrap_or_default();
        // A rolling window's counter holds the payments of earlier times too.
        let bounds = budget
            .window_bounds(time)?
            .filter(|_| budget.timezone().is_none());
        let is_within = |payment: &&Payment| {
            bounds.is_none_or(|(start, end)| (start..=end).contains(&payment.at))
        };
        let unknown = Vec::from_iter(self.unknown.iter().filter(is_within));

        let may_see_payments = links::may_list_executions(self.viewer);
        let bar = |usage: Usage| {
            let per = usage.allowance.per.as_deref().unwrap_or_default();
            let figure = [
                ("at", at.as_str()),
                ("per", per),
                ("unit", &usage.allowance.unit),
            ];
            let has_payments = may_see_payments && !usage.used.is_zero();
            let url = owner.budget_url("/console/budget/payments", budget, &figure);
            UsageBar::new(
                &usage,
                unknown.iter().copied(),
                url.filter(|_| has_payments),
            )
        };
        let mut bars = Vec::from_iter(usage.into_iter().map(bar));
        bars.sort_by_key(|bar| Reverse(bar.percent));
        Ok(BudgetUsage {
            name: budget.name.clone(),
            url: owner.budget_url("/console/budget", budget, &[("at", &at)]),
            window: describe_window(budget, &owner.principal, time)?,
            per: budget.per.as_ref().map(|per| per.source().to_owned()),
            bars,
            rest: None,
            note: None,
        })
    }
}

fn describe_window(budget: &Budget, principal: &str, time: Time) -> Result<String> {
    let allowances = budget.allowances(principal, None, time)?;
    let Some(allowance) = allowances.first() else {
        return Ok(String::new());
    };
    let name = &allowance.window;
    Ok(match (budget.timezone(), allowance.rolling) {
        (Some(zone), _) => format!("{name}, in {zone}"),
        (None, Some(_)) => format!("the last {name}"),
        (None, None) => "for all time".to_owned(),
    })
}
