//! Displays a payment in a manager's words.

use std::cmp::Reverse;

use futures::future::try_join_all;
use remit_authority::Operation;
use remit_base::Result;
use remit_engine::{SortOrder, Viewer};
use remit_journal::Approval;
use remit_payments::{Payment, PaymentFilter, PaymentStatus};
use remit_repository::PageRequest;

use crate::view::person::Person;
use crate::view::text;

const REFERENCES_SEARCHED: usize = 5;
const RELATED_PER_REFERENCE: usize = 10;

/// The other payments that have one of a step's references.
pub struct RelatedPayments {
    pub payments: Vec<PaymentView>,
    /// Whether there may be more than these.
    pub is_partial: bool,
}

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

/// Returns the latest other payments that share a reference with the step under review, newest
/// first. They show an approver whether the same order has been paid already.
pub async fn related_to(viewer: &Viewer, approval: &Approval) -> Result<RelatedPayments> {
    let request = PageRequest::new(RELATED_PER_REFERENCE, None)?;
    let references = approval.references.iter().take(REFERENCES_SEARCHED);
    let filters = Vec::from_iter(references.map(|reference| PaymentFilter {
        reference: Some(reference.clone()),
        ..PaymentFilter::default()
    }));
    let mut searches = Vec::new();
    for filter in &filters {
        searches.push(viewer.payments(filter, SortOrder::NewestFirst, &request));
    }
    let pages = try_join_all(searches).await?;

    let is_partial =
        approval.references.len() > REFERENCES_SEARCHED || pages.iter().any(|page| page.has_next);
    let found = pages.into_iter().flat_map(|page| page.nodes);
    let mut payments = Vec::from_iter(found.map(|(_, payment)| payment));
    payments.retain(|payment| Some(payment.id) != approval.payment);
    payments.sort_by_key(|payment| Reverse((payment.at, payment.id)));
    payments.dedup_by_key(|payment| payment.id);
    Ok(RelatedPayments {
        payments: payments.into_iter().map(PaymentView::from).collect(),
        is_partial,
    })
}
