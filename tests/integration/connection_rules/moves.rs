//! Renames and moves, none of which lets a window's limit be spent twice.

use super::*;

/// Starts a server whose `support` has a budget, and has spent 400 through it.
async fn spent_through_server(budget: &str) -> (Remit, Upstream, String) {
    let (remit, bank) = bank_with("").await;
    remit.define(&server(&budgets(budget))).await;
    let bot = remit.bot().await;
    remit
        .call(&bot, "pay", json!({"amount": 400}))
        .await
        .output();
    (remit, bank, bot)
}

#[tokio::test]
async fn a_new_server_or_tool_does_not_reset_the_cap() {
    let (remit, _bank) = bank_with(&budgets(DAILY)).await;
    remit.offer(&["pay"]).await;
    let bot = remit.bot().await;
    remit
        .call(&bot, "pay", json!({"amount": 400}))
        .await
        .output();
    remit
        .define(&format!(
            "{{kind: Tool, name: send, operation: bank.pay, policies: [{ALL}]}}\n---\n\
             {{kind: McpServer, name: desk, tools: [send], policies: [{ALL}]}}"
        ))
        .await;
    let call = call_of("send", json!({"amount": 101}));
    let reply = remit.post(&bot, "/mcp/desk", &[], call).await;
    reply.assert_error("budget_exceeded", "external.bank");
    assert_left(&remit, "send", 100).await;
}

#[tokio::test]
async fn editing_or_renaming_the_budget_or_its_operation_keeps_what_is_used() {
    let (remit, bank) = bank_with(&budgets(DAILY)).await;
    pay(&remit, 400).await.output();
    let edited = DAILY.replace("daily", "cap").replace("500", "600");
    let yaml = bank
        .definitions([&budgets(&edited), ""])
        .replace("pay: {", "send: {")
        .replace("bank.pay", "bank.send");
    remit.define(&yaml).await;
    assert_left(&remit, "pay", 200).await;
}

#[tokio::test]
async fn a_budget_follows_its_operation_through_renames_of_the_connection() {
    let (remit, bank) = bank_with(&budgets(DAILY)).await;
    pay(&remit, 300).await.output();
    let yaml = bank.definitions([&budgets(DAILY), ""]);
    remit.define(&yaml.replace("bank", "psp")).await;
    pay(&remit, 100).await.output();

    // With another address, only `renamedFrom` can tell that it is the same operation.
    let elsewhere = Upstream::start().await;
    let yaml = elsewhere.definitions([&budgets(DAILY), "renamedFrom: psp.pay,"]);
    remit.define(&yaml.replace("bank", "acquirer")).await;
    assert_left(&remit, "pay", 100).await;
}

#[tokio::test]
async fn a_connection_to_another_system_has_a_count_of_its_own() {
    let (remit, _bank) = bank_with(&budgets(DAILY)).await;
    pay(&remit, 400).await.output();
    let other = Upstream::start().await;
    let yaml = other.definitions([&budgets(DAILY), ""]);
    remit.define(&yaml.replace("bank", "psp")).await;
    assert_left(&remit, "pay", 500).await;
}

#[tokio::test]
async fn a_budget_that_moves_from_a_server_keeps_the_day_s_use_for_each_subject() {
    let per_subject = DAILY.replace("window:", "per: context.auth.subject, window:");
    let (remit, bank, bot) = spent_through_server(&per_subject).await;
    let raised = per_subject.replace("daily", "cap").replace("500", "600");
    let connection = bank.definitions([&budgets(&raised), ""]);
    let yaml = format!("{connection}\n---\n{}", server(""));
    remit.define(&yaml).await;
    let again = remit.define(&yaml).await;
    assert_eq!(each(&again, "/change"), json!(vec!["UNCHANGED"; 4]));

    let refused = remit.call(&bot, "pay", json!({"amount": 201})).await;
    refused.assert_error("budget_exceeded", "external.bank");
    remit
        .call(&bot, "pay", json!({"amount": 200}))
        .await
        .output();
    assert_left(&remit, "pay", 600).await;
    remit.advance(24 * 3600);
    remit
        .call(&bot, "pay", json!({"amount": 600}))
        .await
        .output();
}

