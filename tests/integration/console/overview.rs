//! The home page, and pausing writes from it.

use super::*;

#[tokio::test]
async fn the_figures_count_what_moved_and_lead_to_those_payments() {
    let office = Office::with_budgets(
        "{name: daily, resources: [external.bank.pay], window: DAY, limit: {USD: '100', EUR: '900'}}",
    )
    .await;
    office.pay("old", "70 USD").await.output();
    office.remit.advance(10 * DAY);
    office.pay("A1", "20.25 USD").await.output();
    office.remit.advance(DAY);
    office.pay("A2", "85 USD").await.output();
    office.pay("A3", "7 EUR").await.output();
    office.pay("declined", "3 USD").await;
    office.pay("A4", "500 EUR").await;
    office.pay("A5", "20000 EUR").await;
    let browser = office.browser().await;

    let week = browser.open("/console").await;

    week.assert_shows("1 approval 500.00 EUR");
    week.assert_shows("105.25 USD bank · 2 payments");
    week.assert_shows("The tallest bar is 85.00 USD");
    week.assert_shows("teller 3 at bank 7.00 EUR 105.25 USD");
    week.assert_shows("85.00 USD of 100.00 USD 85%");
    week.assert_lacks("of 900.00 EUR");
    week.assert_shows("1 payment refused by a policy or a budget bank: 20,000.00 EUR");
    week.assert_shows("1 payment failed at the provider or the ledger bank: 3.00 USD");
    let tellers = browser.follow(&week, "teller").await;
    tellers.assert_shows("7.00 EUR 105.25 USD bank: 3 payments");
    let month = browser.follow(&week, "30 days").await;
    month.assert_shows("175.25 USD bank · 3 payments");
    let euros = browser.follow(&week, "7.00 EUR").await;
    euros.assert_shows("EUR at bank, by day. The tallest bar is 7.00 EUR");
}

#[tokio::test]
async fn someone_who_may_read_only_their_own_work_is_given_only_its_sums() {
    let office = Office::open().await;
    let policies =
        "{effect: ALLOW, actions: [INVOKE, INSERT], resources: [actions.Action, external]},
        {effect: ALLOW, actions: [SELECT], resources: [actions.Execution],
         assertions: {own: 'context.document.subject == context.auth.subject'}}";
    let ann = office.remit.user("ann", policies).await;
    office.pay("A1", "20 USD").await.output();
    let input = json!({"order": "A2", "amount": "3", "currency": "USD"});
    office.remit.invoke(&ann, "pay", input).await.output();
    let browser = office.remit.signed_in(&ann).await;

    for path in [
        "/console",
        "/console/payments",
        "/console/payments?sort=largest",
    ] {
        let screen = browser.open(path).await;
        screen.assert_shows("3.00 USD");
        screen.assert_lacks("23.00");
        assert!(!browser.page(path).await.contains("teller"), "{path}");
    }
}

#[tokio::test]
async fn a_pause_holds_payments_under_a_banner_until_it_is_resumed() {
    let office = Office::open().await;
    let browser = office.browser().await;
    let pausing = [("connection", "bank"), ("reason", "A <b>bad</b> deploy.")];
    for _ in 0..2 {
        browser.post("/console/pause", &pausing).await.location();
    }
    office.pay("A1", "20 USD").await;
    assert!(office.bank.seen().is_empty());

    let tokens = browser.open("/console/tokens").await;
    tokens.assert_shows("A <b>bad</b> deploy.");
    let question = browser.follow(&tokens, "Resume").await;
    question.assert_shows("1 payment is held at bank : 20.00 USD");
    let since = question.field("since");
    let resuming = [("connection", "bank"), ("since", &since)];
    for _ in 0..2 {
        browser.post("/console/resume", &resuming).await.location();
    }
    office.remit.tick(60).await;

    assert_eq!(office.bank.seen().len(), 1);
    browser.open("/console").await.assert_lacks("are paused");
}

#[tokio::test]
async fn a_page_that_was_left_open_does_not_lift_a_later_pause() {
    let office = Office::open().await;
    let remit = &office.remit;
    let browser = office.browser().await;
    remit.command("pause --reason first").await.text();
    let since = browser.open("/console/resume").await.field("since");
    remit.command("resume").await.text();
    remit.advance(60);
    remit.command("pause --reason second").await.text();

    let refused = browser.post("/console/resume", &[("since", &since)]).await;

    assert_eq!(refused.status, 409);
    browser
        .open("/console")
        .await
        .assert_shows("All writes are paused");
}
