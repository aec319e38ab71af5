//! A budget's allowances, and what one write would take from them.

use remit_base::text::{canonical_id, quote};
use remit_base::{Code, Error, Result, Time, json, limits};
use rust_decimal::Decimal;

use super::{Budget, COUNT, Rolling, is_currency};
use crate::assertion::Facts;
use crate::resource;
use crate::{Access, Assertion, Layer};

/// The unit of a `limitFrom` allowance until a write has said which currency it is in.
const ANY_CURRENCY: &str = "any currency";

/// One budget's allowance in one window, for one value of `per`.
#[derive(Clone)]
pub struct Allowance {
    /// A digest of the principal, the budget's first name and the window. It leaves out the limit
    /// and the version, so that editing a budget does not reset what was used.
    pub id: String,
    /// The value of the budget's `per` expression, if it has one.
    pub per: Option<String>,
    /// Whether that value comes from the write's document, where it may be spelt in several ways.
    pub is_kept_by_document: bool,
    /// Whether that value is a part of the counter's key as it is, and not as an HMAC. It is for
    /// the budgets that descend from what release 0.1.0 stored, whose counters must go on counting.
    pub has_plain_key: bool,
    /// The window as people see it, such as `2030-01-31` in the budget's time zone, or `30d`.
    pub window: String,
    pub rolling: Option<Rolling>,
    /// A currency, `count`, or `any currency` where only a write can say which.
    pub unit: String,
    /// The limit, unless the writes state it.
    pub limit: Option<Decimal>,
}

impl Allowance {
    /// Returns what tells this allowance from those of the budget's other values of `per`. A value
    /// that depends on the document shares it with its other spellings.
    pub fn per_identity(&self) -> Option<String> {
        let per = self.per.as_ref()?;
        Some(if self.is_kept_by_document {
            canonical_id(per)
        } else {
            per.clone()
        })
    }

    /// Returns whether the allowance is of a number of writes, and not of an amount.
    pub fn is_of_writes(&self) -> bool {
        self.unit == COUNT
    }

    /// Returns whether the allowance counts what is in this unit.
    pub fn counts(&self, unit: &str) -> bool {
        self.unit == unit || (self.unit == ANY_CURRENCY && is_currency(unit))
    }
}

/// What a write would take from an allowance.
pub struct Charge {
    pub allowance: Allowance,
    pub amount: Decimal,
    /// The limit that the write states through `limitFrom`, in the currency's major unit.
    pub stated_limit: Option<Decimal>,
    /// The error to return if the amount does not fit the allowance.
    pub refusal: Error,
    refusal_texts: RefusalTexts,
}

impl Charge {
    /// Returns the most that may be used, unless an earlier write has stated less.
    pub fn limit(&self) -> Decimal {
        lower(self.allowance.limit, self.stated_limit).unwrap_or_default()
    }

    /// Returns the error for a write whose limit an earlier one has stated in another currency.
    pub fn other_currency(&self) -> Error {
        self.refusal_texts
            .because("an earlier write set its limit in another currency")
    }

    /// Returns the error for a write that would lower its limit once too often.
    pub fn lowered_too_often(&self) -> Error {
        let most = limits::STATED_LIMITS;
        self.refusal_texts
            .because(&format!("its limit has been lowered {most} times"))
    }

    /// Returns the number of stored items that counting the charge changes.
    pub(crate) fn items(&self) -> usize {
        items_of_counter(self.allowance.rolling) + usize::from(self.stated_limit.is_some())
    }

    /// Adds the charge to a write's others. If one of those is to the same counter, the write is
    /// counted there once, and must fit the terms of both. Two rolling windows meet in one counter
    /// while an apply is under way, and the longer of them is then held to the lower limit.
    pub(crate) fn join(self, charges: &mut Vec<Self>) {
        let Some(same) = charges.iter_mut().find(|old| old.has_same_counter(&self)) else {
            charges.push(self);
            return;
        };
        if self.limit() < same.limit() {
            same.refusal = self.refusal;
            same.refusal_texts = self.refusal_texts;
        }
        same.allowance.limit = lower(same.allowance.limit, self.allowance.limit);
        same.allowance.rolling = same.allowance.rolling.max(self.allowance.rolling);
        same.stated_limit = lower(same.stated_limit, self.stated_limit);
    }

    fn has_same_counter(&self, other: &Self) -> bool {
        let (own, other) = (&self.allowance, &other.allowance);
        (&own.id, own.per_identity(), own.has_plain_key, &own.unit)
            == (
                &other.id,
                other.per_identity(),
                other.has_plain_key,
                &other.unit,
            )
    }
}

/// Returns the number of stored items that hold one allowance's use.
pub(super) fn items_of_counter(rolling: Option<Rolling>) -> usize {
    rolling.map_or(1, |_| Rolling::ITEMS)
}

fn lower(one: Option<Decimal>, other: Option<Decimal>) -> Option<Decimal> {
    one.into_iter().chain(other).min()
}

/// The texts from which one budget's refusals of one write are built.
#[derive(Clone)]
struct RefusalTexts {
    denial: String,
    budget: String,
}

impl RefusalTexts {
    fn new(budget: &Budget, layer: &Layer, access: &Access) -> Self {
        Self {
            denial: format!(
                "{} on {} is denied by a budget in layer {}",
                access.operation,
                access.resource,
                quote(&layer.name)
            ),
            budget: format!("it is the budget {}", quote(&budget.name)),
        }
    }

    fn because(&self, cause: &str) -> Error {
        Error::new(Code::BudgetExceeded, format!("{}: {cause}", self.denial))
            .detail(self.budget.clone())
    }

