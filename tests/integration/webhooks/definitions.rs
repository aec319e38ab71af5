//! Writing a `webhook`, and setting its secret.

use std::fs::File;

use super::{event, heard, with_webhook};
use crate::harness::*;

#[tokio::test]
async fn a_webhook_that_could_not_work_safely_is_refused_when_it_is_written() {
    let (remit, bank) = Remit::with_bank(["", ""]).await;
    let plain = "verify: {hmacSha256: {header: X-Signature, encoding: hex}}";
    let plain = WEBHOOK.replace("verify: stripe", plain);
    let standard = WEBHOOK.replace("verify: stripe", "verify: standard");
    let sending = format!("{WEBHOOK} headers: {{X-Key: '${{secret:hook}}'}},");
    for (keys, cause) in [
        (WEBHOOK.replace("${secret:hook}", "whsec_1"), "a reference"),
        (WEBHOOK.replace("${secret", "x${secret"), "a reference"),
        (sending, "would also send the secret"),
        (WEBHOOK.replace("verify: stripe,", ""), "verify"),
        (WEBHOOK.replace("stripe", "none"), "hmacSha256"),
        (WEBHOOK.replace("body.type", "bdy.type"), "`event`"),
        (WEBHOOK.replace("body.data.object", "body."), "`object`"),
        (WEBHOOK.replace("id:", "keep: ['a..b'], id:"), "`keep`"),
        (plain.replace("hex", "base32"), "base64"),
        (plain.replace("X-Signature", "'a b'"), "name of a header"),
        (plain.replace("id: body.id,", ""), "`id` is required"),
        (
            plain.replace("body.id", "headers.id"),
            "`id`: it reads a header",
        ),
        (
            plain.replace("body.data.object", "headers"),
            "`object`: it reads a header",
        ),
        (
            plain.replace("body.id", "\"headers['webhook-id']\""),
            "it reads a header",
        ),
        (
            standard.replace("body.id", "\"headers['webhook-timestamp']\""),
            "it reads a header",
        ),
    ] {
        let definitions = bank.definitions([&keys, ""]);
        let reply = remit.try_define(&remit.admin, &definitions).await;
        reply.assert_error("invalid_definition", cause);
    }
    let signed_id = standard.replace("body.id", "\"headers['webhook-id']\"");
    remit.define(&bank.definitions([&signed_id, ""])).await;
}

#[tokio::test]
async fn a_secret_that_is_missing_or_malformed_is_an_outage_until_it_is_set() {
    let standard = WEBHOOK.replace("stripe", "standard");
    let (remit, _) = Remit::with_bank([&standard, ""]).await;
    let body = event("evt_1").to_string().into_bytes();
    let now = remit.now().timestamp();
    let time = now.to_string();
    let signature = standard_signature(WEBHOOK_SECRET, "msg_1", now, &body);
    let headers = [
        ("webhook-id", "msg_1"),
        ("webhook-timestamp", &time),
        ("webhook-signature", &signature),
    ];
    let deliver = async || remit.post_webhook("bank", &headers, &body).await.status;
    assert_eq!(deliver().await, 503);
    for (secret, status) in [("whsec_", 503), ("not base64!", 503), (WEBHOOK_SECRET, 200)] {
        remit.set_webhook_secret("hook", secret).await;
        assert_eq!(deliver().await, status, "{secret}");
    }
}

#[tokio::test]
async fn a_webhooks_secret_is_set_with_or_without_an_origin() {
    let (remit, bank) = with_webhook(WEBHOOK).await;
    remit.save("secret.txt", format!("{WEBHOOK_SECRET}\n"));
    let with_origin = format!("secret set hook --for {}", bank.url);
    for (id, arguments, said) in [
        ("evt_1", "secret set hook", "sent nowhere"),
        ("evt_2", &with_origin, "alone"),
    ] {
        remit.set_webhook_secret("hook", "whsec_old").await;
        assert_eq!(remit.webhook("bank", event(id)).await.status, 401);
        let mut command = remit_in(remit.folder.path(), arguments);
        command
            .env("REMIT_URL", &remit.url)
            .env("REMIT_TOKEN", &remit.admin)
            .stdin(File::open(remit.folder.path().join("secret.txt")).unwrap());
        assert_mentions(Printed::of(&mut command).await.text(), said);
        assert_eq!(remit.webhook("bank", event(id)).await.status, 200);
    }
    assert_eq!(heard(&remit).await.len(), 2);
}

#[tokio::test]
async fn a_secret_with_no_origin_is_never_sent() {
    let (remit, bank) = Remit::with_bank(["headers: {X-Key: '${secret:hook}'},", ""]).await;
    remit.set_webhook_secret("hook", WEBHOOK_SECRET).await;
    let reply = remit.run("look", json!({"id": "1"})).await;
    reply.assert_error("upstream_unavailable", "without `--for`");
    assert_eq!(bank.seen().len(), 0);
}
