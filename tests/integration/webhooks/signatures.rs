//! What each scheme accepts and refuses.

use base64::prelude::*;

use super::{commits, event, heard, heard_by, with_pending_payment, with_webhook};
use crate::harness::*;

const OTHER_SECRET: &str = "whsec_YW5vdGhlci1zZWNyZXQtZW50aXJlbHk=";
const STANDARD: &str = r#"webhook: {verify: standard, secret: "${secret:hook}",
  event: "'bank.' + body.type", object: body.data.object},"#;

fn plain(settings: &str) -> String {
    let verify = format!("verify: {{hmacSha256: {{header: X-Signature, {settings}}}}}");
    WEBHOOK.replace("verify: stripe", &verify)
}

async fn post_standard(remit: &Remit, id: &str, time: i64, signature: &str, body: &[u8]) -> u16 {
    let time = time.to_string();
    let headers = [
        ("webhook-id", id),
        ("webhook-timestamp", &time),
        ("webhook-signature", signature),
    ];
    remit.post_webhook("bank", &headers, body).await.status
}

#[tokio::test]
async fn a_bad_missing_or_stale_stripe_signature_changes_nothing() {
    let (remit, _) = with_webhook(WEBHOOK).await;
    let body = event("evt_1").to_string().into_bytes();
    let now = remit.now().timestamp();
    let good = stripe_signature(WEBHOOK_SECRET, now, &body);
    remit.store.take();
    for signature in [
        String::new(),
        format!("t={now}"),
        format!("t={now},v1="),
        good.replace("v1=", "v0="),
        good.replace(&format!("t={now},"), ""),
        good.replace(&format!("t={now}"), &format!("t={}", now + 1)),
        good[..good.len() - 2].to_owned(),
        stripe_signature(OTHER_SECRET, now, &body),
        stripe_signature(WEBHOOK_SECRET, now, &[&body[..], b"\n"].concat()),
        stripe_signature(WEBHOOK_SECRET, now - 301, &body),
        stripe_signature(WEBHOOK_SECRET, now + 400, &body),
        stripe_signature(WEBHOOK_SECRET, i64::MAX, &body),
        format!("t={now},{}", stripe_signature(WEBHOOK_SECRET, 1, &body)),
    ] {
        let headers = [("stripe-signature", signature.as_str())];
        let reply = remit.post_webhook("bank", &headers, &body).await;
        assert_eq!(reply.status, 401, "{signature}");
    }
    let as_admin = remit.post(&remit.admin, "/webhooks/bank", &[], event("evt_1"));
    assert_eq!(as_admin.await.status, 401);
    assert_eq!((commits(&remit).len(), remit.queue.take().len()), (0, 0));
    assert_eq!(
        remit.webhook("bank", event("evt_1")).await.body["duplicate"],
        false
    );
}

#[tokio::test]
async fn one_valid_stripe_signature_among_several_is_enough_within_five_minutes() {
    let (remit, _) = with_webhook(WEBHOOK).await;
    for (secrets, age) in [
        ([WEBHOOK_SECRET, OTHER_SECRET], 200),
        ([OTHER_SECRET, WEBHOOK_SECRET], -299),
    ] {
        let body = format!("{:#}\r\n", event(secrets[0].trim_start_matches("whsec_")));
        let time = remit.now().timestamp() - age;
        let [first, second] = secrets.map(|secret| stripe_signature(secret, time, body.as_bytes()));
        let header = format!("{first},v1=zz,v0=00,{}", second.split_once(',').unwrap().1);
        let headers = [("Stripe-Signature", header.as_str())];
        let reply = remit.post_webhook("bank", &headers, body.as_bytes()).await;
        assert_eq!(reply.status, 200);
    }
    assert_eq!(heard(&remit).await.len(), 2);
}

