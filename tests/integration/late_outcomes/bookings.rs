//! The postings that go with a payout which fails, and what a rerun does about them.

use super::*;

const POST: &str = "const post = (more) => remit.ledger.post({currency: 'USD', ...more, entries: [
    {account: 'cash', direction: 'CREDIT', amount: '10'},
    {account: 'alice', direction: 'DEBIT', amount: '10'}]});";

/// Starts a server with a tool `job` that has this body, and a trigger that voids each posting that
/// a failure's event names.
async fn with_job(body: &str) -> (Remit, Provider) {
    let (remit, provider) = Remit::with_provider(["", FOLLOWED]).await;
    remit.define(SHOP).await;
    remit.tool("job", &["pay"], &format!("{POST} {body}")).await;
    let script = "export default async (event, remit) => { for (const id of event.data.transactionIds) await remit.ledger.void(id) }";
    let triggers = "[{event: remit.payment.failed}]";
    remit.define(&format!("{{kind: Tool, name: reverse, script: '{script}', triggers: {triggers}, policies: [{ALL}]}}")).await;
    (remit, provider)
}

#[tokio::test]
async fn the_event_names_the_posting_of_a_script_that_paid_through_a_nested_call() {
    let (remit, _provider) =
        with_job("await remit.call('pay', {to: 'ann', amount: 10}); await post({})").await;
    remit.run("job", json!({})).await.output();
    remit.report_payout("po_1", "failed", None).await;
    assert_eq!(remit.balance("alice").await, "0.00");
}

#[tokio::test]
async fn the_event_names_the_posting_that_a_rerun_made() {
    let paying = "await remit.external('psp.pay', {to: 'ann', amount: 10});";
    let (remit, _provider) = with_job(&format!("{paying} throw new Error('a typo')")).await;
    let first = remit.run("job", json!({})).await;
    remit
        .tool("job", &[], &format!("{POST} {paying} await post({{}})"))
        .await;
    remit.rerun(first.id()).await;
    assert_eq!(remit.balance("alice").await, "10.00");

    remit.report_payout("po_1", "failed", None).await;
    assert_eq!(remit.balance("alice").await, "0.00");
    remit.rerun(first.id()).await;
    assert_eq!(remit.payout_statuses().await, "FAILED PENDING");
    assert_eq!(remit.balance("alice").await, "10.00");
}

#[tokio::test]
async fn the_event_names_no_other_payouts_posting() {
    let body = "for (let to = 1; to <= 11; to++) {
        const payout = await remit.external('psp.pay', {to, amount: 10});
        await post({transactionId: `payout-${payout.id}`}) }";
    let (remit, _provider) = with_job(body).await;
    remit.run("job", json!({})).await.output();
    remit.report_payout("po_1", "failed", None).await;
    assert_eq!(remit.balance("alice").await, "100.00");
}

#[tokio::test]
async fn a_rerun_does_not_take_another_sellers_posting_for_the_voided_one() {
    let body = "for (const to of ['ann', 'bob']) {
        const payout = await remit.external('psp.pay', {to, amount: 10});
        await post({transactionId: `${payout.id} ${remit.executionId}`}) }";
    for (failed, payouts) in [("po_1", 3), ("po_2", 2)] {
        let (remit, provider) = with_job(body).await;
        let first = remit.run("job", json!({})).await;
        remit.report_payout(failed, "failed", None).await;

        let rerun = remit.rerun(first.id()).await;
        assert_eq!(
            remit.state(&rerun).await,
            "AWAITING_APPROVAL approval_required"
        );
        assert_eq!(provider.payouts().len(), payouts);
        assert_eq!(remit.balance("alice").await, format!("{}0.00", payouts - 1));
    }
}

#[tokio::test]
async fn a_rerun_does_not_bring_back_a_posting_that_someone_had_voided_before_the_failure() {
    let (remit, _provider) = Remit::with_provider(["", FOLLOWED]).await;
    remit.define(SHOP).await;
    let body = "const bonus = await post({}); await remit.external('psp.pay', {to: 'ann', amount: 77}); return bonus";
    remit.tool("job", &[], &format!("{POST} {body}")).await;
    let first = remit.run("job", json!({})).await;
    let bonus = &first.output()["transactionId"];
    remit
        .eval(&format!("return remit.ledger.void({bonus})"))
        .await
        .output();
    remit.report_payout("po_1", "failed", None).await;

    remit.rerun(first.id()).await;
    assert_eq!(remit.payout_statuses().await, "FAILED PENDING");
    assert_eq!(remit.balance("alice").await, "0.00");
}

#[tokio::test]
async fn a_rerun_is_refused_until_the_failures_triggers_have_ended() {
    let (remit, _provider) =
        with_job("await remit.external('psp.pay', {to: 'ann', amount: 10}); await post({})").await;
    let first = remit.run("job", json!({})).await;
    remit.work().await;
    remit
        .send_payout_event(json!({"id": "po_1", "status": "failed"}), None)
        .await;
    assert_eq!(remit.ask_rerun(first.id()).await.code(), "unsettled");

    remit.work().await;
    remit.rerun(first.id()).await;
    assert_eq!(remit.payout_statuses().await, "FAILED PENDING");
    assert_eq!(remit.balance("alice").await, "10.00");
}

#[tokio::test]
async fn the_event_waits_for_a_new_call_that_was_given_the_payout_and_names_its_posting() {
    let paying = "await remit.external('psp.pay', {to: 'ann', amount: 10});";
    let (remit, provider) = with_job(&format!("{paying} await post({{}})")).await;
    remit
        .define(&provider.definitions(["", &format!("{FOLLOWED}{UNIQUE}")]))
        .await;
    remit.pay("ann").await.output();
    remit.command("pause --reason Drill").await.text();
    remit.run("job", json!({})).await;
    remit.report_payout("po_1", "failed", None).await;
    assert!(remit.states("reverse").await.is_empty());

    remit.command("resume").await.text();
    remit.work().await;
    assert_eq!(remit.balance("alice").await, "10.00");
    remit.tick(60).await;
    assert_eq!(remit.balance("alice").await, "0.00");
}