    /// The reason can quote the budget's expression, so it is kept with the budget's name.
    fn unevaluated(&self, key: &str, reason: &str) -> Error {
        let denial = &self.denial;
        let message = format!("{denial}: its `{key}` could not be evaluated");
        Error::new(Code::BudgetExceeded, message).detail(format!("{}: {reason}", self.budget))
    }
}

impl Budget {
    /// Returns the allowances of the window that holds `time`, one for each unit. `principal` is
    /// that of the budget's layer.
    pub fn allowances(
        &self,
        principal: &str,
        per: Option<&str>,
        time: Time,
    ) -> Result<Vec<Allowance>> {
        let mut units = Vec::from_iter(self.limit_from.as_ref().map(|_| (ANY_CURRENCY, None)));
        for (unit, limit) in &self.limit {
            units.push((unit, Some(*limit)));
        }
        units.extend(self.count.map(|count| (COUNT, Some(count.into()))));

        let mut allowances = Vec::new();
        for name in self.windows_at(time)? {
            let id = self.allowance_id(principal, &name);
            let rolling = self.window.rolling();
            let window = rolling.map_or(name, |_| self.window.to_string());
            for (unit, limit) in &units {
                allowances.push(Allowance {
                    id: id.clone(),
                    per: per.map(str::to_owned),
                    is_kept_by_document: self.is_kept_by_document(),
                    has_plain_key: self.has_plain_keys(),
                    window: window.clone(),
                    rolling,
                    unit: (*unit).to_owned(),
                    limit: *limit,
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
        let refusal_texts = RefusalTexts::new(self, layer, access);
        let per = self.per.as_ref().map(|per| per.value(facts)).transpose();
        let per = per.map_err(|reason| refusal_texts.unevaluated("per", &reason))?;
        let spending = if self.limits_amounts() && !resource::moves_no_money(&access.resource) {
            Some(self.spending(access, facts, &refusal_texts)?)
        } else {
            None
        };

        let mut charges = Vec::new();
        for mut allowance in self.allowances(&layer.principal, per.as_deref(), now)? {
            let (amount, stated_limit) = match &spending {
                _ if allowance.unit == COUNT => (Decimal::ONE, None),
                Some(spending) if allowance.counts(spending.currency) => {
                    spending.currency.clone_into(&mut allowance.unit);
                    (spending.amount, spending.stated_limit)
                }
                _ => continue,
            };
            charges.push(Charge {
                allowance,
                amount,
                stated_limit,
                refusal: refusal_texts
                    .because(&self.window.shortfall())
                    .hint("Do not split the amount or try another way."),
                refusal_texts: refusal_texts.clone(),
            });
        }
        Ok(charges)
    }

    /// Reads the money that a write moves, for a budget that limits amounts.
    fn spending<'a>(
        &self,
        access: &'a Access,
        facts: &Facts<'_>,
        refusal_texts: &RefusalTexts,
    ) -> Result<Spending<'a>> {
        if access.document["currency"].is_null() && access.document.get("input").is_some() {
            return Err(
                refusal_texts.because("the amount or its currency is missing, or it has several")
            );
        }
        let amount = access.document["amount"].as_str().and_then(parse_amount);
        let amount = amount.ok_or_else(|| {
            let refusal = refusal_texts.because("the amount is missing, negative or malformed");
            refusal.hint("Compare the input with what the operation's `amount` reads.")
        })?;
        let has_limit = |currency: &&str| self.takes_currency(currency);
        let currency = access.document["currency"].as_str().filter(has_limit);
        let currency = currency.ok_or_else(|| {
            let refusal = refusal_texts.because("it has no limit in this currency");
            refusal.hint("A budget refuses each currency that its `limit` does not list.")
        })?;
        let is_lasting = !self.window.is_calendar() || self.limit_from.is_some();
        if is_lasting && !adds_up_exactly(amount) {
            return Err(refusal_texts.because(&format!(
                "the amount has more than {} digits before the point, or {} after it",
                limits::AMOUNT_DIGITS,
                limits::BUDGET_DECIMALS
            )));
        }

        let mut stated_limit = None;
        if let Some(formula) = &self.limit_from {
            let written = formula.value(facts);
            let written =
                written.map_err(|reason| refusal_texts.unevaluated("limitFrom", &reason))?;
            let limit = parse_amount(&written)
                .and_then(|limit| access.amount_unit.to_major(limit))
                .filter(|limit| adds_up_exactly(*limit));
            let malformed = || refusal_texts.because("its `limitFrom` is negative or malformed");
            stated_limit = Some(limit.ok_or_else(malformed)?.normalize());
        }
        Ok(Spending {
            amount,
            currency,
            stated_limit,
        })
    }

    /// As with a DENY, an assertion that cannot be evaluated does not exempt a write.
    fn applies_to(&self, access: &Access, facts: &Facts<'_>) -> bool {
        let is_false = |assertion: &Assertion| assertion.holds(facts) == Ok(false);
        self.is_about(access.operation, &access.resource) && !self.assertions.values().any(is_false)
    }
}

/// What a write's document says about its money.
struct Spending<'a> {
    amount: Decimal,
    currency: &'a str,
    stated_limit: Option<Decimal>,
}

fn parse_amount(written: &str) -> Option<Decimal> {
    json::decimal(written).filter(|amount| *amount >= Decimal::ZERO)
}

/// Whether sums of such amounts keep every digit. A counter that outgrew a decimal's 28 digits
/// could not be read again, and one that has no calendar window is never replaced.
fn adds_up_exactly(amount: Decimal) -> bool {
    amount.normalize().scale() <= limits::BUDGET_DECIMALS
        && amount.trunc().to_string().len() <= limits::AMOUNT_DIGITS
}
