//! A rolling budget holds in every window of its length, and refuses nothing that fits.

use chrono::TimeDelta;
use futures::future::join_all;
use remit_base::Time;

use super::*;

#[tokio::test]
async fn a_share_is_held_for_the_length_of_the_window_and_no_longer() {
    for (window, seconds) in [("1m", 60), ("30d", 30 * DAY)] {
        let shop = Shop::with(&format!("window: {window}, limit: {{USD: 3}}")).await;
        assert_eq!(shop.refund_to("ann", 200).await, MADE);
        shop.remit.advance(seconds - 30);
        assert_eq!(shop.refund_to("ann", 100).await, MADE);
        refund(&shop.remit, json!({"amount": 1}))
            .await
            .assert_error(SPENT, &format!("after the last {window}"));
        shop.remit.advance(32);
        assert_eq!(shop.refund_to("ann", 201).await, SPENT);
        assert_eq!(shop.refund_to("ann", 200).await, MADE);
    }
}

#[tokio::test]
async fn a_window_of_five_seconds_is_free_again_after_six() {
    let shop = Shop::with("window: 5s, count: 1").await;
    let twice = json!([{"amount": 1}, {"amount": 1}]);
    assert_eq!(preview(&shop.remit, twice).await, json!([MADE, SPENT]));
    for _ in 0..3 {
        assert_eq!(shop.refund_to("ann", 1).await, MADE);
        shop.remit.advance(6);
    }
}

/// A refund that holds its share. The test knows its time only to lie between two readings.
struct Held {
    earliest: Time,
    latest: Time,
    cents: u32,
    /// Its reconciliation, if its outcome is unknown.
    reconciliation: Option<String>,
}

