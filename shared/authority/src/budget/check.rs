//! The checks of a budget that need no other definition.

use remit_base::text::quote;
use remit_base::{Error, Result, limits};

use super::window::parse_zone;
use super::{Budget, COUNT, WRITES, is_currency};
use crate::policy;

/// Refuses a list of budgets that is too long, repeats a name, or holds one that could never work.
pub fn check_budgets(budgets: &[Budget]) -> Result<()> {
    limits::check_count("budgets in a layer", budgets.len(), limits::BUDGETS)?;
    for (index, budget) in budgets.iter().enumerate() {
        limits::check_size("a budget's name", budget.name.len(), limits::LABEL_BYTES)?;
        let is_duplicate = budgets[..index].iter().any(|earlier| {
            earlier.name == budget.name || earlier.counter_name() == budget.counter_name()
        });
        let checked = if is_duplicate {
            let error = Error::invalid_definition("its name is used twice");
            Err(error.hint("A budget that was renamed still counts under its first name."))
        } else {
            budget.check()
        };
        checked.map_err(|error| error.within(format_args!("budget {}", quote(&budget.name))))?;
    }
    Ok(())
}

impl Budget {
    fn check(&self) -> Result<()> {
        policy::check_matching(&self.actions, &self.resources, &self.assertions)?;
        parse_zone(self.timezone.as_deref())?;
        if self.timezone.is_some() && !self.window.is_calendar() {
            let message = format!("the window {} has no `timezone`", self.window);
            return Err(Error::invalid_definition(message)
                .hint("Only HOUR, DAY and MONTH follow the calendar."));
        }
        for (key, formula) in self.formulas() {
            formula.check().map_err(|error| error.within(key))?;
        }
        if self.limit_from.is_some() && self.limit.keys().any(|unit| unit != COUNT) {
            return Err(
                Error::invalid_definition("it has both `limit` and `limitFrom`")
                    .hint("To have both hold, write two budgets."),
            );
        }
        for unit in self.limit.keys() {
            if unit != COUNT && !is_currency(unit) {
                let message = format!("{} is not an ISO 4217 currency", quote(unit));
                return Err(Error::invalid_definition(message));
            }
        }
        let has_two_counts = self.count.is_some() && self.limit.contains_key(COUNT);
        let has_no_cap = self.count.is_none() && self.limit.is_empty() && self.limit_from.is_none();
        if has_two_counts || has_no_cap {
            return Err(Error::invalid_definition(
                "it needs a `limit` by currency, a `limitFrom`, or one `count`",
            ));
        }
        if !self.actions.iter().any(|action| WRITES.contains(action)) {
            return Err(Error::invalid_definition(
                "a budget caps INSERT, UPDATE and DELETE alone",
            ));
        }
        self.check_resources()
    }

    /// Refuses a pattern under which nothing would ever be charged, since that would cap nothing.
    fn check_resources(&self) -> Result<()> {
        let has_count = self.count.is_some() || self.limit.contains_key(COUNT);
        for pattern in &self.resources {
            let name = quote(pattern.as_str());
            if !pattern.can_be_counted() {
                let message = format!("the pattern {name} matches no write that a budget counts");
                return Err(Error::invalid_definition(message).hint(
                    "Budgets count writes to the ledger, outside systems, sessions, proposals, \
                     events, memories and preferences.",
                ));
            }
            if !has_count && !pattern.can_be_limited_by_amount() {
                let message = format!("the pattern {name} matches no write that has an amount");
                return Err(Error::invalid_definition(message).hint("Give the budget a `count`."));
            }
        }
        Ok(())
    }
}
