//! Budgets as they are written, and what one write would take from each. The counters themselves
//! are kept in the store.

mod handover;
mod succession;

use std::collections::BTreeMap;

use chrono_tz::Tz;
use remit_base::json::{self, or_default};
use remit_base::text::quote;
use remit_base::{Code, Error, Result, Time, keyword_enum, limits};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use succession::EarlierWindow;
pub use succession::budgets_following;

use crate::assertion::{Facts, Grouping};
use crate::resource::{self, Pattern};
use crate::{Access, Assertion, Layer, Operation, policy};

pub(crate) const WRITES: [Operation; 3] = [Operation::Insert, Operation::Update, Operation::Delete];
/// The unit of a budget that counts writes.
const COUNT: &str = "count";

keyword_enum! {
    /// The calendar period after which a budget starts again from zero.
    pub enum Window {
        Hour = "HOUR",
        Day = "DAY",
        Month = "MONTH",
    }
}

/// A cap on the amount or the number of the matching writes in each window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    pub name: String,
    /// The name under which its use is counted, if that is not its own.
    #[serde(
        default,
        rename = "renamedFrom",
        skip_serializing_if = "Option::is_none"
    )]
    renamed_from: Option<String>,
    #[serde(default = "writes", deserialize_with = "policy::operations")]
    pub(crate) actions: Vec<Operation>,
    pub(crate) resources: Vec<Pattern>,
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub(crate) assertions: BTreeMap<String, Assertion>,
    window: Window,
    /// The IANA time zone that the windows follow. The default is UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    timezone: Option<String>,
    /// The windows that were running when `timezone` was changed.
    #[serde(
        default,
        rename = "earlierWindows",
        skip_serializing_if = "Vec::is_empty"
    )]
    earlier_windows: Vec<EarlierWindow>,
    /// The ids of the allowances that it took over from a budget of another layer, by window.
    #[serde(
        default,
        rename = "inheritedCounters",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    inherited_counters: BTreeMap<String, String>,
    #[serde(
        default,
        deserialize_with = "amounts",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    /// The most that may be spent in a window, by currency.
    limit: BTreeMap<String, Decimal>,
    /// The most writes that may be made in a window.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    count: Option<u64>,
    /// An expression that gives each of its values an allowance of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub per: Option<Grouping>,
}

fn writes() -> Vec<Operation> {
    WRITES.to_vec()
}

/// Reads amounts by currency, as strings or as numbers, and in any letter case.
fn amounts<'de, D: serde::Deserializer<'de>>(
    from: D,
) -> Result<BTreeMap<String, Decimal>, D::Error> {
    let mut amounts = BTreeMap::new();
    for (currency, written) in or_default::<_, BTreeMap<String, serde_json::Value>>(from)? {
        let amount = json::decimal(
            &written
                .as_str()
                .map_or_else(|| written.to_string(), str::to_owned),
        )
        .filter(|amount| !amount.is_sign_negative());
        let amount = amount.ok_or_else(|| {
            serde::de::Error::custom(format!(
                "the limit {written} is not an amount such as \"1000.50\""
            ))
        })?;
        let currency = if currency == COUNT {
            currency
        } else {
            currency.to_ascii_uppercase()
        };
        if amounts.insert(currency, amount).is_some() {
            return Err(serde::de::Error::custom("the limit names a currency twice"));
        }
    }
    Ok(amounts)
}

/// One budget's allowance in one window, for one value of `per`.
#[derive(Clone)]
pub struct Allowance {
    /// A digest of the principal, the budget's first name and the window. It leaves out the limit and the
    /// version, so that editing a budget does not reset what was used.
    pub id: String,
    /// The value of the budget's `per` expression, if it has one.
    pub per: Option<String>,
    /// The window in the budget's time zone, such as `2030-01-31`.
    pub window: String,
    /// A currency, or `count`.
    pub unit: String,
    pub limit: Decimal,
}

impl Allowance {
    /// Returns what is left. That is zero if the limit has been lowered below what is used.
    pub fn left(&self, used: Decimal) -> Decimal {
        (self.limit - used.min(self.limit)).normalize()
    }
}

/// What a write would take from an allowance.
pub struct Charge {
    pub allowance: Allowance,
    pub amount: Decimal,
    /// The error to return if the amount does not fit the allowance.
    pub refusal: Error,
}

impl Charge {
    /// Returns whether both charges are to the same budget, window, value of `per` and unit.
    pub(crate) fn has_same_counter(&self, other: &Self) -> bool {
        let (own, other) = (&self.allowance, &other.allowance);
        own.id == other.id && own.per == other.per && own.unit == other.unit
    }
}

impl Budget {
    /// Returns the allowances of the window that holds `now`, one for each unit. `principal` is
    /// that of the budget's layer.
    pub fn allowances(
        &self,
        principal: &str,
        per: Option<&str>,
        now: Time,
    ) -> Result<Vec<Allowance>> {
        let count = self.count.map(|count| (COUNT.to_owned(), count.into()));
        let mut allowances = Vec::new();
        for window in self.windows_at(now)? {
            let id = self.allowance_id(principal, &window);
            for (unit, limit) in self.limit.clone().into_iter().chain(count.clone()) {
                allowances.push(Allowance {
                    id: id.clone(),
                    per: per.map(str::to_owned),
                    window: window.clone(),
                    unit,
                    limit,
                });
            }
        }
        Ok(allowances)
    }

