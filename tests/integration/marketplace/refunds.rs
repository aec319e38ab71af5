//! How much may be refunded, and who must approve it.

use std::sync::atomic::{AtomicU64, Ordering};

use futures::future::join_all;

use super::{DAY, Marketplace};
use crate::harness::*;

const DENIED: &str = "action_access_denied";

/// The next support ticket's number.
static TICKETS: AtomicU64 = AtomicU64::new(1);

impl Marketplace {
    /// Opens a marketplace in which Ann has bought a lamp and a desk, and Bob has returned a sofa.
    async fn with_charges() -> Self {
        let market = Self::open().await;
        market.psp.books().charges = [
            ("ch_lamp", "cus_ann", 8_000, "usd", false),
            ("ch_desk", "cus_ann", 200_000, "usd", false),
            ("ch_sofa", "cus_bob", 500_000, "usd", true),
            ("ch_vase", "cus_cat", 8_000, "eur", true),
        ]
        .map(|(id, customer, amount, currency, returned)| {
            json!({
                "id": id, "customer": customer, "amount": amount, "currency": currency,
                "returned": returned,
            })
        })
        .into();
        market
    }

    fn person(&self, name: &str, group: &str) -> String {
        let claims = json!({"sub": name, "azp": "back-office", "groups": [group]});
        self.login.jwt(claims)
    }

    async fn ask_as_staff(&self, input: Value) -> Reply {
        let sam = self.person("sam", "staff");
        self.remit().invoke(&sam, "refund-order", input).await
    }

    /// Has Sam ask for a refund under a new ticket.
    async fn refund(&self, charge: &str, cents: u64) -> Reply {
        let ticket = format!("T-{}", TICKETS.fetch_add(1, Ordering::Relaxed));
        self.ask_as_staff(json!({"ticket": ticket, "charge": charge, "amount": cents}))
            .await
    }

    /// Has a person approve the refund that waits, and does the work that follows.
    async fn approve(&self, name: &str, group: &str) -> Reply {
        let remit = self.remit();
        let token = self.person(name, group);
        let approval = remit.waiting().await;
        let reply = remit.decide(&token, "approve", &approval).await;
        remit.work().await;
        reply
    }

    /// Returns the cents of each refund in the provider's books.
    fn refunded(&self) -> Value {
        each(&json!(self.psp.books().refunds), "/amount")
    }
}

#[tokio::test]
async fn partial_refunds_never_exceed_the_charge() {
    let market = Marketplace::with_charges().await;
    market.refund("ch_lamp", 5_000).await.output();
    let over = market.refund("ch_lamp", 3_001).await;
    over.assert_error("budget_exceeded", "within-the-charge");
    market.refund("ch_lamp", 3_000).await.output();
    assert_eq!(market.reported("psp").await, ("80.00".into(), 2));

    market.remit().advance(40 * DAY);
    let later = market.refund("ch_lamp", 1).await;
    later.assert_error("budget_exceeded", "within-the-charge");
    market.fail("re_2").await;
    market.refund("ch_lamp", 2_999).await.output();
    assert_eq!(market.refunded(), json!([5_000, 3_000, 2_999]));
}

#[tokio::test]
async fn refunds_that_race_do_not_exceed_the_charge() {
    let market = Marketplace::with_charges().await;
    join_all((0..6).map(|_| market.refund("ch_lamp", 3_000))).await;
    market.remit().work().await;
    assert_eq!(market.refunded(), json!([3_000, 3_000]));
}

#[tokio::test]
async fn a_caller_cannot_state_the_facts_of_a_charge() {
    let market = Marketplace::with_charges().await;
    for (field, value) in [
        ("chargeAmount", json!(1_000_000)),
        ("customer", json!("cus_new")),
        ("currency", json!("jpy")),
        ("returned", json!(true)),
    ] {
        let input = json!({"ticket": "T-1", "charge": "ch_lamp", "amount": 100, field: value});
        assert_eq!(market.ask_as_staff(input).await.code(), "invalid_input");
    }
    let euros = market.refund("ch_vase", 100).await;
    euros.assert_error(DENIED, "dollars-only");
    assert_eq!(market.refunded(), json!([]));
}

#[tokio::test]
async fn a_ticket_gets_one_refund_even_if_its_answer_is_lost() {
    let market = Marketplace::with_charges().await;
    let input = json!({"ticket": "T-1", "charge": "ch_lamp", "amount": 1_000});
    market.psp.books().paying = Paying::HangsUpAfter("succeeded");
    market.ask_as_staff(input.clone()).await;
    market.remit().tick(10).await;
    assert_eq!(market.ask_as_staff(input).await.output()["refund"], "re_1");
    assert_eq!(market.refunded(), json!([1_000]));
}

