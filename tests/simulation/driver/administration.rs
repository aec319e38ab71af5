//! The administrator's moves: changing who may do what, and cancelling.

use std::time::Duration;

use rand::Rng;
use rand::seq::IndexedRandom;

use remit_repository::State;

use super::Driver;
use crate::checks::Acknowledgement;
use crate::scenario::{self, CLIENTS, Rule};

impl Driver<'_> {
    /// Gives a layer new policies, revokes a client, or disables or enables an action.
    pub(super) fn change_authority(&mut self) {
        let layer = *scenario::layers().choose(&mut self.random).unwrap();
        let mut rule = self.scenario.current_rule(layer);
        if rule.is_active && self.random.random_bool(0.6) {
            rule = Rule::random(&mut self.random, self.scenario.focus);
            self.operator
                .apply(vec![self.scenario.definition(layer, rule)]);
            self.world
                .note("new policies", format_args!("{layer} {rule:?}"));
        } else if let Some(client) = CLIENTS.iter().position(|client| *client == layer) {
            rule.is_active = false;
            if self.random.random() {
                self.operator.revoke_client(layer);
            } else {
                self.operator.revoke_token(&self.tokens[client]);
            }
            self.world.note("revoke", layer);
        } else {
            rule.is_active = !rule.is_active;
            let (event, state) = if rule.is_active {
                ("enable", State::Active)
            } else {
                ("disable", State::Disabled)
            };
            self.operator.set_action_state(layer, state);
            self.world.note(event, layer);
        }
        let history = self.scenario.rules.get_mut(layer).unwrap();
        history.push((self.world.clock.now(), rule));
        // After this long, no invocation may still go by the old rule.
        if self.random.random() {
            self.world.clock.advance(Duration::from_secs(6));
        }
    }

    /// Cancels one of the three latest call trees.
    pub(super) fn cancel(&mut self) {
        let trees = self.world.state().log.trees.len();
        if trees == 0 {
            return;
        }
        let number = self.random.random_range(trees.saturating_sub(3)..trees);
        let root = self.world.state().log.trees[number].root;
        let caller = self.operator.caller();
        self.begin("cancel", &format!("tree {number}"), async move |engine| {
            let answer = engine.cancel(&caller, root).await.ok()?;
            Some(Acknowledgement::Execution(answer))
        });
    }
}
