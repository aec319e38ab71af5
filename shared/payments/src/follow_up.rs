//! What remains to be done about an outside payment, and when a worker is to do it.

use std::time::Duration;

use remit_authority::Review;
use remit_base::{Time, limits};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;
use uuid::Uuid;

use crate::{Payment, PaymentStatus};

/// The state of the work that follows a payment. Changing it changes the stored format.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FollowUp {
    /// When a worker is next to look at the payment.
    pub due: Option<Time>,
    /// The lookups that have begun since the status last changed: how many, and when the last did.
    pub lookups: Option<(u32, Time)>,
    /// The webhooks' answers that have been dealt with, for as long as they are kept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub answered: Vec<Uuid>,
    /// The provider's own time of the newest answer that had one.
    pub provider_time: Option<Time>,
    /// When the last lookup that found the payment began.
    pub seen_at: Option<Time>,
    /// The outcome that triggers last heard of, or else the one that the script was given.
    pub announced: Option<PaymentStatus>,
    /// The question to a person, if a later answer has put the payment in doubt.
    pub review: Option<Review>,
    /// The result that a repeat or a rerun is given in place of the step's own.
    pub result: Option<Value>,
    /// Whether another write has taken the `uniqueBy` value that this one gave up.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_lost_unique_value: bool,
}

impl FollowUp {
    /// Everything else is set by a worker that has first noted what was announced.
    pub(crate) fn is_empty(&self) -> bool {
        self.due.is_none() && self.lookups.is_none() && self.announced.is_none()
    }
}

impl Payment {
    /// Returns when the payment is next to be looked up, given that its operation has a `lookup`.
    /// Each wait is twice as long as the one before.
    pub fn next_lookup(&self) -> Option<Time> {
        let is_in_doubt = match self.status {
            PaymentStatus::Unknown => true,
            PaymentStatus::Pending => self.details.provider_id.is_some(),
            _ => false,
        };
        let since = self.history.last().filter(|_| is_in_doubt)?.at;
        let (count, last) = self.follow_up.lookups.unwrap_or((0, since));
        let wait: Duration = limits::FIRST_LOOKUP.saturating_mul(2_u32.saturating_pow(count));
        let next = last + wait.min(limits::LONGEST_LOOKUP_WAIT);
        (next <= since + limits::LOOKUP_TIME).then_some(next)
    }

    /// Notes that a lookup begins now.
    pub fn begin_lookup(&mut self, now: Time) {
        let earlier = self.follow_up.lookups.map_or(0, |(count, _)| count);
        self.follow_up.lookups = Some((earlier.saturating_add(1), now));
    }

    /// Returns the outcome that triggers have yet to hear of, if there is one.
    pub fn news(&self) -> Option<PaymentStatus> {
        let is_outcome = matches!(self.status, PaymentStatus::Settled | PaymentStatus::Failed);
        let announced = self.follow_up.announced?;
        (is_outcome && announced != self.status).then_some(self.status)
    }
}
