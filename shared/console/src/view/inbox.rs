//! Loads and displays what waits for a person: approvals, unknown outcomes and proposals.

use remit_base::{Code, Result};
use remit_context::{Proposal, ProposalStatus};
use remit_engine::{SortOrder, Viewer};
use remit_journal::{Approval, ApprovalKind, ReviewStatus};
use remit_repository::{Page, PageRequest};

use crate::view::person::Person;
use crate::view::text;

const PAGE_SIZE: usize = 50;

/// Which of the inbox's items to load.
#[derive(Clone, Copy, PartialEq)]
pub enum InboxFilter {
    /// Only the items that are undecided, with the oldest approval first.
    Pending,
    /// Every item, with the newest approval first.
    All,
}

/// Where each of the inbox's two lists continues. The default is the start of both.
#[derive(Default)]
pub struct InboxCursors {
    pub approvals: Option<String>,
    pub proposals: Option<String>,
}

/// A page of each of the inbox's two lists.
pub struct Inbox {
    /// The steps that need approval, and the writes whose outcome is unknown.
    pub approvals: Page<Approval>,
    pub proposals: Page<Proposal>,
}

impl Inbox {
    /// Loads both lists. A user who may read only one of them gets an empty page for the other.
    pub async fn load(viewer: &Viewer, filter: InboxFilter, cursors: InboxCursors) -> Result<Self> {
        let approvals_request = PageRequest::new(PAGE_SIZE, cursors.approvals)?;
        let proposals_request = PageRequest::new(PAGE_SIZE, cursors.proposals)?;
        let (review_status, proposal_status) = match filter {
            InboxFilter::Pending => (Some(ReviewStatus::Pending), Some(ProposalStatus::Pending)),
            InboxFilter::All => (None, None),
        };
        let order = if filter == InboxFilter::All {
            SortOrder::NewestFirst
        } else {
            SortOrder::OldestFirst
        };
        let results = futures::join!(
            viewer.approvals(review_status, None, order, &approvals_request),
            viewer.proposals(proposal_status, &proposals_request)
        );
        let (approvals, proposals) = match results {
            (Ok(approvals), Err(error)) if error.code == Code::AccessDenied => {
                (approvals, Page::default())
            }
            (Err(error), Ok(proposals)) if error.code == Code::AccessDenied => {
                (Page::default(), proposals)
            }
            (approvals, proposals) => (approvals?, proposals?),
        };
        Ok(Self {
            approvals,
            proposals,
        })
    }
}

/// An approval or an unknown outcome, with the text that summarizes it.
pub struct ReviewSummary {
    pub approval: Approval,
    /// What the step does, in everyday words.
    pub description: String,
    /// The formatted amount of money, or the empty string.
    pub amount: String,
    pub requester: Person,
    /// Whether a write was sent and its outcome is unknown, as opposed to awaiting approval.
    pub is_unknown_outcome: bool,
}

impl ReviewSummary {
    /// Returns whether the approval has several rules, or a rule that asks for several people.
    pub fn needs_several(&self) -> bool {
        let rules = self.approval.rules();
        rules.iter().map(|rule| rule.terms.count).sum::<usize>() > 1
    }
}

impl From<Approval> for ReviewSummary {
    fn from(approval: Approval) -> Self {
        Self {
            description: text::describe_step(&approval.operation, &approval.resource),
            amount: text::money(
                approval.review.amount.as_deref(),
                approval.review.currency.as_deref(),
            ),
            requester: Person::requester_of(&approval),
            is_unknown_outcome: approval.kind == ApprovalKind::Reconciliation,
            approval,
        }
    }
}
