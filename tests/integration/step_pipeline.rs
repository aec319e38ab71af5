//! Every kind of write passes the same stages: it gets an id of its own, is decided afresh at each
//! attempt, and is counted once.

use std::collections::HashSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use crate::harness::*;

const OVER_BUDGET: &str = "budget_exceeded";
const KEYED: [&str; 2] = ["idempotencyHeader: Idempotency-Key, timeout: 1s,", ""];

/// Defines the client `ann` with every right and these further policies and budgets.
async fn define_ann(remit: &Remit, policies: &str, budgets: &str) {
    let yaml = format!(
        "{{kind: Client, principal: ann, policies: [{ALL}, {policies}], budgets: [{budgets}]}}"
    );
    remit.define(&yaml).await;
}

/// Returns a token of `ann`, who may make so many writes to a resource.
async fn ann_with_count(remit: &Remit, resource: &str, count: usize) -> String {
    let budget = format!("{{name: cap, resources: [{resource}], window: MONTH, count: {count}}}");
    define_ann(remit, "", &budget).await;
    remit.token("ann", "api").await
}

async fn used_by_ann(remit: &Remit) -> Value {
    remit.command("budgets ann --client --json").await.json()[0]["usage"][0]["used"].take()
}

async fn mutate(remit: &Remit, token: &str, mutation: &str) -> Reply {
    remit
        .graphql(token, &format!("mutation {{ {mutation} }}"), json!({}))
        .await
}

