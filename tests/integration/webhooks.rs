//! Providers' webhooks: what a verified request stores, publishes and settles.

mod definitions;
mod signatures;

use remit_engine::Publication;

use crate::harness::*;

/// The keys of an operation whose payments can be followed.
const FOLLOWED: &str = "providerId: output.id, pendingWhen: \"output.status == 'pending'\", \
                        failedWhen: \"output.status == 'failed'\",";
const READ_EVENTS: &str = "{effect: ALLOW, actions: [SELECT], resources: [actions.Event]}";

/// Starts a server whose connection `bank` has these keys, and a tool that hears `bank.paid`.
async fn with_webhook(keys: &str) -> (Remit, Upstream) {
    let (remit, bank) = Remit::with_bank([keys, FOLLOWED]).await;
    remit.set_webhook_secret("hook", WEBHOOK_SECRET).await;
    listen(&remit, "listener", "bank.paid", READ_EVENTS).await;
    (remit, bank)
}

async fn listen(remit: &Remit, tool: &str, event: &str, policies: &str) {
    remit
        .define(&format!(
            "{{kind: Tool, name: {tool}, script: 'export default (event) => event.name', \
             triggers: [{{event: {event}}}], policies: [{policies}]}}"
        ))
        .await;
}

/// Does the queued work, and returns the events that a tool has been run for.
async fn heard_by(remit: &Remit, tool: &str) -> Vec<Value> {
    remit.work().await;
    let filter = format!("action: {tool:?}, status: SUCCEEDED");
    let runs = remit.executions(&filter, "input").await;
    serde_json::from_value(each(&runs, "/input")).unwrap()
}

async fn heard(remit: &Remit) -> Vec<Value> {
    heard_by(remit, "listener").await
}

fn event(id: &str) -> Value {
    json!({"id": id, "type": "paid", "data": {"object": {"id": "po_0", "status": "paid"}}})
}

fn answer(id: &str, status: &str, created: i64) -> Value {
    let object = json!({"id": "po_1", "status": status});
    json!({"id": id, "type": status, "created": created, "data": {"object": object}})
}

/// Starts a server with the payment `po_1` pending, which has used up the connection's budget.
async fn with_pending_payment(webhook: &str) -> Remit {
    let budget = "budgets: [{name: one, resources: [external.bank.pay], window: MONTH, count: 1}],";
    let (remit, bank) = with_webhook(&format!("{webhook} {budget}")).await;
    listen(&remit, "on-failed", "remit.payment.failed", ALL).await;
    listen(&remit, "on-settled", "remit.payment.settled", ALL).await;
    bank.always(Act::Answer(200, json!({"id": "po_1", "status": "pending"})));
    remit.run("pay", json!({"amount": 5})).await.output();
    bank.always(Act::Answer(200, json!({"id": "po_2", "status": "paid"})));
    remit.work().await;
    remit
}

fn commits(remit: &Remit) -> Vec<StoreRequest> {
    let requests = remit.store.take().into_iter();
    requests.filter(StoreRequest::is_commit).collect()
}

#[tokio::test]
async fn a_webhook_triggers_work_of_untrusted_origin_with_its_body() {
    let (remit, _) = with_webhook(WEBHOOK).await;
    let reply = remit.webhook("bank", event("evt_1")).await;
    assert_eq!(
        (reply.status, &reply.body["duplicate"]),
        (200, &json!(false))
    );
    let heard = &heard(&remit).await[0];
    assert_eq!(
        json!([heard["id"], heard["name"], heard["source"], heard["data"]]),
        json!([
            reply.body["eventId"],
            "bank.paid",
            "webhook:bank",
            event("evt_1")
        ])
    );
    let runs = remit.executions("action: \"listener\"", "origin").await;
    assert_eq!(runs, json!([{"origin": "untrusted_external"}]));
}

#[tokio::test]
async fn an_id_is_taken_once_whatever_else_differs_and_however_late_it_comes() {
    let (remit, _) = with_webhook(WEBHOOK).await;
    let together = (0..8).map(|_| remit.webhook("bank", event("evt_1")));
    let replies = futures::future::join_all(together).await;
    assert!(replies.iter().all(|reply| reply.status == 200));
    let is_first = |reply: &&Reply| reply.body["duplicate"] == false;
    assert_eq!(replies.iter().filter(is_first).count(), 1);
    assert_eq!(heard(&remit).await.len(), 1);

    remit.tick(40 * 24 * 60 * 60).await;
    remit.store.take();
    let changed = json!({"id": "evt_1", "type": "other", "pending_webhooks": 0});
    let again = remit.webhook("bank", changed).await;
    let first_id = &replies[0].body["eventId"];
    assert_eq!(again.body, json!({"eventId": first_id, "duplicate": true}));
    assert_eq!(commits(&remit).len(), 0);
}

