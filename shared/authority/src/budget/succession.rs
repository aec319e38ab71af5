//! What a budget carries over from its previous version, so that an edit does not start it from
//! zero. Its counters are keyed by its first name, and by the local name of each window.

use remit_base::{Result, Time};
use serde::{Deserialize, Serialize};

use super::Budget;
use crate::assertion::{BudgetFormula, Read};

/// A window that was running when its budget moved to another time zone. Writes are counted in it
/// too, until it ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct EarlierWindow {
    timezone: Option<String>,
    name: String,
}

/// Returns the budgets of a layer's next version, each with what it takes over from an earlier one.
pub fn budgets_following(budgets: &[Budget], earlier: &[Budget], now: Time) -> Vec<Budget> {
    let mut predecessors: Vec<Option<&Budget>> = budgets
        .iter()
        .map(|budget| budget.named_predecessor(earlier))
        .collect();
    // A new budget is taken for a renamed one if it counts in the same way as one that is gone. The
    // closest likeness is tried first. A wrong guess can only count too much.
    for is_alike in [Budget::counts_the_same, Budget::counts_alike] {
        for needs_same_resources in [true, false] {
            for (index, budget) in budgets.iter().enumerate() {
                let is_candidate = |old: &&Budget| {
                    is_alike(old, budget)
                        && (old.resources == budget.resources || !needs_same_resources)
                        && !predecessors.contains(&Some(old))
                };
                predecessors[index] = predecessors[index].or(earlier.iter().find(is_candidate));
            }
        }
    }
    let pairs = budgets.iter().cloned().zip(predecessors);
    pairs
        .map(|(mut budget, predecessor)| {
            // No author may name the counters of another layer.
            budget.inherited_counters.clear();
            match predecessor {
                Some(predecessor) => budget.succeeding(predecessor, now),
                None => budget,
            }
        })
        .collect()
}

impl Budget {
    /// Returns the names of the windows in which a write at this time is counted.
    pub(super) fn windows_at(&self, now: Time) -> Result<Vec<String>> {
        let mut names = vec![self.window.counted_as(now, self.timezone.as_deref())?];
        for earlier in &self.earlier_windows {
            if self.is_running(earlier, now) && !names.contains(&earlier.name) {
                names.push(earlier.name.clone());
            }
        }
        Ok(names)
    }

    fn counts_the_same(&self, other: &Self) -> bool {
        (&self.window, &self.per) == (&other.window, &other.per)
    }

    /// Whether the budgets differ at most in a rolling window's length and the wording of `per`.
    fn counts_alike(&self, other: &Self) -> bool {
        let reads_no_more = |one: &BudgetFormula, other: &BudgetFormula| {
            let is_shared = |read: &Read| other.reads().iter().any(|own| own.path == read.path);
            one.reads().iter().all(is_shared)
        };
        let groups_alike = match (&self.per, &other.per) {
            (Some(own), Some(other)) => reads_no_more(own, other) && reads_no_more(other, own),
            (own, other) => own == other,
        };
        groups_alike && self.window.counts_like(&other.window)
    }

    fn is_running(&self, window: &EarlierWindow, now: Time) -> bool {
        self.window
            .counted_as(now, window.timezone.as_deref())
            .is_ok_and(|name| name == window.name)
    }

    /// Finds the earlier budget that `renamedFrom` names, or else the one with this budget's name.
    fn named_predecessor<'a>(&self, earlier: &'a [Self]) -> Option<&'a Self> {
        let is_renamed = |old: &&Self| {
            let from = self.renamed_from.as_deref();
            from.is_some_and(|from| [old.name.as_str(), old.counter_name()].contains(&from))
        };
        let same_name = earlier.iter().find(|old| old.name == self.name);
        earlier.iter().find(is_renamed).or(same_name)
    }

    fn succeeding(mut self, predecessor: &Self, now: Time) -> Self {
        let counter_name = predecessor.counter_name();
        self.renamed_from = (counter_name != self.name).then(|| counter_name.to_owned());
        self.inherited_counters = predecessor.inherited_counters.clone();
        self.follow_timezone(predecessor, now);
        self
    }

    /// Keeps counting in the predecessor's running window, if that is in another time zone.
    pub(super) fn follow_timezone(&mut self, predecessor: &Self, now: Time) {
        if !self.window.is_calendar() || !predecessor.window.is_calendar() {
            self.earlier_windows.clear();
            return;
        }
        let mut windows = predecessor.earlier_windows.clone();
        if self.timezone != predecessor.timezone {
            windows.retain(|window| self.is_running(window, now));
            let timezone = predecessor.timezone.clone();
            if let Ok(name) = predecessor.window.counted_as(now, timezone.as_deref()) {
                windows.push(EarlierWindow { timezone, name });
            }
        }
        self.earlier_windows = windows;
    }
}
