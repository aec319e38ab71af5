//! The administrator's moves in an incident: pausing, resuming and rerunning.

use rand::Rng;
use rand::distr::weighted::WeightedIndex;
use rand::seq::IndexedRandom;
use remit_engine::{EarlierWrites, RerunOptions};
use remit_journal::{Execution, ExecutionId, Status};

use super::Driver;
use crate::checks::Acknowledgement;
use crate::scenario::{BANK_TOOLS, LISTENER, REVERSER, SERVER};
use crate::world::TreeLog;

impl Driver<'_> {
    /// Pauses all writes, or those to one of the bank's connections.
    pub(super) fn pause(&mut self) {
        let scopes = [None, None, Some(BANK_TOOLS[0]), Some(BANK_TOOLS[1])];
        let connection = *scopes.choose(&mut self.random).unwrap();
        self.operator.pause(connection);
        self.world.note("pause", format_args!("{connection:?}"));
        self.checker.note_pause(connection, self.world.clock.now());
    }

    /// Lifts the oldest pause.
    pub(super) fn resume(&mut self) {
        let connection = self.checker.end_oldest_pause(self.world.clock.now());
        self.operator.resume(connection);
        self.world.note("resume", format_args!("{connection:?}"));
    }

    /// Reruns an execution of one of the latest call trees, whatever has become of it. A single
    /// payment is sometimes rerun so that it is made again.
    pub(super) fn rerun(&mut self) {
        let candidates = self.recent_executions();
        let weight = |(_, execution): &(usize, Execution)| match execution.status() {
            _ if self.has_started_failed_work(execution) => 12,
            Status::Failed | Status::Cancelled => 3,
            _ => 1,
        };
        let weights: Vec<u32> = candidates.iter().map(weight).collect();
        let Ok(choice) = WeightedIndex::new(weights) else {
            return;
        };
        let (number, execution) = &candidates[self.random.sample(choice)];
        let action = execution.frame_start().action.as_str();
        let mut earlier_writes = EarlierWrites::Skip;
        if BANK_TOOLS.contains(&action) && self.random.random_bool(0.3) {
            earlier_writes = EarlierWrites::Repeat;
            let input = self
                .operator
                .payload(execution, &execution.frame_start().input);
            self.checker.allow_repeat(&input);
        }
        self.begin_rerun(*number, execution.id(), earlier_writes);
    }

    /// Reruns the execution whose payout has failed, or one that called or started that.
    pub(super) fn rerun_after_a_failure(&mut self) {
        let Some((payer, _)) = self.random_failed_payout().and_then(|payout| payout.step) else {
            return self.send_request();
        };
        let Ok(Some(payer)) = self.operator.execution(payer) else {
            return;
        };
        let mut path = payer.call_path();
        path.retain(|frame| frame.action != SERVER);
        if self.random.random() {
            path.truncate(1);
        }
        let id = path.choose(&mut self.random).unwrap().id;
        let is_its_tree = |tree: &TreeLog| tree.root == id.root();
        let number = self.world.state().log.trees.iter().position(is_its_tree);
        self.begin_rerun(number.unwrap(), id, EarlierWrites::Skip);
    }

    /// `number` is that of the execution's call tree, for the story.
    fn begin_rerun(&mut self, number: usize, id: ExecutionId, earlier_writes: EarlierWrites) {
        let event = match earlier_writes {
            EarlierWrites::Skip => "rerun",
            EarlierWrites::Repeat => "rerun that repeats",
        };
        let caller = self.operator.caller();
        self.begin(
            event,
            &format!("tree {number} frame {}", id.frame()),
            async move |engine| {
                let options = RerunOptions {
                    earlier_writes,
                    idempotency_key: None,
                    basis: None,
                };
                let answer = engine.rerun(&caller, id, options).await.ok()?;
                Some(Acknowledgement::Execution(answer))
            },
        );
    }

    fn has_started_failed_work(&self, execution: &Execution) -> bool {
        execution.started_within().into_iter().any(|id| {
            let started = self.operator.execution(id).ok().flatten();
            started.is_some_and(|started| started.status() == Status::Failed)
        })
    }

    /// Returns the executions that could be rerun, each with the number of its call tree.
    fn recent_executions(&self) -> Vec<(usize, Execution)> {
        let ended: Vec<_> = {
            let trees = &self.world.state().log.trees;
            let ended = trees
                .iter()
                .enumerate()
                .filter(|(_, tree)| tree.ended.is_some());
            ended
                .rev()
                .take(6)
                .map(|(number, tree)| (number, tree.root))
                .collect()
        };
        let mut executions = Vec::new();
        for (number, root) in ended {
            // A tree that cannot be read is for the checks to report.
            let Ok(Some(root)) = self.operator.execution(root) else {
                continue;
            };
            let mut nested = self.operator.with_nested_calls(root);
            nested.retain(|each| {
                let action = each.frame_start().action.as_str();
                each.check_rerunnable().is_ok() && ![LISTENER, REVERSER].contains(&action)
            });
            executions.extend(nested.into_iter().map(|execution| (number, execution)));
        }
        executions
    }
}
