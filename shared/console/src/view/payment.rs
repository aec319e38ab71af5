//! Displays a payment in a manager's words.

use std::cmp::Reverse;

use futures::future::try_join_all;
use remit_authority::Operation;
use remit_base::Result;
use remit_base::text::search_key;
use remit_engine::{SortOrder, Viewer};
use remit_journal::Approval;
use remit_payments::{Payment, PaymentDetails, PaymentFilter, PaymentStatus};
use remit_repository::PageRequest;

use crate::view::person::Person;
use crate::view::text;

const REFERENCES_SHOWN: usize = 3;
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
    /// Returns the first few references that the description does not name already.
    pub fn further_references(&self) -> impl Iterator<Item = &String> {
        let references = self.payment.details.references.iter();
        let is_new = |reference: &&String| !self.description.contains(*reference);
        references.filter(is_new).take(REFERENCES_SHOWN)
    }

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
        let (description, mut amount) = describe_details(
            &Operation::Insert,
            &payment.resource,
            Some(&payment.details),
        );
        if amount.is_empty() {
            "No known amount".clone_into(&mut amount);
        }
        Self {
            description,
            amount,
            requester: Person::payer_of(&payment),
            payment,
        }
    }
}

/// Returns what a step is for, and its formatted amount or the empty string.
pub fn describe_details(
    operation: &Operation,
    resource: &str,
    details: Option<&PaymentDetails>,
) -> (String, String) {
    let summary = details.and_then(|details| details.summary.clone());
    let money = |it: &PaymentDetails| text::money(it.amount.as_deref(), it.currency.as_deref());
    (
        summary.unwrap_or_else(|| text::describe_step(operation, resource)),
        details.map(money).unwrap_or_default(),
    )
}

/// Returns the latest other payments that share a reference with the step under review, newest
/// first. They show an approver whether the same order has been paid already.
pub async fn related_to(viewer: &Viewer, approval: &Approval) -> Result<RelatedPayments> {
    let request = PageRequest::new(RELATED_PER_REFERENCE, None)?;
    let references = approval.references.iter().take(REFERENCES_SEARCHED);
    let filters = Vec::from_iter(references.map(|reference| PaymentFilter {
        reference_key: Some(search_key(reference)),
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
