//! The connections to the bank. They differ from run to run in what Remit can learn through them.

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use super::BANK_TOOLS;

/// The secret with which the bank signs its webhooks.
pub const WEBHOOK_SECRET: &str = "the bank's signing secret";

/// One connection to the bank.
#[derive(Clone, Copy, Debug)]
pub struct Provider {
    /// Its name, which is also that of the tool that pays through it.
    pub connection: &'static str,
    pub event_times: EventTimes,
    has_lookup: bool,
}

/// How a webhook says when its event happened.
#[derive(Clone, Copy, Debug)]
pub enum EventTimes {
    Exact,
    /// Two events of one payout then often have the same time.
    WholeSeconds,
    Unreadable,
    Missing,
}

impl Provider {
    pub(super) fn random(random: &mut StdRng, connection: &'static str) -> Self {
        let event_times = [
            EventTimes::Exact,
            EventTimes::WholeSeconds,
            EventTimes::Unreadable,
            EventTimes::Missing,
        ];
        Self {
            connection,
            event_times: *event_times.choose(random).unwrap(),
            has_lookup: random.random(),
        }
    }

    pub(super) fn definition(self, bank_url: &str) -> Value {
        let name = self.connection;
        let lookup = json!({
            "operation": "list",
            "input": "{'tag': input.tag}",
            "matches": "output.payouts.filter(payout, payout.tag == input.tag)",
        });
        json!({
            "kind": "Connection",
            "name": name,
            "type": "HTTP",
            "url": bank_url,
            "idempotencyHeader": (name == BANK_TOOLS[1]).then_some("Idempotency-Key"),
            "webhook": {
                "verify": "stripe",
                "secret": "${secret:webhook}",
                "event": "'bank.payout'",
                "object": "body.payout",
            },
            "operations": {
                "pay": {
                    "method": "POST",
                    "path": format!("/pay/{name}"),
                    "amount": "input.amount",
                    "currency": "'USD'",
                    "providerId": "output.id",
                    "unknownWhen": "status == 200 && output.status == 'UnderReview'",
                    "failedWhen": "status == 200 && output.status == 'Failed'",
                    "pendingWhen": "output.status == 'Pending'",
                    "lookup": self.has_lookup.then_some(lookup),
                },
                "list": {"method": "POST", "path": format!("/list/{name}"), "readOnly": true},
                "look": {"method": "POST", "path": "/look", "readOnly": true},
            },
        })
    }
}
