//! A connection's own policies and budgets, which hold on every route to it.

mod authoring;
mod lasting;
mod moves;
mod oversight;
mod routes;

use crate::harness::*;

/// The time at which the tests begin, so that none crosses midnight.
const NOON: &str = "2031-03-10T12:00:00Z";

/// A cap of 500 USD a day on the bank's payments.
const DAILY: &str = "{name: daily, resources: [external.bank.pay], window: DAY, limit: {USD: 500}}";

/// Returns the key `budgets`, with this one budget.
fn budgets(budget: &str) -> String {
    format!("budgets: [{budget}],")
}

/// Returns the key `policies`, with the policy `large` about payments above an amount.
fn above(amount: u32, effect: &str) -> String {
    format!(
        "policies: [{{name: large, effect: {effect}, actions: [INSERT], \
         resources: [external.bank.pay], assertions: {{a: context.document.amount > {amount}}}}}],"
    )
}

/// Returns the YAML of the server `support`, which offers `pay` and has these further keys.
fn server(more: &str) -> String {
    format!("{{kind: McpServer, name: support, tools: [pay], {more} policies: [{ALL}]}}")
}

/// Starts a server with a bank that has these rules.
async fn bank_with(rules: &str) -> (Remit, Upstream) {
    let mut remit = Remit::start().await;
    remit.travel_to(NOON).await;
    let bank = Upstream::start().await;
    remit.define(&bank.definitions([rules, ""])).await;
    (remit, bank)
}

/// Pays through the API, as the admin.
async fn pay(remit: &Remit, amount: u32) -> Reply {
    remit.run("pay", json!({"amount": amount})).await
}

/// Asserts that a tool can pay exactly this much more.
async fn assert_left(remit: &Remit, tool: &str, left: u32) {
    let too_much = remit.run(tool, json!({"amount": left + 1})).await;
    too_much.assert_error("budget_exceeded", "in layer \"external.");
    remit.run(tool, json!({"amount": left})).await.output();
}
