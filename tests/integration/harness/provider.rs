//! A payment provider that keeps books, lists its payouts, and reports on them by webhook.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use super::{ALL, Act, Remit, Reply, Sent, Upstream, Value, WEBHOOK, WEBHOOK_SECRET, json};

/// The number of webhook events so far, which gives each an id of its own.
static EVENTS: AtomicU64 = AtomicU64::new(0);

/// The keys with which the operation `psp.pay` follows its writes.
pub const FOLLOWED: &str = "providerId: output.id, failedWhen: \"output.status == 'failed'\", \
    pendingWhen: \"output.status == 'pending'\", resultFields: {id: Its id, status: Its status},";
/// The key with which `psp.pay` finds a write again.
pub const LOOKUP: &str = "lookup: {operation: list, input: \"{'to': input.to}\", \
    matches: 'output.data.filter(p, p.to == input.to && p.amount == input.amount)'},";

/// What the provider does with a request to pay.
#[derive(Clone, Copy)]
pub enum Paying {
    /// It makes a payout with this status, and answers with it.
    Answers(&'static str),
    /// It makes a payout with this status, and hangs up.
    HangsUpAfter(&'static str),
    /// It hangs up, and makes no payout.
    HangsUpBefore,
}

/// The provider behind the connection `psp`.
#[derive(Clone)]
pub struct Provider {
    pub upstream: Upstream,
    payouts: Arc<Mutex<Vec<Value>>>,
}

impl Provider {
    /// Has the provider deal with each request to pay in this way from now on.
    pub fn will(&self, paying: Paying) {
        let provider = self.clone();
        self.upstream
            .behave(move |sent| provider.answer(sent, paying));
    }

    /// Deals with one request.
    pub fn answer(&self, sent: &Sent, paying: Paying) -> Act {
        if sent.line.starts_with("GET") {
            return Act::Answer(200, json!({"data": *self.payouts()}));
        }
        let request = serde_json::from_str(&sent.body).unwrap();
        match paying {
            Paying::Answers(status) => Act::Answer(200, self.add(request, status)),
            Paying::HangsUpAfter(status) => {
                self.add(request, status);
                Act::Drop
            }
            Paying::HangsUpBefore => Act::Drop,
        }
    }

    /// Puts a payout in the books, under the next of the ids `po_1`, `po_2` and so on.
    pub fn add(&self, mut payout: Value, status: &str) -> Value {
        let mut payouts = self.payouts();
        payout["id"] = format!("po_{}", payouts.len() + 1).into();
        payout["status"] = status.into();
        payouts.push(payout.clone());
        payout
    }

    /// Returns the books.
    pub fn payouts(&self) -> MutexGuard<'_, Vec<Value>> {
        self.payouts.lock().unwrap()
    }

    /// Returns how often the payouts have been listed.
    pub fn listings(&self) -> usize {
        let seen = self.upstream.seen();
        seen.iter()
            .filter(|sent| sent.line.starts_with("GET"))
            .count()
    }

    /// Returns the YAML of the connection `psp`, and of the tool `pay` that calls `psp.pay`. The two
    /// strings are further keys for the connection and for that operation.
    pub fn definitions(&self, [connection, operation]: [&str; 2]) -> String {
        format!(
            "{{kind: Connection, name: psp, type: HTTP, url: '{}', {connection}
              {WEBHOOK}
              operations: {{
                pay: {{method: POST, path: /pay, amount: input.amount, currency: \"'USD'\",
                  {operation} references: [input.to]}},
                list: {{method: GET, path: /payouts}} }} }}
---
{{kind: Tool, name: pay, operation: psp.pay, policies: [{ALL}]}}",
            self.upstream.url
        )
    }
}

impl Remit {
    /// Starts a server and a provider that answers `pending`, with [`Provider::definitions`] applied.
    pub async fn with_provider(more: [&str; 2]) -> (Self, Provider) {
        let remit = Self::start().await;
        let provider = Provider {
            upstream: Upstream::start().await,
            payouts: Arc::default(),
        };
        provider.will(Paying::Answers("pending"));
        remit.define(&provider.definitions(more)).await;
        remit.set_webhook_secret("hook", WEBHOOK_SECRET).await;
        (remit, provider)
    }

    /// Sends a new webhook about a payout, and leaves the work that follows undone. `created` is the
    /// provider's own time of the event.
    pub async fn send_payout_event(&self, object: Value, created: Option<i64>) {
        let mut event = json!({
            "id": EVENTS.fetch_add(1, Ordering::Relaxed).to_string(),
            "type": "payout.updated",
            "data": {"object": object},
        });
        if let Some(created) = created {
            event["created"] = created.into();
        }
        let reply = self.webhook("psp", event).await;
        assert_eq!(reply.status, 200, "{}", reply.text);
    }

    /// Has the provider report a payout's status, and does the work that follows.
    pub async fn report_payout(&self, id: &str, status: &str, created: Option<i64>) {
        self.send_payout_event(json!({"id": id, "status": status}), created)
            .await;
        self.work().await;
    }

    /// Pays someone 10 USD as the admin.
    pub async fn pay(&self, to: &str) -> Reply {
        self.run("pay", json!({"to": to, "amount": 10})).await
    }

    /// Returns the selected fields of the payments through `psp.pay`, oldest first.
    pub async fn payouts(&self, selection: &str) -> Value {
        let query = format!(
            "{{ payments(where: {{resource: \"external.psp.pay\"}}, sort: ASC) {{ \
             nodes {{ {selection} }} }} }}"
        );
        self.ask(&query).await["payments"]["nodes"].take()
    }

    /// Returns the statuses of those payments, separated by spaces.
    pub async fn payout_statuses(&self) -> String {
        let statuses = super::each(&self.payouts("status").await, "/status");
        serde_json::from_value::<Vec<String>>(statuses)
            .unwrap()
            .join(" ")
    }

    /// Says that a write was made with this result, which is written in GraphQL.
    pub async fn enter_result(&self, id: &str, result: &str) -> Reply {
        let mutation = format!(
            "mutation {{ actions {{ reconcile(id: {id:?}, applied: true, result: {result}) \
             {{ status }} }} }}"
        );
        self.graphql(&self.admin, &mutation, json!({})).await
    }
}
