//! Random definitions and plans, with a model of what they allow that owes nothing to the engine's.

mod budget;
mod definitions;
mod plan;
mod provider;
mod rule;

use std::collections::BTreeMap;

pub use budget::{Budget, Owner, Terms};
pub use definitions::{FUNDS, Schedule, listener};
pub use plan::{Context, Payment, Planner, Purpose, Tag, input_number, posting_tag, step_tag};
pub use provider::{EventTimes, Provider, WEBHOOK_SECRET};
use rand::Rng;
use rand::rngs::StdRng;
use remit_base::Time;
pub use rule::Rule;

/// The callers.
pub const CLIENTS: [&str; 2] = ["ann", "bob"];
/// Who reruns, pauses and resumes.
pub const ADMINISTRATOR: &str = "admin";
/// The approval rules that each layer has. Each is also the name of a client who may decide that
/// rule alone.
pub const APPROVAL_RULES: [&str; 2] = ["lead", "finance"];
/// The client who may decide every rule.
pub const MANAGER: &str = "manager";
/// The tools whose script follows the plan in its input.
pub const SCRIPTED_TOOLS: [&str; 3] = ["t0", "t1", "t2"];
/// The tools that make one payment, through the connection of the same name. Only `keyed` sends an
/// idempotency key.
pub const BANK_TOOLS: [&str; 2] = ["bank", "keyed"];
/// The agent, whose model follows the plan in its message.
pub const AGENT: &str = "clerk";
/// The MCP server.
pub const SERVER: &str = "desk";
/// The tool that has schedules, and a plan for each of their times.
pub const SCHEDULED_TOOL: &str = "payroll";
/// The tool that each posting triggers.
pub const LISTENER: &str = "listener";
/// The tool that each late failure triggers. It voids the posting that booked the payout.
pub const REVERSER: &str = "reverser";
/// The tool that puts `FUNDS` into the cash account.
pub const FUNDING_TOOL: &str = "fund";

/// Returns the name of each client and action whose policies vary.
pub fn layers() -> Vec<&'static str> {
    let others = [AGENT, SERVER, SCHEDULED_TOOL, REVERSER];
    [&SCRIPTED_TOOLS[..], &BANK_TOOLS, &others, &CLIENTS].concat()
}

/// What a run spends its moves on.
#[derive(Clone, Copy, PartialEq)]
pub enum Focus {
    Everything,
    /// Simple plans under mild policies, so that payouts get to fail and to be paid again.
    Payouts,
}

/// What one run is set up with, and what has been asked of it so far.
pub struct Scenario {
    /// The URL of the bank and of the model.
    pub upstream_url: String,
    pub has_listener: bool,
    pub focus: Focus,
    /// The connections, in the order of `BANK_TOOLS`.
    pub providers: [Provider; 2],
    pub budgets: Vec<Budget>,
    /// The schedules of `SCHEDULED_TOOL`. Some runs have none.
    pub schedules: Vec<Schedule>,
    /// By layer, each rule that it has had, with the time from which that held.
    pub rules: BTreeMap<&'static str, Vec<(Time, Rule)>>,
    pub planner: Planner,
}

impl Scenario {
    /// Returns a random scenario, whose first rules hold from `now`.
    pub fn random(random: &mut StdRng, focus: Focus, upstream_url: String, now: Time) -> Self {
        let mut rules = BTreeMap::new();
        for layer in layers() {
            rules.insert(layer, vec![(now, Rule::random(random, focus))]);
        }
        let mut planner = Planner::new(focus);
        let schedules = if focus == Focus::Everything && random.random_bool(0.5) {
            Schedule::random_set(random, &mut planner)
        } else {
            Vec::new()
        };
        Self {
            upstream_url,
            has_listener: random.random(),
            focus,
            providers: BANK_TOOLS.map(|connection| Provider::random(random, connection)),
            budgets: Budget::random_set(random),
            schedules,
            rules,
            planner,
        }
    }

    /// Returns the rule that a layer has now.
    pub fn current_rule(&self, layer: &str) -> Rule {
        let (_, rule) = self.rules[layer].last().unwrap();
        *rule
    }

    /// Returns the rules that a layer had at some time from `from` to `to`.
    pub fn rules_between(&self, layer: &str, from: Time, to: Time) -> impl Iterator<Item = Rule> {
        let history = &self.rules[layer];
        let count_by = |time| history.partition_point(|(since, _)| *since <= time);
        let held = &history[count_by(from).saturating_sub(1)..count_by(to)];
        held.iter().map(|(_, rule)| *rule)
    }
}
