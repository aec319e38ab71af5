//! Late outcomes in the orders that the simulation has shown to matter.

use crate::harness::*;

/// Defines `settle`, which pays each of `input.to` and posts each payout under its id, and a tool
/// that voids a posting.
async fn define_bookkeeping(remit: &Remit) {
    remit.define(SHOP).await;
    let settle = "for (const to of input.to) {
        const payout = await remit.external('psp.pay', {to, amount: 10});
        await remit.ledger.post({transactionId: payout.id, currency: 'USD', entries: [
          {account: 'cash', direction: 'CREDIT', amount: '10'},
          {account: 'alice', direction: 'DEBIT', amount: '10'}]}) }";
    remit.tool("settle", &[], settle).await;
    let reverse = "await remit.ledger.void(input.id)";
    remit.tool("reverse", &[], reverse).await;
}

#[tokio::test]
async fn a_voided_posting_that_one_rerun_has_made_again_does_not_excuse_the_next() {
    let (remit, provider) = Remit::with_provider(["", FOLLOWED]).await;
    define_bookkeeping(&remit).await;
    let first = remit.run("settle", json!({"to": ["ann"]})).await;
    remit.report_payout("po_1", "failed", None).await;
    remit.run("reverse", json!({"id": "po_1"})).await;
    remit.rerun(first.id()).await;
    assert_eq!(remit.balance("alice").await, "10.00");

    // The second payout fails too, and its posting still stands.
    remit.report_payout("po_2", "failed", None).await;
    let rerun = remit.rerun(first.id()).await;

    assert_eq!(provider.payouts().len(), 3);
    assert_eq!(
        remit.state(&rerun).await,
        "AWAITING_APPROVAL approval_required"
    );
    assert_eq!(remit.balance("alice").await, "10.00");
}

#[tokio::test]
async fn one_voided_posting_excuses_only_one_posting_of_a_rerun() {
    let (remit, _provider) = Remit::with_provider(["", FOLLOWED]).await;
    define_bookkeeping(&remit).await;
    let first = remit.run("settle", json!({"to": ["ann", "bob"]})).await;
    remit.report_payout("po_1", "failed", None).await;
    remit.report_payout("po_2", "failed", None).await;
    remit.run("reverse", json!({"id": "po_1"})).await;

    let rerun = remit.rerun(first.id()).await;

    assert_eq!(
        remit.state(&rerun).await,
        "AWAITING_APPROVAL approval_required"
    );
    assert_eq!(remit.balance("alice").await, "20.00");
}

#[tokio::test]
async fn a_model_cannot_repeat_a_call_of_which_only_a_reruns_payout_has_failed() {
    let (remit, provider) = Remit::with_provider(["", FOLLOWED]).await;
    let script = "for (const to of input.to) await remit.external('psp.pay', {to, amount: 10})";
    remit.tool("pay-all", &[], script).await;
    remit.offer(&["pay-all"]).await;
    let bot = remit.bot().await;
    let declining = provider.clone();
    provider.upstream.behave(move |sent| {
        let is_declined = sent.body.contains("bob");
        let status = if is_declined { "failed" } else { "paid" };
        declining.answer(sent, Paying::Answers(status))
    });
    let payees = json!({"to": ["ann", "bob"]});
    remit.call(&bot, "pay-all", payees.clone()).await;

    provider.will(Paying::Answers("pending"));
    let first = remit.ids("pay-all").await.remove(0);
    remit.rerun(&first).await;
    // This one pays nothing, and clears away the marker of the model's own call.
    remit.rerun(&first).await;
    remit.report_payout("po_3", "failed", None).await;

    let repeat = remit.call(&bot, "pay-all", payees.clone()).await;
    assert_eq!(repeat.code(), "duplicate_request");
    assert_eq!(provider.upstream.payees(), json!(["ann", "bob", "bob"]));

    remit.report_payout("po_1", "failed", None).await;
    assert_eq!(remit.call(&bot, "pay-all", payees).await.code(), "none");
}

#[tokio::test]
async fn an_agent_cannot_start_a_failed_payout_again_once_a_rerun_has_paid_it() {
    let rule = "policies: [{effect: REQUIRE_APPROVAL, actions: [SELECT], resources: [external.psp.list]}],";
    let (remit, provider) = Remit::with_provider([rule, FOLLOWED]).await;
    let script = "await remit.external('psp.list', {})";
    remit.tool("wait", &[], script).await;
    let model = Model::start("openai").await;
    remit.set_secret("model", &model.server.url, "sk-key").await;
    let agent = model.agent("tools: [{name: pay, mode: START}, wait]");
    remit.define(&agent).await;
    let pay = ("pay", r#"{"to": "ann", "amount": 10}"#);
    model.script(&[&[pay], &[("wait", "{}")], &[pay]]);
    let message = json!({"message": "Pay Ann."});
    remit
        .invoke(&remit.user("bot", ALL).await, "clerk", message)
        .await;
    remit.work().await;

    remit.report_payout("po_1", "failed", None).await;
    remit.rerun(&remit.ids("pay").await[0]).await;
    remit.approve(&remit.admin).await;

    assert_eq!(provider.upstream.payees(), json!(["ann", "ann"]));
    assert_mentions(model.last(), "duplicate_request");
}
