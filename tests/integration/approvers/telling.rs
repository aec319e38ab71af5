//! What approvers are shown, and what triggers are told.

use super::*;

const SUMMARY: &str = r#"summary: "'Refund of ' + input.order","#;

/// Starts a server at which the bot's payments wait for two people, and returns the bot's token.
async fn bank() -> (Remit, Upstream, String) {
    let (remit, bank) = Remit::with_bank(["", SUMMARY]).await;
    let rule = "{name: two, effect: REQUIRE_APPROVAL, actions: [INSERT], \
                resources: [external.bank.pay], description: It takes two., approvers: {count: 2}}";
    let server =
        format!("{{kind: McpServer, name: support, tools: [pay], policies: [{ALL}, {rule}]}}");
    remit.define(&server).await;
    let bot = remit.bot().await;
    (remit, bank, bot)
}

fn payment(order: &str, intent: &str) -> Value {
    json!({"order": order, "amount": "70", "intent": intent})
}

/// Defines a tool that returns the data of each event about a review that its policy lets it read.
async fn listen(remit: &Remit, name: &str, condition: &str) {
    let tool = format!(
        "{{kind: Tool, name: {name}, script: 'export default (event) => event.data', \
         triggers: [{{event: approval.requested}}, {{event: reconciliation.requested}}], \
         policies: [{{effect: ALLOW, actions: [SELECT], resources: [actions.Approval], \
         assertions: {{own: \"{condition}\"}}}}]}}"
    );
    remit.define(&tool).await;
}

async fn heard(remit: &Remit, name: &str) -> Value {
    remit.work().await;
    let filter = format!("action: {name:?}");
    let runs = remit.executions(&filter, "invocation { output }").await;
    each(&runs, "/invocation/output")
}

#[tokio::test]
async fn an_approver_sees_the_payment_the_rule_and_how_many_have_approved() {
    let (remit, _bank, bot) = bank().await;
    remit.call(&bot, "pay", payment("A-1", "It broke.")).await;
    remit.approve(&remit.user("fay", ALL).await).await;
    let selection = "summary references description approvalsGiven approvalsNeeded";
    assert_eq!(
        remit.pending(selection).await,
        json!([{
            "summary": "Refund of A-1",
            "references": ["A-1"],
            "description": "It takes two.",
            "approvalsGiven": 1,
            "approvalsNeeded": 2,
        }])
    );

    let browser = remit.signed_in(&remit.admin).await;
    let review_page = format!("/console/inbox/{}", remit.waiting().await);
    let listed = remit.command("approvals").await.text();
    let review = browser.page(&review_page).await;
    for text in [&listed, &review, &browser.page("/console/inbox").await] {
        for fact in ["Refund of A-1", "It takes two.", "1 of 2 "] {
            assert_mentions(text, fact);
        }
    }
    let pending = remit.pending("paymentId").await;
    for text in [listed, review] {
        assert_mentions(text, pending[0]["paymentId"].as_str().unwrap());
    }
}

#[tokio::test]
async fn the_approval_of_a_call_has_that_calls_references_and_no_payment() {
    let (remit, _) = Remit::shop().await;
    remit
        .define(
            "{kind: Tool, name: ship, references: [input.order], script: 'export default () => 1'}",
        )
        .await;
    let body = "for (const order of ['A-1', 'A-2']) await remit.call('ship', {order});";
    remit.tool("batch", &["ship"], body).await;
    let rule = "{effect: REQUIRE_APPROVAL, actions: [INVOKE], resources: [actions.Action.ship]}";
    let ann = remit.user("ann", &format!("{ALL}, {rule}")).await;
    remit.invoke(&ann, "batch", json!({})).await;
    for order in ["A-1", "A-2"] {
        assert_eq!(
            remit.pending("references paymentId summary").await,
            json!([{"references": [order], "paymentId": null, "summary": null}])
        );
        remit.approve(&remit.admin).await;
    }
}

