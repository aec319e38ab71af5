//! A payment that is pending, and answers that come after a write's own reply.

mod bookings;

use std::sync::Arc;

use tokio::sync::Notify;

use crate::harness::*;

const UNIQUE: &str = "uniqueBy: input.to,";
const BUDGET: &str =
    "budgets: [{name: daily, resources: [external.psp.pay], window: DAY, limit: {USD: '10'}}],";

/// Defines a tool that does nothing, for each of these events.
async fn listen(remit: &Remit, events: &[(&str, &str)]) {
    for (name, event) in events {
        let script = "export default () => 1";
        let triggers = format!("[{{event: {event}}}]");
        let tool = format!(
            "{{kind: Tool, name: {name}, script: '{script}', triggers: {triggers}, policies: [{ALL}]}}"
        );
        remit.define(&tool).await;
    }
}

async fn listen_for_outcomes(remit: &Remit) {
    let events = [
        ("on-failed", "remit.payment.failed"),
        ("on-settled", "remit.payment.settled"),
    ];
    listen(remit, &events).await;
}

/// Defines `settle`, which pays each of `input.to` and posts each payout, and a trigger that voids
/// the posting of a payout that fails.
async fn define_bookkeeping(remit: &Remit) {
    remit.define(SHOP).await;
    let settle = "for (const to of input.to) {
        const payout = await remit.external('psp.pay', {to, amount: 10});
        await remit.ledger.post({transactionId: payout.id, currency: 'USD', entries: [
          {account: 'cash', direction: 'CREDIT', amount: '10'},
          {account: 'alice', direction: 'DEBIT', amount: '10'}]}) }";
    remit.tool("settle", &[], settle).await;
    let script = "export default (event, remit) => remit.ledger.void(event.data.providerId)";
    let triggers = "[{event: remit.payment.failed, when: 'event.data.amount > 5'}]";
    remit
        .define(&format!("{{kind: Tool, name: reverse, script: '{script}', triggers: {triggers}, policies: [{ALL}]}}"))
        .await;
}

#[tokio::test]
async fn a_pending_payment_lets_its_script_go_on_and_settles_later() {
    let (remit, _provider) = Remit::with_provider(["", FOLLOWED]).await;
    listen_for_outcomes(&remit).await;
    let paid = remit.pay("ann").await;
    assert_eq!(paid.output()["status"], "pending");
    remit.work().await;
    assert_eq!(remit.payout_statuses().await, "PENDING");
    let execution = remit.execution(paid.id(), "status version").await;

    remit.report_payout("po_1", "paid", None).await;
    remit.report_payout("po_1", "paid", None).await;

    let payment = remit
        .payouts("status providerId history { status source }")
        .await;
    assert_eq!(payment[0]["providerId"], "po_1");
    assert_eq!(
        each(&payment[0]["history"], "/status"),
        json!(["UNKNOWN", "PENDING", "SETTLED"])
    );
    assert_eq!(payment[0]["history"][2]["source"], "WEBHOOK");
    assert_eq!(remit.states("on-settled").await, ["SUCCEEDED"]);
    assert!(remit.states("on-failed").await.is_empty());
    assert_eq!(
        remit.execution(paid.id(), "status version").await,
        execution
    );
}

#[tokio::test]
async fn a_late_failure_gives_back_the_budget_and_the_unique_value_once() {
    let (remit, provider) = Remit::with_provider([BUDGET, &format!("{FOLLOWED}{UNIQUE}")]).await;
    listen_for_outcomes(&remit).await;
    provider.will(Paying::Answers("paid"));
    remit.pay("ann").await.output();
    assert_eq!(remit.pay("ann").await.output()["id"], "po_1");
    assert_eq!(remit.pay("bob").await.code(), "budget_exceeded");

    remit.report_payout("po_1", "failed", Some(1)).await;
    assert_eq!(remit.pay("ann").await.output()["id"], "po_2");
    remit.report_payout("po_1", "failed", Some(2)).await;

    assert_eq!(remit.pay("ann").await.output()["id"], "po_2");
    assert_eq!(remit.pay("bob").await.code(), "budget_exceeded");
    assert_eq!(
        remit.payout_statuses().await,
        "FAILED DENIED SETTLED DENIED"
    );
    let events = remit.executions("action: \"on-failed\"", "input").await;
    assert_eq!(each(&events, "/input/data/providerId"), json!(["po_1"]));
    assert_eq!(events[0]["input"]["data"]["references"], json!(["ann"]));
}

