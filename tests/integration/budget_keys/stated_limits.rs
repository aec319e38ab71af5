//! `limitFrom` takes a budget's limit from the write, and no later write can raise it.

use super::*;

const BY_CHARGE: &str =
    "per: context.document.input.charge, limitFrom: context.document.input.total";

impl Shop {
    async fn capped_by_charge() -> Self {
        Self::with(&format!("window: EVER, {BY_CHARGE}")).await
    }

    /// Refunds a part of the charge `ch_1`, which is said to be of `total`.
    async fn refund_part(&self, cents: u32, total: u32) -> String {
        self.refund(part(cents, total)).await
    }
}

fn part(cents: u32, total: u32) -> Value {
    json!({"charge": "ch_1", "amount": cents, "total": total})
}

fn in_euros(mut input: Value) -> Value {
    input["currency"] = "eur".into();
    input
}

#[tokio::test]
async fn partial_refunds_never_exceed_the_charge_whatever_a_later_one_says() {
    let shop = Shop::capped_by_charge().await;
    assert_eq!(shop.refund_part(6000, 10_000).await, MADE);
    assert_eq!(shop.refund_part(4001, 10_000).await, SPENT);
    assert_eq!(shop.refund_part(4001, 99_999).await, SPENT);
    assert_eq!(shop.refund_part(3000, 99_999).await, MADE);
    shop.remit.advance(60 * DAY);
    assert_eq!(shop.refund_part(1001, 99_999).await, SPENT);
    assert_eq!(
        shop.budgets("--per ch_1").await[0]["usage"],
        json!([{"per": "ch_1", "window": "EVER", "unit": "USD", "limit": "100", "used": "90", "left": "10"}])
    );
    assert_eq!(shop.budgets("--per ch_2").await[0]["usage"], json!([]));
    assert_eq!(shop.refund_part(1000, 10_000).await, MADE);
    assert_eq!(shop.psp.seen().len(), 3);
}

#[tokio::test]
async fn a_lower_limit_holds_from_the_write_that_is_made_under_it() {
    let shop = Shop::capped_by_charge().await;
    assert_eq!(shop.refund_part(30, 100).await, MADE);
    assert_eq!(shop.refund_part(30, 10).await, SPENT);
    assert_eq!(shop.refund_part(30, 100).await, MADE);
    assert_eq!(shop.refund_part(10, 80).await, MADE);
    assert_eq!(shop.refund_part(11, 100).await, SPENT);
    assert_eq!(shop.refund_part(10, 100).await, MADE);
}

#[tokio::test]
async fn another_currency_gets_no_allowance_of_its_own() {
    let shop = Shop::capped_by_charge().await;
    assert_eq!(shop.refund_part(50, 100).await, MADE);
    refund(&shop.remit, in_euros(part(1, 100)))
        .await
        .assert_error(SPENT, "in another currency");
    assert_eq!(shop.refund_part(50, 100).await, MADE);
}

#[tokio::test]
async fn a_first_write_that_is_refused_or_fails_leaves_no_limit_behind() {
    let shop = Shop::capped_by_charge().await;
    assert_eq!(shop.refund_part(50, 10).await, SPENT);
    shop.psp.always(Act::Answer(402, json!({})));
    assert_ne!(shop.refund(in_euros(part(5, 10))).await, SPENT);
    shop.fail_late(part(5, 10), 3 * DAY).await;
    assert_eq!(
        shop.psp
            .seen()
            .iter()
            .filter(|sent| sent.line.starts_with("POST"))
            .count(),
        2
    );
    assert_eq!(shop.refund_part(100, 100).await, MADE);
    assert_eq!(shop.refund_part(1, 200).await, SPENT);
}

