//! What an apply checks of a connection's rules, and who may change them.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

#[tokio::test]
async fn a_rule_that_could_never_apply_is_refused() {
    let (remit, bank) = bank_with("").await;
    let other = bank
        .definitions(["", ""])
        .replace("name: bank", "name: other");
    remit
        .define(
            &other
                .replace("pay: {", "send: {")
                .replace("bank.pay", "other.send"),
        )
        .await;
    let deny = |action: &str, pattern: &str, assertion: &str| {
        format!(
            "policies: [{{effect: DENY, actions: [{action}], resources: ['{pattern}'], \
             assertions: {{a: '{assertion}'}}}}],"
        )
    };
    let capping = |pattern| budgets(&DAILY.replace("external.bank.pay", pattern));
    let foreign = "matches no operation of this connection";
    for (rules, problem) in [
        (above(1, "ALLOW"), "cannot be ALLOW"),
        (deny("INSERT", "external.other.send", "true"), foreign),
        (deny("INSERT", "financial.Transaction", "true"), foreign),
        (deny("INSERT", "external.bank2", "true"), foreign),
        (capping("external.other.*"), foreign),
        (
            deny("INSERT", "external.*.send", "true"),
            "has no operation \"send\"",
        ),
        (
            deny("INSERT", "external.bank.pya", "true"),
            "has no operation \"pya\"",
        ),
        (
            deny("UPDATE", "external.bank.pay", "true"),
            "UPDATE cannot occur",
        ),
        (deny("INVOKE", "*", "true"), "INVOKE cannot occur"),
        (
            deny("INSERT", "external.bank.pay", "context.document.amout > 1"),
            "no field \"amout\"",
        ),
        (
            deny("INSERT", "*", "context.document.entries == []"),
            "no field \"entries\"",
        ),
        (capping("external.bank.erase"), "has no `amount`"),
        (capping("external.bank.look"), "cannot occur"),
    ] {
        let yaml = bank.definitions([&rules, ""]);
        let reply = remit.try_define(&remit.admin, &yaml).await;
        reply.assert_error("invalid_definition", problem);
    }
}

#[tokio::test]
async fn a_wildcard_covers_the_connection_s_own_operations_and_no_others() {
    let everything = "policies: [{effect: DENY, actions: ['*'], resources: ['*']}],";
    let (remit, _) = Remit::shop().await;
    let bank = Upstream::start().await;
    remit.define(&bank.definitions([everything, ""])).await;
    let script = "await remit.external('bank.look', {id: 1}).catch(() => {});
                  await remit.call('refund', {amount: 5})";
    remit.tool("both", &["refund"], script).await;
    remit.run("both", json!({})).await.output();
    assert_eq!(remit.balance("alice").await, "5.00");
    assert_eq!(bank.seen().len(), 0);
}

#[tokio::test]
async fn a_change_to_an_operation_cannot_leave_a_rule_behind() {
    let by_prefix = above(100, "DENY").replace("external.bank.pay", "'external.bank.pa*'");
    for rules in [above(100, "DENY"), by_prefix, budgets(DAILY)] {
        let (remit, bank) = bank_with(&rules).await;
        let yaml = bank.definitions([&rules, ""]);
        let renamed = yaml
            .replace("pay: {", "send: {")
            .replace("operation: bank.pay", "operation: bank.send");
        let without_amount = yaml.replace("amount: input.amount, currency: \"'usd'\",", "");
        for changed in [renamed, without_amount] {
            let reply = remit.try_define(&remit.admin, &changed).await;
            reply.assert_error("invalid_definition", "would break Connection \"bank\"");
        }
    }
}

#[tokio::test]
async fn changing_the_rules_takes_the_right_to_update_the_connection() {
    let (remit, bank) = bank_with(&budgets(DAILY)).await;
    let but_connections = "{effect: DENY, actions: [UPDATE], resources: [system.Connection]}";
    let author = remit
        .user("author", &format!("{ALL}, {but_connections}"))
        .await;
    let unguarded = bank.definitions(["", ""]);
    let reply = remit.try_define(&author, &unguarded).await;
    reply.assert_error("action_access_denied", "UPDATE on system.Connection");

    // A copy of the connection would use up the first one's budget.
    let copy = bank
        .definitions([&budgets(DAILY), ""])
        .replace("bank", "copy");
    let reply = remit.try_define(&author, &copy).await;
    reply.assert_error("action_access_denied", "UPDATE on system.Connection");
    assert_left(&remit, "pay", 500).await;
}

#[tokio::test]
async fn the_first_transaction_of_a_large_apply_only_tightens_the_connection() {
    let (remit, bank) = bank_with(&above(100, "DENY")).await;
    let small = "{name: small, resources: [external.bank.pay], window: DAY, limit: {USD: 150}}";
    let mut documents = vec![bank.definitions([&budgets(small), ""])];
    let padding =
        |n| format!("{{kind: Tool, name: padding-{n}, script: 'export default () => 1'}}");
    documents.extend((0..60).map(padding));
    let yaml = documents.join("\n---\n");

    let transactions = AtomicUsize::new(0);
    remit.store.tamper(move |request, real| {
        let is_transaction = request.operation == "TransactWriteItems";
        if is_transaction && transactions.fetch_add(1, Ordering::SeqCst) > 0 {
            return store_error(400, "ValidationException", &[]);
        }
        Some(real(&request.body))
    });
    assert_ne!(remit.try_define(&remit.admin, &yaml).await.code(), "none");
    remit.store.heal();
    pay(&remit, 101)
        .await
        .assert_error("action_access_denied", "external.bank");
    pay(&remit, 100).await.output();
    pay(&remit, 51)
        .await
        .assert_error("budget_exceeded", "external.bank");

    remit.define(&yaml).await;
    assert_left(&remit, "pay", 50).await;
}

#[tokio::test]
async fn the_api_gives_back_the_rules_and_every_key_that_was_applied() {
    let (remit, bank) = bank_with("").await;
    let rules = above(100, "DENY") + &budgets(DAILY);
    let keys = "summary: \"'Pay'\", providerId: output.id, pendingWhen: has(output.late), \
                resultFields: {id: Its id},";
    remit.define(&bank.definitions([&rules, keys])).await;
    pay(&remit, 70).await.output();
    let query = r#"{ connection(name: "bank") {
        definition policies { name effect } budgets { name usage { used left } } } }"#;
    let mut connection = remit.ask(query).await["connection"].take();
    assert_eq!(
        json!([connection["policies"], connection["budgets"]]),
        json!([
            [{"name": "large", "effect": "DENY"}],
            [{"name": "daily", "usage": [{"used": "70", "left": "430"}]}],
        ])
    );
    let mut definition = connection["definition"].take();
    assert_eq!(definition["operations"]["pay"]["providerId"], "output.id");
    definition["kind"] = "Connection".into();
    let applied = remit.define(&definition.to_string()).await;
    assert_eq!(applied[0]["change"], "UNCHANGED");
}