fn publication(id: &str) -> String {
    let input = format!(r#"{{name: "order.paid", id: "{id}"}}"#);
    format!("actions {{ publishEvent(input: {input}) {{ __typename }} }}")
}

fn memory(text: &str) -> String {
    format!(r#"saveMemory(text: "{text}") {{ version }}"#)
}

fn preference(domain: &str) -> String {
    format!(r#"setPreferences(domain: "{domain}", values: {{a: 1}}) {{ domain }}"#)
}

#[tokio::test]
async fn a_session_opened_after_an_approved_one_gets_an_id_of_its_own() {
    let (remit, model) = Remit::with_agent("openai", "sessions: true").await;
    remit
        .define(&model.agent("sessions: true").replace("clerk", "intern"))
        .await;
    let body = "return [await remit.sessions.open('clerk'), await remit.sessions.open('intern')]";
    remit.tool("open-two", &[], body).await;
    let flag = "{effect: REQUIRE_APPROVAL, actions: [INSERT], resources: [actions.Session.clerk]}";
    define_ann(&remit, flag, "").await;
    let ann = remit.token("ann", "api").await;

    let waiting = remit.invoke(&ann, "open-two", json!({})).await;
    remit
        .decide(&remit.admin, "approve", &remit.waiting().await)
        .await
        .data();
    remit.work().await;

    let execution = remit
        .execution(waiting.id(), "status invocation { output }")
        .await;
    assert_eq!(execution["status"], "SUCCEEDED");
    let opened = each(&execution["invocation"]["output"], "/sessionId");
    assert!(opened[0].is_string() && opened[1].is_string(), "{opened}");
    assert_ne!(opened[0], opened[1]);
}

#[tokio::test]
async fn a_write_that_keeps_losing_to_rivals_pauses_between_its_attempts() {
    const LOSSES: usize = 7;
    let (remit, _) = Remit::shop().await;
    let attempts = Arc::new(Mutex::new(Vec::new()));
    let seen = attempts.clone();
    remit.store.tamper(move |request, real| {
        if request.moves_money() {
            let mut seen = seen.lock().unwrap();
            seen.push(std::time::Instant::now());
            if seen.len() <= LOSSES {
                // The third item is the transaction, which a rival seems to have written.
                let reasons = ["None", "None", "ConditionalCheckFailed"];
                return store_error(400, "TransactionCanceledException", &reasons);
            }
        }
        Some(real(&request.body))
    });

    remit.run("refund", json!({"amount": "5"})).await.output();

    assert_eq!(remit.balance("alice").await, "5.00");
    // This is a least pause, so a slow machine cannot fail it.
    let attempts = attempts.lock().unwrap();
    assert!((attempts[LOSSES] - attempts[LOSSES - 1]).as_millis() >= 100);
}

#[tokio::test]
async fn a_count_budget_caps_every_kind_of_write_at_the_api() {
    let resources = ["actions.Event", "context.Memory", "context.Preference"];
    for (resource, write) in resources.into_iter().zip([publication, memory, preference]) {
        let remit = Remit::start().await;
        let ann = ann_with_count(&remit, resource, 2).await;

        mutate(&remit, &ann, &write("one")).await.data();
        mutate(&remit, &ann, &write("two")).await.data();
        let third = mutate(&remit, &ann, &write("three")).await;

        third.assert_error(OVER_BUDGET, resource);
        assert_eq!(used_by_ann(&remit).await, "2", "{resource}");
    }
}

#[tokio::test]
async fn an_event_that_is_published_again_uses_no_budget() {
    let remit = Remit::start().await;
    let ann = ann_with_count(&remit, "actions.Event", 1).await;

    mutate(&remit, &ann, &publication("one")).await.data();
    mutate(&remit, &ann, &publication("one")).await.data();

    assert_eq!(used_by_ann(&remit).await, "1");
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_is_counted_once() {
    for write in [publication, memory, preference] {
        let remit = Remit::start().await;
        let ann = ann_with_count(&remit, "'*'", 5).await;
        let was_lost = Arc::new(AtomicBool::new(false));
        let lose = was_lost.clone();
        remit.store.tamper(move |request, real| {
            // The store must not know the second send by its token, as it would not on a new one.
            let mut body: Value = serde_json::from_str(&request.body).unwrap();
            body.as_object_mut().unwrap().remove("ClientRequestToken");
            let reply = real(&body.to_string());
            (!request.is_commit() || lose.swap(true, SeqCst)).then_some(reply)
        });

        mutate(&remit, &ann, &write("one")).await.data();

        assert!(was_lost.load(SeqCst));
        assert_eq!(used_by_ann(&remit).await, "1", "{}", write("one"));
    }
}

#[tokio::test]
async fn a_count_budget_caps_an_agents_own_memory() {
    let budget = "{name: cap, resources: [financial.AgentMemory], window: MONTH, count: 1}";
    let more = format!("memory: SHARED, budgets: [{budget}]");
    let (remit, model) = Remit::with_agent("openai", &more).await;
    model.script(&[&[
        ("save_memory", r#"{"text": "one"}"#),
        ("save_memory", r#"{"text": "two"}"#),
    ]]);

    let turn = remit.tell(&remit.admin, "Remember both.").await;

    let steps = remit
        .execution(turn.id(), "steps { nodes { operation outcome } }")
        .await;
    let steps = steps["steps"]["nodes"].as_array().unwrap();
    let saves = steps.iter().filter(|step| step["operation"] == "INSERT");
    let outcomes: Vec<&Value> = saves.map(|step| &step["outcome"]).collect();
    assert_eq!(outcomes, ["SUCCEEDED", "DENIED"]);
}

#[tokio::test]
async fn a_limit_by_amount_passes_over_writes_that_move_no_money() {
    let remit = Remit::start().await;
    let budget = "{name: cap, resources: ['*'], window: MONTH, limit: {USD: '1'}}";
    define_ann(&remit, "", budget).await;
    let ann = remit.token("ann", "api").await;

    for write in [publication, memory, preference] {
        mutate(&remit, &ann, &write("one")).await.data();
    }

    assert_eq!(used_by_ann(&remit).await, "0");
}

#[tokio::test]
async fn a_budget_that_could_never_be_charged_is_refused() {
    let remit = Remit::start().await;
    for (resource, limit, cause) in [
        ("system.Token", "count: 1", "no write that a budget counts"),
        (
            "actions.Approval",
            "count: 1",
            "no write that a budget counts",
        ),
        (
            "actions.Action.refund",
            "count: 1",
            "no write that a budget counts",
        ),
        (
            "financial.Balance",
            "limit: {USD: 1}",
            "no write that a budget counts",
        ),
        (
            "actions.Event",
            "limit: {USD: 1}",
            "no write that has an amount",
        ),
    ] {
        let budget = format!("{{name: cap, resources: [{resource}], window: DAY, {limit}}}");
        let yaml = format!("{{kind: Client, principal: ann, budgets: [{budget}]}}");

        let reply = remit.try_define(&remit.admin, &yaml).await;

        reply.assert_error("invalid_definition", cause);
        assert_mentions(reply.message(), resource);
    }
}

#[tokio::test]
async fn closing_a_session_again_is_a_repeat_and_uses_no_budget() {
    let (remit, _model) = Remit::with_agent("openai", "sessions: true").await;
    let body = "const {sessionId} = await remit.sessions.open('clerk');
        await remit.sessions.close(sessionId); await remit.sessions.close(sessionId)";
    remit
        .tool("close-twice", &[], &body.replace('\n', " "))
        .await;
    let ann = ann_with_count(&remit, "actions.Session", 2).await;

    let reply = remit.invoke(&ann, "close-twice", json!({})).await;

    let execution = remit
        .execution(reply.id(), "steps { nodes { outcome } }")
        .await;
    assert_eq!(
        each(&execution["steps"]["nodes"], "/outcome"),
        json!(["SUCCEEDED", "SUCCEEDED", "SUCCEEDED", "REPEATED"])
    );
    assert_eq!(used_by_ann(&remit).await, "2");
}

/// Sends a payment as `ann`, which meets a 504 and waits for its resend. Returns its execution's
/// id.
async fn unanswered_payment(remit: &Remit, upstream: &Upstream, policies: &str) -> String {
    define_ann(remit, policies, "").await;
    let ann = remit.token("ann", "api").await;
    upstream.always(Act::Answer(504, json!({})));
    let reply = remit.invoke(&ann, "pay", json!({"amount": "10"})).await;
    reply.id().to_owned()
}

const ASK_ABOUT_PAYMENTS: &str =
    "{effect: REQUIRE_APPROVAL, actions: [INSERT], resources: [external.bank]}";

#[tokio::test]
async fn a_resend_that_now_needs_approval_is_left_to_a_person() {
    let (remit, upstream) = Remit::with_bank(KEYED).await;
    let id = unanswered_payment(&remit, &upstream, "").await;

    define_ann(&remit, ASK_ABOUT_PAYMENTS, "").await;
    upstream.always(Act::Answer(200, json!({})));
    remit.tick(60).await;

    assert_eq!(upstream.seen().len(), 1);
    assert_eq!(
        remit.state(&id).await,
        "AWAITING_RECONCILIATION outcome_unknown"
    );
    let reason = remit.pending("reason").await;
    assert_mentions(&reason, "may have been carried out");
    assert_mentions(&reason, "needs approval");
}

#[tokio::test]
async fn a_resend_is_recorded_under_its_own_decision_and_keeps_its_approval() {
    let (remit, upstream) = Remit::with_bank(KEYED).await;
    let id = unanswered_payment(&remit, &upstream, ASK_ABOUT_PAYMENTS).await;
    remit
        .decide(&remit.admin, "approve", &remit.waiting().await)
        .await
        .data();
    remit.tick(0).await;
    assert_eq!(upstream.seen().len(), 1);

    let unrelated = "{effect: DENY, actions: [DELETE], resources: [external]}";
    define_ann(&remit, &format!("{ASK_ABOUT_PAYMENTS}, {unrelated}"), "").await;
    upstream.always(Act::Answer(200, json!({})));
    remit.tick(60).await;

    let selection =
        "status steps { nodes { sends approval { status } decision { layer version } } }";
    let execution = remit.execution(&id, selection).await;
    let payment = &execution["steps"]["nodes"][1];
    assert_eq!(execution["status"], "SUCCEEDED");
    assert_eq!(payment["sends"], 2);
    assert_eq!(payment["approval"]["status"], "APPROVED");
    assert_eq!(
        payment["decision"][0],
        json!({"layer": "ann", "version": 2})
    );
}

/// Invokes a tool whose dispatch meets nothing but conflicts until `change` has been made, and
/// until the attempt that was under way then has been given up.
async fn pay_while_contended(remit: &Remit, tool: &str, change: impl Future<Output = ()>) -> Reply {
    let has_changed = Arc::new(AtomicBool::new(false));
    let has_conflicted = Arc::new(Notify::new());
    let changed = has_changed.clone();
    let conflicted = has_conflicted.clone();
    let earlier_attempts = Mutex::new(HashSet::new());
    remit.store.tamper(move |request, real| {
        if request.is_commit() && request.body.contains("dispatched") {
            let body: Value = serde_json::from_str(&request.body).unwrap();
            let attempt = body["TransactItems"].to_string();
            let mut earlier_attempts = earlier_attempts.lock().unwrap();
            if !changed.load(SeqCst) || earlier_attempts.contains(&attempt) {
                earlier_attempts.insert(attempt);
                conflicted.notify_one();
                return store_error(
                    400,
                    "TransactionCanceledException",
                    &["TransactionConflict"],
                );
            }
        }
        Some(real(&request.body))
    });
    let (reply, ()) = tokio::join!(remit.run(tool, json!({"amount": "10"})), async {
        has_conflicted.notified().await;
        change.await;
        has_changed.store(true, SeqCst);
    });
    reply
}

#[tokio::test]
async fn a_write_that_waits_for_its_turn_uses_the_connection_as_it_is_then() {
    for tool in ["pay", "scripted"] {
        let (remit, old) = Remit::with_bank(["", ""]).await;
        remit
            .tool("scripted", &[], "return remit.external('bank.pay', input)")
            .await;
        // A second call of a tool reads its connection along with it.
        remit.run(tool, json!({"amount": "1"})).await.output();

        let new = Upstream::start().await;

        let change = async { drop(remit.define(&new.definitions(["", ""])).await) };
        pay_while_contended(&remit, tool, change).await.output();

        assert_eq!(
            old.seen().len(),
            1,
            "{tool}: only the first call goes there"
        );
        assert_eq!(new.seen().len(), 1, "{tool}");
    }
}

#[tokio::test]
async fn a_write_that_waits_for_its_turn_is_not_sent_to_a_deleted_connection() {
    let (remit, upstream) = Remit::with_bank(["", ""]).await;

    let deletion = r#"deleteConnection(name: "bank") { version }"#;
    let change = async { drop(mutate(&remit, &remit.admin, deletion).await.data()) };
    let reply = pay_while_contended(&remit, "pay", change).await;

    reply.assert_error("not_found", "bank");
    assert!(upstream.seen().is_empty());
}

#[tokio::test]
async fn an_approval_does_not_cover_values_that_have_changed_since() {
    let (remit, _) = Remit::shop().await;
    remit
        .tool("peek", &[], "return remit.ledger.transaction('t-1')")
        .await;
    let flag = "{effect: REQUIRE_APPROVAL, actions: [SELECT], resources: [financial.Transaction]}";
    define_ann(&remit, flag, "").await;
    let ann = remit.token("ann", "api").await;
    let waiting = remit.invoke(&ann, "peek", json!({})).await;
    let first = remit.waiting().await;

    // The approver was shown a transaction that did not exist.
    remit
        .run("refund", json!({"id": "t-1", "amount": "5"}))
        .await
        .output();
    remit.decide(&remit.admin, "approve", &first).await.data();
    remit.work().await;

    assert_eq!(
        remit.state(waiting.id()).await,
        "AWAITING_APPROVAL approval_required"
    );
    let second = remit.waiting().await;
    assert_ne!(second, first);
    let browser = remit.signed_in(&remit.admin).await;
    assert_mentions(
        browser.page(&format!("/console/inbox/{first}")).await,
        &format!("{second}\">Open what now waits"),
    );
}

#[tokio::test]
async fn a_resumed_caller_is_not_found_by_the_references_of_a_finished_call() {
    let (remit, _upstream) = Remit::with_bank(["", ""]).await;
    let rest = format!("operation: bank.pay, references: [input.cart], policies: [{ALL}]");
    remit
        .define(&format!("{{kind: Tool, name: pay, {rest}}}"))
        .await;
    let body = "await remit.call('pay', {amount: '1', cart: 'C-1'}); \
        await remit.call('pay', {amount: '500', cart: 'C-2'})";
    remit.tool("batch", &["pay"], body).await;
    let flag = "{effect: REQUIRE_APPROVAL, actions: [INSERT], resources: [external], \
        assertions: {large: 'context.document.amount > 100'}}";
    define_ann(&remit, flag, "").await;
    let ann = remit.token("ann", "api").await;

    remit.invoke(&ann, "batch", json!({})).await;
    remit
        .decide(&remit.admin, "approve", &remit.waiting().await)
        .await
        .data();
    remit.work().await;

    let found = remit.executions(r#"reference: "C-1""#, "action").await;
    assert_eq!(each(&found, "/action"), json!(["pay"]));
}
