//! Past windows, and who has used a budget, can be read.

use super::*;

/// Returns each value of `per` with what it has used, from `remit budgets --who`.
async fn who(shop: &Shop, arguments: &str) -> Vec<String> {
    let rows = shop.budgets(&format!("--who cap {arguments}")).await;
    let line = |row: &Value| {
        ["per", "used", "unit"]
            .map(|key| row[key].as_str().unwrap())
            .join(" ")
    };
    rows.as_array().unwrap().iter().map(line).collect()
}

#[tokio::test]
async fn a_past_window_shows_who_used_it_and_how_much() {
    for window in ["DAY", "1d"] {
        let mut shop = Shop::with(&format!(
            "window: {window}, {PER_CUSTOMER}, limit: {{USD: 9}}"
        ))
        .await;
        assert_eq!(shop.budgets("--per ann").await[0]["usage"][0]["left"], "9");
        shop.remit.travel_to("2030-06-01T12:00:00Z").await;
        shop.refund_to("bob", 200).await;
        shop.refund_to("ann#1", 150).await;
        shop.remit.advance(3 * DAY);
        shop.refund_to("bob", 700).await;

        let then = "--at 2030-06-01T18:00:00Z";
        assert_eq!(who(&shop, then).await, ["ann#1 1.5 USD", "bob 2 USD"]);
        assert_eq!(who(&shop, "").await, ["bob 7 USD"]);
        assert!(who(&shop, "--at 2030-06-03").await.is_empty());
        assert!(who(&shop, "--at 1960-01-01").await.is_empty());
        let usage = shop.budgets(&format!("--per bob {then}")).await;
        assert_eq!(usage[0]["usage"][0]["left"], "7");
    }
}

#[tokio::test]
async fn every_value_is_listed_once_however_many_pages_that_takes() {
    let shop = Shop::with(&format!(
        "window: 30d, {PER_CUSTOMER}, limit: {{USD: 9}}, count: 9"
    ))
    .await;
    let remit = &shop.remit;
    let mut expected = Vec::new();
    for number in 10..70 {
        shop.refund_to(&format!("cus_{number}"), 100).await;
        expected.extend(["USD", "count"].map(|unit| format!("cus_{number} 1 {unit}")));
    }
    assert_eq!(who(&shop, "").await, expected);

    let query = "query($after: String) { actions { action(name: \"refund\") { budget(name: \"cap\") { \
                 usedBy(first: 7, after: $after) { nodes { per } pageInfo { hasNextPage } } } } } }";
    let page = remit.graphql(&remit.admin, query, json!({})).await.data();
    let page = &page["actions"]["action"]["budget"]["usedBy"];
    assert_eq!(page["nodes"].as_array().unwrap().len(), 7);
    assert_eq!(page["pageInfo"]["hasNextPage"], true);
    for after in [String::new(), "#".repeat(1500)] {
        let reply = remit
            .graphql(&remit.admin, query, json!({"after": after}))
            .await;
        reply.assert_error("invalid_input", "not a cursor");
    }

    let reader = "{effect: ALLOW, actions: [SELECT], resources: [actions.Action]}";
    let reader = remit.user("reader", reader).await;
    let refused = remit.graphql(&reader, query, json!({})).await;
    assert!(
        refused.code().contains("denied") && !refused.text.contains("cus_"),
        "{}",
        refused.text
    );
    let page = remit
        .signed_in(&reader)
        .await
        .page("/console/budgets")
        .await;
    assert!(!page.contains("cus_"));
    assert_mentions(page, "for those who may read every execution");
    assert_mentions(
        remit.command("budgets refund --who typo").await.failure(),
        "no budget \"typo\"",
    );
}

#[tokio::test]
async fn the_console_shows_each_charge_against_its_own_limit() {
    let keys = "per: context.document.input.charge, limitFrom: context.document.input.total";
    let shop = Shop::with(&format!("window: EVER, {keys}")).await;
    let browser = shop.remit.signed_in(&shop.remit.admin).await;
    assert_mentions(browser.page("/console/budgets").await, "Nobody has used it");
    shop.refund(json!({"charge": "ch_1", "amount": 85, "total": 100}))
        .await;
    shop.refund(json!({"charge": "ch_2", "amount": 85, "total": 850}))
        .await;
    let page = browser.page("/console/budgets").await;
    assert_mentions(&page, "<bdi>ch_1</bdi> · 85%");
    assert_mentions(&page, "<bdi>ch_2</bdi> · 10%");
}

#[tokio::test]
async fn a_client_sees_its_own_rolling_budget_and_no_customer() {
    let (remit, _) = Remit::shop().await;
    let budgets = "{name: own, resources: [financial], window: 7d, limit: {USD: 100}, per: context.auth.subject},
        {name: other, resources: [financial.Transaction], window: EVER, count: 9, per: context.document.currency}";
    remit
        .define(&format!(
            "{{kind: Client, principal: ann, policies: [{ALL}], budgets: [{budgets}]}}"
        ))
        .await;
    let ann = remit.token("ann", "invoke").await;
    remit
        .call(&ann, "refund", json!({"amount": "30.50"}))
        .await
        .output();
    assert_eq!(
        remit.consult(&ann, "whoami", json!({})).await.output()["budgets"],
        json!([{"name": "own", "window": "7d", "unit": "USD", "limit": "100", "left": "69.5"}])
    );
    let table = remit.command("budgets ann --client --who own").await.text();
    let words: Vec<&str> = table.split_whitespace().skip(6).collect();
    assert_eq!(words, ["ann", "7d", "USD", "100", "30.5", "69.5"]);
}

#[tokio::test]
async fn one_customer_s_use_is_for_those_who_may_read_every_execution() {
    let shop = Shop::with(&format!("window: EVER, {PER_CUSTOMER}, count: 9")).await;
    let policy = "{effect: ALLOW, actions: [SELECT], resources: [actions.Action]}";
    let reader = shop.remit.user("reader", policy).await;
    let query =
        r#"{ actions { action(name: "refund") { budgets { usage(per: "ann") { used } } } } }"#;
    let refused = shop.remit.graphql(&reader, query, json!({})).await;
    assert_mentions(refused.code(), "denied");

    shop.edit("name: cap, window: EVER, per: context.auth.subject, count: 9")
        .await;
    let shown = shop.remit.graphql(&reader, query, json!({})).await.data();
    assert_eq!(
        shown["actions"]["action"]["budgets"][0]["usage"][0]["used"],
        "0"
    );
}
