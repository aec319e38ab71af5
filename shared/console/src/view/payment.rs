//! Displays a payment in a manager's words.

use remit_authority::Operation;
use remit_payments::{Payment, PaymentStatus};

use crate::view::person::Person;
use crate::view::text;

/// A payment, with the text that summarizes it.
pub struct PaymentView {
    pub payment: Payment,
    /// Its summary, or else what its step does.
    pub description: String,
    /// The formatted amount of money.
    pub amount: String,
    pub requester: Person,
}

impl PaymentView {
    /// Returns a sentence on what the payment's status means for the money.
    pub fn meaning(&self) -> &'static str {
        match self.payment.status {
            PaymentStatus::AwaitingApproval => "It waits for a person. No money has moved.",
            PaymentStatus::Queued => "Remit will go on with it by itself. No money has moved yet.",
            PaymentStatus::Unknown => "It was sent, and it is not known whether the money moved.",
            PaymentStatus::Pending => "The provider has accepted it, and has yet to complete it.",
            PaymentStatus::Settled => "The money has moved.",
            PaymentStatus::Failed => "It was not made, or the money came back.",
            PaymentStatus::Denied => "A policy or a budget refused it. No money moved.",
            PaymentStatus::Rejected => "It was not approved, or was cancelled. No money moved.",
            PaymentStatus::Voided => "It was taken back, or was no longer wanted.",
        }
    }
}

impl From<Payment> for PaymentView {
    fn from(payment: Payment) -> Self {
        let details = &payment.details;
        let description = match &details.summary {
            Some(summary) => summary.clone(),
            None => text::describe_step(&Operation::Insert, &payment.resource),
        };
        Self {
            description,
            amount: describe_amount(details.amount.as_deref(), details.currency.as_deref()),
            requester: Person::payer_of(&payment),
            payment,
        }
    }
}

/// Formats the amount of a payment or of a total, which may be unknown.
pub fn describe_amount(amount: Option<&str>, currency: Option<&str>) -> String {
    match amount {
        Some(_) => text::money(amount, currency),
        None => "No known amount".to_owned(),
    }
}
