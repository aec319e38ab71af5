//! Who has used a budget, now and earlier, and the payments behind each figure.

use super::*;

const DAILY: &str = "{name: daily, resources: [external.bank.pay], window: DAY,
    timezone: Europe/Oslo, limit: {USD: '200'}}";
const EACH_ORDER: &str = "{name: each-order, resources: [external.bank.pay], window: DAY,
    per: context.document.input.order, limit: {USD: '100'}}";

#[tokio::test]
async fn everyone_who_used_a_budget_is_listed_with_the_fullest_first() {
    let office = Office::with_budgets(EACH_ORDER).await;
    for number in 1..=30 {
        office
            .pay(&format!("A{number}"), &format!("{number} USD"))
            .await
            .output();
    }
    let browser = office.browser().await;

    let cards = browser.open("/console/budgets").await;
    let all = browser.follow(&cards, "See all 30").await;

    all.assert_shows("30.00 USD of 100.00 USD A30 · 30% 29.00 USD");
    all.assert_shows("1.00 USD of 100.00 USD A1 · 1%");
    let behind = browser.follow(&all, "17.00 USD").await;
    behind.assert_rows(&["Refund order A17"]);
    behind.assert_lacks("unexplained");
}

#[tokio::test]
async fn a_figure_is_made_up_of_its_own_windows_payments() {
    let office = Office::with_budgets(DAILY).await;
    office.pay("A1", "70 USD").await.output();
    office.remit.advance(DAY);
    office.pay("A2", "20 USD").await.output();
    office.pay("declined", "5 USD").await;
    office.pay("lost", "30 USD").await;
    let browser = office.browser().await;
    let cards = browser.open("/console/budgets").await;

    let today = browser.follow(&cards, "daily").await;

    today.assert_shows("in Europe/Oslo");
    today.assert_shows("50.00 USD of 200.00 USD 25% Unknown outcomes hold 30.00 USD of it.");
    browser
        .follow(&today, "50.00 USD")
        .await
        .assert_rows(&["lost", "A2"]);
    let yesterday = browser.follow(&today, "Earlier").await;
    yesterday.assert_lacks("Unknown outcomes");
    browser
        .follow(&yesterday, "70.00 USD")
        .await
        .assert_rows(&["A1"]);
}

#[tokio::test]
async fn someone_who_may_read_no_execution_sees_the_use_and_not_the_users() {
    let office = Office::with_budgets(&format!("{DAILY}, {EACH_ORDER}")).await;
    office.pay("A1", "70 USD").await.output();
    let reading = "{effect: ALLOW, actions: [SELECT], resources: [system.Connection]}";
    let token = office.remit.user("ann", reading).await;

    let cards = office
        .remit
        .signed_in(&token)
        .await
        .open("/console/budgets")
        .await;

    cards.assert_shows("70.00 USD of 200.00 USD");
    cards.assert_lacks("A1");
}
