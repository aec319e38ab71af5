//! A `VERIFIED` model is sent a prompt only once its gateway is attested, and is believed only with a
//! receipt.

mod checks;
mod definitions;

use std::sync::Arc;

use remit_mock_gateway::{Document, Fault, Gateway, IMAGE_DIGEST, IMAGE_REFERENCE};

use crate::harness::*;

const KEY: &str = "sk-gateway-key";
const PROMPT: &str = "Refund the private customer.";
const PAY: (&str, &str) = ("refund", r#"{"amount": "5"}"#);
const OTHER_DIGEST: &str =
    "sha256:3333333333333333cccccccccccccccc4444444444444444dddddddddddddddd";

/// The shop, with the agent `clerk`, whose model is behind a mock gateway and asks for one refund.
struct Scene {
    remit: Remit,
    model: Model,
    gateway: Arc<Gateway>,
}

impl Scene {
    async fn start() -> Self {
        let mut scene = Self::start_untrusted().await;
        scene.remit.trust_gateway(scene.gateway.description()).await;
        scene
    }

    /// Starts a server that knows nothing of the mock's keys, as a deployment never does.
    async fn start_untrusted() -> Self {
        let (remit, _) = Remit::shop().await;
        let model = Model::start("openai").await;
        model.script(&[&[PAY]]);
        let gateway = Gateway::start(&model.server.url, remit.clock.clone()).await;
        remit.set_secret("gateway", &gateway.origin, KEY).await;
        let scene = Self {
            remit,
            model,
            gateway,
        };
        scene.remit.define(&scene.agent().to_string()).await;
        scene
    }

    /// Returns the agent's definition.
    fn agent(&self) -> Value {
        json!({
            "kind": "Agent",
            "name": "clerk",
            "instructions": "Be careful.",
            "tools": ["refund"],
            "policies": [{"effect": "ALLOW", "actions": ["*"], "resources": ["*"]}],
            "model": {
                "location": "VERIFIED",
                "api": "openai",
                "url": format!("{}/v1", self.gateway.origin),
                "name": "confidential",
                "apiKey": "${secret:gateway}",
                "pins": [{"imageDigest": IMAGE_DIGEST, "imageReference": IMAGE_REFERENCE}],
            },
        })
    }

    /// Returns the agent's definition, with these keys of its model replaced. Null takes one out.
    fn agent_with(&self, changes: Value) -> String {
        let mut agent = self.agent();
        for (key, value) in changes.as_object().unwrap() {
            agent["model"][key] = value.clone();
        }
        agent.to_string()
    }

    async fn tell(&self) -> Reply {
        self.remit.tell(&self.remit.admin, PROMPT).await
    }

    /// Returns whether the prompt or the key has reached the gateway since this was last asked.
    fn has_leaked(&self) -> bool {
        let requests = format!("{:?}", self.gateway.take_requests());
        requests.contains(KEY) || requests.contains("private customer")
    }
}

#[tokio::test]
async fn a_verified_turn_acts_and_has_its_proofs_on_record() {
    let scene = Scene::start().await;
    let remit = &scene.remit;
    remit
        .define(&scene.agent_with(json!({"options": {"provider": {"order": ["one"]}}})))
        .await;

    let turn = scene.tell().await;

    assert_eq!(turn.output()["message"], "Done.");
    assert_eq!(remit.balance("alice").await, "5.00");
    let requests = scene.gateway.take_requests();
    let seen = Vec::from_iter(
        requests
            .iter()
            .map(|it| (it.uri().path(), it.headers().contains_key("authorization"))),
    );
    let exchange = [
        ("/attestation", false),
        ("/v1/chat/completions", true),
        ("/receipt-attestation", false),
    ];
    assert_eq!(seen, [exchange, exchange].concat());
    assert_ne!(requests[0].uri(), requests[3].uri());
    let sent: Value = serde_json::from_str(&scene.model.last()).unwrap();
    assert_eq!(
        sent["provider"],
        json!({"order": ["one"], "min_privacy": "confidential", "data_collection": "deny"})
    );

    let transcript = remit
        .execution(turn.id(), "transcript { nodes { type content } }")
        .await;
    let events = transcript["transcript"]["nodes"].as_array().unwrap();
    let reply = events
        .iter()
        .find(|event| event["type"] == "model.reply")
        .unwrap();
    let verification = &reply["content"]["verification"];
    let receipt = verification["receipt"].as_str().unwrap();
    assert_eq!(receipt.split('.').count(), 3);
    assert_eq!(
        verification["attestation"]
            .as_str()
            .unwrap()
            .split('.')
            .count(),
        3
    );
    let shown = remit.command(&format!("show {}", turn.id())).await.text();
    let browser = remit.signed_in(&remit.admin).await;
    let page = browser
        .page(&format!("/console/executions/{}", turn.id()))
        .await;
    for text in [&shown, &page] {
        for fact in [IMAGE_DIGEST, "GCP_INTEL_TDX", "mock-provider", "a stand-in"] {
            assert_mentions(text, fact);
        }
    }
    assert_mentions(page, receipt);
}

#[tokio::test]
async fn started_scheduled_and_session_turns_are_verified_too() {
    let scene = Scene::start().await;
    let remit = &scene.remit;
    let mut agent = scene.agent();
    agent["sessions"] = true.into();
    agent["schedules"] = json!([{"rate": "1m", "input": {"message": PROMPT}}]);
    remit.define(&agent.to_string()).await;
    scene
        .gateway
        .set_fault(Some(Fault::Forged(Document::Attestation)));

    remit.queued("clerk", json!({"message": PROMPT})).await;
    let session = remit.command("session open clerk").await.text();
    let sending = format!(
        "mutation {{ actions {{ sendInput(id: {:?}, input: {PROMPT:?}) {{ turn }} }} }}",
        session.trim()
    );
    remit.ask(&sending).await;
    remit.tick(61).await;

    assert_eq!(
        remit.states("clerk").await,
        ["FAILED verification_failed"; 3]
    );
    assert!(!scene.has_leaked());
}

#[tokio::test]
async fn a_turn_that_has_waited_goes_on_under_the_latest_pins() {
    for (is_pinned, state) in [(true, "SUCCEEDED"), (false, "FAILED verification_failed")] {
        let scene = Scene::start().await;
        let remit = &scene.remit;
        let [mock, other] = [IMAGE_DIGEST, OTHER_DIGEST]
            .map(|digest| scene.agent_with(json!({"pins": [{"imageDigest": digest}]})));
        let (before, after) = if is_pinned {
            (other, mock)
        } else {
            (mock, other)
        };
        remit.define(&before).await;
        let id = remit.queued("clerk", json!({"message": PROMPT})).await;

        remit.define(&after).await;
        remit.work().await;

        assert_eq!(remit.state(&id).await, state);
        assert_eq!(scene.has_leaked(), is_pinned);
    }
}

#[tokio::test]
async fn no_earlier_version_sends_a_prompt_unverified() {
    let scene = Scene::start().await;
    let remit = &scene.remit;
    let plain =
        json!({"location": "LOCAL", "url": scene.model.server.url, "apiKey": null, "pins": null});
    remit.define(&scene.agent_with(plain)).await;
    let queued = remit.queued("clerk", json!({"message": PROMPT})).await;
    remit.define(&scene.agent().to_string()).await;
    remit.work().await;
    assert_eq!(remit.state(&queued).await, "FAILED verification_failed");

    let replay = remit.command(&format!("replay {queued} --version 2")).await;

    assert_mentions(format!("{replay:?}"), "verification_failed");
    assert_eq!(scene.model.asked(), 0);
}

#[tokio::test]
async fn the_body_of_a_gateways_error_has_no_receipt_and_is_not_recorded() {
    let scene = Scene::start().await;
    scene
        .model
        .server
        .always(Act::Answer(400, json!({"error": "unsigned words"})));

    let turn = scene.tell().await;

    turn.assert_error("model_failed", "answered 400");
    let record = scene.remit.command("export").await.text();
    assert!(record.contains("answered 400") && !record.contains("unsigned words"));
}

#[tokio::test]
async fn an_agent_that_has_left_the_gateway_sends_it_nothing_more() {
    let scene = Scene::start().await;
    let remit = &scene.remit;
    let queued = remit.queued("clerk", json!({"message": PROMPT})).await;
    let plain =
        json!({"location": "LOCAL", "url": scene.model.server.url, "apiKey": null, "pins": null});

    remit.define(&scene.agent_with(plain)).await;
    remit.work().await;

    assert_eq!(remit.state(&queued).await, "FAILED verification_failed");
    assert!(!scene.has_leaked());
}
