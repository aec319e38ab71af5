//! Which of the waiting items a person has asked to see, and in what order.

use std::cmp::Ordering;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use remit_base::{Result, keyword_enum};
use remit_engine::Viewer;

use super::{InboxItem, ItemKind, Waiting};
use crate::view::amounts::largest_first;

/// Telling whether an approval is the user's to give takes its journal.
const JOURNALS_AT_ONCE: usize = 32;

keyword_enum! {
    /// The orders in which the inbox can be listed.
    pub enum InboxOrder {
        Oldest = "oldest",
        Newest = "newest",
        Expiry = "expiry",
        Largest = "largest",
    }
}

/// The inbox's filters and its order.
pub struct Selection {
    pub kind: Option<ItemKind>,
    pub currency: Option<String>,
    /// A part of an item's description, of one of its references, or of its requester's name.
    pub search: Option<String>,
    /// Whether to keep only what the user could decide.
    pub is_own_only: bool,
    pub order: InboxOrder,
}

impl Selection {
    /// Returns the items that pass the filters, in order.
    pub async fn apply(&self, viewer: &Viewer, items: Vec<InboxItem>) -> Result<Vec<InboxItem>> {
        let items = self.arrange(items);
        if self.is_own_only {
            return decidable(viewer, items).try_collect().await;
        }
        Ok(items)
    }

    /// Returns the first item after `current` that the user could decide. It goes round to the start
    /// of the list, so that what they have skipped comes last.
    pub async fn next_after(
        &self,
        viewer: &Viewer,
        current: &InboxItem,
    ) -> Result<Option<InboxItem>> {
        let mut items = self.arrange(Waiting::load(viewer).await?.into_items(viewer).await?);
        items.retain(|item| item.id != current.id);
        let skipped = items.partition_point(|item| self.compare(item, current).is_lt());
        items.rotate_left(skipped);
        decidable(viewer, items).try_next().await
    }

    fn arrange(&self, mut items: Vec<InboxItem>) -> Vec<InboxItem> {
        items.retain(|item| self.accepts(item));
        items.sort_by(|left, right| self.compare(left, right));
        items
    }

    fn accepts(&self, item: &InboxItem) -> bool {
        self.kind.is_none_or(|kind| kind == item.kind)
            && (self.currency.is_none() || self.currency == item.currency)
            && self
                .search
                .as_deref()
                .is_none_or(|term| item.mentions(term))
    }

    /// Orders two items. An unknown outcome comes first in every order, since money may have moved
    /// and work is held.
    pub fn compare(&self, left: &InboxItem, right: &InboxItem) -> Ordering {
        let urgency = |item: &InboxItem| item.kind != ItemKind::Unknown;
        let expiry = |item: &InboxItem| (item.expires.is_none(), item.expires);
        let chosen = match self.order {
            InboxOrder::Oldest => Ordering::Equal,
            InboxOrder::Newest => right.created.cmp(&left.created),
            InboxOrder::Expiry => expiry(left).cmp(&expiry(right)),
            InboxOrder::Largest => largest_first(left.amount.as_deref(), right.amount.as_deref()),
        };
        let by_age = (left.created, left.id).cmp(&(right.created, right.id));
        urgency(left).cmp(&urgency(right)).then(chosen).then(by_age)
    }
}

/// Yields, in order, the items that the user could decide.
fn decidable(viewer: &Viewer, items: Vec<InboxItem>) -> BoxStream<'_, Result<InboxItem>> {
    let check = move |item: InboxItem| async move {
        let is_theirs = item.is_for(viewer).await;
        is_theirs
            .map(|is_theirs| is_theirs.then_some(item))
            .transpose()
    };
    let checks = stream::iter(items).map(check).buffered(JOURNALS_AT_ONCE);
    checks.filter_map(std::future::ready).boxed()
}