#[tokio::test]
async fn a_customer_gets_three_refunds_in_any_30_days() {
    let market = Marketplace::with_charges().await;
    let assert_refused = async |charge| {
        let reply = market.refund(charge, 100).await;
        reply.assert_error("budget_exceeded", "refunds-per-customer");
    };
    market.refund("ch_lamp", 100).await.output();
    market.remit().advance(29 * DAY);
    for charge in ["ch_desk", "ch_desk", "ch_sofa", "ch_sofa", "ch_sofa"] {
        market.refund(charge, 100).await.output();
    }
    assert_refused("ch_lamp").await;
    assert_refused("ch_sofa").await;

    market.remit().advance(2 * DAY);
    market.refund("ch_lamp", 100).await.output();
    assert_refused("ch_desk").await;
    assert_eq!(market.psp.books().refunds.len(), 7);
}

#[tokio::test]
async fn a_customer_gets_300_dollars_of_goodwill_in_any_30_days_whoever_approves() {
    let market = Marketplace::with_charges().await;
    market.refund("ch_desk", 28_000).await;
    market.approve("lena", "leads").await.data();
    let over = market.refund("ch_lamp", 2_001).await;
    over.assert_error("budget_exceeded", "goodwill-per-customer");
    market.refund("ch_lamp", 2_000).await.output();

    market.remit().advance(29 * DAY);
    let approved = market.refund("ch_desk", 6_000).await;
    market.approve("lena", "leads").await.data();
    let state = market.remit().state(approved.id()).await;
    assert_eq!(state, "FAILED budget_exceeded");

    market.remit().advance(2 * DAY);
    market.refund("ch_desk", 5_000).await.output();
    assert_eq!(market.refunded(), json!([28_000, 2_000, 5_000]));
}

#[tokio::test]
async fn staff_refund_50_alone_and_a_lead_approves_up_to_1000() {
    let market = Marketplace::with_charges().await;
    market.refund("ch_sofa", 5_000).await.output();
    for cents in [5_001, 100_000] {
        assert_eq!(market.refund("ch_sofa", cents).await.status, 202);
        for (name, group) in [("sue", "staff"), ("fay", "finance"), ("sam", "leads")] {
            assert_eq!(market.approve(name, group).await.code(), DENIED, "{name}");
        }
        market.approve("lena", "leads").await.data();
    }
    assert_eq!(market.refunded(), json!([5_000, 5_001, 100_000]));
}

#[tokio::test]
async fn above_1000_two_people_from_finance_approve() {
    let market = Marketplace::with_charges().await;
    assert_eq!(market.refund("ch_sofa", 100_001).await.status, 202);
    assert_eq!(market.approve("lena", "leads").await.code(), DENIED);
    market.approve("fay", "finance").await.data();
    let again = market.approve("fay", "finance").await;
    assert_eq!(again.code(), "already_decided");
    assert_eq!(market.refunded(), json!([]));

    // Sam's token has expired by now, so the refund goes on with Finn's.
    market.remit().advance(2 * DAY);
    market.approve("finn", "finance").await.data();
    assert_eq!(market.refunded(), json!([100_001]));
    let listed = market
        .remit()
        .command("payments --ref cus_bob")
        .await
        .text();
    assert_mentions(&listed, "SETTLED  1000.01 USD");
    assert_mentions(&listed, "Refund of ch_sofa to cus_bob");
}

#[tokio::test]
async fn other_groups_cannot_refund_and_no_group_can_pay_a_seller() {
    let market = Marketplace::with_charges().await;
    let refund = json!({"ticket": "T-1", "charge": "ch_lamp", "amount": 100});
    for (group, tool, input) in [
        ("interns", "refund-order", refund),
        ("finance", "pay-seller", json!({"statement": "st_1"})),
        ("finance", "pay-sellers", json!({})),
    ] {
        let token = market.person("pat", group);
        let reply = market.remit().invoke(&token, tool, input).await;
        assert_eq!(reply.code(), DENIED, "{tool}");
    }
    assert!(market.psp.upstream.seen().is_empty());
}

#[tokio::test]
async fn a_lead_cannot_say_that_an_unknown_refund_was_not_made() {
    let market = Marketplace::with_charges().await;
    let remit = market.remit();
    market.psp.books().paying = Paying::HangsUpBefore;
    market.refund("ch_lamp", 100).await;
    let question = remit.waiting().await;
    let lena = market.person("lena", "leads");
    let refused = remit.decide(&lena, "not applied", &question).await;
    assert_eq!(refused.code(), DENIED);
}
