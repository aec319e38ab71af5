//! The use of one allowance, as a bar.

use remit_engine::share_of;
use remit_payments::Payment;
use remit_repository::Usage;
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;

use crate::view::text;

/// A budget is near its limit from this share on.
const NEAR_PERCENT: u32 = 80;

/// The use of one allowance.
#[derive(Clone)]
pub struct UsageBar {
    /// The value of the budget's `per` expression that this allowance belongs to.
    pub label: Option<String>,
    /// The amount used, formatted with its unit.
    pub used: String,
    /// The limit, formatted with its unit.
    pub limit: String,
    /// The share used. It is rounded down, so 100 means that nothing is left.
    pub percent: u32,
    /// The part of the use that is held by payments whose outcome is unknown, if there is any.
    pub unknown: Option<String>,
    /// That part as a share of the limit.
    pub unknown_percent: u32,
    /// The page of the payments behind the figure.
    pub url: Option<String>,
}

impl UsageBar {
    /// Displays a usage. `unknown` are payments whose outcome is unknown, of this or other budgets.
    pub(super) fn new<'a>(
        usage: &Usage,
        unknown: impl Iterator<Item = &'a Payment>,
        url: Option<String>,
    ) -> Self {
        let limit = usage.allowance.limit;
        let percent = |amount| limit.map_or(0, |limit| percent_of(amount, limit));
        let unknown = share_of(usage, unknown);
        Self {
            label: usage.allowance.per.clone(),
            used: describe_use(usage, usage.used),
            limit: limit.map_or_else(
                || "a limit yet to be stated".to_owned(),
                |it| describe_use(usage, it),
            ),
            percent: percent(usage.used),
            unknown: (!unknown.is_zero()).then(|| describe_use(usage, unknown)),
            unknown_percent: percent(unknown).min(percent(usage.used)),
            url,
        }
    }

    /// Returns whether little or nothing is left.
    pub fn is_near_limit(&self) -> bool {
        self.percent >= NEAR_PERCENT
    }

    /// Returns the CSS class that colours the bar by how full it is.
    pub fn class(&self) -> &'static str {
        match self.percent {
            ..NEAR_PERCENT => "busy",
            NEAR_PERCENT..100 => "wait",
            _ => "bad",
        }
    }
}

/// Formats an amount in the unit of a usage.
pub fn describe_use(usage: &Usage, amount: Decimal) -> String {
    let amount = amount.normalize().to_string();
    if usage.allowance.is_of_writes() {
        return text::counted(amount, "write", "writes");
    }
    text::money(Some(&amount), Some(&usage.allowance.unit))
}

/// Returns a share of a limit, up to 100. A limit of zero is always used up.
fn percent_of(amount: Decimal, limit: Decimal) -> u32 {
    let share = amount.checked_div(limit);
    let percent = share.and_then(|share| share.checked_mul(Decimal::ONE_HUNDRED)?.floor().to_u32());
    percent.map_or(100, |percent| percent.min(100))
}
