//! Each check, broken by itself, ends the turn and is named.

use Document::{Attestation, KeyAttestation, Receipt};
use Fault::{Claim, Forged, Header, Missing, Replaced};

use super::*;

/// Returns the faults that either kind of attestation can have, each with its check.
fn attestation_faults(document: Document, now: i64) -> Vec<(&'static str, Fault)> {
    let claim = |at, value| Claim(document, at, value);
    vec![
        ("status", Missing(document)),
        ("size", Replaced(document, "x".repeat(2 << 20))),
        ("format", Replaced(document, "<html>".to_owned())),
        ("alg", Header(document, "/alg", json!("none"))),
        ("alg", Header(document, "/alg", json!("HS256"))),
        ("kid", Header(document, "/kid", json!("another"))),
        ("signature", Forged(document)),
        ("iss", claim("/iss", json!("https://attest.example.com"))),
        ("aud", claim("/aud", json!(["another"]))),
        ("exp", claim("/exp", json!(now - 1))),
        ("exp", claim("/exp", Value::Null)),
        ("swname", claim("/swname", json!("GCE"))),
        ("secboot", claim("/secboot", json!(false))),
        ("secboot", claim("/secboot", json!("true"))),
        ("dbgstat", claim("/dbgstat", json!("enabled"))),
        ("hwmodel", claim("/hwmodel", json!("GCP_SHIELDED_VM"))),
        (
            "image",
            claim("/submods/container/image_digest", json!(OTHER_DIGEST)),
        ),
        (
            "image",
            claim("/submods/container/image_reference", json!("another")),
        ),
        ("image", claim("/submods", Value::Null)),
    ]
}

impl Scene {
    /// Runs a turn with one fault, which has to end it at once with the error of this check.
    async fn assert_fails(&self, check: &str, fault: Fault) -> Reply {
        self.gateway.set_fault(Some(fault));
        let turn = self.tell().await;
        turn.assert_error("verification_failed", &format!("`{check}`"));
        turn
    }

    /// Does the same for a check of the reply, which was asked for once and is nowhere to be found.
    async fn assert_discards_reply(&self, check: &str, fault: Fault) {
        let asked_before = self.model.asked();
        let turn = self.assert_fails(check, fault).await;
        assert_eq!(self.model.asked(), asked_before + 1, "{check}");
        assert_mentions(&turn.text, "The prompt had been sent");
        assert!(!turn.text.contains("On it."), "{check}");
    }

    /// Asserts that nothing was paid or stored, and then that the same gateway passes with no fault.
    async fn assert_only_the_faults_failed(&self) {
        assert_eq!(self.remit.balance("alice").await, "0.00");
        let stored = self.remit.store.take();
        assert!(stored.iter().any(StoreRequest::is_commit));
        assert!(
            !stored
                .iter()
                .any(|request| request.body.contains("On it.") || request.body.contains("Hmm."))
        );
        self.gateway.set_fault(None);
        self.tell().await.output();
        assert!(
            self.remit
                .store
                .take()
                .iter()
                .any(|request| request.body.contains("On it."))
        );
        assert!(self.has_leaked());
    }
}

#[tokio::test]
async fn a_failed_attestation_sends_no_prompt_and_no_key() {
    let scene = Scene::start().await;
    let commitment = |at| Claim(Attestation, at, json!("ab".repeat(32)));
    let mut faults = attestation_faults(Attestation, scene.remit.now().timestamp());
    faults.extend([
        ("certificate", commitment("/eat_nonce/0")),
        ("exporter", commitment("/eat_nonce/1")),
        ("nonce", commitment("/eat_nonce/2")),
    ]);
    let of_attestation = faults
        .into_iter()
        .map(|(check, fault)| (format!("attestation.{check}"), fault));
    let of_connection = [
        ("connection.tls".to_owned(), Fault::OldTls),
        (
            "connection.certificate".to_owned(),
            Fault::UntrustedCertificate,
        ),
    ];

    for (check, fault) in of_attestation.chain(of_connection) {
        scene.assert_fails(&check, fault).await;
        assert!(!scene.has_leaked(), "{check}");
    }

    scene.assert_only_the_faults_failed().await;
}