#[tokio::test]
async fn the_failure_of_the_first_write_does_not_bring_a_higher_limit_into_force() {
    let shop = Shop::capped_by_charge().await;
    let remit = &shop.remit;
    shop.psp.always(Act::Answer(504, json!({})));
    shop.refund_part(60, 100).await;
    shop.psp.always(Act::Answer(200, json!({})));
    assert_eq!(shop.refund_part(41, 900).await, SPENT);
    assert_eq!(shop.refund_part(40, 900).await, MADE);
    remit
        .decide(&remit.admin, "not applied", &remit.waiting().await)
        .await
        .data();
    assert_eq!(shop.refund_part(61, 900).await, SPENT);
    assert_eq!(shop.refund_part(60, 900).await, MADE);
}

#[tokio::test]
async fn the_limit_is_in_the_unit_of_the_amount_and_must_be_one() {
    let shop = Shop::capped_by_charge().await;
    for (currency, limit) in [
        ("usd", "15"),
        ("jpy", "1500"),
        ("kwd", "1.5"),
        ("mga", "1500"),
    ] {
        let input = |amount| json!({"charge": currency, "currency": currency, "amount": amount, "total": "1500"});
        assert_eq!(shop.refund(input(1501)).await, SPENT);
        assert_eq!(shop.refund(input(1500)).await, MADE);
        assert_eq!(
            shop.budgets(&format!("--per {currency}")).await[0]["usage"][0]["limit"],
            limit
        );
    }
    for total in [
        json!(null),
        json!(""),
        json!("all"),
        json!(-1),
        json!(10.5),
        json!([9]),
        json!("1e27"),
    ] {
        refund(
            &shop.remit,
            json!({"charge": "ch_1", "amount": 1, "total": total}),
        )
        .await
        .assert_error(SPENT, "its `limitFrom`");
    }

    // A posting is in major units.
    let budget = "budgets: [{name: cap, resources: [financial.Transaction], window: EVER, limitFrom: '10.50'}]";
    let remit = Remit::start().await;
    remit
        .define(&SHOP.replace("name: refund\n", &format!("name: refund\n{budget}\n")))
        .await;
    for (amount, expected) in [("10.51", SPENT), ("10.50", MADE)] {
        assert_eq!(
            remit.run("refund", json!({"amount": amount})).await.code(),
            expected
        );
    }
}

#[tokio::test]
async fn a_limit_lapses_with_its_window_and_an_old_failure_leaves_the_new_one_alone() {
    for window in ["DAY", "1d"] {
        let shop = Shop::with(&format!("window: {window}, {BY_CHARGE}")).await;
        let remit = &shop.remit;
        shop.psp.always(Act::Answer(504, json!({})));
        shop.refund_part(10, 100).await;
        shop.psp.always(Act::Answer(200, json!({})));
        remit.advance(2 * DAY);
        assert_eq!(shop.refund_part(90, 100).await, MADE);
        remit
            .decide(&remit.admin, "not applied", &remit.waiting().await)
            .await
            .data();
        assert_eq!(shop.refund_part(11, 900).await, SPENT, "{window}");
        remit.advance(2 * DAY);
        assert_eq!(
            shop.refund(in_euros(part(900, 900))).await,
            MADE,
            "{window}"
        );
    }
}

#[tokio::test]
async fn a_change_between_limit_and_limit_from_keeps_what_was_used() {
    let fixed = "window: EVER, per: context.document.input.charge, limit: {USD: 1}";
    let shop = Shop::with(fixed).await;
    assert_eq!(shop.refund_part(60, 100).await, MADE);
    shop.edit(&format!("name: cap, window: EVER, {BY_CHARGE}"))
        .await;
    assert_eq!(shop.refund_part(41, 100).await, SPENT);
    assert_eq!(shop.refund_part(40, 100).await, MADE);
    shop.edit(&format!("name: cap, {fixed}")).await;
    assert_eq!(shop.refund_part(1, 900).await, SPENT);
}

