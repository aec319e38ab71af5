//! The definitions that a run applies.

use std::time::Duration;

use rand::rngs::StdRng;
use remit_base::Time;
use serde_json::{Map, Value, json};

use super::rule::allow_everything;
use super::{
    AGENT, APPROVAL_RULES, BANK_TOOLS, CLIENTS, Context, FUNDING_TOOL, LISTENER, MANAGER, Owner,
    Planner, REVERSER, Rule, SCHEDULED_TOOL, SCRIPTED_TOOLS, SERVER, Scenario,
};
use crate::host::BEGINNING;

/// The dollars that the cash account begins with. It may not go below zero.
pub const FUNDS: i64 = 400;

const SCRIPT: &str = include_str!("follow_plan.js");
const REVERSING_SCRIPT: &str = "export default ({ data }, remit) =>
  data.input.isBooked && remit.ledger.void(`${data.providerId}-booked`)";

/// A schedule whose times within a run are few, so that the run can come to rest.
pub struct Schedule {
    /// Its times, earliest first.
    pub times: Vec<Time>,
    definition: Value,
}

impl Schedule {
    /// Returns a cron schedule and a one-off, which share no time.
    pub(super) fn random_set(random: &mut StdRng, planner: &mut Planner) -> Vec<Self> {
        let after = |seconds| BEGINNING + Duration::from_secs(seconds);
        let cron_times = [1, 2, 3, 5, 8].map(|minutes| after(minutes * 60));
        let once = after(90);
        let mut with_plans = |mut definition: Value, times: &[Time]| {
            let mut plans = Map::new();
            for time in times {
                let plan = planner.input(random, &Context::scheduled());
                plans.insert(time.timestamp_millis().to_string(), plan);
            }
            definition["input"] = json!({"byTime": plans});
            Self {
                times: times.to_vec(),
                definition,
            }
        };
        vec![
            with_plans(json!({"cron": "1,2,3,5,8 0 2 1 *"}), &cron_times),
            with_plans(json!({"at": once}), &[once]),
        ]
    }
}

impl Scenario {
    /// Returns the definition of a client or an action, with this rule's policies.
    pub fn definition(&self, layer: &'static str, rule: Rule) -> Value {
        let callees = [&SCRIPTED_TOOLS[..], &BANK_TOOLS, &[AGENT]].concat();
        let mut definition = match layer {
            AGENT => self.agent(),
            SERVER => json!({
                "kind": "McpServer", "name": layer, "tools": callees, "requireIntent": false,
            }),
            REVERSER => json!({
                "kind": "Tool",
                "name": layer,
                "script": REVERSING_SCRIPT,
                "triggers": [{"event": "remit.payment.failed"}],
            }),
            _ if CLIENTS.contains(&layer) => json!({"kind": "Client", "principal": layer}),
            _ if BANK_TOOLS.contains(&layer) => {
                json!({"kind": "Tool", "name": layer, "operation": format!("{layer}.pay")})
            }
            _ => json!({"kind": "Tool", "name": layer, "tools": callees, "script": SCRIPT}),
        };
        definition["policies"] = rule.policies();
        definition["budgets"] = self.budgets_of(Owner::Layer(layer));
        if layer == SCHEDULED_TOOL {
            let schedules = self.schedules.iter();
            definition["schedules"] = schedules.map(|each| each.definition.clone()).collect();
        }
        definition
    }

    /// Returns every definition that a run begins with.
    pub fn first_definitions(&self) -> Vec<Value> {
        let mut definitions = fixtures();
        for provider in self.providers {
            let mut connection = provider.definition(&self.upstream_url);
            connection["budgets"] = self.budgets_of(Owner::Connection(provider.connection));
            definitions.push(connection);
        }
        for layer in super::layers() {
            definitions.push(self.definition(layer, self.current_rule(layer)));
        }
        definitions
    }

    fn budgets_of(&self, owner: Owner) -> Value {
        let own = self.budgets.iter().filter(|budget| budget.owner == owner);
        own.map(|budget| budget.definition()).collect()
    }

    /// The agent starts one of its tools, and calls the others.
    fn agent(&self) -> Value {
        let [first, second, third] = SCRIPTED_TOOLS;
        let [bank, keyed] = BANK_TOOLS;
        json!({
            "kind": "Agent",
            "name": AGENT,
            "instructions": "Follow the plan.",
            "model": {
                "location": "LOCAL", "api": "openai", "url": self.upstream_url, "name": "mock",
            },
            "tools": [first, second, {"name": third, "mode": "START"}, bank, keyed],
            "sessions": true,
            "memory": "SHARED",
        })
    }
}

/// Returns the accounts, the tool that funds them, and the approvers.
fn fixtures() -> Vec<Value> {
    let account = |code, side| json!({"kind": "Account", "code": code, "normalBalance": side});
    let funding = json!({
        "currency": "USD",
        "entries": [
            {"account": "cash", "direction": "DEBIT", "amount": FUNDS},
            {"account": "capital", "direction": "CREDIT", "amount": FUNDS},
        ],
    });
    let approver = |principal: &str, assertion: &str| {
        let mut policy = allow_everything();
        policy["resources"] = json!(["actions.Approval"]);
        policy["actions"] = json!(["UPDATE"]);
        policy["assertions"] = json!({"own": assertion});
        json!({"kind": "Client", "principal": principal, "policies": [policy]})
    };
    let [lead, finance] = APPROVAL_RULES;
    vec![
        account("cash", "DEBIT"),
        account("paid", "DEBIT"),
        account("capital", "CREDIT"),
        approver(lead, &format!("context.document.policy != '{finance}'")),
        approver(finance, &format!("context.document.policy == '{finance}'")),
        approver(MANAGER, "true"),
        json!({
            "kind": "Tool",
            "name": FUNDING_TOOL,
            "script": format!("export default (_, remit) => remit.ledger.post({funding})"),
            "policies": [allow_everything()],
        }),
    ]
}

/// Returns the tool that each posting triggers.
pub fn listener() -> Value {
    json!({
        "kind": "Tool",
        "name": LISTENER,
        "script": "export default () => 1",
        "triggers": [{"event": "transaction.posted"}],
        "policies": [allow_everything()],
    })
}
