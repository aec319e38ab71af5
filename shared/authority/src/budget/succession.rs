//! What a budget carries over from its predecessor, so that an edit or a move does not start it
//! from zero. Its counters are keyed by its layer, its first name and the name of each window.
//!
//! A calendar window's counters end with it. A rolling or `EVER` window has one name for good, so
//! its counters are *lasting*: whoever shares them does so for ever.

use remit_base::{Result, Time, json};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Budget;

/// A window that was running when its budget moved to another time zone. Writes are counted in it
/// too, until it ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct EarlierWindow {
    timezone: Option<String>,
    name: String,
}

impl Budget {
    /// Returns the budget as it is stored if it has no predecessor.
    pub fn without_predecessor(&self) -> Self {
        let mut budget = self.clone();
        // No author may choose a budget's counters.
        budget.inherited_counters.clear();
        budget.earlier_windows.clear();
        budget.hashed_keys = budget.could_have_plain_keys() && budget.per.is_some();
        budget
    }

    /// Returns the budget as it is stored if it follows one of its own layer.
    pub fn succeeding(&self, predecessor: &Self, now: Time) -> Self {
        let mut budget = self.counting_like(predecessor, now);
        let counter_name = predecessor.counter_name();
        budget.renamed_from = (counter_name != self.name).then(|| counter_name.to_owned());
        budget.inherited_counters = predecessor.inherited_counters.clone();
        budget
    }

    /// Returns the budget as it is stored if it goes on with the present counters of `former`, a
    /// budget of the layer `principal`.
    pub fn taking_over(&self, former: &Self, principal: &str, now: Time) -> Result<Self> {
        let mut budget = self.counting_like(former, now);
        for window in former.windows_at(now)? {
            let id = former.allowance_id(principal, &window);
            budget.inherited_counters.insert(window, id);
        }
        Ok(budget)
    }

    /// Gives the budget other counters for the present window, since those that go with its name
    /// have passed to another layer.
    pub fn leave_counters(&mut self, principal: &str, now: Time) -> Result<()> {
        let window = self.window.counted_as(now, self.timezone.as_deref())?;
        let next = json::digest(&json!([self.allowance_id(principal, &window)]));
        self.inherited_counters.insert(window, next);
        Ok(())
    }

    /// Returns the id of the present window's counters. `principal` is that of the budget's layer.
    pub fn counters_id(&self, principal: &str, now: Time) -> Result<String> {
        let window = self.window.counted_as(now, self.timezone.as_deref())?;
        Ok(self.allowance_id(principal, &window))
    }

    /// Returns whether the budget keeps the same counters for good.
    pub fn has_lasting_counters(&self) -> bool {
        !self.window.is_calendar()
    }

    /// Returns whether a write that the budget counted at `at` would still count at `now`.
    pub fn still_counts(&self, at: Time, now: Time) -> bool {
        match self.window.rolling() {
            Some(rolling) => now < rolling.held_until(at),
            None => {
                let present = self.windows_at(now).unwrap_or_default();
                let past = self.windows_at(at).unwrap_or_default();
                past.iter().any(|window| present.contains(window))
            }
        }
    }

    /// Returns whether the budget's `renamedFrom` names the other, by its name or its first name.
    pub fn is_renamed_from(&self, other: &Self) -> bool {
        let from = self.renamed_from.as_deref();
        from.is_some_and(|from| [other.name.as_str(), other.counter_name()].contains(&from))
    }

    /// Returns the id of the budget's allowances in a window. `principal` is that of its layer.
    pub(super) fn allowance_id(&self, principal: &str, window: &str) -> String {
        match self.inherited_counters.get(window) {
            Some(id) => id.clone(),
            None => json::digest(&json!([principal, self.counter_name(), window])),
        }
    }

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

    /// Returns whether the values of `per` are in the keys of its counters as they are.
    pub(super) fn has_plain_keys(&self) -> bool {
        self.could_have_plain_keys() && !self.hashed_keys
    }

    /// Whether release 0.1.0, whose keys were all plain, could have stored such a budget.
    fn could_have_plain_keys(&self) -> bool {
        self.window.is_calendar() && !self.is_kept_by_document()
    }

    fn is_running(&self, window: &EarlierWindow, now: Time) -> bool {
        self.window
            .counted_as(now, window.timezone.as_deref())
            .is_ok_and(|name| name == window.name)
    }

    /// Returns the budget with its predecessor's form of keys, and with that one's running window
    /// if it is in another time zone.
    fn counting_like(&self, predecessor: &Self, now: Time) -> Self {
        let mut budget = self.without_predecessor();
        if !self.window.is_calendar() || !predecessor.window.is_calendar() {
            return budget;
        }
        if predecessor.per.is_some() && predecessor.has_plain_keys() {
            budget.hashed_keys = false;
        }
        let mut windows = predecessor.earlier_windows.clone();
        if self.timezone != predecessor.timezone {
            windows.retain(|window| self.is_running(window, now));
            let timezone = predecessor.timezone.clone();
            if let Ok(name) = predecessor.window.counted_as(now, timezone.as_deref()) {
                windows.push(EarlierWindow { timezone, name });
            }
        }
        budget.earlier_windows = windows;
        budget
    }
}
