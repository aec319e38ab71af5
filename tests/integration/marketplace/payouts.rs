//! The nightly run, and each way in which it could pay twice or leave the ledger wrong.

use std::collections::HashSet;
use std::sync::Arc;

use futures::StreamExt;
use futures::future::join_all;
use remit_store::Wake;
use tokio::sync::Notify;

use super::{DAY, Marketplace, dollars};
use crate::harness::*;

/// The seconds after which a dead worker's lease has lapsed.
const PAST_THE_LEASE: i64 = 130;
const PAUSE: &str = "pause --connection psp --reason outage";
const RESUME: &str = "resume --connection psp";

impl Marketplace {
    /// Opens a marketplace with one statement for each of this many sellers.
    async fn with_sellers(sellers: usize) -> Self {
        let market = Self::open().await;
        market.close_statements(sellers);
        market
    }

    fn close_statements(&self, sellers: usize) {
        let statements = &mut self.psp.books().statements;
        for seller in 1..=sellers {
            statements.push(json!({
                "id": format!("st_{}", statements.len() + 1),
                "seller": format!("seller_{seller}"),
                "amount": 1_000 + 7 * seller,
                "currency": "usd",
                "closed": self.remit().now(),
            }));
        }
    }

    /// Moves the clock to the next 02:00, and queues what is due then.
    async fn reach_night(&self) {
        let remit = self.remit();
        remit.advance(DAY - (remit.now().timestamp() - 2 * 3600) % DAY + 1);
        remit.engine.intake().sweep().await.unwrap();
    }

    /// Lets the schedule make the next night's run, and returns that run's id.
    async fn night(&self) -> String {
        self.reach_night().await;
        self.remit().work().await;
        self.remit().ids("pay-sellers").await.pop().unwrap()
    }

    /// Starts a run by hand, and returns the messages of its payouts, which have yet to be made.
    async fn start_run(&self) -> Vec<Wake> {
        let remit = self.remit();
        remit.run("pay-sellers", json!({})).await.output();
        remit.queue.take()
    }

    /// Delivers a payout's message to a worker that dies as it is about to commit the posting.
    async fn crash_before_posting(&self, message: &Wake) {
        let remit = self.remit();
        let reached = Arc::new(Notify::new());
        let arrival = reached.clone();
        remit.store.tamper(move |request, real| {
            if request.moves_money() {
                arrival.notify_one();
                return None;
            }
            Some(real(&request.body))
        });
        tokio::select! {
            biased;
            () = reached.notified() => remit.store.heal(),
            () = remit.deliver(message) => panic!("the worker made no posting"),
        }
    }

    async fn bounce(&self, payout: &str) {
        self.fail(payout).await;
        self.remit().work().await;
    }

