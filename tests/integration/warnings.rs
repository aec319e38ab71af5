//! The command line warns of slips that would otherwise show only at the first call.

use crate::harness::*;

const SHOP_FILE: &str = include_str!("../../examples/tutorial/shop.yaml");

#[tokio::test]
async fn a_field_that_is_renamed_in_the_tool_alone_is_named() {
    let remit = Remit::start().await;
    for (field, renamed, warning) in [
        ("amount", "amount_cents", "psp.createRefund: `amount`"),
        ("currency", "currency_code", "psp.createRefund: `currency`"),
        ("order", "order_id", "psp.createRefund: `uniqueBy`"),
    ] {
        let file = SHOP_FILE.replace(&format!("{field}: {{type"), &format!("{renamed}: {{type"));
        let file = file.replace("references: [input.order]", "");
        remit.save("shop.yaml", file);
        for command in ["validate shop.yaml", "apply shop.yaml"] {
            let printed = remit.command(command).await;
            assert_eq!(printed.stderr.matches("warning").count(), 1, "{printed:?}");
            assert_mentions(&printed.stderr, warning);
            assert_mentions(&printed.stderr, &format!("Did you mean input.{renamed}?"));
        }
    }
}

#[tokio::test]
async fn a_rule_or_a_grant_with_a_stale_name_is_named() {
    let remit = Remit::start().await;
    let per = "window: DAY, per: context.document.input.orderId,";
    let grant =
        "actions.Action.support]}\n  - {effect: ALLOW, actions: [INSERT], resources: [NAME]}";
    for (old, new, warning) in [
        ("[input.order]", "[input.id]".to_owned(), "`references`"),
        (
            "/v1/refunds",
            "/v1/{ordr}".to_owned(),
            "Did you mean input.order?",
        ),
        ("window: DAY,", per.to_owned(), "has no field \"orderId\""),
        (
            "document.amount",
            "document.input.total".to_owned(),
            "policy \"manager-above-100\"",
        ),
        (
            "actions.Action.support]}",
            grant.replace("NAME", "external.psp.refund"),
            "does not exist",
        ),
        (
            "actions.Action.support]}",
            grant.replace("NAME", "external.bank.pay"),
            "does not exist",
        ),
    ] {
        remit.save("shop.yaml", SHOP_FILE.replace(old, &new));
        for command in ["validate shop.yaml", "apply shop.yaml --dry-run"] {
            let printed = remit.command(command).await;
            assert_eq!(printed.stderr.matches("warning").count(), 1, "{printed:?}");
            assert_mentions(&printed.stderr, warning);
        }
    }
}

#[tokio::test]
async fn a_key_that_is_pasted_into_a_header_is_named_and_not_printed() {
    let remit = Remit::start().await;
    let header = "Authorization: \"Bearer ${secret:psp-key}\"";
    for (new, warnings) in [
        ("Authorization: Bearer sk_1", 1),
        ("X-API-Key: sk_1, api_token: sk_1", 2),
        ("X-API-Key: '${secret:key}', Keyboard: plain", 0),
    ] {
        remit.save("shop.yaml", SHOP_FILE.replace(header, new));
        for command in ["validate shop.yaml", "apply shop.yaml"] {
            let printed = remit.command(command).await;
            let count = printed.stderr.matches("seems to hold a key").count();
            assert_eq!((printed.status, count), (0, warnings), "{printed:?}");
            assert!(!printed.stderr.contains("sk_1"));
        }
    }
}

#[tokio::test]
async fn a_grant_of_a_stored_connection_gets_no_warning() {
    let (remit, _) = Remit::with_bank(["", ""]).await;
    let grant = "{effect: ALLOW, actions: [INSERT], resources: [external.bank.pay]}";
    remit.save(
        "ann.yaml",
        format!("{{kind: Client, principal: ann, policies: [{grant}]}}"),
    );
    let printed = remit.command("apply ann.yaml").await;
    assert_eq!((printed.status, printed.stderr.as_str()), (0, ""));
}

