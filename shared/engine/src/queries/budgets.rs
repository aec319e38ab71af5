//! Reading what has been used of budgets.

use remit_authority::Budget;
use remit_base::{Result, Time};
use remit_repository::{Moment, Page, PageRequest, Usage};

use super::viewer::Viewer;

impl Viewer {
    /// Returns the usage of a budget's allowances in the window that holds `at`, or else in the
    /// present one. `budget` must come from a definition that this viewer has read, and `principal`
    /// is that definition's. A value that comes from documents, such as a charge, has a usage that
    /// tells of payments, so naming one takes the right to read every execution.
    pub async fn usage(
        &self,
        principal: &str,
        budget: &Budget,
        per: Option<&str>,
        at: Option<Time>,
    ) -> Result<Vec<Usage>> {
        if per.is_some() && budget.is_kept_by_document() {
            self.require_right_to_see_users()?;
        }
        let moment = self.moment(at);
        let allowances = budget.allowances(principal, per, moment.time())?;
        self.reader.storage.budgets.used(allowances, moment).await
    }

    /// Returns a page of the usage of each value of `per` that has used a budget in a window. These
    /// values reveal who has been active, so the caller must be able to read every execution.
    pub async fn usage_of_each(
        &self,
        principal: &str,
        budget: &Budget,
        at: Option<Time>,
        page: &PageRequest,
    ) -> Result<Page<Usage>> {
        self.require_right_to_see_users()?;
        if budget.per.is_none() {
            return Ok(Page::default());
        }
        let moment = self.moment(at);
        let allowances = budget.allowances(principal, None, moment.time())?;
        let counters = &self.reader.storage.budgets;
        counters.used_by_each(&allowances, moment, page).await
    }

    /// Whether the caller may see who has used a budget.
    pub fn may_see_who_used_budgets(&self) -> bool {
        self.require_every_execution().is_ok()
    }

    fn require_right_to_see_users(&self) -> Result<()> {
        self.require_every_execution().map_err(|refusal| {
            refusal.hint("Seeing who used a budget takes the right to read every execution.")
        })?;
        Ok(())
    }

    fn moment(&self, at: Option<Time>) -> Moment {
        at.map_or_else(|| Moment::Now(self.now()), Moment::At)
    }
}