#[tokio::test]
async fn a_failure_is_announced_once_its_execution_has_ended_and_with_its_origin() {
    let rule = "policies: [{effect: REQUIRE_APPROVAL, actions: [SELECT], resources: [external.psp.list]}],";
    let (remit, _provider) = Remit::with_provider([rule, FOLLOWED]).await;
    listen_for_outcomes(&remit).await;
    let script = "await remit.external('psp.pay', {to: 'ann', amount: 10}); await remit.external('psp.list', {})";
    remit.tool("pay-and-wait", &[], script).await;
    remit.offer(&["pay-and-wait"]).await;
    remit
        .call(&remit.bot().await, "pay-and-wait", json!({}))
        .await;

    remit.report_payout("po_1", "failed", None).await;
    remit.tick(3600).await;
    assert_eq!(remit.payout_statuses().await, "FAILED");
    assert!(remit.states("on-failed").await.is_empty());

    remit.approve(&remit.admin).await;
    let heard = remit.executions("action: \"on-failed\"", "origin").await;
    assert_eq!(each(&heard, "/origin"), json!(["untrusted_external"]));
}

#[tokio::test]
async fn an_answer_that_comes_before_the_writes_own_reply_is_not_lost() {
    let (remit, provider) = Remit::with_provider(["", FOLLOWED]).await;
    define_bookkeeping(&remit).await;
    let answer = Arc::new(Notify::new());
    provider.upstream.always(Act::Wait(
        answer.clone(),
        json!({"id": "po_1", "status": "paid"}),
    ));

    let failing_early = async {
        provider.upstream.has_seen(1).await;
        remit.report_payout("po_1", "failed", None).await;
        answer.notify_one();
    };
    let (paid, ()) = tokio::join!(remit.run("settle", json!({"to": ["ann"]})), failing_early);
    assert_eq!(paid.code(), "none");
    // The messages are lost, and the sweep finds the payment.
    remit.queue.take();
    remit.tick(60).await;

    assert_eq!(remit.payout_statuses().await, "FAILED");
    assert_eq!(remit.balance("alice").await, "0.00");
}

#[tokio::test]
async fn an_answer_that_is_provably_older_is_ignored() {
    let (remit, _provider) = Remit::with_provider(["", FOLLOWED]).await;
    for to in ["ann", "bob", "cat"] {
        remit.pay(to).await.output();
    }
    remit.report_payout("po_1", "failed", Some(200)).await;
    remit.report_payout("po_1", "paid", Some(100)).await;
    remit.report_payout("po_2", "paid", Some(200)).await;
    remit.report_payout("po_2", "failed", Some(100)).await;
    remit.report_payout("po_3", "failed", None).await;
    remit.report_payout("po_3", "pending", None).await;

    assert_eq!(remit.payout_statuses().await, "FAILED SETTLED FAILED");
    assert_eq!(remit.pending("approvalId").await, json!([]));
    assert_mentions(
        remit.payouts("history { reason }").await,
        "an older answer, which said SETTLED, was ignored",
    );
}

