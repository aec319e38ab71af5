//! Signing and delivering webhooks, as a provider does.

use aws_lc_rs::hmac;
use base64::prelude::*;
use reqwest::Method;

use super::{Remit, Reply};

/// The secret of [`WEBHOOK`]. It is valid in every scheme.
pub const WEBHOOK_SECRET: &str = "whsec_c2lnbmluZy1zZWNyZXQtb2YtdGhlLXRlc3Rz";

/// A connection's `webhook` in Stripe's style, as a key of a YAML flow map with its comma.
pub const WEBHOOK: &str = r#"webhook: {verify: stripe, secret: "${secret:hook}", id: body.id,
  event: "'bank.' + body.type", object: body.data.object},"#;

/// Returns the HMAC-SHA256 of the parts, one after the other.
pub fn hmac_sha256(key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    let key = hmac::Key::new(hmac::HMAC_SHA256, key);
    hmac::sign(&key, &parts.concat()).as_ref().to_vec()
}

/// Returns bytes in hexadecimal.
pub fn to_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Returns the `Stripe-Signature` of a body that is signed at a Unix time.
pub fn stripe_signature(secret: &str, time: i64, body: &[u8]) -> String {
    let signature = hmac_sha256(secret.as_bytes(), &[format!("{time}.").as_bytes(), body]);
    format!("t={time},v1={}", to_hex(&signature))
}

/// Returns the `webhook-signature` of Standard Webhooks.
pub fn standard_signature(secret: &str, id: &str, time: i64, body: &[u8]) -> String {
    let key = BASE64_STANDARD.decode(&secret["whsec_".len()..]).unwrap();
    let signature = hmac_sha256(&key, &[format!("{id}.{time}.").as_bytes(), body]);
    format!("v1,{}", BASE64_STANDARD.encode(signature))
}

impl Remit {
    /// Sets a secret that is sent nowhere, as the admin.
    pub async fn set_webhook_secret(&self, name: &str, value: &str) {
        let mutation =
            format!("mutation {{ setSecret(name: {name:?}, value: {value:?}) {{ name }} }}");
        self.ask(&mutation).await;
    }

    /// Posts a body to a connection's webhook, with exactly these headers.
    pub async fn post_webhook(
        &self,
        connection: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Reply {
        let mut request = self.request(Method::POST, &format!("/webhooks/{connection}"));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        Reply::of(request.body(body.to_vec())).await
    }

    /// Delivers a body that is signed now with [`WEBHOOK_SECRET`], in Stripe's style.
    pub async fn webhook(&self, connection: &str, body: impl ToString) -> Reply {
        let body = body.to_string().into_bytes();
        let signature = stripe_signature(WEBHOOK_SECRET, self.now().timestamp(), &body);
        self.post_webhook(connection, &[("stripe-signature", &signature)], &body)
            .await
    }
}
