//! Sums of payments in memory. They have as many digits as they need, so none rounds or overflows.

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::{AddAssign, Neg};

use bigdecimal::{BigDecimal, Zero};
use serde::{Deserialize, Serialize};
use serde_with::{As, DisplayFromStr, skip_serializing_none};

use crate::Payment;

/// All that a report can tell payments apart by, other than their time, with all that says who may
/// read them. Changing it changes the stored format.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    pub subject: String,
    pub principal: String,
    pub agent: Option<String>,
    pub action: String,
    pub system: String,
    pub currency: Option<String>,
    /// Whether the payments' amounts are unknown, so that they are only counted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_amount: bool,
}

/// The amount and the number of some payments. Both are negative for payments that are taken out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(into = "StoredSum", from = "StoredSum")]
pub struct Sum {
    pub amount: BigDecimal,
    pub count: i64,
}

#[derive(Serialize, Deserialize)]
struct StoredSum(#[serde(with = "As::<DisplayFromStr>")] BigDecimal, i64);

impl From<Sum> for StoredSum {
    fn from(sum: Sum) -> Self {
        Self(sum.amount, sum.count)
    }
}

impl From<StoredSum> for Sum {
    fn from(StoredSum(amount, count): StoredSum) -> Self {
        Self { amount, count }
    }
}

impl Sum {
    /// Returns the sum of `count` payments that come to `amount`. An unknown amount adds nothing.
    pub fn of(amount: Option<&str>, count: i64) -> Self {
        let amount = amount.and_then(|amount| amount.parse().ok());
        Self {
            amount: amount.unwrap_or_default(),
            count,
        }
    }
    /// Returns whether all that was added has been taken out again.
    pub fn is_empty(&self) -> bool {
        self.count == 0 && self.amount.is_zero()
    }

    /// Writes the amount with a currency's decimal places, or with more if it has more.
    pub fn amount_in(&self, currency: Option<&str>) -> String {
        let currency = currency.and_then(iso_currency::Currency::from_code);
        let places = currency.and_then(|currency| currency.exponent());
        let amount = self.amount.normalized();
        let needed = amount.fractional_digit_count();
        let places = needed.max(places.unwrap_or(0).into());
        amount.with_scale(places).to_plain_string()
    }
}

impl AddAssign for Sum {
    fn add_assign(&mut self, other: Self) {
        self.amount += other.amount;
        self.count += other.count;
    }
}

impl Neg for Sum {
    type Output = Self;

    fn neg(self) -> Self {
        Self {
            amount: -self.amount,
            count: -self.count,
        }
    }
}

impl Payment {
    /// Returns the payment's group, and what it adds to that group's sum.
    pub(super) fn contribution(&self) -> (Group, Sum) {
        let amount = self.details.amount.as_deref();
        let amount: Option<BigDecimal> = amount.and_then(|amount| amount.parse().ok());
        let group = Group {
            subject: self.subject.clone(),
            principal: self.principal.clone(),
            agent: self.details.agent.clone(),
            action: self.action.clone(),
            system: self.system().to_owned(),
            currency: self.details.currency.clone(),
            lacks_amount: amount.is_none(),
        };
        let sum = Sum {
            amount: amount.unwrap_or_default(),
            count: 1,
        };
        (group, sum)
    }
}

/// A sum for each group in each period. Rows name their groups by number, since there are far fewer
/// groups than rows.
pub struct Tally<Period> {
    numbers: HashMap<Group, usize>,
    sums: HashMap<(Period, usize), Sum>,
}

impl<Period> Default for Tally<Period> {
    fn default() -> Self {
        Self {
            numbers: HashMap::new(),
            sums: HashMap::new(),
        }
    }
}

impl<Period: Eq + Hash> Tally<Period> {
    /// Adds one payment.
    pub fn add_payment(&mut self, period: Period, payment: &Payment) {
        let (group, sum) = payment.contribution();
        let number = self.number_of(&group);
        self.add(period, number, sum);
    }

    pub(super) fn number_of(&mut self, group: &Group) -> usize {
        if let Some(number) = self.numbers.get(group) {
            return *number;
        }
        let number = self.numbers.len();
        self.numbers.insert(group.clone(), number);
        number
    }

    pub(super) fn row_count(&self) -> usize {
        self.sums.len()
    }

    pub(super) fn add(&mut self, period: Period, group: usize, sum: Sum) {
        *self.sums.entry((period, group)).or_default() += sum;
    }

    /// Returns the groups, and the sums that are not empty, each with its group's index.
    pub fn into_rows(self) -> (Vec<Group>, Vec<(Period, usize, Sum)>) {
        let mut groups = Vec::from_iter(self.numbers);
        groups.sort_by_key(|(_, number)| *number);
        let sums = self.sums.into_iter().filter(|(_, sum)| !sum.is_empty());
        (
            groups.into_iter().map(|(group, _)| group).collect(),
            sums.map(|((period, group), sum)| (period, group, sum))
                .collect(),
        )
    }
}