#[tokio::test]
async fn a_success_after_a_failure_holds_everything_until_a_person_decides() {
    let (remit, provider) = Remit::with_provider([BUDGET, &format!("{FOLLOWED}{UNIQUE}")]).await;
    listen_for_outcomes(&remit).await;
    listen(&remit, &[("on-doubt", "reconciliation.requested")]).await;
    let paid = remit.pay("ann").await;
    remit.report_payout("po_1", "failed", Some(100)).await;
    remit.report_payout("po_1", "paid", Some(100)).await;
    // This may be the first failure again, so it proves nothing.
    remit.report_payout("po_1", "failed", Some(100)).await;

    assert_eq!(remit.payout_statuses().await, "UNKNOWN");
    assert_eq!(remit.states("on-doubt").await, ["SUCCEEDED"]);
    assert_eq!(remit.pay("ann").await.code(), "unsettled");
    assert_eq!(remit.pay("bob").await.code(), "budget_exceeded");
    assert_eq!(remit.ask_rerun(paid.id()).await.code(), "unsettled");

    let question = remit.waiting().await;
    remit
        .decide(&remit.admin, "not applied", &question)
        .await
        .data();
    assert_eq!(
        remit
            .decide(&remit.admin, "not applied", &question)
            .await
            .code(),
        "already_decided"
    );
    remit.work().await;
    assert_eq!(remit.pay("ann").await.output()["id"], "po_2");
    assert_eq!(provider.payouts().len(), 2);
    assert_eq!(remit.states("on-failed").await, ["SUCCEEDED"]);
}