#[tokio::test]
async fn an_events_id_depends_on_the_connection_and_the_deployment() {
    let (remit, bank) = with_webhook(WEBHOOK).await;
    let other = bank.definitions([WEBHOOK, ""]).replace("bank,", "other,");
    remit.define(&other).await;
    let (elsewhere, _) = with_webhook(WEBHOOK).await;
    let mut ids = Vec::new();
    for (server, connection) in [(&remit, "bank"), (&remit, "other"), (&elsewhere, "bank")] {
        let reply = server.webhook(connection, event("evt_1")).await;
        assert_eq!(reply.body["duplicate"], false);
        assert!(!ids.contains(&reply.body["eventId"]));
        ids.push(reply.body["eventId"].clone());
    }
}

#[tokio::test]
async fn nobody_else_can_take_a_webhooks_id_or_its_source() {
    let (remit, _) = with_webhook(WEBHOOK).await;
    let publish = r#"mutation { actions {
        publishEvent(input: {name: "bank.paid", id: "evt_1"}) { eventId } } }"#;
    remit.ask(publish).await;
    let client = format!("{{kind: Client, principal: 'webhook:bank', policies: [{ALL}]}}");
    remit.define(&client).await;
    let namesake = remit.token("webhook:bank", "api").await;
    let refused = remit.graphql(&namesake, publish, json!({})).await;
    refused.assert_error("invalid_input", "kept for webhooks");
    let from_bus = receive(&remit, "webhook:bank", "bank.paid").await;
    assert_mentions(from_bus, "kept for webhooks");

    remit.webhook("bank", event("evt_1")).await;
    let mut sources: Vec<String> = Vec::new();
    for event in heard(&remit).await {
        sources.push(event["source"].as_str().unwrap().to_owned());
    }
    sources.sort();
    assert_eq!(sources, ["admin", "webhook:bank"]);
}

/// Hands an event to Remit as the `trigger` function does, and returns why it was refused.
async fn receive(remit: &Remit, source: &str, name: &str) -> remit_base::Error {
    let publication = Publication {
        name: name.into(),
        data: json!({}),
        id: Some("evt_1".into()),
        trace: None,
        subject: None,
    };
    let intake = remit.engine.intake();
    intake
        .receive(source.into(), publication)
        .await
        .unwrap_err()
}

#[tokio::test]
async fn no_route_publishes_a_reserved_name() {
    let (remit, _) = with_webhook(&WEBHOOK.replace("'bank.' + ", "")).await;
    listen(&remit, "on-failed", "remit.payment.failed", ALL).await;
    for name in ["remit.payment.failed", "REMIT.x", "Transaction.Posted"] {
        let body = json!({"id": "evt_1", "type": name});
        let reply = remit.webhook("bank", body).await;
        reply.assert_error("invalid_input", "built-in");
        let publish = format!(
            "mutation {{ actions {{ publishEvent(input: {{name: {name:?}}}) {{ eventId }} }} }}"
        );
        let reply = remit.graphql(&remit.admin, &publish, json!({})).await;
        reply.assert_error("invalid_input", "built-in");
        assert_mentions(receive(&remit, "shop", name).await, "built-in");
    }
    assert!(heard_by(&remit, "on-failed").await.is_empty());
}

#[tokio::test]
async fn a_trigger_fires_only_if_its_action_may_read_that_sources_events() {
    let (remit, _) = with_webhook(WEBHOOK).await;
    for (tool, source) in [("ours", "webhook:bank"), ("theirs", "webhook:other")] {
        let policy = format!(
            "{{effect: ALLOW, actions: [SELECT], resources: [actions.Event], \
             assertions: {{source: \"context.document.source == '{source}'\"}}}}"
        );
        listen(&remit, tool, "bank.paid", &policy).await;
    }
    remit.webhook("bank", event("evt_1")).await;
    assert_eq!(heard_by(&remit, "ours").await.len(), 1);
    assert!(remit.states("theirs").await.is_empty());
}

#[tokio::test]
async fn a_payment_has_failed_by_the_time_that_its_webhook_is_answered() {
    let remit = with_pending_payment(WEBHOOK).await;
    let pay = async || remit.run("pay", json!({"amount": 6})).await;
    assert_eq!(pay().await.code(), "budget_exceeded");
    remit.webhook("bank", answer("evt_1", "failed", 100)).await;
    assert_eq!(pay().await.output()["id"], "po_2");
    let failed = heard_by(&remit, "on-failed").await;
    assert_eq!(each(&json!(failed), "/data/providerId"), json!(["po_1"]));
}