    /// Asserts how many payouts the provider has ever made and how many stand, that no statement has
    /// two that stand, and that the ledger and the report agree with the provider.
    async fn assert_books(&self, made: usize, standing: usize) {
        let payouts: Vec<Value> = self.psp.books().standing_payouts().cloned().collect();
        let statements: HashSet<_> = payouts.iter().map(|payout| &payout["statement"]).collect();
        assert_eq!(self.psp.books().payouts.len(), made);
        assert_eq!((payouts.len(), statements.len()), (standing, standing));

        let cents = payouts.iter().map(|payout| payout["amount"].as_u64());
        let total = dollars(cents.sum::<Option<u64>>().unwrap());
        assert_eq!(self.remit().balance("paid-to-sellers").await, total);
        for system in ["psp", "ledger"] {
            let expected = (total.clone(), standing as u64);
            assert_eq!(self.reported(system).await, expected, "{system}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_schedule_pays_500_sellers_and_a_rerun_pays_the_one_whose_payout_came_back() {
    let market = Marketplace::with_sellers(500).await;
    let remit = market.remit();
    market.reach_night().await;
    // Each message is delivered once here. The smaller tests deliver each twice.
    while let messages @ [_, ..] = remit.queue.take().as_slice() {
        let deliveries = futures::stream::iter(messages);
        deliveries
            .for_each_concurrent(2, |message| remit.deliver(message))
            .await;
    }
    market.assert_books(500, 500).await;
    assert_eq!(remit.balance("paid-to-sellers").await, "13767.50");

    market.bounce("po_17").await;
    market.assert_books(500, 499).await;
    assert_eq!(remit.states("reverse-payout").await, ["SUCCEEDED"]);

    let run = remit.ids("pay-sellers").await.pop().unwrap();
    remit.rerun(&run).await;
    market.assert_books(501, 500).await;
    assert_eq!(remit.pending("approvalId").await, json!([]));
    for (status, count) in [("SETTLED", 1_000), ("FAILED", 1), ("VOIDED", 1)] {
        let listed = remit.command(&format!("payments --status {status}")).await;
        assert_eq!(listed.text().matches(status).count(), count, "{status}");
    }
}

#[tokio::test]
async fn the_next_night_pays_a_failed_payout_again_and_no_rerun_adds_to_it() {
    let market = Marketplace::with_sellers(3).await;
    let remit = market.remit();
    let last_night = market.night().await;
    let last_nights_payouts = remit.ids("pay-seller").await;
    market.bounce("po_2").await;
    market.assert_books(3, 2).await;

    market.close_statements(3);
    let tonight = market.night().await;
    market.assert_books(7, 6).await;

    for execution in last_nights_payouts.iter().chain([&last_night, &tonight]) {
        let rerun = remit.rerun(execution).await;
        assert_eq!(remit.state(&rerun).await, "SUCCEEDED");
    }
    market.assert_books(7, 6).await;
}

#[tokio::test]
async fn a_rerun_pays_a_failed_payout_again_and_leaves_newer_statements_to_the_next_night() {
    let market = Marketplace::with_sellers(3).await;
    let remit = market.remit();
    market.psp.books().paying = Paying::Answers("pending");
    let last_night = market.night().await;
    market.close_statements(3);
    for (payout, made) in [("po_2", 4), ("po_4", 5)] {
        market.bounce(payout).await;
        remit.rerun(&last_night).await;
        remit.rerun(&last_night).await;
        market.assert_books(made, 3).await;
    }
    market.night().await;
    market.assert_books(8, 6).await;
}

#[tokio::test]
async fn a_rerun_and_the_next_night_that_both_find_a_statement_unpaid_pay_it_once() {
    let market = Marketplace::with_sellers(1).await;
    let remit = market.remit();
    let last_night = market.night().await;
    market.bounce("po_1").await;
    remit.command(PAUSE).await.text();
    remit.rerun(&last_night).await;
    market.night().await;
    assert_eq!(remit.ids("pay-seller").await.len(), 3);

    remit.command(RESUME).await.text();
    remit.tick(60).await;
    market.assert_books(2, 1).await;
}

#[tokio::test]
async fn two_runs_that_overlap_pay_each_seller_once() {
    let market = Marketplace::with_sellers(5).await;
    let remit = market.remit();
    let first = market.start_run().await;
    let second = market.start_run().await;
    assert_eq!((first.len(), second.len()), (5, 5));
    join_all(first.iter().chain(&second).map(|it| remit.deliver(it))).await;
    remit.tick(PAST_THE_LEASE).await;
    market.assert_books(5, 5).await;
}

#[tokio::test]
async fn payouts_that_are_paused_over_two_nights_are_made_once() {
    let market = Marketplace::with_sellers(3).await;
    let remit = market.remit();
    remit.command(PAUSE).await.text();
    market.night().await;
    market.night().await;
    assert_eq!(remit.ids("pay-seller").await.len(), 6);
    assert!(market.psp.books().payouts.is_empty());

    remit.command(RESUME).await.text();
    remit.tick(60).await;
    market.assert_books(3, 3).await;
}

#[tokio::test]
async fn a_payout_whose_answer_is_lost_is_found_and_posted() {
    let market = Marketplace::with_sellers(1).await;
    market.psp.books().paying = Paying::HangsUpAfter("paid");
    market.night().await;
    market.night().await;
    market.assert_books(1, 1).await;
}

#[tokio::test]
async fn a_payout_that_stays_unknown_is_not_sent_again_until_a_person_has_said_so() {
    let market = Marketplace::with_sellers(1).await;
    let remit = market.remit();
    market.psp.books().paying = Paying::HangsUpBefore;
    market.night().await;
    market.psp.books().paying = Paying::Answers("paid");
    market.night().await;
    assert_eq!(remit.states("pay-seller").await[1], "FAILED unsettled");
    assert!(market.psp.books().payouts.is_empty());

    let question = remit.waiting().await;
    let decided = remit.decide(&remit.admin, "not applied", &question).await;
    decided.data();
    market.night().await;
    market.assert_books(1, 1).await;
}

#[tokio::test]
async fn a_crash_between_a_payout_and_its_posting_loses_neither() {
    let market = Marketplace::with_sellers(1).await;
    let run = market.start_run().await;
    market.crash_before_posting(&run[0]).await;
    assert_eq!(market.psp.books().payouts.len(), 1);
    assert_eq!(market.reported("ledger").await.1, 0);
    market.night().await;
    market.assert_books(1, 1).await;
}

#[tokio::test]
async fn a_payout_that_fails_and_is_paid_again_during_such_a_crash_is_posted_and_voided() {
    let market = Marketplace::with_sellers(1).await;
    let remit = market.remit();
    let run = market.start_run().await;
    market.crash_before_posting(&run[0]).await;
    market.bounce("po_1").await;
    remit.run("pay-sellers", json!({})).await.output();
    remit.work().await;
    remit.tick(PAST_THE_LEASE).await;
    market.assert_books(2, 1).await;
    assert_eq!(remit.states("reverse-payout").await, ["SUCCEEDED"]);
}

#[tokio::test]
async fn a_posting_that_an_overlapping_run_made_is_voided_too() {
    let market = Marketplace::with_sellers(1).await;
    let remit = market.remit();
    let first = market.start_run().await;
    let second = market.start_run().await;
    market.crash_before_posting(&first[0]).await;
    remit.deliver(&second[0]).await;
    market.assert_books(1, 1).await;

    market.bounce("po_1").await;
    remit.tick(PAST_THE_LEASE).await;
    market.assert_books(1, 0).await;
}

#[tokio::test]
async fn a_payout_that_fails_between_a_cancellation_and_the_posting_of_its_rerun_is_voided() {
    let market = Marketplace::with_sellers(1).await;
    let remit = market.remit();
    let run = market.start_run().await;
    market.crash_before_posting(&run[0]).await;
    let payout = remit.ids("pay-seller").await.pop().unwrap();
    remit.command(&format!("cancel {payout}")).await.text();
    remit.tick(PAST_THE_LEASE).await;
    remit.command("pause --reason audit").await.text();
    remit.rerun(&payout).await;

    market.bounce("po_1").await;
    remit.command("resume").await.text();
    remit.tick(60).await;
    let standing = market.psp.books().standing_payouts().count();
    market.assert_books(1 + standing, standing).await;
}
