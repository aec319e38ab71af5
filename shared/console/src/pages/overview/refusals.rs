//! The payments that were asked for and not made.

use futures::future::try_join_all;
use remit_base::Result;
use remit_engine::Viewer;
use remit_payments::{PaymentFilter, PaymentStatus};

use super::Period;
use crate::view::amounts::SystemTotals;
use crate::view::payment::PaymentView;

const LATEST_SHOWN: usize = 5;

/// Each way of not being made, with the words for it.
const KINDS: [(PaymentStatus, &str); 3] = [
    (PaymentStatus::Denied, "refused by a policy or a budget"),
    (PaymentStatus::Rejected, "rejected, expired or cancelled"),
    (
        PaymentStatus::Failed,
        "failed at the provider or the ledger",
    ),
];

/// What was refused in a period.
pub struct Refusals {
    pub groups: Vec<RefusalGroup>,
    /// The last few that a policy or a budget refused.
    pub latest: Vec<PaymentView>,
}

/// The payments that have one status.
pub struct RefusalGroup {
    pub label: &'static str,
    pub count: usize,
    pub totals: SystemTotals,
    /// Whether there are more than were added up.
    pub is_partial: bool,
    pub url: String,
}

impl Refusals {
    /// Adds up a period's refusals.
    pub async fn load(viewer: &Viewer, period: Period) -> Result<Self> {
        let filters = KINDS.map(|(status, _)| PaymentFilter {
            status: Some(status),
            from: Some(period.start),
            ..PaymentFilter::default()
        });
        let found =
            try_join_all(filters.iter().map(|filter| viewer.gather_payments(filter))).await?;

        let mut groups = Vec::new();
        let mut latest = Vec::new();
        for ((status, label), gathered) in KINDS.into_iter().zip(found) {
            if gathered.payments.is_empty() {
                continue;
            }
            groups.push(RefusalGroup {
                label,
                count: gathered.payments.len(),
                totals: SystemTotals::of_payments(&gathered.payments),
                is_partial: gathered.is_partial,
                url: period.url("/console/payments", &[("status", status.as_str())]),
            });
            if status == PaymentStatus::Denied {
                let newest = gathered.payments.into_iter().take(LATEST_SHOWN);
                latest.extend(newest.map(PaymentView::from));
            }
        }
        Ok(Self { groups, latest })
    }
}