#[tokio::test]
async fn a_write_that_was_declined_and_then_made_is_not_made_again() {
    let (remit, provider) = Remit::with_provider(["", &format!("{FOLLOWED}{UNIQUE}")]).await;
    provider.will(Paying::Answers("failed"));
    let declined = remit.pay("ann").await;
    assert_eq!(declined.code(), "upstream_failed");
    remit.report_payout("po_1", "paid", None).await;
    let question = remit.waiting().await;
    assert_mentions(
        remit
            .enter_result(&question, r#"{id: "po_9", status: "paid"}"#)
            .await
            .text,
        "the provider gave this write the id",
    );
    remit
        .enter_result(&question, r#"{id: "po_1", status: "paid"}"#)
        .await
        .data();

    assert_eq!(remit.pay("ann").await.output()["status"], "paid");
    let rerun = remit.rerun(declined.id()).await;
    assert_eq!(remit.outcomes(&rerun).await, ["INSERT REPEATED"]);
    assert_eq!(provider.payouts().len(), 1);
    assert_eq!(remit.payout_statuses().await, "SETTLED");
}

#[tokio::test]
async fn an_answer_that_cannot_be_judged_puts_the_payment_in_doubt_until_one_can() {
    let (remit, _provider) = Remit::with_provider(["", FOLLOWED]).await;
    remit.pay("ann").await.output();
    remit.send_payout_event(json!({"id": "po_1"}), None).await;
    assert_eq!(remit.payout_statuses().await, "UNKNOWN");
    assert_mentions(
        remit.pending("reason").await,
        "`failedWhen` could not be evaluated",
    );

    remit.report_payout("po_1", "paid", None).await;
    assert_eq!(remit.payout_statuses().await, "SETTLED");
    assert_eq!(remit.pending("reason").await, json!([]));
}

#[tokio::test]
async fn a_webhook_settles_a_write_whose_reply_gave_only_an_id() {
    let keys = format!("{FOLLOWED} unknownWhen: \"output.status == 'review'\",");
    let (remit, provider) = Remit::with_provider(["", &keys]).await;
    provider.will(Paying::Answers("review"));
    let [made, failed] = [remit.pay("ann").await, remit.pay("bob").await];
    assert_eq!(
        remit.state(made.id()).await,
        "AWAITING_RECONCILIATION outcome_unknown"
    );

    remit.report_payout("po_1", "paid", None).await;
    remit.report_payout("po_2", "failed", None).await;

    assert_eq!(remit.state(made.id()).await, "SUCCEEDED");
    assert_eq!(remit.state(failed.id()).await, "FAILED upstream_failed");
    assert_eq!(remit.payout_statuses().await, "SETTLED FAILED");
}

#[tokio::test]
async fn a_model_may_pay_again_at_once_what_has_failed_and_been_reversed() {
    let (remit, provider) = Remit::with_provider(["", FOLLOWED]).await;
    define_bookkeeping(&remit).await;
    remit.offer(&["pay", "settle"]).await;
    let bot = remit.bot().await;
    let payout = json!({"to": "ann", "amount": 10});
    remit.call(&bot, "pay", payout.clone()).await.output();
    assert_eq!(
        remit.call(&bot, "pay", payout.clone()).await.code(),
        "duplicate_request"
    );
    remit.report_payout("po_1", "failed", None).await;
    assert_eq!(
        remit.call(&bot, "pay", payout.clone()).await.output()["id"],
        "po_2"
    );
    assert_eq!(
        remit.call(&bot, "pay", payout).await.code(),
        "duplicate_request"
    );

    // The posting stands until a person approves its void, since a model's work is untrusted.
    let settlement = json!({"to": ["bob"]});
    assert_eq!(
        remit.call(&bot, "settle", settlement.clone()).await.code(),
        "none"
    );
    remit.report_payout("po_3", "failed", None).await;
    assert_eq!(
        remit.call(&bot, "settle", settlement.clone()).await.code(),
        "duplicate_request"
    );
    let voids = remit.pending("approvalId document").await;
    let void = voids
        .as_array()
        .unwrap()
        .iter()
        .find(|void| void["document"]["transactionId"] == "po_3");
    remit
        .decide(
            &remit.admin,
            "approve",
            void.unwrap()["approvalId"].as_str().unwrap(),
        )
        .await
        .data();
    remit.work().await;
    assert_eq!(remit.call(&bot, "settle", settlement).await.code(), "none");
    assert_eq!(provider.payouts().len(), 4);
    assert_eq!(remit.balance("alice").await, "10.00");
}

#[tokio::test]
async fn a_rerun_pays_and_posts_only_what_has_failed_since() {
    let (remit, provider) = Remit::with_provider(["", FOLLOWED]).await;
    define_bookkeeping(&remit).await;
    let first = remit
        .run("settle", json!({"to": ["ann", "bob", "cat"]}))
        .await;
    remit.report_payout("po_2", "failed", None).await;
    assert_eq!(remit.balance("alice").await, "20.00");

    let plan = remit
        .command(&format!("rerun {} --dry-run", first.id()))
        .await
        .text();
    assert_eq!(provider.payouts().len(), 3, "{plan}");
    let rerun = remit.rerun(first.id()).await;
    assert_eq!(remit.state(&rerun).await, "SUCCEEDED");
    remit.rerun(first.id()).await;
    assert_eq!(
        provider.upstream.payees(),
        json!(["ann", "bob", "cat", "bob"])
    );

    remit.report_payout("po_1", "failed", None).await;
    remit.report_payout("po_4", "failed", None).await;
    let rerun = remit.rerun(first.id()).await;
    assert_eq!(remit.state(&rerun).await, "SUCCEEDED");
    assert_eq!(
        provider.upstream.payees(),
        json!(["ann", "bob", "cat", "bob", "ann", "bob"])
    );
    assert_eq!(remit.balance("alice").await, "30.00");
}

#[tokio::test]
async fn a_batchs_rerun_pays_only_the_payouts_that_have_failed_since() {
    let (remit, provider) = Remit::with_provider(["", FOLLOWED]).await;
    define_bookkeeping(&remit).await;
    remit
        .tool(
            "batch",
            &["settle"],
            "for (const to of input.to) await remit.start('settle', {to: [to]})",
        )
        .await;
    let batch = remit
        .run("batch", json!({"to": ["ann", "bob", "cat"]}))
        .await;
    remit.work().await;

    for failed in ["po_2", "po_4"] {
        remit.report_payout(failed, "failed", None).await;
        remit.rerun(batch.id()).await;
        remit.rerun(batch.id()).await;
    }
    assert_eq!(
        provider.upstream.payees(),
        json!(["ann", "bob", "cat", "bob", "bob"])
    );
    assert_eq!(remit.states("settle").await.len(), 5);
    assert_eq!(remit.balance("alice").await, "30.00");
}

#[tokio::test]
async fn a_rerun_asks_a_person_if_the_failed_payout_was_made_again_in_another_form() {
    let (remit, provider) = Remit::with_provider(["", FOLLOWED]).await;
    let script =
        |amount: u32| format!("await remit.external('psp.pay', {{to: 'ann', amount: {amount}}})");
    remit.tool("once", &[], &script(10)).await;
    let first = remit.run("once", json!({})).await;
    remit.report_payout("po_1", "failed", None).await;
    remit.tool("once", &[], &script(9)).await;
    remit.rerun(first.id()).await;

    remit.tool("once", &[], &script(10)).await;
    let rerun = remit.rerun(first.id()).await;
    assert_eq!(
        remit.state(&rerun).await,
        "AWAITING_APPROVAL approval_required"
    );
    assert_eq!(provider.payouts().len(), 2);
}

#[tokio::test]
async fn a_persons_result_is_checked_like_any_answer() {
    let (remit, provider) = Remit::with_provider(["", FOLLOWED]).await;
    remit.pay("ann").await.output();
    provider.will(Paying::HangsUpAfter("pending"));
    let unknown = remit.pay("bob").await;
    let question = remit.waiting().await;

    for (result, problem) in [
        (
            "null",
            "the result lacks \\\"id\\\" (Its id) and \\\"status\\\" (Its status)",
        ),
        (
            r#"{id: " ", status: "paid"}"#,
            "the result lacks \\\"id\\\"",
        ),
        (r#""po_2""#, "the result lacks"),
        (
            r#"{id: "po_2", status: "failed"}"#,
            "says that the write failed",
        ),
        (
            r#"{id: "po_2", status: 7}"#,
            "`failedWhen` could not be evaluated",
        ),
        (r#"{id: "po_1", status: "paid"}"#, "belongs to payment"),
    ] {
        let refused = remit.enter_result(&question, result).await;
        assert_eq!(refused.code(), "invalid_input");
        assert_mentions(refused.text, problem);
    }
    assert_eq!(
        remit.state(unknown.id()).await,
        "AWAITING_RECONCILIATION outcome_unknown"
    );

    remit
        .enter_result(&question, r#"{id: "po_2", status: "pending"}"#)
        .await
        .data();
    remit.work().await;
    assert_eq!(remit.state(unknown.id()).await, "SUCCEEDED");
    assert_eq!(remit.payout_statuses().await, "PENDING PENDING");
    remit.report_payout("po_2", "failed", None).await;
    assert_eq!(remit.payout_statuses().await, "PENDING FAILED");
}

#[tokio::test]
async fn someone_else_can_record_that_a_payout_came_back() {
    let (remit, _provider) = Remit::with_provider(["", &format!("{FOLLOWED}{UNIQUE}")]).await;
    listen_for_outcomes(&remit).await;
    let ann = remit.user("ann", ALL).await;
    remit
        .invoke(&ann, "pay", json!({"to": "ann", "amount": 10}))
        .await
        .output();
    let payment = remit.payouts("paymentId").await;
    let id = payment[0]["paymentId"].as_str().unwrap();

    let mutation = format!(
        "mutation {{ correctPayment(id: {id:?}, failed: true, note: \"Mine\") {{ status }} }}"
    );
    assert_eq!(
        remit.graphql(&ann, &mutation, json!({})).await.code(),
        "action_access_denied"
    );
    let printed = remit
        .command(&format!("correct {id} --failed --note Returned"))
        .await;
    assert_mentions(printed.text(), "FAILED");
    remit.work().await;

    let history = remit.payouts("history { status source by reason }").await;
    let expected =
        json!({"status": "FAILED", "source": "PERSON", "by": "admin", "reason": "Returned"});
    assert_eq!(history[0]["history"][2], expected);
    assert_eq!(remit.states("on-failed").await, ["SUCCEEDED"]);
    assert_eq!(remit.pay("ann").await.output()["id"], "po_2");
}

#[tokio::test]
async fn a_result_that_crashed_its_script_can_be_corrected_for_a_rerun() {
    let (remit, provider) = Remit::with_provider(["", ""]).await;
    let script =
        "return (await remit.external('psp.pay', {to: 'ann', amount: 10})).id.toUpperCase()";
    remit.tool("shout", &[], script).await;
    provider.will(Paying::HangsUpAfter("paid"));
    let first = remit.run("shout", json!({})).await;
    remit.enter_result(first.id(), "null").await.data();
    remit.work().await;
    assert_eq!(remit.state(first.id()).await, "FAILED script_error");

    let payment = remit.payouts("paymentId").await;
    let id = payment[0]["paymentId"].as_str().unwrap();
    remit
        .command(&format!(
            r#"correct {id} --result {{"id":"po_1"}} --note Typo"#
        ))
        .await
        .text();
    let rerun = remit.rerun(first.id()).await;

    assert_eq!(
        remit.execution(&rerun, "invocation { output }").await["invocation"]["output"],
        "PO_1"
    );
    assert_eq!(provider.payouts().len(), 1);
}

#[tokio::test]
async fn a_webhooks_object_is_deleted_after_thirty_days() {
    let (remit, _provider) = Remit::with_provider(["", FOLLOWED]).await;
    remit.report_payout("po_1", "failed", None).await;
    remit.store.take();
    remit.tick(29 * 24 * 3600).await;
    let deletes = |remit: &Remit| {
        let requests = remit.store.take().into_iter();
        requests
            .filter(|request| request.body.contains("Delete") && request.body.contains("provider#"))
            .count()
    };
    assert_eq!(deletes(&remit), 0);
    remit.tick(2 * 24 * 3600).await;
    assert_eq!(deletes(&remit), 1);
}

#[tokio::test]
async fn a_payment_that_was_made_after_all_holds_its_unique_value_when_its_second_try_fails() {
    let (remit, provider) = Remit::with_provider(["", &format!("{FOLLOWED}{UNIQUE}")]).await;
    remit.pay("ann").await.output();
    remit.report_payout("po_1", "failed", None).await;
    remit.pay("ann").await.output();
    remit.report_payout("po_1", "paid", None).await;
    remit
        .enter_result(&remit.waiting().await, r#"{id: "po_1", status: "paid"}"#)
        .await
        .data();
    remit.report_payout("po_2", "failed", None).await;

    assert_eq!(remit.pay("ann").await.output()["id"], "po_1");
    assert_eq!(provider.payouts().len(), 2);
    remit.report_payout("po_1", "failed", None).await;
    assert_eq!(remit.pay("ann").await.output()["id"], "po_3");
}

#[tokio::test]
async fn a_success_under_an_id_that_every_try_shares_settles_only_the_last_try() {
    let (remit, provider) = Remit::with_provider(["", FOLLOWED]).await;
    for status in ["failed", "pending"] {
        provider
            .upstream
            .always(Act::Answer(200, json!({"id": "pi_1", "status": status})));
        remit.pay("ann").await;
    }
    remit.report_payout("pi_1", "paid", None).await;
    assert_eq!(remit.payout_statuses().await, "FAILED SETTLED");
    remit.report_payout("pi_1", "failed", None).await;
    assert_eq!(remit.payout_statuses().await, "FAILED UNKNOWN");
}

#[tokio::test]
async fn a_mistyped_id_can_be_corrected_and_earlier_webhooks_then_apply() {
    let (remit, provider) = Remit::with_provider(["", FOLLOWED]).await;
    provider.will(Paying::HangsUpAfter("pending"));
    let unknown = remit.pay("ann").await;
    remit
        .enter_result(unknown.id(), r#"{id: "po_11", status: "pending"}"#)
        .await
        .data();
    remit.report_payout("po_1", "paid", None).await;
    assert_eq!(remit.payout_statuses().await, "PENDING");

    let payment = remit.payouts("paymentId").await;
    let id = payment[0]["paymentId"].as_str().unwrap();
    let result = r#"{"id":"po_1","status":"pending"}"#;
    remit
        .command(&format!("correct {id} --result {result} --note Typo"))
        .await
        .text();
    remit.work().await;
    assert_eq!(remit.payout_statuses().await, "SETTLED");
    remit.report_payout("po_11", "failed", None).await;
    assert_eq!(remit.payout_statuses().await, "SETTLED");
}

#[tokio::test]
async fn a_rerun_asks_a_person_if_a_new_request_has_made_the_failed_payout_since() {
    let (remit, provider) = Remit::with_provider(["", FOLLOWED]).await;
    let first = remit.pay("ann").await;
    remit.report_payout("po_1", "failed", None).await;
    remit.pay("ann").await.output();

    let rerun = remit.rerun(first.id()).await;
    assert_eq!(
        remit.state(&rerun).await,
        "AWAITING_APPROVAL approval_required"
    );
    assert_eq!(provider.payouts().len(), 2);
}
