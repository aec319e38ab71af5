//! A recorded step that the server has decided again, with its amounts parsed.

use std::rc::Rc;

use remit_base::{Error, Result, Time};
use remit_engine::BacktestVerdict;
use rust_decimal::Decimal;
use serde::Serialize;

use crate::api::operations::backtest;
use crate::api::types::Operation;

/// The execution that a step belongs to.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Execution {
    pub execution_id: String,
    pub action: String,
    pub principal: String,
}

/// A step with its recorded verdict and its new one. It serializes as an entry of the report's
/// `changes`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    #[serde(flatten)]
    pub execution: Rc<Execution>,
    /// The step's position in its execution.
    #[serde(rename = "step")]
    pub position: i64,
    pub at: Time,
    pub operation: Operation,
    pub resource: String,
    pub amount: Option<Decimal>,
    pub currency: Option<String>,
    /// The verdict on record.
    pub was: BacktestVerdict,
    /// The verdict under the new definitions. The server gives it without regard to budgets.
    pub would: BacktestVerdict,
    /// The reason why the step would be denied or would wait.
    pub cause: Option<String>,
    /// The value of the operation's `uniqueBy`.
    pub unique_value: Option<String>,
    /// Whether this step is the decision to let its own execution run.
    #[serde(skip)]
    pub is_entry: bool,
    /// The execution that this step called or started.
    #[serde(skip)]
    pub callee_id: Option<String>,
    /// What the step would take from each budget that covers it.
    #[serde(skip)]
    pub shares: Vec<Share>,
    /// When it gave them back, if its payment was made and has failed since.
    #[serde(skip)]
    pub failed_at: Option<Time>,
    /// Whether a budget refused the step at the time.
    #[serde(skip)]
    pub was_over_budget: bool,
    /// Whether the step's budgets, or what they would count, differ from those at the time.
    #[serde(skip)]
    pub has_changed_budgets: bool,
    /// Whether a policy, a budget or the lack of an approval kept the step from happening.
    #[serde(skip)]
    pub was_stopped: bool,
}

/// What a step would add to one counter of a budget.
pub struct Share {
    pub counter: String,
    pub amount: Decimal,
    pub limit: Decimal,
    /// The message to report if the amount does not fit under the limit.
    pub refusal: String,
    /// The time from which a rolling window no longer counts the share.
    pub held_until: Option<Time>,
    pub stated_limit: Option<StatedLimit>,
}

/// A limit that a step states through `limitFrom`.
pub struct StatedLimit {
    /// The step is held to the lowest limit of the earlier ones with the same key.
    pub key: String,
    pub amount: Decimal,
    pub currency: String,
    /// The message to report if those have another currency.
    pub refusal: String,
}

impl Step {
    /// Converts a step of the server's response.
    pub fn new(execution: Rc<Execution>, step: backtest::Step) -> Result<Self> {
        Ok(Self {
            execution,
            position: step.step,
            at: step.at.time,
            operation: step.operation,
            resource: step.resource,
            amount: step.amount.as_deref().map(parse_decimal).transpose()?,
            currency: step.currency,
            was: step.was,
            would: step.would,
            cause: step.cause,
            unique_value: step.unique_value,
            is_entry: step.is_entry,
            callee_id: step.reached,
            shares: step
                .shares
                .into_iter()
                .map(Share::new)
                .collect::<Result<_>>()?,
            failed_at: step.failed_at.map(|at| at.time),
            was_over_budget: step.was_over_budget,
            has_changed_budgets: step.meets_new_budgets,
            was_stopped: step.was_stopped,
        })
    }

    /// Returns whether the new verdict differs from the one on record.
    pub fn is_changed(&self) -> bool {
        self.would != self.was
    }

    /// Returns whether the step moves money or counts against a budget.
    pub fn has_amount_or_shares(&self) -> bool {
        self.amount.is_some() || !self.shares.is_empty()
    }
}

impl Share {
    fn new(share: backtest::Share) -> Result<Self> {
        Ok(Self {
            counter: share.counter,
            amount: parse_decimal(&share.amount)?,
            limit: parse_decimal(&share.limit)?,
            refusal: share.refusal,
            held_until: share.held_until.map(|until| until.time),
            stated_limit: share.stated_limit.map(StatedLimit::new).transpose()?,
        })
    }

    /// Returns the keys of all that decides whether the share fits.
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        let stated = self.stated_limit.iter().map(|stated| &stated.key);
        stated.chain([&self.counter])
    }
}

impl StatedLimit {
    fn new(limit: backtest::StatedLimit) -> Result<Self> {
        Ok(Self {
            key: limit.key,
            amount: parse_decimal(&limit.amount)?,
            currency: limit.currency,
            refusal: limit.refusal,
        })
    }
}

fn parse_decimal(text: &str) -> Result<Decimal> {
    text.parse()
        .or_else(|_| Decimal::from_scientific(text))
        .map_err(Error::internal)
}
