//! The case of a provider that reports on its payments by webhook.

use reqwest::Method;

use super::payout;
use crate::features::fixture::Fixture;
use crate::features::request::Interface::Http;
use crate::features::request::{call, graphql};
use crate::features::trial::Trial;
use crate::harness::{Act, Reply, WEBHOOK, WEBHOOK_SECRET, json, stripe_signature};

const FOLLOWED: &str = "providerId: output.id, pendingWhen: \"output.status == 'pending'\",";

/// Many payments are pending. A webhook settles each, and is then delivered again.
pub async fn settle(trial: &mut Trial) {
    let size = trial.size;
    let fixture = &trial.fixture;
    let yaml = fixture.bank.definitions([WEBHOOK, FOLLOWED]);
    let definitions = serde_saphyr::from_multiple(&yaml).unwrap();
    fixture.define(&definitions).await;
    fixture.define(&[payout("start", size)]).await;
    let set_secret =
        format!("mutation {{ setSecret(name: \"hook\", value: {WEBHOOK_SECRET:?}) {{ name }} }}");
    fixture.send(&graphql(set_secret)).await;
    fixture.bank.behave(|sent| {
        let payment: serde_json::Value = serde_json::from_str(&sent.body).unwrap();
        Act::Answer(200, json!({"id": payment["to"], "status": "pending"}))
    });
    fixture.send(&call(Http, "payout", &json!({}))).await;
    fixture.until_paid(size).await;

    for (step, is_duplicate) in [("settling them", false), ("each a second time", true)] {
        let deliver_all = async |fixture: &Fixture| {
            for n in 0..size {
                assert_eq!(deliver(fixture, n).await.body["duplicate"], is_duplicate);
            }
        };
        trial.time_work(step, Http, deliver_all).await;
    }
}

async fn deliver(fixture: &Fixture, n: usize) -> Reply {
    let object = json!({"id": format!("payee-{n}"), "status": "paid"});
    let body = json!({"id": n, "type": "paid", "data": {"object": object}}).to_string();
    let now = chrono::Utc::now().timestamp();
    let signature = stripe_signature(WEBHOOK_SECRET, now, body.as_bytes());
    let request = fixture.server.request(Method::POST, "/webhooks/bank");
    Reply::of(request.header("stripe-signature", signature).body(body)).await
}