#[tokio::test]
async fn a_prompt_is_never_sent_on_another_connection_than_the_attested_one() {
    let scene = Scene::start().await;
    scene.gateway.set_fault(Some(Fault::ClosesAfterAttesting));

    scene
        .tell()
        .await
        .assert_error("model_unavailable", "broke off");

    assert!(!scene.has_leaked());
}

#[tokio::test]
async fn a_reply_whose_receipt_fails_is_not_returned_recorded_or_acted_on() {
    let scene = Scene::start().await;
    let now = scene.remit.now().timestamp();
    let other_hash = json!("A".repeat(43));
    let claim = |at, value| Claim(Receipt, at, value);

    for (check, fault) in [
        ("format", Missing(Receipt)),
        ("format", Replaced(Receipt, "a.b.c".to_owned())),
        ("alg", Header(Receipt, "/alg", json!("none"))),
        ("typ", Header(Receipt, "/typ", json!("JWT"))),
        ("jwk", Header(Receipt, "/jwk/crv", json!("X25519"))),
        ("jwk", Header(Receipt, "/jwk/x", json!("AAAA"))),
        ("kid", Header(Receipt, "/kid", other_hash.clone())),
        ("signature", Forged(Receipt)),
        ("rv", claim("/rv", json!(2))),
        ("iss", claim("/iss", json!("https://127.0.0.1"))),
        ("nonce", claim("/nonce", json!("another"))),
        ("nonce", claim("/nonce", Value::Null)),
        ("route", claim("/route", json!("responses"))),
        ("model", claim("/model/requested", json!("another"))),
        ("jti", claim("/jti", json!("chatcmpl-another"))),
        ("req", claim("/req/hash", other_hash.clone())),
        ("req", claim("/req/alg", json!("sha1"))),
        ("resp", Fault::AltersReply),
        ("resp", claim("/resp/of", json!("sse-data-v1"))),
        ("iat", claim("/iat", json!(now - 301))),
        ("iat", claim("/iat", json!(now + 200))),
        ("tier", claim("/upstream/tier", json!("tls-webpki"))),
        (
            "verified_at",
            claim("/upstream/verified_at", json!(now + 800)),
        ),
        (
            "verified_at",
            claim("/upstream/verification_expires_at", json!(now)),
        ),
        ("upstream", claim("/upstream/policy", Value::Null)),
    ] {
        scene
            .assert_discards_reply(&format!("receipt.{check}"), fault)
            .await;
    }

    scene.assert_only_the_faults_failed().await;
}

#[tokio::test]
async fn a_receipt_counts_only_if_a_pinned_workload_holds_its_key() {
    let scene = Scene::start().await;
    let mut faults = attestation_faults(KeyAttestation, scene.remit.now().timestamp());
    faults.extend([
        ("hash", Claim(Receipt, "/att_sha256", json!("A".repeat(43)))),
        (
            "key",
            Claim(KeyAttestation, "/eat_nonce/0", json!("ab".repeat(32))),
        ),
    ]);

    for (check, fault) in faults {
        scene
            .assert_discards_reply(&format!("receipt-attestation.{check}"), fault)
            .await;
    }

    scene.assert_only_the_faults_failed().await;
}

#[tokio::test]
async fn a_reply_that_is_too_large_to_check_is_discarded() {
    let scene = Scene::start().await;
    scene
        .model
        .server
        .always(Act::Answer(200, json!({"padding": "x".repeat(2 << 20)})));

    scene
        .tell()
        .await
        .assert_error("verification_failed", "`receipt.size`");
}

#[tokio::test]
async fn a_busy_gateway_is_tried_again_and_a_renewed_attestation_is_no_failure() {
    let scene = Scene::start().await;
    scene.gateway.set_fault(Some(Fault::Busy));
    scene
        .tell()
        .await
        .assert_error("model_unavailable", "answered 503");
    let requests = scene.gateway.take_requests();
    assert_eq!(
        Vec::from_iter(requests.iter().map(|it| it.uri().path())),
        ["/attestation"; 4]
    );

    scene.gateway.set_fault(Some(Fault::RenewsKeyAttestation));
    scene.tell().await.output();
}
