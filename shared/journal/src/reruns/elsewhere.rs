//! A payment that has failed may have been made again by a new request, which is no part of its
//! family. Its references are all that ties the two together.

use futures::future::try_join_all;
use remit_base::{Result, json};
use remit_payments::{Payment, PaymentDetails};

use crate::{ExecutionId, History, Journals};

/// How many of the latest call trees with a reference are looked at.
const TREES_PER_REFERENCE: usize = 20;

impl Journals {
    /// Returns an execution outside a history that has paid the same amount through the same
    /// operation, for all the same references, since the history's first run began.
    pub async fn same_payment_since(
        &self,
        history: &History,
        resource: &str,
        new: &PaymentDetails,
    ) -> Result<Option<ExecutionId>> {
        let searches = new
            .references
            .iter()
            .map(|reference| self.roots_with_reference(reference, TREES_PER_REFERENCE));
        // Such a payment is on each of these lists, so the shortest will do.
        let mut roots = try_join_all(searches)
            .await?
            .into_iter()
            .min_by_key(Vec::len)
            .unwrap_or_default();
        roots.retain(|root| !history.roots.contains(root));
        let trees = try_join_all(roots.into_iter().map(|root| self.payments.of_tree(root))).await?;

        let amount = |details: &PaymentDetails| details.amount.as_deref().and_then(json::decimal);
        let is_same = |other: &Payment| {
            let old = &other.details;
            other.resource == resource
                && other.status.may_be_made()
                && other.at > history.began
                && (amount(old), &old.currency) == (amount(new), &new.currency)
                && new
                    .references
                    .iter()
                    .all(|value| old.references.contains(value))
        };
        Ok(trees
            .into_iter()
            .flatten()
            .find(is_same)
            .map(|other| other.execution))
    }
}