    /// Returns what a write would take from this budget, or fails if that cannot be determined.
    pub(crate) fn charges(
        &self,
        layer: &Layer,
        access: &Access,
        facts: &Facts<'_>,
        now: Time,
    ) -> Result<Vec<Charge>> {
        if !self.applies_to(access, facts) {
            return Ok(Vec::new());
        }
        let refusal = |cause: &str| {
            let message = format!(
                "{} on {} is denied by a budget in layer {}: {cause}",
                access.operation,
                access.resource,
                quote(&layer.name)
            );
            Error::new(Code::BudgetExceeded, message)
                .detail(format!("it is the budget {}", quote(&self.name)))
        };
        let per = self
            .per
            .as_ref()
            .map(|per| per.value(facts))
            .transpose()
            .map_err(|_| refusal("its `per` could not be evaluated"))?;
        let mut allowances = self.allowances(&layer.principal, per.as_deref(), now)?;
        let mut amount = Decimal::ZERO;
        if resource::moves_no_money(&access.resource) {
            allowances.retain(|allowance| allowance.unit == COUNT);
        }
        if allowances.iter().any(|allowance| allowance.unit != COUNT) {
            let given = access.document["amount"]
                .as_str()
                .and_then(json::decimal)
                .filter(|amount| *amount >= Decimal::ZERO);
            amount =
                given.ok_or_else(|| refusal("the amount is missing, negative or malformed"))?;
            let currency = access.document["currency"]
                .as_str()
                .filter(|currency| self.limit.contains_key(*currency));
            let currency = currency.ok_or_else(|| refusal("it has no limit in this currency"))?;
            allowances.retain(|allowance| allowance.unit == COUNT || allowance.unit == currency);
        }
        let spent = || {
            refusal(&format!(
                "too little of it is left for the {}",
                self.window.as_str().to_lowercase()
            ))
            .hint("Do not split the amount or try another way.")
        };
        Ok(allowances
            .into_iter()
            .map(|allowance| Charge {
                amount: if allowance.unit == COUNT {
                    Decimal::ONE
                } else {
                    amount
                },
                allowance,
                refusal: spent(),
            })
            .collect())
    }

    fn counter_name(&self) -> &str {
        self.renamed_from.as_ref().unwrap_or(&self.name)
    }

    /// Returns whether a write would be counted in the same place for both budgets.
    pub(crate) fn has_same_counters(&self, other: &Self) -> bool {
        (self.counter_name(), self.window, &self.per)
            == (other.counter_name(), other.window, &other.per)
    }

    /// Returns whether the budget has a limit in some currency.
    pub(crate) fn limits_amounts(&self) -> bool {
        self.limit.keys().any(|unit| unit != COUNT)
    }

    /// Returns the budget with its limits lowered to those of `other`, if the two use the same
    /// counters. A write is charged to only one of two such budgets, which must then hold for both.
    pub(crate) fn lowered_to(&self, other: &Self) -> Self {
        let mut lowered = self.clone();
        if !self.has_same_counters(other) {
            return lowered;
        }
        if self.limits_amounts() && other.limits_amounts() {
            // A currency that a budget does not name is refused.
            lowered
                .limit
                .retain(|unit, _| unit == COUNT || other.limit.contains_key(unit));
            if !lowered.limits_amounts() {
                lowered.count = Some(0);
            }
        }
        for (unit, limit) in &other.limit {
            if let Some(own) = lowered.limit.get_mut(unit) {
                *own = (*own).min(*limit);
            } else if unit == COUNT || !self.limits_amounts() {
                lowered.limit.insert(unit.clone(), *limit);
            }
        }
        lowered.count = lowered.count.into_iter().chain(other.count).min();
        // A count can be written in two ways, and one write must not be counted twice.
        if let Some(count) = lowered.count
            && let Some(limit) = lowered.limit.get_mut(COUNT)
        {
            *limit = (*limit).min(count.into());
            lowered.count = None;
        }
        lowered
    }

    /// As with a DENY, an assertion that cannot be evaluated does not exempt a write.
    fn applies_to(&self, access: &Access, facts: &Facts<'_>) -> bool {
        let covers = |pattern: &Pattern| pattern.covers(&access.resource);
        let is_false = |assertion: &Assertion| assertion.holds(facts) == Ok(false);
        WRITES.contains(&access.operation)
            && self.actions.contains(&access.operation)
            && self.resources.iter().any(covers)
            && !self.assertions.values().any(is_false)
    }

    /// Returns the name of the window that holds a time, in a time zone. The default is UTC.
    fn window_at(&self, time: Time, timezone: Option<&str>) -> Result<String> {
        let pattern = match self.window {
            Window::Hour => "%Y-%m-%dT%H%:z",
            Window::Day => "%Y-%m-%d",
            Window::Month => "%Y-%m",
        };
        let local = time.with_timezone(&parse_zone(timezone)?);
        Ok(local.format(pattern).to_string())
    }

    fn check(&self) -> Result<()> {
        policy::check_matching(&self.actions, &self.resources, &self.assertions)?;
        parse_zone(self.timezone.as_deref())?;
        if let Some(per) = &self.per {
            per.check().map_err(|error| error.within("`per`"))?;
        }
        for unit in self.limit.keys() {
            if unit != COUNT && iso_currency::Currency::from_code(unit).is_none() {
                let message = format!("{} is not an ISO 4217 currency", quote(unit));
                return Err(Error::invalid_definition(message));
            }
        }
        let has_two_counts = self.count.is_some() && self.limit.contains_key(COUNT);
        let has_no_cap = self.count.is_none() && self.limit.is_empty();
        if has_two_counts || has_no_cap {
            return Err(Error::invalid_definition(
                "it needs a `limit` by currency, or one `count`",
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

fn parse_zone(timezone: Option<&str>) -> Result<Tz> {
    let zone = timezone.unwrap_or("UTC");
    zone.parse()
        .map_err(|_| Error::invalid_definition(format!("{} is not an IANA time zone", quote(zone))))
}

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