#[tokio::test]
async fn a_budget_that_is_copied_and_later_removed_counts_each_payment_once() {
    let (remit, bank, bot) = spent_through_server(DAILY).await;
    remit.define(&bank.definitions([&budgets(DAILY), ""])).await;
    remit
        .call(&bot, "pay", json!({"amount": 30}))
        .await
        .output();
    remit.define(&server("")).await;
    assert_left(&remit, "pay", 70).await;
}

#[tokio::test]
async fn a_budget_that_is_removed_and_later_added_keeps_the_day_s_use() {
    let (remit, bank, _) = spent_through_server(DAILY).await;
    remit.define(&server("")).await;
    remit.define(&bank.definitions([&budgets(DAILY), ""])).await;
    assert_left(&remit, "pay", 100).await;
}

#[tokio::test]
async fn a_server_s_old_budget_never_displaces_a_count_that_the_connection_has_kept_since() {
    let (remit, bank, _) = spent_through_server(DAILY).await;
    let guarded = bank.definitions([&budgets(DAILY), ""]);
    remit
        .define(&format!("{guarded}\n---\n{}", server("")))
        .await;
    remit.advance(24 * 3600);
    pay(&remit, 300).await.output();
    remit.define(&bank.definitions(["", ""])).await;
    remit.define(&guarded).await;
    pay(&remit, 100).await.output();
    remit.define(&guarded.replace("bank", "psp")).await;
    assert_left(&remit, "pay", 100).await;
}

#[tokio::test]
async fn the_lower_limit_holds_while_a_server_and_a_connection_share_a_count() {
    let (remit, bank, bot) = spent_through_server(DAILY).await;
    remit.define(&bank.definitions([&budgets(DAILY), ""])).await;
    let raised = DAILY.replace("500", "9000");
    remit.define(&server(&budgets(&raised))).await;
    let refused = remit.call(&bot, "pay", json!({"amount": 101})).await;
    refused.assert_error("budget_exceeded", "external.bank");
}

#[tokio::test]
async fn a_server_that_keeps_a_different_budget_keeps_its_own_count() {
    let (remit, bank, bot) = spent_through_server(DAILY).await;
    let overall = DAILY.replace("500", "5000");
    remit
        .define(&bank.definitions([&budgets(&overall), ""]))
        .await;
    pay(&remit, 2000).await.output();
    remit
        .call(&bot, "pay", json!({"amount": 100}))
        .await
        .output();
    assert_left(&remit, "pay", 2900).await;
}

#[tokio::test]
async fn an_author_cannot_choose_the_counters_of_a_budget() {
    let (remit, bank) = bank_with(&budgets(DAILY)).await;
    pay(&remit, 400).await.output();
    let forged = DAILY.replace("window:", "inheritedCounters: {2031-03-10: fresh}, window:");
    let connection = bank.definitions([&budgets(&forged), ""]);
    remit
        .define(&format!("{connection}\n---\n{}", server(&budgets(&forged))))
        .await;
    assert_left(&remit, "pay", 100).await;
    let query = r#"{ actions { action(name: "support") { budgets { definition } } } }"#;
    assert!(!remit.ask(query).await.to_string().contains("fresh"));
}

#[tokio::test]
async fn a_budget_is_taken_over_from_a_server_that_is_pruned() {
    let (remit, bank, _) = spent_through_server(DAILY).await;
    let raised = budgets(&DAILY.replace("500", "600"));
    remit.save("new.yaml", bank.definitions([&raised, ""]));
    remit.command("apply new.yaml --prune").await.text();
    assert_left(&remit, "pay", 200).await;
}

#[tokio::test]
async fn a_budget_moves_in_an_apply_of_several_requests() {
    let (remit, bank, _) = spent_through_server(DAILY).await;
    let raised = budgets(&DAILY.replace("500", "600"));
    let script = format!("export default () => 1 //{}", "x".repeat(50_000));
    let padding = |n| format!("{{kind: Tool, name: padding-{n}, script: '{script}'}}");
    let mut documents = vec![bank.definitions([&raised, ""])];
    documents.extend((0..25).map(padding));
    documents.push(server("").replace("[pay]", "[pay, padding-24]"));
    remit.save("new.yaml", documents.join("\n---\n"));
    remit.command("apply new.yaml").await.text();
    assert_left(&remit, "pay", 200).await;
}
