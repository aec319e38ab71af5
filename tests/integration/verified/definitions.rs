//! What a verified model's definition may say, who may change it, and where its pins come from.

use super::*;

#[tokio::test]
async fn a_definition_that_would_verify_less_than_it_seems_to_is_refused() {
    let scene = Scene::start().await;
    let remit = &scene.remit;
    for (changes, cause) in [
        (json!({"pins": []}), "needs `pins`"),
        (json!({"pins": null}), "needs `pins`"),
        (
            json!({"pins": [{"imageReference": IMAGE_REFERENCE}]}),
            "imageDigest",
        ),
        (
            json!({"pins": [{"imageDigest": "sha256:..."}]}),
            "64 hex digits",
        ),
        (json!({"location": "PROVIDER"}), "nothing checks the `pins`"),
        (json!({"api": "anthropic"}), "`api: openai`"),
        (json!({"url": "http://127.0.0.1:1/v1"}), "https"),
        (
            json!({"options": {"provider": {"min_privacy": "any"}}}),
            "min_privacy",
        ),
        (
            json!({"options": {"provider": {"data_collection": null}}}),
            "data_collection",
        ),
        (json!({"options": {"provider": null}}), "min_privacy"),
    ] {
        let refused = remit
            .try_define(&remit.admin, &scene.agent_with(changes))
            .await;
        refused.assert_error("invalid_definition", cause);
    }
}

#[tokio::test]
async fn changing_the_pins_or_the_location_takes_the_right_to_change_the_url() {
    let scene = Scene::start().await;
    let remit = &scene.remit;
    let no_connections = "{effect: DENY, actions: [UPDATE], resources: [system.Connection]}";
    let editor = remit
        .user("editor", &format!("{ALL}, {no_connections}"))
        .await;

    for changes in [
        json!({"pins": [{"imageDigest": OTHER_DIGEST}]}),
        json!({"pins": [{"imageDigest": IMAGE_DIGEST}]}),
        json!({"location": "PROVIDER", "pins": null}),
    ] {
        let refused = remit.try_define(&editor, &scene.agent_with(changes)).await;
        refused.assert_error("action_access_denied", "system.Connection");
    }
    remit
        .try_define(&editor, &scene.agent_with(json!({"maxOutputTokens": 100})))
        .await
        .data();
}

#[tokio::test]
async fn a_server_that_was_given_no_stand_in_does_not_believe_the_mock() {
    let scene = Scene::start_untrusted().await;

    scene
        .tell()
        .await
        .assert_error("verification_failed", "`connection.certificate`");

    assert!(scene.gateway.take_requests().is_empty());
}

#[tokio::test]
async fn a_release_file_becomes_pins_that_pair_a_digest_only_with_its_own_reference() {
    let scene = Scene::start().await;
    let remit = &scene.remit;
    let pins_of = async |references: Value, option: &str| {
        let release = json!({
            "image_digest": IMAGE_DIGEST,
            "image_reference": IMAGE_REFERENCE,
            "accepted_image_digests": [OTHER_DIGEST, IMAGE_DIGEST],
            "accepted_image_references": references,
        });
        remit.save(
            "release.json",
            format!("\u{feff}{release:#}").replace('\n', "\r\n"),
        );
        let printed = remit
            .command(format!("pins release.json {option}").trim())
            .await
            .text();
        serde_saphyr::from_str::<Value>(&printed).unwrap()
    };
    let newest = json!({"imageDigest": IMAGE_DIGEST, "imageReference": IMAGE_REFERENCE});

    let in_step = pins_of(json!(["old: #1", IMAGE_REFERENCE]), "").await;
    assert_eq!(
        in_step["pins"],
        json!([{"imageDigest": OTHER_DIGEST, "imageReference": "old: #1"}, newest])
    );
    let out_of_step = pins_of(json!([IMAGE_REFERENCE, "old"]), "").await;
    assert_eq!(
        out_of_step["pins"],
        json!([{"imageDigest": OTHER_DIGEST}, newest])
    );
    assert_eq!(
        pins_of(Value::Null, "--newest").await["pins"],
        json!([newest])
    );
    remit.define(&scene.agent_with(in_step)).await;
    scene.tell().await.output();

    for (content, cause) in [
        ("{}", "names no image"),
        (r#"{"image_digest": "latest"}"#, "hex digits"),
        ("<html>", "release.json"),
    ] {
        remit.save("release.json", content);
        assert_mentions(remit.command("pins release.json").await.failure(), cause);
    }
}
