//! A budget that moves to a connection from another layer goes on with that layer's counters, in
//! the windows that are running. Otherwise their limit could be spent once in each place.

use std::collections::BTreeMap;

use remit_base::{Result, Time, json};
use serde_json::json;

use super::Budget;

impl Budget {
    /// Returns whether one of the budget's patterns covers a resource.
    pub fn covers(&self, resource: &str) -> bool {
        let mut patterns = self.resources.iter();
        patterns.any(|pattern| pattern.covers(resource))
    }

    /// Returns whether none of the budget's patterns can cover anything outside one connection.
    pub fn is_only_about(&self, connection: &str) -> bool {
        let mut patterns = self.resources.iter();
        patterns.all(|pattern| pattern.is_within_connection(connection))
    }

    /// Returns the one among the budgets of another version of its layer that goes by the same
    /// first name.
    pub fn counterpart_in<'a>(&self, budgets: &'a [Self]) -> Option<&'a Self> {
        budgets
            .iter()
            .find(|other| self.counter_name() == other.counter_name())
    }

    /// Returns whether both budgets divide their use into the same windows and values of `per`.
    pub fn counts_like(&self, other: &Self) -> bool {
        self.window.counts_like(&other.window) && self.per == other.per
    }

    /// Returns whether both budgets are written alike, apart from their names.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        self.as_written() == other.as_written()
    }

    /// Makes the budget go on with the present counters of `former`, a budget of `principal`.
    pub fn take_over(&mut self, former: &Self, principal: &str, now: Time) -> Result<()> {
        for window in former.windows_at(now)? {
            let id = former.allowance_id(principal, &window);
            self.inherited_counters.insert(window, id);
        }
        self.follow_timezone(former, now);
        Ok(())
    }

    /// Returns the id of the budget's allowances in a window. `principal` is that of its layer.
    pub(super) fn allowance_id(&self, principal: &str, window: &str) -> String {
        match self.inherited_counters.get(window) {
            Some(id) => id.clone(),
            None => json::digest(&json!([principal, self.counter_name(), window])),
        }
    }

    fn as_written(&self) -> Self {
        Self {
            name: String::new(),
            renamed_from: None,
            earlier_windows: Vec::new(),
            inherited_counters: BTreeMap::new(),
            ..self.clone()
        }
    }
}
