//! The connection's layer in approvals, checks, backtests and the record.

use super::*;

/// Returns the changes that a backtest reports, each as its two verdicts and its amount.
async fn backtest(remit: &Remit, yaml: &str) -> Vec<String> {
    remit.save("new.yaml", yaml);
    let printed = remit
        .command("backtest new.yaml --json --to 2032-01-01")
        .await;
    let report: Value = serde_json::from_str(&printed.stdout).expect(&printed.stderr);
    let line = |change: &Value| {
        let words = ["was", "would", "amount"].map(|key| change[key].as_str().unwrap());
        words.join(" ")
    };
    let changes = report["changes"].as_array().unwrap();
    changes.iter().map(line).collect()
}

#[tokio::test]
async fn the_right_to_approve_can_name_the_connection_s_layer() {
    let (remit, bank) = bank_with(&above(100, "REQUIRE_APPROVAL")).await;
    let approver = async |name: &str, layer: &str| {
        let policy = format!(
            "{{effect: ALLOW, actions: [SELECT, UPDATE], resources: [actions.Approval], \
             assertions: {{a: \"context.document.layer == '{layer}'\"}}}}"
        );
        remit.user(name, &policy).await
    };
    pay(&remit, 200).await;
    let id = remit.waiting().await;
    let lead = approver("lead", "support").await;
    assert_eq!(
        remit.decide(&lead, "approve", &id).await.code(),
        "action_access_denied"
    );
    remit
        .approve(&approver("treasurer", "external.bank").await)
        .await;
    assert_eq!(bank.seen().len(), 1);
}

#[tokio::test]
async fn an_approval_is_asked_for_again_once_the_rules_have_changed() {
    let held = above(100, "REQUIRE_APPROVAL");
    let (remit, bank) = bank_with(&held).await;
    let manager = remit.user("manager", ALL).await;
    pay(&remit, 200).await;
    let rules = held + &budgets(DAILY);
    remit.define(&bank.definitions([&rules, ""])).await;
    remit.approve(&manager).await;
    assert_eq!(bank.seen().len(), 0);
    remit.approve(&manager).await;
    assert_eq!(bank.seen().len(), 1);
}

#[tokio::test]
async fn an_approved_payment_must_still_fit_the_cap() {
    let (remit, bank) = bank_with(&(above(400, "REQUIRE_APPROVAL") + &budgets(DAILY))).await;
    let waiting = pay(&remit, 450).await;
    pay(&remit, 100).await.output();
    remit.approve(&remit.user("manager", ALL).await).await;
    assert_mentions(remit.state(waiting.id()).await, "budget_exceeded");
    assert_eq!(bank.seen().len(), 1);
}

#[tokio::test]
async fn check_asks_the_connection_and_takes_the_right_to_read_it() {
    let (remit, _bank) = bank_with(&above(100, "DENY")).await;
    let blind = "{effect: DENY, actions: [SELECT], resources: [system.Connection]}";
    let ann = remit.user("ann", &format!("{ALL}, {blind}")).await;
    let check = async |amount: u32| {
        let arguments = "--principal ann --through pay --operation INSERT";
        let access = format!(r#"--resource external.bank.pay --document {{"amount":"{amount}"}}"#);
        remit.command(&format!("check {arguments} {access}")).await
    };
    assert_mentions(
        check(100).await.text(),
        "external.bank v1  no policy restricts it",
    );
    let refused = check(101).await;
    assert_eq!(refused.status, 1);
    assert_mentions(refused.stdout, "✗ external.bank v1  denied by large");

    let query = r#"{ auth { check(input:
        {principal: "ann", operation: INSERT, resource: "external.bank.pay"}) { allowed } } }"#;
    let reply = remit.graphql(&ann, query, json!({})).await;
    reply.assert_error("action_access_denied", "SELECT on system.Connection");
}

#[tokio::test]
async fn a_backtest_tries_rules_that_a_connection_would_gain() {
    let (remit, bank) = bank_with("").await;
    for amount in [50, 300, 200] {
        pay(&remit, amount).await.output();
    }
    let with = async |rules: &str| backtest(&remit, &bank.definitions([rules, ""])).await;
    assert_eq!(with(&above(250, "DENY")).await, ["ALLOWED DENIED 300"]);
    assert_eq!(with(&budgets(DAILY)).await, ["ALLOWED DENIED 200"]);
}

#[tokio::test]
async fn a_backtest_decides_again_what_a_connection_s_rules_decided() {
    let denied = above(400, "DENY");
    let rules = denied.clone() + &budgets(DAILY);
    let (remit, bank) = bank_with(&rules).await;
    for amount in [450, 300, 250] {
        pay(&remit, amount).await;
    }
    let with = async |rules: &str| backtest(&remit, &bank.definitions([rules, ""])).await;
    assert_eq!(with(&rules).await, [""; 0]);
    assert_eq!(backtest(&remit, &server("")).await, [""; 0]);
    let raised = denied + &budgets(&DAILY.replace("500", "600"));
    assert_eq!(with(&raised).await, ["DENIED ALLOWED 250"]);
    assert_eq!(with("").await, ["DENIED ALLOWED 450", "DENIED ALLOWED 250"]);
}

#[tokio::test]
async fn the_record_and_a_replay_show_the_connection_s_layer() {
    let (remit, bank) = bank_with(&above(100, "DENY")).await;
    let paid = pay(&remit, 80).await;
    let id = paid.id();
    let shown = remit.command(&format!("show {id}")).await.text();
    assert_mentions(shown, "✓ external.bank v1");
    let exported = remit.command("export --to 2032-01-01").await.text();
    assert_mentions(exported, r#""layer":"external.bank""#);
    let browser = remit.signed_in(&remit.admin).await;
    let page = browser.page(&format!("/console/executions/{id}")).await;
    assert_mentions(page, "No policy restricts it");

    remit
        .define(&bank.definitions([&above(50, "DENY"), ""]))
        .await;
    let replayed = remit.command(&format!("replay {id}")).await;
    assert_mentions(replayed.stdout, r#"denied in layer "external.bank""#);
    assert_eq!(bank.seen().len(), 1);
}

#[tokio::test]
async fn the_command_line_and_the_console_show_what_is_left() {
    let (remit, _bank) = bank_with(&budgets(DAILY)).await;
    pay(&remit, 120).await.output();
    let listed = remit
        .command("budgets bank --connection --json")
        .await
        .json();
    assert_eq!(listed[0]["usage"][0]["left"], "380");
    let browser = remit.signed_in(&remit.admin).await;
    let page = browser.page("/console/budgets").await;
    assert_mentions(&page, "owner=bank");
    assert_mentions(&page, "120");

    let only_actions = "{effect: ALLOW, actions: [SELECT], resources: [actions]}";
    let reader = remit.user("reader", only_actions).await;
    let page = remit
        .signed_in(&reader)
        .await
        .page("/console/budgets")
        .await;
    assert!(!page.contains("bank"));
}