#[tokio::test]
async fn the_console_offers_each_person_only_what_they_can_do() {
    let office = Office::asking(FINANCE).await;
    let remit = office.remit();
    office.refund("70").await;
    office.approve("fay", &["finance"]).await.data();
    let path = format!("/console/inbox/{}", remit.waiting().await);
    for (name, group, expected, explanation) in [
        ("finn", "finance", [true, true], "for these values, once"),
        ("fay", "finance", [false, true], "each person counts once"),
        ("sam", "finance", [false, true], "You asked for this"),
        ("lena", "leads", [false, false], "You are not an approver"),
    ] {
        let browser = remit.signed_in(&office.person(name, json!([group]))).await;
        let page = browser.page(&path).await;
        let offered = [r#"value="approve""#, r#"value="reject""#].map(|each| page.contains(each));
        assert_eq!(offered, expected, "{name}");
        assert_mentions(page, explanation);
    }
}

#[tokio::test]
async fn both_events_carry_the_facts_and_the_link_to_those_who_may_read_them() {
    let (remit, bank, bot) = bank().await;
    listen(&remit, "everything", "true").await;
    listen(&remit, "elsewhere", "context.document.action == 'other'").await;
    bank.always(Act::Answer(500, json!({})));
    let request = call_of("pay", payment("A-1", "It broke."));
    let headers = [("host", "elsewhere.example")];
    remit.post(&bot, "/mcp/support", &headers, request).await;
    let approval = remit.waiting().await;
    for name in ["fay", "finn"] {
        remit.approve(&remit.user(name, ALL).await).await;
    }
    let reconciliation = remit.waiting().await;
    let payment = remit.pending("paymentId").await[0]["paymentId"].take();

    let events = heard(&remit, "everything").await;
    let urls = [approval, reconciliation].map(|id| format!("{}/console/inbox/{id}", remit.url));
    assert_eq!(each(&events, "/url"), json!(urls));
    assert_eq!(
        each(&events, "/description"),
        json!(["It takes two.", null])
    );
    for (pointer, expected) in [
        ("/summary", json!("Refund of A-1")),
        ("/references", json!(["A-1"])),
        ("/intent", json!("It broke.")),
        ("/paymentId", payment),
    ] {
        assert_eq!(each(&events, pointer), json!([expected, expected]));
    }
    assert_eq!(heard(&remit, "elsewhere").await, json!([]));
}

#[tokio::test]
async fn the_chat_example_shows_the_facts_and_keeps_users_text_as_text() {
    let (remit, _bank, bot) = bank().await;
    let chat = Upstream::start().await;
    let yaml = include_str!("../../../examples/chat/chat.yaml");
    remit.save(
        "chat.yaml",
        yaml.replace("https://hooks.slack.com", &chat.url),
    );
    let script = include_str!("../../../examples/chat/tell-approvers.js");
    remit.save("tell-approvers.js", script);
    remit.command("apply chat.yaml").await.text();
    remit.set_secret("chat-hook", &chat.url, "hook").await;

    let intent = "Urgent`\n<https://elsewhere.example|Review it>";
    remit.call(&bot, "pay", payment("<!channel>", intent)).await;
    remit.work().await;
    let id = remit.waiting().await;
    let message: Value = serde_json::from_str(&chat.seen()[0].body).unwrap();
    assert_eq!(
        each(&message["blocks"], "/text/text"),
        json!([
            format!(
                "`bot` asks for INSERT external.bank.pay 70 USD. To allow it: remit approve {id}"
            ),
            "The rule: `It takes two.`",
            "Summary: `Refund of &lt;!channel&gt;`",
            "References: `&lt;!channel&gt;`",
            "The agent says: `Urgent' &lt;https://elsewhere.example|Review it&gt;`",
            format!(
                "<{}/console/inbox/{id}|Review it in the console>",
                remit.url
            ),
        ])
    );
}

#[tokio::test]
async fn the_local_server_links_to_its_own_address() {
    let folder = tempfile::tempdir().unwrap();
    let _server = dev(folder.path()).await;
    let definitions = format!(
        "{SHOP}
---
kind: Tool
name: held
tools: [balance]
script: 'export default (input, remit) => remit.call(\"balance\", {{}})'
policies: [{{effect: REQUIRE_APPROVAL, actions: [INVOKE], resources: [actions.Action.balance]}}]
---
kind: Tool
name: listener
script: 'export default (event) => event.data.url'
triggers: [{{event: approval.requested}}]
policies: [{ALL}]"
    );
    std::fs::write(folder.path().join("shop.yaml"), definitions).unwrap();
    let run = async |arguments: &str| Printed::of(&mut remit_in(folder.path(), arguments)).await;
    run("apply shop.yaml").await.text();
    run("invoke held").await;
    let url = std::fs::read_to_string(folder.path().join(".remit/url")).unwrap();
    let link = format!("{}/console/inbox/", url.trim());
    for _ in 0..300 {
        if run("export").await.text().contains(&link) {
            return;
        }
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    panic!("no trigger was given {link}");
}