#[tokio::test]
async fn at_random_times_on_clocks_that_differ_it_refuses_exactly_what_does_not_fit() {
    const LIMIT: u32 = 1000;
    for (seed, seconds) in [(1, 40), (2, 900), (3, 5 * 3600), (4, 3 * DAY)] {
        let mut random = fastrand::Rng::with_seed(seed);
        let shop = Shop::with(&format!("window: {seconds}s, limit: {{USD: 10}}")).await;
        let sibling = shop.remit.sibling().await;
        sibling.advance(-seconds / 3);
        let instances = [&shop.remit, &sibling];
        let length = TimeDelta::seconds(seconds);
        let mut held: Vec<Held> = Vec::new();
        let mut refusals = 0;

        for round in 0..70 {
            let remit = instances[random.usize(..2)];
            // Some rounds go to within two seconds of the end of a share.
            let ends = held.iter().map(|share| share.latest + length - remit.now());
            let next_end = ends
                .map(|left| left.num_seconds())
                .filter(|left| *left > 2)
                .min();
            let jump = match next_end {
                Some(left) if random.u8(..4) == 0 => left + random.i64(-2..=2),
                _ => random.i64(0..=seconds / 8),
            };
            instances.iter().for_each(|remit| remit.advance(jump));

            let cents = random.u32(1..400);
            let status = [200, 200, 200, 402, 504][random.usize(..5)];
            shop.psp.always(Act::Answer(status, json!({})));
            let earliest = remit.now();
            let reply = refund(remit, json!({"amount": cents, "round": round})).await;
            let latest = remit.now();

            let sum = |counts: &dyn Fn(&Held) -> bool| -> u32 {
                held.iter()
                    .filter(|share| counts(share))
                    .map(|share| share.cents)
                    .sum()
            };
            let margin = TimeDelta::milliseconds(1100);
            let at_least = sum(&|share| share.earliest >= latest - length);
            let at_most = sum(&|share| share.latest >= earliest - length - margin);
            let place = format!("seed {seed}, round {round}: {}", reply.text);
            if reply.code() == SPENT {
                assert!(at_most + cents > LIMIT, "refused although it fits, {place}");
                refusals += 1;
            } else {
                assert!(at_least + cents <= LIMIT, "overshot, {place}");
                let mut reconciliation = None;
                if status == 504 {
                    let pending = remit.pending("approvalId executionId").await;
                    let mut pending = pending.as_array().unwrap().iter();
                    let own = pending
                        .find(|each| each["executionId"] == reply.id())
                        .unwrap();
                    reconciliation = own["approvalId"].as_str().map(str::to_owned);
                }
                if status != 402 {
                    held.push(Held {
                        earliest,
                        latest,
                        cents,
                        reconciliation,
                    });
                }
            }

            // An unknown outcome turns out to be a failure, within its window or long after it.
            let unknown = held.iter().position(|share| share.reconciliation.is_some());
            if let Some(index) = unknown.filter(|_| random.u8(..7) == 0) {
                let id = held.remove(index).reconciliation.unwrap();
                shop.remit
                    .decide(&shop.remit.admin, "not applied", &id)
                    .await
                    .data();
            }
        }
        assert!((5..60).contains(&refusals), "seed {seed}: {refusals}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn of_many_concurrent_refunds_on_two_instances_exactly_those_that_fit_are_made() {
    for (keys, fitting) in [
        ("window: 30d, limit: {USD: 10}, count: 50", 10),
        ("window: 30d, limit: {USD: 40}", 40),
        ("window: EVER, limitFrom: '1000'", 10),
        ("window: 1h, limitFrom: '4000'", 40),
    ] {
        let shop = Shop::with(&format!("{keys}, {PER_CUSTOMER}")).await;
        let sibling = shop.remit.sibling().await;
        sibling.advance(90);
        let instances = [&shop.remit, &sibling];
        let input = |number| json!({"customer": "ann", "amount": 100, "number": number});
        join_all((0..40).map(|number| refund(instances[number % 2], input(number)))).await;
        // On a slow machine some run out of time, and go on as queued work.
        shop.remit.tick(120).await;
        let states = shop.remit.states("refund").await;
        let count = |state: &str| states.iter().filter(|each| *each == state).count();
        assert_eq!(
            (
                count("SUCCEEDED"),
                count("FAILED budget_exceeded"),
                shop.psp.seen().len()
            ),
            (fitting, 40 - fitting, fitting),
            "{keys}: {states:?}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_that_a_rival_overtakes_is_refused_only_if_the_rival_keeps_its_share() {
    for keys in [
        "window: 30d, limit: {USD: 1}",
        "window: EVER, limitFrom: '100'",
    ] {
        for (status, expected) in [(402, MADE), (200, SPENT)] {
            let shop = Shop::with(keys).await;
            shop.psp.behave(move |sent| {
                let status = if sent.body.contains("rival") {
                    status
                } else {
                    200
                };
                Act::Answer(status, json!({}))
            });
            let gate = shop
                .remit
                .store
                .gate(|request| request.is_commit() && request.body.contains("\"budget#"));
            let (overtaken, ()) = tokio::join!(shop.refund_to("ann", 100), async {
                gate.reached().await;
                shop.refund_to("rival", 100).await;
                drop(gate);
            });
            assert_eq!(overtaken, expected, "{keys}");
        }
    }
}

#[tokio::test]
async fn a_late_failure_frees_the_window_that_was_charged_and_no_other() {
    let shop = Shop::with("window: 7d, limit: {USD: 1}").await;
    shop.fail_late(json!({"amount": 100}), 3 * DAY).await;
    assert_eq!(shop.refund_to("ann", 100).await, MADE);

    let shop = Shop::with("window: 7d, limit: {USD: 1}").await;
    shop.fail_late(json!({"amount": 100}), 8 * DAY).await;
    assert_eq!(shop.refund_to("ann", 101).await, SPENT);
    assert_eq!(shop.refund_to("ann", 100).await, MADE);
    assert_eq!(shop.refund_to("ann", 1).await, SPENT);
}

#[tokio::test]
async fn a_write_that_waited_for_approval_is_counted_from_when_it_is_made() {
    let shop = Shop::with("window: 10h, count: 1").await;
    let remit = &shop.remit;
    let flag = "{effect: REQUIRE_APPROVAL, actions: [INSERT], resources: [external.psp]}";
    let clerk = remit.user("clerk", &format!("{ALL}, {flag}")).await;
    remit
        .invoke(&clerk, "refund", json!({"amount": 1, "currency": "usd"}))
        .await;
    remit.advance(9 * 3600);
    remit.approve(&remit.admin).await;
    assert_eq!(shop.psp.seen().len(), 1);
    remit.advance(9 * 3600);
    assert_eq!(shop.refund_to("ann", 2).await, SPENT);
}

#[tokio::test]
async fn a_repeated_posting_is_no_refusal_and_an_amount_too_fine_to_add_up_is() {
    let (remit, upstream) = Remit::with_bank(["", ""]).await;
    remit.define(SHOP).await;
    let budget = "{name: cap, resources: ['*'], window: 30d, limit: {USD: 5}}";
    remit
        .define(&format!(
            "{{kind: Client, principal: ann, policies: [{ALL}], budgets: [{budget}]}}"
        ))
        .await;
    let ann = remit.token("ann", "api").await;
    remit
        .invoke(
            &ann,
            "pay",
            json!({"amount": "0.0000000000000000000000000001"}),
        )
        .await
        .assert_error(SPENT, "8 after it");
    assert!(upstream.seen().is_empty());
    for (id, expected) in [("a", MADE), ("a", MADE), ("b", SPENT)] {
        let posting = remit
            .invoke(&ann, "refund", json!({"id": id, "amount": "5"}))
            .await;
        assert_eq!(posting.code(), expected);
    }
    assert_eq!(remit.balance("alice").await, "5.00");
}

#[tokio::test]
async fn a_preview_counts_what_is_stored_and_its_own_writes() {
    let shop = Shop::with(&format!("window: 30d, {PER_CUSTOMER}, limit: {{USD: 3}}")).await;
    assert_eq!(shop.refund_to("ann", 100).await, MADE);
    let refunds = [("ann", 150), ("ann", 51), ("bob", 300), ("ann", 50)]
        .map(|(customer, cents)| json!({"customer": customer, "amount": cents}));
    assert_eq!(
        preview(&shop.remit, json!(refunds)).await,
        json!([MADE, SPENT, MADE, MADE])
    );
    assert_eq!(shop.refund_to("ann", 200).await, MADE);
}

#[tokio::test]
async fn a_backtest_lets_shares_leave_the_window_and_late_failures_give_theirs_back() {
    let shop = Shop::with("window: DAY, count: 99").await;
    shop.fail_late(json!({"customer": "ann", "amount": 300}), DAY)
        .await;
    for (customer, cents, days) in [
        ("ann", 200, 4),
        ("ann", 201, 0),
        ("bob", 202, 4),
        ("ann", 203, 0),
    ] {
        assert_eq!(shop.refund_to(customer, cents).await, MADE);
        shop.remit.advance(days * DAY);
    }
    for (window, denied) in [
        ("3d", json!([])),
        ("7d", json!(["2.01"])),
        ("EVER", json!(["2.01", "2.03"])),
    ] {
        let budget = format!("name: new, window: {window}, {PER_CUSTOMER}, limit: {{USD: 3}}");
        assert_eq!(backtest(&shop.remit, &[&budget]).await, denied, "{window}");
    }
}
