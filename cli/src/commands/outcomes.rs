//! `remit lookup` and `remit correct`, which find out or say what became of a payment.

use clap::{ArgGroup, Args};
use remit_base::Result;
use serde_json::Value;

use super::arguments::parse_json;
use crate::api::operations::{CorrectPayment, LookUpPayment, correct_payment, look_up_payment};
use crate::api::{Api, required};
use crate::print::{Format, or_empty, outln};

/// The arguments of `remit correct`.
#[derive(Args)]
#[command(group(ArgGroup::new("outcome").required(true).args(["failed", "result"])))]
pub struct Correction {
    /// As `remit payments` lists it
    id: String,
    /// It has failed. Its budgets and its `uniqueBy` value are given back, so it can be paid again
    #[arg(long)]
    failed: bool,
    /// It was made, and this is the provider's record of it
    #[arg(long, value_name = "JSON", value_parser = parse_json)]
    result: Option<Value>,
    /// How you know. It is kept in the payment's history
    #[arg(long)]
    note: String,
}

/// Runs `remit lookup`.
pub async fn look_up(api: &Api, id: String, format: Format) -> Result<()> {
    let data = api
        .send::<LookUpPayment>(look_up_payment::Variables { id })
        .await?;
    let outcome = required(data.look_up_payment)?;
    format.print(&outcome, || {
        outln!(
            "The lookup concluded: {}.",
            or_empty(outcome.conclusion.as_ref())
        );
        outln!("The payment is {}.", outcome.status);
    })
}

/// Runs `remit correct`.
pub async fn correct(api: &Api, correction: Correction, format: Format) -> Result<()> {
    let Correction {
        id,
        failed,
        result,
        note,
    } = correction;
    let variables = correct_payment::Variables {
        id,
        failed,
        result,
        note,
    };
    let outcome = required(api.send::<CorrectPayment>(variables).await?.correct_payment)?;
    format.print(&outcome, || outln!("The payment is {}.", outcome.status))
}
