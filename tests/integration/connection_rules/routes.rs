//! Each way in which a request can reach a connection.

use super::*;

/// Returns a budget and a DENY that each stop a payment of 900, with the code of each refusal.
fn guards() -> [(String, &'static str); 2] {
    [
        (budgets(DAILY), "budget_exceeded"),
        (above(500, "DENY"), "action_access_denied"),
    ]
}

/// Asserts that the bank was sent nothing, and that its own layer refused the tool's last run.
async fn assert_stopped(remit: &Remit, bank: &Upstream, tool: &str, code: &str) {
    let id = remit.ids(tool).await.pop().unwrap();
    let execution = remit
        .execution(&id, "invocation { error { code message } }")
        .await;
    let error = &execution["invocation"]["error"];
    assert_eq!(error["code"], code, "{error}");
    assert_mentions(&error["message"], "external.bank");
    assert_eq!(bank.seen().len(), 0);
}

#[tokio::test]
async fn the_rules_hold_over_mcp_at_the_api_and_in_queued_work() {
    for (rules, code) in guards() {
        let (remit, bank) = bank_with(&rules).await;
        remit.offer(&["pay"]).await;
        let bot = remit.bot().await;
        let over_mcp = remit.call(&bot, "pay", json!({"amount": 900})).await;
        over_mcp.assert_error(code, "external.bank");
        pay(&remit, 900).await.assert_error(code, "external.bank");
        remit.queued("pay", json!({"amount": 900})).await;
        remit.work().await;
        assert_stopped(&remit, &bank, "pay", code).await;
        pay(&remit, 500).await.output();
    }
}

#[tokio::test]
async fn a_proposal_of_900_is_not_paid_outside_the_cap() {
    for (rules, code) in guards() {
        let (remit, bank) = bank_with(&rules).await;
        remit.user("adviser", ALL).await;
        let adviser = remit.token("adviser", "propose").await;
        let action = json!({"type": "pay", "parameters": {"amount": 900}, "reasoning": "Owed."});
        let proposed = remit
            .consult(&adviser, "propose_action", json!({"action": action}))
            .await;
        let id = &proposed.output()["decisionId"];
        remit
            .ask(&format!(
                "mutation {{ actions {{ startProposal(id: {id}) {{ executionId }} }} }}"
            ))
            .await;
        remit.work().await;
        assert_stopped(&remit, &bank, "pay", code).await;
    }
}

#[tokio::test]
async fn the_rules_hold_for_a_schedule_and_for_a_trigger() {
    let job = |name: &str, start: &str| {
        format!(
            "{{kind: Tool, name: {name}, {start}, policies: [{ALL}], \
             script: \"export default (_, remit) => remit.external('bank.pay', {{amount: 900}})\"}}"
        )
    };
    for (rules, code) in guards() {
        let (remit, bank) = bank_with(&rules).await;
        remit
            .define(&job("hourly", "schedules: [{cron: '30 * * * *'}]"))
            .await;
        remit.tick(1900).await;
        assert_stopped(&remit, &bank, "hourly", code).await;

        remit
            .define(&job("listener", "triggers: [{event: order.lost}]"))
            .await;
        remit
            .ask(
                r#"mutation { actions { publishEvent(input: {name: "order.lost"}) { eventId } } }"#,
            )
            .await;
        remit.work().await;
        assert_stopped(&remit, &bank, "listener", code).await;
    }
}

#[tokio::test]
async fn the_rules_hold_for_a_turn_of_a_session() {
    for (rules, code) in guards() {
        let (remit, bank) = bank_with(&rules).await;
        let model = Model::start("openai").await;
        remit.set_secret("model", &model.server.url, "sk-key").await;
        remit
            .define(&model.agent("sessions: true, tools: [pay]"))
            .await;
        model.script(&[&[("pay", r#"{"amount": 900}"#)]]);
        let opened = remit
            .ask(r#"mutation { actions { openSession(agent: "clerk") { sessionId } } }"#)
            .await;
        let id = &opened["actions"]["openSession"]["sessionId"];
        remit
            .ask(&format!(
                "mutation {{ actions {{ sendInput(id: {id}, input: \"Pay.\") {{ turn }} }} }}"
            ))
            .await;
        remit.work().await;
        assert_stopped(&remit, &bank, "pay", code).await;
    }
}

#[tokio::test]
async fn a_rerun_meets_the_rules_that_the_connection_has_now() {
    for (rules, code) in guards() {
        let (remit, declining) = bank_with("").await;
        declining.always(Act::Answer(402, json!({"error": "declined"})));
        let failed = pay(&remit, 900).await;
        let bank = Upstream::start().await;
        remit.define(&bank.definitions([&rules, ""])).await;
        remit.rerun(failed.id()).await;
        assert_stopped(&remit, &bank, "pay", code).await;
    }
}

#[tokio::test]
async fn a_preview_meets_the_rules_and_uses_nothing_up() {
    for (rules, code) in guards() {
        let (remit, _bank) = bank_with(&rules).await;
        let preview = async |amount: u32| {
            let path = "/actions/pay/invoke?preview=true";
            let input = json!({"amount": amount});
            remit.post(&remit.admin, path, &[], input).await
        };
        preview(900).await.assert_error(code, "external.bank");
        preview(500).await.output();
        pay(&remit, 500).await.output();
    }
}

#[tokio::test]
async fn a_resend_is_charged_once_and_is_stopped_by_a_new_deny() {
    let keyed = |rules: &str| format!("idempotencyHeader: Idempotency-Key, {rules}");
    let (remit, bank) = bank_with(&keyed(&budgets(DAILY))).await;
    let lose_replies_to = async |amount: u32| {
        bank.always(Act::Drop);
        let id = remit.queued("pay", json!({"amount": amount})).await;
        remit.work().await;
        bank.always(Act::Answer(200, json!({"id": "re_1"})));
        id
    };
    let resent = lose_replies_to(300).await;
    remit.tick(600).await;
    assert_eq!(remit.state(&resent).await, "SUCCEEDED");
    assert_left(&remit, "pay", 200).await;

    remit.advance(24 * 3600);
    let stopped = lose_replies_to(300).await;
    let sent = bank.seen().len();
    let denying = keyed(&above(100, "DENY"));
    remit.define(&bank.definitions([&denying, ""])).await;
    remit.tick(600).await;
    assert_mentions(remit.state(&stopped).await, "AWAITING_RECONCILIATION");
    assert_eq!(bank.seen().len(), sent);
}

#[tokio::test]
async fn calls_that_race_over_two_routes_never_overshoot_the_cap() {
    let (remit, bank) = bank_with(&budgets(DAILY)).await;
    remit.offer(&["pay"]).await;
    let bot = remit.bot().await;
    let mut sibling = remit.sibling().await;
    sibling.travel_to(NOON).await;
    let calls = (0..16).map(async |order| {
        let input = json!({"amount": 100, "order": order});
        match order % 2 {
            0 => remit.call(&bot, "pay", input).await,
            _ => sibling.run("pay", input).await,
        }
    });
    futures::future::join_all(calls).await;
    sibling.work().await;
    remit.tick(60).await;
    assert_eq!(bank.seen().len(), 5);
    let states = remit.states("pay").await;
    let refused = states
        .iter()
        .filter(|state| state.contains("budget_exceeded"));
    assert_eq!(refused.count(), 11, "{states:?}");
}

#[tokio::test]
async fn an_agent_can_follow_a_read_that_the_connection_holds_for_approval() {
    let (remit, bank) = bank_with("").await;
    let reads = "{effect: ALLOW, actions: [SELECT], resources: [external.bank.look]}";
    remit
        .define(&format!(
            "{{kind: Tool, name: peek, operation: bank.look, policies: [{reads}]}}"
        ))
        .await;
    remit.offer(&["peek"]).await;
    let bot = remit.bot().await;
    let tools = async || {
        each(
            &remit.list_tools(&bot).await.body["result"]["tools"],
            "/name",
        )
    };
    assert_eq!(tools().await, json!(["peek"]));

    let held = format!(
        "policies: [{}],",
        reads.replace("ALLOW", "REQUIRE_APPROVAL")
    );
    remit.define(&bank.definitions([&held, ""])).await;
    assert_eq!(tools().await.as_array().unwrap().len(), 2);
    remit.call(&bot, "peek", json!({"id": "1"})).await;
    assert_eq!(bank.seen().len(), 0);
    remit.approve(&remit.admin).await;
    assert_eq!(bank.seen().len(), 1);
}
