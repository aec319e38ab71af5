//! The bank's own books, which say what really became of each payout, and the webhooks by which it
//! tells of each change.

use aws_lc_rs::hmac;
use rand::Rng;
use rand::seq::IndexedRandom;
use remit_base::Time;
use remit_journal::StepReference;
use serde_json::{Value, json};

use super::World;
use crate::scenario::{EventTimes, Provider, Tag, WEBHOOK_SECRET};

/// How a payout stands at the bank.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PayoutStatus {
    Pending,
    /// The bank will not say yet. The operation's `unknownWhen` holds for this.
    UnderReview,
    Paid,
    /// It was never paid, or it has come back. Nothing follows this.
    Failed,
}

/// The courses that a payout can take, with their weights.
const COURSES: [(&[PayoutStatus], u32); 9] = {
    use PayoutStatus::{Failed, Paid, Pending, UnderReview};
    [
        (&[Paid], 6),
        (&[Paid, Failed], 4),
        (&[Failed], 1),
        (&[Pending], 1),
        (&[Pending, Paid], 4),
        (&[Pending, Failed], 4),
        (&[Pending, Paid, Failed], 4),
        (&[Pending, UnderReview, Paid], 1),
        (&[Pending, UnderReview, Paid, Failed], 1),
    ]
};

/// One entry in the books.
#[derive(Clone)]
pub struct Payout {
    pub id: String,
    pub provider: Provider,
    pub tag: Tag,
    /// The step that the table had as dispatched when the request came.
    pub step: Option<StepReference>,
    pub(super) idempotency_key: Option<String>,
    /// Each status that it has had or will have.
    course: &'static [PayoutStatus],
    /// When it took each of those that it has had.
    changed: Vec<Time>,
}

/// An event that the bank delivers until it gets a 2xx.
#[derive(Clone)]
pub struct Webhook {
    pub id: String,
    pub connection: &'static str,
    /// The step of the payout that it tells of.
    pub step: Option<StepReference>,
    pub body: String,
}

impl Payout {
    /// Returns how it stands now.
    pub fn status(&self) -> PayoutStatus {
        self.course[self.changed.len() - 1]
    }

    /// Returns whether its status has yet to change.
    pub fn is_under_way(&self) -> bool {
        self.changed.len() < self.course.len()
    }

    /// Returns when it failed, if it has.
    pub fn failed_at(&self) -> Option<Time> {
        let changed = self.changed.last().copied();
        changed.filter(|_| self.status() == PayoutStatus::Failed)
    }

    /// Returns the object by which the bank shows it now.
    pub fn object(&self) -> Value {
        self.object_with(self.status())
    }

    /// Returns the object that the bank showed when it made the payout.
    pub(super) fn first_object(&self) -> Value {
        self.object_with(self.course[0])
    }

    fn object_with(&self, status: PayoutStatus) -> Value {
        json!({"id": self.id, "tag": self.tag.to_string(), "status": format!("{status:?}")})
    }

    fn webhook(&self, at: Time) -> Webhook {
        let id = format!("{}-{:?}", self.id, self.status());
        let mut body = json!({"id": id, "payout": self.object()});
        match self.provider.event_times {
            EventTimes::Exact => body["created"] = json!(at),
            EventTimes::WholeSeconds => body["created"] = json!(at.timestamp()),
            EventTimes::Unreadable => body["created"] = json!("just now"),
            EventTimes::Missing => {}
        }
        Webhook {
            id,
            connection: self.provider.connection,
            step: self.step,
            body: body.to_string(),
        }
    }
}

impl Webhook {
    /// Returns the `Stripe-Signature` of a delivery. The bank signs each one anew.
    pub fn signature(&self, now: Time) -> String {
        let key = hmac::Key::new(hmac::HMAC_SHA256, WEBHOOK_SECRET.as_bytes());
        let time = now.timestamp();
        let tag = hmac::sign(&key, format!("{time}.{}", self.body).as_bytes());
        let digits = tag.as_ref().iter().map(|byte| format!("{byte:02x}"));
        format!("t={time},v1={}", String::from_iter(digits))
    }
}

impl World {
    /// Enters a new payout in the books, and returns it.
    pub(super) fn make_payout(
        &self,
        provider: Provider,
        tag: Tag,
        idempotency_key: Option<String>,
    ) -> Payout {
        let mut state = self.state();
        let number = state.payouts.len();
        let id = format!("po_{number}");
        let invocation_began = state.invocation_began;
        let chosen = COURSES.choose_weighted(&mut state.random, |(_, weight)| *weight);
        let payout = Payout {
            id: id.clone(),
            provider,
            tag,
            step: state.log.step_that_pays(tag, invocation_began),
            idempotency_key,
            course: chosen.unwrap().0,
            changed: Vec::new(),
        };
        state.payouts.push(payout);
        drop(state);

        self.add_effect(tag, super::EffectKind::Paid, id, invocation_began);
        self.advance_payout(number);
        self.state().payouts[number].clone()
    }

    /// Gives a payout its next status, and queues the webhook that tells of it, sometimes twice.
    pub fn advance_payout(&self, number: usize) {
        let now = self.clock.now();
        let mut state = self.state();
        state.payouts[number].changed.push(now);
        let webhook = state.payouts[number].webhook(now);
        self.note("payout changes", &webhook.id);
        if state.random.random_bool(0.2) {
            state.webhooks.push(webhook.clone());
        }
        state.webhooks.push(webhook);
    }

    /// Takes note that one delivery of a webhook has got a 2xx.
    pub fn acknowledge_webhook(&self, id: &str) {
        let mut state = self.state();
        let Some(index) = state.webhooks.iter().position(|each| each.id == id) else {
            return;
        };
        let webhook = state.webhooks.remove(index);
        let is_answered = |step| state.log.step(step).is_some_and(|step| step.was_made);
        if !webhook.step.is_some_and(is_answered) {
            self.note("webhook before the reply", id);
        }
        let mut earlier = state.webhooks[..index].iter();
        if earlier.any(|other| other.step == webhook.step) {
            self.note("webhook out of order", id);
        }
    }
}
