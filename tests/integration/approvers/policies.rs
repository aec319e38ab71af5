//! Writing the keys that say who approves.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

fn client(policy: &str) -> String {
    format!("{{kind: Client, principal: ann, policies: [{policy}]}}")
}

#[tokio::test]
async fn keys_that_could_never_work_are_refused_with_their_cause() {
    let (remit, _) = Remit::shop().await;
    let long = format!("description: {}", "x".repeat(1025));
    let when = |expression| format!("approvers: {{when: \"{expression}\"}}");
    for (keys, cause) in [
        ("approvers: {count: 0}", "from 1 to 10"),
        ("approvers: {count: 11}", "from 1 to 10"),
        ("approvers: {count: -1}", "`approvers.count`"),
        ("approvers: {count: two}", "`approvers.count`"),
        ("approvers: {cuont: 2}", "cuont"),
        (&when(""), "`approvers.when`: it does not compile"),
        (&when("context.aprover.subject == 'a'"), "aprover"),
        (&when("approver.subject == 'a'"), "approver"),
        (
            &when("'a' in context.approver.groups"),
            "`context.approver` has no field \"groups\"",
        ),
        (&when("context['origin'] == 'a'"), "has no \"origin\""),
        (&when("context.document.amuont < 5"), "amuont"),
        ("expires: soon", "`expires` is \"soon\""),
        ("expires: 0s", "from 1s to 30d"),
        ("expires: 30d 1s", "from 1s to 30d"),
        ("expires: 72", "expires"),
        (&long, "description"),
    ] {
        let policy = rule("large", "amount > 0", keys);
        let reply = remit.try_define(&remit.admin, &client(&policy)).await;
        assert_ne!(reply.code(), "none", "{keys}");
        assert_mentions(reply.message(), cause);
    }
}

#[tokio::test]
async fn an_assertion_cannot_read_the_approver() {
    let (remit, _) = Remit::shop().await;
    for approver in ["context.approver", r#"context["approver"]"#] {
        let policy = rule("large", &format!("size({approver}.subject) > 0"), "");
        let reply = remit.try_define(&remit.admin, &client(&policy)).await;
        reply.assert_error("invalid_definition", "has no \"approver\"");
    }
}

#[tokio::test]
async fn the_keys_are_refused_on_any_other_effect() {
    let (remit, _) = Remit::shop().await;
    for effect in ["ALLOW", "DENY"] {
        for (key, value) in [
            ("description", "Why"),
            ("approvers", "{}"),
            ("expires", "1h"),
        ] {
            let policy = rule("large", "amount > 0", &format!("{key}: {value}"));
            let yaml = client(&policy.replace("REQUIRE_APPROVAL", effect));
            let reply = remit.try_define(&remit.admin, &yaml).await;
            let cause = format!("`{key}` is for REQUIRE_APPROVAL");
            reply.assert_error("invalid_definition", &cause);
        }
    }
}

#[tokio::test]
async fn the_keys_can_be_written_and_read_as_graphql_fields() {
    let (remit, _) = Remit::shop().await;
    let mutation = r#"mutation { actions { createAction(input: {
        kind: Tool, name: "held", script: "export default () => 1",
        policies: [{
            effect: REQUIRE_APPROVAL, actions: [INSERT], resources: ["financial.Transaction"],
            description: "Two people.", approvers: {count: 2, when: null}, expires: "30d"
        }]
    }) { version } } }"#;
    remit.ask(mutation).await;
    let query = r#"{ actions { action(name: "held") {
        policies { description approvers { count when } expires }
    } } }"#;
    assert_eq!(
        remit.ask(query).await["actions"]["action"]["policies"],
        json!([{
            "description": "Two people.",
            "approvers": {"count": 2, "when": null},
            "expires": "30d",
        }])
    );
}

#[tokio::test]
async fn an_apply_that_moves_the_second_approver_asks_for_two_throughout() {
    let edition = |number: usize, [of_server, of_client]: [usize; 2]| {
        let policies = |count| {
            let keys = format!("approvers: {{count: {count}}}");
            format!("policies: [{ALL}, {}]", rule("large", "amount > 0", &keys))
        };
        let server = policies(of_server);
        let mut documents = vec![
            format!("{{kind: McpServer, name: support, tools: [refund], {server}}}"),
            format!("{{kind: Client, principal: bot, {}}}", policies(of_client)),
        ];
        documents.extend((0..60).map(|index| {
            format!("{{kind: Tool, name: other-{index}, script: 'export default () => {number}'}}")
        }));
        documents.join("\n---\n")
    };
    for (before, after) in [([2, 1], [1, 2]), ([1, 2], [2, 1])] {
        let (remit, bot) = Remit::shop().await;
        remit.save("1.yaml", edition(1, before));
        remit.save("2.yaml", edition(2, after));
        remit.command("apply 1.yaml").await.text();
        for attempt in 1.. {
            let transactions = AtomicUsize::new(0);
            remit.store.tamper(move |request, real| {
                let is_transaction = request.operation == "TransactWriteItems";
                if is_transaction && transactions.fetch_add(1, Ordering::SeqCst) > 0 {
                    return store_error(400, "ValidationException", &[]);
                }
                Some(real(&request.body))
            });
            let is_done = remit.command("apply 2.yaml").await.status == 0;
            remit.store.heal();
            remit.call(&bot, "refund", json!({"amount": attempt})).await;
            let needed = each(&remit.pending("approvalsNeeded").await, "/approvalsNeeded");
            assert_eq!(needed, json!(vec![2; attempt]));
            if is_done {
                assert!(attempt > 1, "the apply took one transaction");
                break;
            }
            assert!(attempt < 10, "applying again makes no progress");
        }
    }
}
