//! The web console, read and used over HTTP as a browser does.

mod access;
mod budgets;
mod clients;
mod executions;
mod forms;
mod inbox;
mod overview;
mod pages;
mod payments;
mod reruns;
mod reviews;

use crate::harness::*;

const DAY: i64 = 24 * 3600;

/// Payments above 100 need a manager, and those above 10,000 are refused.
const RULES: &str = "{name: manager, description: Large payments need a manager.,
      effect: REQUIRE_APPROVAL, actions: [INSERT], resources: [external.bank.pay],
      assertions: {large: 'context.document.amount > 100'}},
    {name: ceiling, effect: DENY, actions: [INSERT], resources: [external.bank.pay],
      assertions: {huge: 'context.document.amount > 10000'}}";

/// A bank, and a client `teller` who pays through it under [`RULES`].
struct Office {
    remit: Remit,
    bank: Upstream,
    teller: String,
}

impl Office {
    async fn open() -> Self {
        Self::with_budgets("").await
    }

    /// Opens an office at noon, whose connection has these budgets.
    async fn with_budgets(budgets: &str) -> Self {
        let mut remit = Remit::start().await;
        let noon = (remit.now() + chrono::TimeDelta::days(1)).format("%FT12:00:00Z");
        remit.travel_to(&noon.to_string()).await;
        let bank = Upstream::start().await;
        bank.behave(|sent| {
            let request: Value = serde_json::from_str(&sent.body).unwrap_or_default();
            let order = request["order"].as_str().unwrap_or_default();
            match order {
                "declined" => {
                    Act::Answer(402, json!({"error": {"message": "The card is closed."}}))
                }
                "lost" => Act::Drop,
                _ => Act::Answer(
                    200,
                    json!({"id": format!("Re_{order}"), "state": "shipped"}),
                ),
            }
        });
        connect(&remit, &bank, budgets).await;
        let teller = remit.user("teller", &format!("{ALL}, {RULES}")).await;
        Self {
            remit,
            bank,
            teller,
        }
    }

    /// Asks for a payment as the teller, a second after the last. `money` is such as `12.50 USD`.
    async fn pay(&self, order: &str, money: &str) -> Reply {
        let (amount, currency) = money.split_once(' ').unwrap();
        let input = json!({"order": order, "amount": amount, "currency": currency});
        self.remit.advance(1);
        self.remit.invoke(&self.teller, "pay", input).await
    }

    async fn browser(&self) -> Browser<'_> {
        self.remit.signed_in(&self.remit.admin).await
    }
}

/// Defines the connection `bank` with these budgets, and the tool `pay`.
async fn connect(remit: &Remit, bank: &Upstream, budgets: &str) {
    let definitions = format!(
        r#"{{kind: Connection, name: bank, type: HTTP, url: '{}', budgets: [{budgets}], operations: {{
                 look: {{method: GET, path: /order}},
                 pay: {{method: POST, path: /pay, amount: input.amount, currency: input.currency,
                   references: [input.order], providerId: output.id,
                   summary: "'Refund order ' + input.order"}}}}}}
---
{{kind: Tool, name: pay, operation: bank.pay, policies: [{ALL}]}}"#,
        bank.url
    );
    remit.define(&definitions).await;
}