#[tokio::test]
async fn an_approver_is_told_that_the_order_has_been_paid_meanwhile() {
    let (remit, bank) = Remit::with_bank(["", "uniqueBy: input.order,"]).await;
    let asking = "{effect: REQUIRE_APPROVAL, actions: [INSERT], resources: [external]}";
    let clerk = remit.user("clerk", &format!("{ALL}, {asking}")).await;
    remit
        .invoke(&clerk, "pay", json!({"order": "a-1", "amount": "5"}))
        .await;
    let waiting = remit.command("approvals --json").await.json();
    assert_eq!(waiting[0]["obstacle"], Value::Null);

    remit
        .run("pay", json!({"order": "A-1", "amount": "5"}))
        .await
        .output();

    let taken = "warning: Nothing would be sent";
    assert_mentions(remit.command("approvals").await.text(), taken);
    let id = waiting[0]["approvalId"].as_str().unwrap();
    assert_mentions(remit.command(&format!("approve {id}")).await.stderr, taken);
    remit.work().await;
    assert_eq!(bank.seen().len(), 1);
}

#[tokio::test]
async fn an_approver_is_told_of_a_changed_connection_and_of_its_lower_cap() {
    let remit = Remit::start().await;
    remit.save("shop.yaml", SHOP_FILE);
    remit.command("apply shop.yaml").await.text();
    let input = json!({"order": "A-1", "amount": 42000, "currency": "USD"});
    remit.run("refund-order", input).await;

    remit.save("shop.yaml", SHOP_FILE.replace("\"500\"", "\"400\""));
    remit.command("apply shop.yaml").await.text();

    let listed = remit.command("approvals").await.text();
    assert_mentions(&listed, "approved once more, since psp has changed");
    assert_mentions(&listed, "A budget would refuse it");
}

#[tokio::test]
async fn a_field_that_may_be_there_or_is_tested_for_gets_no_warning() {
    let remit = Remit::start().await;
    let renamed = SHOP_FILE.replace("order: {type", "id: {type");
    let tested = "uniqueBy: 'has(input.order) ? input.order : input.id'";
    for file in [
        SHOP_FILE.to_owned(),
        renamed.replace("additionalProperties: false", ""),
        renamed
            .replace("uniqueBy: input.order", tested)
            .replace("[input.order]", "[output.id]"),
        SHOP_FILE.replace(
            "context.document.amount > 100",
            "has(context.document.input.fee)",
        ),
    ] {
        remit.save("shop.yaml", file);
        let printed = remit.command("validate shop.yaml").await;
        assert_eq!((printed.status, printed.stderr.as_str()), (0, ""));
    }
}

#[tokio::test]
async fn a_secret_with_the_wrong_name_or_origin_is_set_with_a_warning() {
    let remit = Remit::start().await;
    remit.save("shop.yaml", SHOP_FILE);
    remit.command("apply shop.yaml").await.text();
    remit.save("key.txt", "practice-key");
    for (arguments, warning) in [
        (
            "psp_key --for http://127.0.0.1:4545",
            Some("no active definition"),
        ),
        ("psp-key --for http://127.0.0.1:4546", Some("not set for")),
        ("psp-key", Some("not set for")),
        ("psp-key --for http://127.0.0.1:4545", None),
    ] {
        let key = std::fs::File::open(remit.folder.path().join("key.txt")).unwrap();
        let mut set = remit.command_line(&format!("secret set {arguments}"));
        let printed = Printed::of(set.stdin(key)).await;
        let count = printed.stderr.matches("warning").count();
        assert_eq!(count, usize::from(warning.is_some()), "{arguments}");
        match warning {
            Some(warning) => assert_mentions(&printed.stderr, warning),
            None => assert_eq!(printed.stderr, ""),
        }
        assert_mentions(printed.text(), "is set");
    }
}