#[tokio::test]
async fn a_preview_and_a_backtest_decide_as_the_writes_themselves_do() {
    let refunds = [
        (part(50, 10), SPENT),
        (part(60, 100), MADE),
        (part(41, 900), SPENT),
        (in_euros(part(1, 100)), SPENT),
        (part(10, 80), MADE),
        (part(11, 100), SPENT),
        (part(9, 100), MADE),
    ];
    let (inputs, expected): (Vec<_>, Vec<_>) = refunds.iter().cloned().unzip();
    let capped = Shop::capped_by_charge().await;
    assert_eq!(preview(&capped.remit, json!(inputs)).await, json!(expected));

    let uncapped = Shop::with("window: DAY, count: 99").await;
    for (input, expected) in refunds {
        assert_eq!(capped.refund(input.clone()).await, expected);
        assert_eq!(uncapped.refund(input).await, MADE);
    }
    let budget = format!("name: cap, window: EVER, {BY_CHARGE}");
    assert_eq!(backtest(&capped.remit, &[&budget]).await, json!([]));
    assert_eq!(
        backtest(&uncapped.remit, &[&budget]).await,
        json!(["0.50", "0.41", "0.01", "0.11"])
    );
}

#[tokio::test]
async fn an_approver_who_would_adopt_the_work_is_held_to_a_limit_in_minor_units() {
    let shop = Shop::with("window: DAY, count: 99").await;
    let remit = &shop.remit;
    let flag = "{effect: REQUIRE_APPROVAL, actions: [INSERT], resources: [external.psp]}";
    remit.user("clerk", &format!("{ALL}, {flag}")).await;
    let brief = remit
        .command("token create --client clerk --scope api --expires 1h")
        .await
        .text();
    remit
        .invoke(brief.trim(), "refund", in_euros(part(101, 100)))
        .await;
    remit.advance(2 * 3600);
    let budget = format!("{{name: own, resources: [external.psp], window: EVER, {BY_CHARGE}}}");
    remit
        .define(&format!(
            "{{kind: Client, principal: lead, policies: [{ALL}], budgets: [{budget}]}}"
        ))
        .await;
    let lead = remit.token("lead", "api").await;
    let approval = remit.waiting().await;
    assert_eq!(
        remit.decide(&lead, "approve", &approval).await.code(),
        SPENT
    );
    assert_eq!(remit.waiting().await, approval);
}

/// A success that follows a failure takes the shares again, which only the counters can show here.
#[tokio::test]
async fn shares_that_are_taken_again_count_with_their_limit() {
    use remit_repository::{Shares, take_again};
    use remit_store::Commit;

    for window in ["EVER", "30d"] {
        let shop = Shop::with(&format!("window: {window}, {BY_CHARGE}")).await;
        shop.remit.store.take();
        shop.fail_late(part(60, 100), 3 * DAY).await;
        let shares: Shares = serde_json::from_value(stored_shares(&shop.remit)).unwrap();
        assert_eq!(shop.refund_part(10, 900).await, MADE);

        let mut writes = take_again(&shares).into_iter();
        let commit = Commit::of(writes.next().unwrap()).with(writes);
        let store = shop.remit.store.store().await;
        store
            .commit(&commit, remit_base::limits::COMMIT_TIME)
            .await
            .unwrap();
        assert_eq!(shop.refund_part(31, 900).await, SPENT, "{window}");
        assert_eq!(shop.refund_part(30, 900).await, MADE, "{window}");
    }
}

/// Returns the shares of the first step that has been committed as dispatched.
fn stored_shares(remit: &Remit) -> Value {
    let requests = remit.store.take();
    let is_dispatch =
        |request: &&StoreRequest| request.is_commit() && request.body.contains("shares");
    let commit: Value =
        serde_json::from_str(&requests.iter().find(is_dispatch).unwrap().body).unwrap();
    let entry = commit["TransactItems"][0]["Put"]["Item"]["d"]["S"]
        .as_str()
        .unwrap();
    let (_, shares) = entry.split_once("\"shares\":").unwrap();
    serde_json::Deserializer::from_str(shares)
        .into_iter()
        .next()
        .unwrap()
        .unwrap()
}
