//! The bank's moves: a payout goes on to its next status, or a webhook is delivered. Webhooks come
//! in any order and at any time, and stay with the bank until one gets a 2xx.

use axum::http::HeaderMap;
use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use remit_connections::webhook::Delivery;

use super::Driver;
use crate::checks::Acknowledgement;
use crate::world::{Payout, Webhook};

impl Driver<'_> {
    /// Moves one payout on, or delivers one webhook, if there is any.
    pub(super) fn move_at_the_bank(&mut self) {
        let webhooks = self.world.state().webhooks.clone();
        let under_way = self.payouts_under_way();
        let choice = self
            .random
            .random_range(0..=webhooks.len() + 2 * under_way.len());
        if let Some(webhook) = webhooks.get(choice) {
            self.deliver_webhook(webhook.clone());
        } else if let Some(number) = under_way.choose(&mut self.random) {
            self.world.advance_payout(*number);
        }
    }

    /// Has the bank do about this share of all that it has left to do, and the engine deal with it.
    pub(super) fn let_the_bank_catch_up(&mut self, share: f64) {
        self.run_until_idle();
        for number in self.payouts_under_way() {
            while self.world.state().payouts[number].is_under_way()
                && self.random.random_bool(share)
            {
                self.world.advance_payout(number);
            }
        }
        let mut webhooks = self.world.state().webhooks.clone();
        webhooks.shuffle(&mut self.random);
        for webhook in webhooks {
            if self.random.random_bool(share) {
                self.deliver_webhook(webhook);
                self.finish_invocations();
            }
        }
        self.run_until_idle();
    }

    /// Picks one of the payouts that have failed, whether or not Remit knows that yet.
    pub(super) fn random_failed_payout(&mut self) -> Option<Payout> {
        let mut payouts = self.world.state().payouts.clone();
        payouts.retain(|payout| payout.failed_at().is_some());
        payouts.choose(&mut self.random).cloned()
    }

    fn payouts_under_way(&self) -> Vec<usize> {
        let payouts = &self.world.state().payouts;
        (0..payouts.len())
            .filter(|&number| payouts[number].is_under_way())
            .collect()
    }

    fn deliver_webhook(&mut self, webhook: Webhook) {
        let signature = webhook.signature(self.world.clock.now());
        let mut headers = HeaderMap::new();
        headers.insert("stripe-signature", signature.parse().unwrap());
        self.begin("webhook", &webhook.id.clone(), async move |engine| {
            let delivery = Delivery {
                headers: &headers,
                body: webhook.body.as_bytes(),
            };
            let receiving = engine.receive_webhook(webhook.connection, delivery, None);
            let receipt = receiving.await.ok()?;
            Some(Acknowledgement::Webhook(webhook.id, receipt))
        });
    }
}
