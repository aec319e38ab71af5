//! The bank's API. It may decline, ask for a later try, answer late, and fail or hang up before or
//! after it has paid. It pays once for one idempotency key, and every time for a request that has
//! none.

use rand::Rng;
use serde_json::{Value, json};

use super::{Payout, World};
use crate::host::{HttpRequest, HttpResponse};
use crate::scenario::{Provider, Tag};

impl World {
    pub(super) fn answer_as_bank(&self, provider: Provider, request: &HttpRequest) -> HttpResponse {
        let response = match self.roll_for_fault() {
            Some(0..10) => return HttpResponse::status(402),
            Some(10..18) => return HttpResponse::status(503),
            Some(18..23) => return self.throttle(1),
            Some(23..27) => return self.throttle(30),
            Some(27..33) => HttpResponse::status(500),
            Some(33..37) => HttpResponse::status(409),
            Some(37..43) => HttpResponse::hang_up(),
            // A connection waits for 10 seconds.
            Some(43..49) => HttpResponse::status(200).after_seconds(7),
            Some(49..53) => HttpResponse::status(200).after_seconds(40),
            _ => HttpResponse::status(200),
        };
        let key = &request.idempotency_key;
        let has_same_key = |payout: &&Payout| key.is_some() && payout.idempotency_key == *key;
        let earlier = self.state().payouts.iter().find(has_same_key).cloned();
        let body = match earlier {
            // Some providers repeat their first reply, and others say how things stand now.
            Some(payout) if self.roll_for_fault().is_some_and(|roll| roll < 50) => payout.object(),
            Some(payout) => payout.first_object(),
            None => {
                let payout = self.make_payout(provider, tag_of(request), key.clone());
                payout.object()
            }
        };
        match response.status {
            Some(200) => HttpResponse { body, ..response },
            _ => response,
        }
    }

    /// Lists the payouts with a tag. A slow answer is out of date when it arrives.
    pub(super) fn list_payouts(&self, provider: Provider, request: &HttpRequest) -> HttpResponse {
        let is_wanted = |payout: &&Payout| {
            payout.provider.connection == provider.connection && payout.tag == tag_of(request)
        };
        let payouts: Value = {
            let payouts = &self.state().payouts;
            payouts
                .iter()
                .filter(is_wanted)
                .map(Payout::object)
                .collect()
        };
        let list = HttpResponse {
            body: json!({"payouts": payouts}),
            ..HttpResponse::status(200)
        };
        // Webhooks and people settle every payment, so lookups may fail even when it is calm.
        let roll = self.state().random.random_range(0..100);
        let (event, response) = match roll {
            0..10 => ("lookup fails", HttpResponse::status(503)),
            10..15 => ("lookup fails", HttpResponse::status(429)),
            15..20 => ("lookup fails", HttpResponse::hang_up()),
            20..28 => ("lookup", list.after_seconds(7)),
            _ => ("lookup", list),
        };
        self.note(event, tag_of(request));
        response
    }

    /// Says whether a payment is still wanted.
    pub(super) fn answer_as_order_book(&self, request: &HttpRequest) -> HttpResponse {
        match self.roll_for_fault() {
            Some(0..10) => HttpResponse::status(503),
            Some(10..15) => self.throttle(1),
            _ => {
                let is_withdrawn = self.state().withdrawn.contains_key(&tag_of(request));
                HttpResponse {
                    body: json!({"isOpen": !is_withdrawn}),
                    ..HttpResponse::status(200)
                }
            }
        }
    }

    fn throttle(&self, seconds: u64) -> HttpResponse {
        self.note("bank throttles", seconds);
        HttpResponse {
            retry_after_seconds: Some(seconds),
            ..HttpResponse::status(429)
        }
    }
}

fn tag_of(request: &HttpRequest) -> Tag {
    request.body["tag"].as_str().unwrap().parse().unwrap()
}