#[tokio::test]
async fn the_providers_time_shows_an_answer_to_be_older() {
    let own_time = WEBHOOK.replace("id: body.id,", "id: body.id, time: body.at,");
    for (webhook, field, newer, older) in [
        (
            WEBHOOK,
            "created",
            json!(1_800_000_001),
            json!(1_800_000_000),
        ),
        (&own_time, "at", json!(1_800_000_000.5), json!("1800000000")),
        (
            &own_time,
            "at",
            json!("2027-01-15T08:00:01Z"),
            json!("2027-01-15T09:00:00+01:00"),
        ),
    ] {
        let remit = with_pending_payment(webhook).await;
        for (status, time) in [("paid", newer), ("failed", older)] {
            let mut body = answer(status, status, 0);
            body[field] = time;
            assert_eq!(remit.webhook("bank", body).await.status, 200);
        }
        assert_eq!(heard_by(&remit, "on-settled").await.len(), 1, "{field}");
        assert!(heard_by(&remit, "on-failed").await.is_empty(), "{field}");
    }
}

#[tokio::test]
async fn an_event_with_no_object_or_no_usable_time_is_still_published() {
    let (remit, _) = with_webhook(WEBHOOK).await;
    for body in [
        json!({"id": 1, "type": "paid", "created": "yesterday"}),
        json!({"id": 2, "type": "paid", "created": -1, "data": {"object": null}}),
        json!({"id": 3, "type": "paid", "created": 1e18, "data": {"object": {"id": "po_1"}}}),
    ] {
        assert_eq!(remit.webhook("bank", body).await.status, 200);
    }
    assert_eq!(heard(&remit).await.len(), 3);
}

#[tokio::test]
async fn odd_json_loses_neither_the_event_nor_its_answer() {
    let remit = with_pending_payment(WEBHOOK).await;
    let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
    let odd = format!(
        r#""long": 0.12345678901234567890123, "huge": 1e300, "wide": 123456789012345678901234567890,
           "exact": 1.50, "twice": 1, "twice": 2, "cut": "a\ud83d", "$serde_json::x": 1,
           "deep": {deep}"#
    );
    let text = format!(
        "\u{feff}{{\"id\": 18446744073709551617, \"type\": \"paid\", \"latin\": \"?\", \
         \"data\": {{\"object\": {{\"id\": \"po_1\", \"status\": \"paid\", {odd}}}}}}}"
    );
    let not_utf8 = |byte| if byte == b'?' { 0xe9 } else { byte };
    let body: Vec<u8> = text.bytes().map(not_utf8).collect();
    let signature = stripe_signature(WEBHOOK_SECRET, remit.now().timestamp(), &body);
    let headers = [("stripe-signature", signature.as_str())];
    assert_eq!(
        remit.post_webhook("bank", &headers, &body).await.status,
        200
    );

    let data = heard(&remit).await[0]["data"].clone();
    assert_eq!(
        json!([data["id"], data["latin"]]),
        json!(["18446744073709551617", "\u{fffd}"])
    );
    for (key, value) in [
        ("long", json!("0.12345678901234567890123")),
        ("huge", json!("1e300")),
        ("wide", json!("123456789012345678901234567890")),
        ("exact", json!(1.5)),
        ("twice", json!(2)),
        ("_$serde_json::x", json!(1)),
    ] {
        assert_eq!(data["data"]["object"][key], value, "{key}");
    }
    assert_eq!(heard_by(&remit, "on-settled").await.len(), 1);
}

#[tokio::test]
async fn a_body_that_cannot_be_read_is_refused_with_the_cause_and_can_come_again() {
    let (remit, _) = with_webhook(WEBHOOK).await;
    for (body, cause) in [
        (json!({"type": "paid"}).to_string(), "`id` could not be"),
        (json!({"id": null, "type": "paid"}).to_string(), "`id` must"),
        (event(&"e".repeat(513)).to_string(), "1 to 512 bytes"),
        (json!({"id": "evt_1"}).to_string(), "`event` could not be"),
        (json!({"id": "evt_1", "type": "a\n"}).to_string(), "control"),
        ("id=evt_1".to_owned(), "`id` could not be"),
    ] {
        let reply = remit.webhook("bank", body).await;
        reply.assert_error("invalid_input", cause);
    }
    remit.webhook("bank", event("evt_1")).await;
    assert_eq!(heard(&remit).await.len(), 1);
}

#[tokio::test]
async fn a_large_body_is_taken_and_one_over_the_limit_is_refused() {
    let remit = with_pending_payment(WEBHOOK).await;
    let padded = |bytes: usize| {
        let mut body = answer("evt_1", "paid", 100);
        body["data"]["object"]["lines"] = json!(vec!["x".repeat(97); bytes / 100]);
        body
    };
    remit.store.take();
    assert_eq!(remit.webhook("bank", padded(2 << 20)).await.status, 413);
    assert_eq!(remit.store.take().len(), 0);
    assert_eq!(remit.webhook("bank", padded(1_040_000)).await.status, 200);
    assert_eq!(heard_by(&remit, "on-settled").await.len(), 1);
    assert_eq!(remit.states("listener").await, ["SUCCEEDED"]);
}