#[tokio::test]
async fn standard_webhooks_are_known_by_their_signed_id() {
    let (remit, _) = with_webhook(STANDARD).await;
    let body = event("the same in each").to_string().into_bytes();
    let now = remit.now().timestamp();
    let sign = |id, time| standard_signature(WEBHOOK_SECRET, id, time, &body);
    let other = standard_signature(OTHER_SECRET, "msg_2", now, &body);
    let with_time = "msg.1800000000.x";
    for (id, time, signature, status) in [
        ("msg_1", now, sign("msg_1", now), 200),
        ("msg_1", now - 9, sign("msg_1", now - 9), 200),
        (
            "msg_2",
            now,
            format!("v1a,AA {other} {}", sign("msg_2", now)),
            200,
        ),
        ("msg.3", now, sign("msg.3", now), 200),
        ("msg_4", now, sign("msg_1", now), 401),
        ("msg_4", now, sign("msg_4", now - 1), 401),
        ("msg_4", now, sign("msg_4", now).replace("v1,", "v2,"), 401),
        ("msg_4", now - 301, sign("msg_4", now - 301), 401),
        ("msg_4", now + 400, sign("msg_4", now + 400), 401),
        ("", now, sign("", now), 401),
        (with_time, now, sign(with_time, now), 401),
    ] {
        let answered = post_standard(&remit, id, time, &signature, &body).await;
        assert_eq!(answered, status, "{id} {signature}");
    }
    assert_eq!(heard(&remit).await.len(), 3);
}

#[tokio::test]
async fn a_standard_webhooks_timestamp_field_orders_its_answers() {
    let remit = with_pending_payment(STANDARD).await;
    for (status, timestamp) in [
        ("paid", "2027-01-15T08:00:00.344523Z"),
        ("failed", "2027-01-15T08:00:00.344522Z"),
    ] {
        let data = json!({"object": {"id": "po_1", "status": status}});
        let body = json!({"type": status, "timestamp": timestamp, "data": data}).to_string();
        let now = remit.now().timestamp();
        let signature = standard_signature(WEBHOOK_SECRET, status, now, body.as_bytes());
        let answered = post_standard(&remit, status, now, &signature, body.as_bytes()).await;
        assert_eq!(answered, 200);
    }
    assert_eq!(heard_by(&remit, "on-settled").await.len(), 1);
    assert!(heard_by(&remit, "on-failed").await.is_empty());
}

#[tokio::test]
async fn a_plain_hmac_is_read_in_its_encoding_and_after_its_prefix() {
    let body = event("evt_1").to_string().into_bytes();
    let signature = hmac_sha256(WEBHOOK_SECRET.as_bytes(), &[&body]);
    let hex = to_hex(&signature);
    let base64 = BASE64_STANDARD.encode(&signature);
    for (settings, refused, taken) in [
        ("encoding: hex", base64.clone(), hex.to_uppercase()),
        ("encoding: base64", hex.clone(), format!("AAAA, {base64}")),
        (
            "encoding: hex, prefix: sha256=",
            hex.clone(),
            format!("sha256=00,sha256={hex}"),
        ),
    ] {
        let (remit, _) = with_webhook(&plain(settings)).await;
        for (header, status) in [(refused, 401), (taken, 200)] {
            let headers = [("x-signature", header.as_str())];
            let reply = remit.post_webhook("bank", &headers, &body).await;
            assert_eq!(reply.status, status, "{settings}: {header}");
        }
    }
}

#[tokio::test]
async fn a_signed_body_with_other_headers_is_the_same_event() {
    let webhook = plain("encoding: hex").replace("body.type", "headers['x-topic']");
    let (remit, _) = with_webhook(&webhook).await;
    let body = event("evt_1").to_string().into_bytes();
    let signature = to_hex(&hmac_sha256(WEBHOOK_SECRET.as_bytes(), &[&body]));
    for (topic, is_duplicate) in [("paid", false), ("refunded", true)] {
        let headers = [("X-Signature", signature.as_str()), ("X-Topic", topic)];
        let reply = remit.post_webhook("bank", &headers, &body).await;
        assert_eq!(reply.body["duplicate"], is_duplicate);
    }
    assert_eq!(heard(&remit).await.len(), 1);
}

#[tokio::test]
async fn a_refusal_does_not_say_which_connections_exist() {
    let (remit, bank) = with_webhook(WEBHOOK).await;
    for (name, keys) in [("quiet", ""), ("gone", WEBHOOK)] {
        let url = &bank.url;
        let yaml = format!("{{{keys} kind: Connection, name: {name}, type: HTTP, url: '{url}'}}");
        remit.define(&yaml).await;
    }
    assert_eq!(remit.webhook("gone", event("evt_1")).await.status, 200);
    let delete = r#"mutation { deleteConnection(name: "gone") { version } }"#;
    remit.ask(delete).await;

    let unsigned = remit.post_webhook("bank", &[], b"{}").await;
    for name in [
        "quiet",
        "gone",
        "unknown",
        "BANK",
        "a%23b",
        &"n".repeat(3000),
    ] {
        let reply = remit.webhook(name, event("evt_2")).await;
        assert_eq!((reply.status, &reply.text), (401, &unsigned.text), "{name}");
    }
}
