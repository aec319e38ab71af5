//! One approval, unknown outcome or proposal, in the form that all three share.

use remit_authority::Operation;
use remit_base::{Result, Time, keyword_enum};
use remit_context::Proposal;
use remit_engine::Viewer;
use remit_journal::{Approval, ApprovalKind};
use remit_payments::PaymentDetails;
use serde_json::{Map, Value};
use uuid::Uuid;

use crate::view::person::Person;
use crate::view::{text, urls};

const ID_BYTES: usize = 64;

keyword_enum! {
    /// What an item asks of a person, the most urgent first.
    pub enum ItemKind {
        Unknown = "unknown",
        Approval = "approval",
        Proposal = "proposal",
    }
}

impl ItemKind {
    /// Returns the kind's name, for one item and for several.
    pub fn nouns(self) -> (&'static str, &'static str) {
        match self {
            Self::Unknown => ("unknown outcome", "unknown outcomes"),
            Self::Approval => ("approval", "approvals"),
            Self::Proposal => ("proposal", "proposals"),
        }
    }

    /// Returns a number of items in words, such as `3 approvals`.
    pub fn counted(self, count: &i64) -> String {
        let (singular, plural) = self.nouns();
        text::counted(count, singular, plural)
    }
}

/// One row of the inbox.
pub struct InboxItem {
    pub id: Uuid,
    pub kind: ItemKind,
    pub url: String,
    /// What it is for, in everyday words.
    pub description: String,
    /// Why a person is asked.
    pub reason: String,
    pub amount: Option<String>,
    pub currency: Option<String>,
    pub references: Vec<String>,
    pub requester: Person,
    pub created: Time,
    pub expires: Option<Time>,
    pub record: Record,
}

/// The record that an item stands for.
pub enum Record {
    Review(Box<Approval>),
    Proposal(Box<Proposal>),
}

impl InboxItem {
    /// Describes an approval or an unknown outcome.
    pub fn of_approval(approval: Approval) -> Self {
        let review = &approval.review;
        let step = || text::describe_step(&approval.operation, &approval.resource);
        // A step that was denied after its approval no longer holds the rule that had asked for that.
        let reason = || match approval.reason.as_str() {
            "" => "A policy asked for approval.".to_owned(),
            reason => format!("{}.", text::capitalize(reason)),
        };
        Self {
            id: review.id,
            kind: match approval.kind {
                ApprovalKind::Approval => ItemKind::Approval,
                ApprovalKind::Reconciliation => ItemKind::Unknown,
            },
            url: urls::review(review.id),
            description: approval.summary.clone().unwrap_or_else(step),
            reason: approval.description().unwrap_or_else(reason),
            amount: review.amount.clone(),
            currency: review.currency.clone(),
            references: approval.references.clone(),
            requester: Person::requester_of(&approval),
            created: review.created,
            expires: approval.expires(),
            record: Record::Review(approval.into()),
        }
    }

    /// Describes a proposal, with its amount if that can be known without running it.
    pub async fn of_proposal(viewer: &Viewer, proposal: Proposal) -> Result<Self> {
        let mut payments = viewer
            .proposed_payments(std::slice::from_ref(&proposal))
            .await?;
        Ok(Self::with_payment(proposal, payments.pop().flatten()))
    }

    /// Does what [`Self::of_proposal`] does for many proposals, with the same few reads.
    pub async fn of_proposals(viewer: &Viewer, proposals: Vec<Proposal>) -> Result<Vec<Self>> {
        let payments = viewer.proposed_payments(&proposals).await?;
        let pairs = proposals.into_iter().zip(payments);
        Ok(pairs
            .map(|(proposal, payment)| Self::with_payment(proposal, payment))
            .collect())
    }

    /// Describes a proposal whose payment has been looked for already.
    pub fn with_payment(proposal: Proposal, payment: Option<PaymentDetails>) -> Self {
        let tool = remit_base::text::truncate(&proposal.action.name, 80);
        let mut item = Self {
            id: proposal.id,
            kind: ItemKind::Proposal,
            url: urls::proposal(proposal.id),
            description: format!("Run {tool}"),
            reason: format!("The agent says “{}”", proposal.action.reasoning),
            amount: None,
            currency: None,
            references: short_texts(&proposal.action.parameters),
            requester: Person::proposer_of(&proposal),
            created: proposal.created,
            expires: None,
            record: Record::Proposal(proposal.into()),
        };
        if let Some(payment) = &payment {
            item.describe_as(payment);
        }
        item
    }

    /// Gives a proposal the summary and the amount of the payment that it makes.
    pub fn describe_as(&mut self, payment: &PaymentDetails) {
        if let Some(summary) = &payment.summary {
            self.description.clone_from(summary);
        }
        self.amount.clone_from(&payment.amount);
        self.currency.clone_from(&payment.currency);
    }

    /// Returns whether a term is part of its description, a reference, or its requester's name.
    pub fn mentions(&self, term: &str) -> bool {
        let texts = self.references.iter().chain([&self.description]);
        text::any_mentions(texts, term) || self.requester.mentions(term)
    }

    /// Returns the formatted amount of money, or the empty string.
    pub fn money(&self) -> String {
        text::money(self.amount.as_deref(), self.currency.as_deref())
    }

    /// Returns how many people have approved and how many must, if it takes several.
    pub fn progress(&self) -> Option<(usize, usize)> {
        let Record::Review(approval) = &self.record else {
            return None;
        };
        let needed = approval.approvals_needed();
        (needed > 1).then(|| (approval.approvals_given(), needed))
    }

    /// Returns whether the user could approve, settle or start it now.
    pub async fn is_for(&self, viewer: &Viewer) -> Result<bool> {
        Ok(match &self.record {
            Record::Proposal(proposal) => viewer.is_allowed(&proposal.access(Operation::Update)),
            Record::Review(approval) if !viewer.may_decide(approval) => false,
            Record::Review(_) if self.kind == ItemKind::Unknown => true,
            Record::Review(approval) => viewer.choices(approval).await?.approve.is_ok(),
        })
    }
}

/// Returns those of a proposal's parameters that could be ids. It has no references until it runs.
fn short_texts(parameters: &Map<String, Value>) -> Vec<String> {
    let texts = parameters.values().filter_map(Value::as_str);
    let short = texts.filter(|text| text.len() <= ID_BYTES && !text.contains(' '));
    short.map(str::to_owned).collect()
}