#[tokio::test]
async fn an_outage_is_a_5xx_and_the_providers_retry_is_taken() {
    let remit = with_pending_payment(WEBHOOK).await;
    remit.store.tamper(|request, real| {
        if request.is_commit() {
            return store_error(400, "AccessDeniedException", &[]);
        }
        Some(real(&request.body))
    });
    let body = answer("evt_1", "paid", 100);
    assert_eq!(remit.webhook("bank", &body).await.status, 503);
    remit.store.heal();
    assert_eq!(remit.webhook("bank", &body).await.body["duplicate"], false);
    assert_eq!(heard(&remit).await.len(), 1);
}

#[tokio::test]
async fn an_event_that_was_answered_survives_the_failure_of_all_that_follows() {
    let remit = with_pending_payment(WEBHOOK).await;
    remit.store.take();
    remit.store.tamper(|request, real| {
        if request.body.contains("payment#") {
            return store_error(400, "AccessDeniedException", &[]);
        }
        Some(real(&request.body))
    });
    let reply = remit.webhook("bank", answer("evt_1", "paid", 100)).await;
    assert_eq!(reply.status, 200);
    let [commit] = &commits(&remit)[..] else {
        panic!("the event, its receipt and its answer are one commit");
    };
    for item in ["\"taken\"", "\"event\"", "answer#"] {
        assert_mentions(&commit.body, item);
    }

    remit.store.heal();
    remit.queue.take();
    remit.tick(60).await;
    assert_eq!(heard(&remit).await.len(), 1);
    assert_eq!(heard_by(&remit, "on-settled").await.len(), 1);
}

#[tokio::test]
async fn a_queue_that_hangs_does_not_fail_a_webhook() {
    let (remit, _) = with_webhook(WEBHOOK).await;
    remit.queue.hang();
    assert_eq!(remit.webhook("bank", event("evt_1")).await.status, 200);
}

#[tokio::test]
async fn a_pause_does_not_hold_webhooks() {
    let remit = with_pending_payment(WEBHOOK).await;
    remit.command("pause --reason drill").await.text();
    let pause = "pause --connection bank --reason drill";
    remit.command(pause).await.text();
    remit.webhook("bank", answer("evt_1", "failed", 100)).await;
    assert_eq!(heard_by(&remit, "on-failed").await.len(), 1);
}

#[tokio::test]
async fn neither_the_secret_nor_a_hidden_field_is_stored() {
    let hiding = "keep: [type, data.object], redact: [email], id: body.id,";
    let (remit, _) = with_webhook(&WEBHOOK.replace("id: body.id,", hiding)).await;
    remit.store.take();
    let object = json!({"id": "po_1", "email": "ann@example.com", "echo": WEBHOOK_SECRET});
    let data = json!({"object": object, "address": "1 Elm Street"});
    let body = json!({"id": "evt_private", "type": "paid", "data": data});
    remit.webhook("bank", body).await;
    let kept = json!({"id": "po_1", "email": "[redacted]", "echo": "[redacted]"});
    assert_eq!(
        heard(&remit).await[0]["data"],
        json!({"type": "paid", "data": {"object": kept}})
    );
    for request in remit.store.take() {
        for private in [WEBHOOK_SECRET, "ann@", "Elm Street", "evt_private"] {
            assert!(!request.body.contains(private), "{private}");
        }
    }
}

#[tokio::test]
async fn what_an_operation_redacts_is_redacted_from_a_body_and_still_decides_its_payment() {
    let operation = format!("{FOLLOWED} redact: [status],");
    let (remit, bank) = Remit::with_bank([WEBHOOK, &operation]).await;
    remit.set_webhook_secret("hook", WEBHOOK_SECRET).await;
    listen(&remit, "listener", "bank.failed", READ_EVENTS).await;
    listen(&remit, "on-failed", "remit.payment.failed", ALL).await;
    bank.always(Act::Answer(200, json!({"id": "po_1", "status": "pending"})));
    remit.run("pay", json!({"amount": 5})).await.output();

    // The operation `look` redacts `card`.
    let mut body = answer("evt_1", "failed", 100);
    body["data"]["object"]["card"] = "4242 4242".into();
    remit.webhook("bank", body).await;
    assert_eq!(
        heard(&remit).await[0]["data"]["data"]["object"],
        json!({"id": "po_1", "status": "[redacted]", "card": "[redacted]"})
    );
    assert_eq!(heard_by(&remit, "on-failed").await.len(), 1);
    let requests = remit.store.take();
    assert!(requests.iter().all(|sent| !sent.body.contains("4242 4242")));
}
