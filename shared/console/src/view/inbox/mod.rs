//! Loads and displays what waits for a person: approvals, unknown outcomes and proposals.

mod item;
mod selection;

pub use item::{InboxItem, ItemKind};
use remit_base::{Result, limits};
use remit_context::{Proposal, ProposalStatus};
use remit_engine::{SortOrder, Viewer, unless_denied};
use remit_journal::{Approval, ReviewStatus};
use remit_repository::{Page, PageRequest};
pub use selection::{InboxOrder, Selection};

use crate::view::amounts::Amounts;

/// The most items of each list that the inbox holds at once.
const MOST_WAITING: usize = 10_000;

/// Everything that waits for a person, and that the user may read.
pub struct Waiting {
    /// The steps that need approval, and the writes whose outcome is unknown, oldest first.
    pub approvals: Vec<Approval>,
    pub proposals: Vec<Proposal>,
    /// Whether more may wait than was read.
    pub is_partial: bool,
}

impl Waiting {
    /// Loads all that waits. A user who may read only one of the lists gets nothing of the other.
    pub async fn load(viewer: &Viewer) -> Result<Self> {
        Self::load_up_to(viewer, MOST_WAITING).await
    }

    /// Does what [`Self::load`] does, and stops reading each list at about `most` items.
    pub async fn load_up_to(viewer: &Viewer, most: usize) -> Result<Self> {
        let approvals = read_pages(most, |request| async move {
            let pending = Some(ReviewStatus::Pending);
            viewer
                .approvals(pending, None, SortOrder::OldestFirst, &request)
                .await
        });
        let proposals = read_pages(most, |request| async move {
            viewer
                .proposals(Some(ProposalStatus::Pending), &request)
                .await
        });
        let ((approvals, has_more_approvals), (proposals, has_more_proposals)) =
            futures::try_join!(approvals, proposals)?;
        Ok(Self {
            approvals,
            proposals,
            is_partial: has_more_approvals || has_more_proposals,
        })
    }

    /// Turns what waits into the rows of a list.
    pub async fn into_items(self, viewer: &Viewer) -> Result<Vec<InboxItem>> {
        let mut items = InboxItem::of_proposals(viewer, self.proposals).await?;
        items.extend(self.approvals.into_iter().map(InboxItem::of_approval));
        Ok(items)
    }
}

/// Reads a list from its start, and returns its items with whether it goes on.
async fn read_pages<T, Reading>(
    most: usize,
    read: impl Fn(PageRequest) -> Reading,
) -> Result<(Vec<T>, bool)>
where
    Reading: Future<Output = Result<Page<T>>>,
{
    let size = most.min(limits::PAGE_NODES);
    let mut items = Vec::new();
    let mut after = None;
    for _ in 0..most / size {
        let page = unless_denied(read(PageRequest::new(size, after)?).await)?;
        items.extend(page.nodes.into_iter().map(|(_, item)| item));
        if !page.has_next {
            return Ok((items, false));
        }
        after = page.end;
    }
    Ok((items, true))
}

/// Returns what the items of each kind come to, without the kinds that have none.
pub fn totals_by_kind(items: &[InboxItem]) -> Vec<(ItemKind, Amounts)> {
    let mut totals = Vec::new();
    for kind in ItemKind::ALL {
        let mut amounts = Amounts::default();
        for item in items.iter().filter(|item| item.kind == *kind) {
            amounts.add(item.amount.as_deref(), item.currency.as_deref(), 1);
        }
        if amounts.count > 0 {
            totals.push((*kind, amounts));
        }
    }
    totals
}
