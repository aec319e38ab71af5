//! The inbox's counts, its order and its filters, and the list of what was decided.

use super::*;

#[tokio::test]
async fn the_counts_and_totals_cover_every_page() {
    let office = Office::open().await;
    for number in 0..60 {
        let money = ["1000 USD", "200.50 EUR"][number % 2];
        office.pay(&format!("A{number}"), money).await;
    }
    let browser = office.browser().await;

    let first = browser.open("/console/inbox").await;
    let second = browser.follow(&first, "More").await;

    assert_eq!([first.rows().len(), second.rows().len()], [50, 10]);
    second.assert_shows("60 approvals 6,015.00 EUR 30,000.00 USD");
    let euros = browser.open("/console/inbox?currency=eur").await;
    euros.assert_shows("30 approvals 6,015.00 EUR");
    let top = browser.follow(&first, "A0").await;
    browser
        .post(top.path(), &[("do", "reject")])
        .await
        .location();
    assert_eq!(browser.follow(&first, "More").await.rows().len(), 10);
    let found = browser.open("/console/inbox?q=%23a59").await;
    found.assert_rows(&["Refund order A59"]);
}

#[tokio::test]
async fn an_unknown_outcome_comes_first_in_every_order() {
    let office = Office::open().await;
    office.pay("A1", "900 USD").await;
    office.pay("lost", "1 USD").await;
    office.pay("A2", "1000 USD").await;
    office.pay("A3", "200 USD").await;
    let browser = office.browser().await;

    for (sort, rows) in [
        ("", ["lost", "A1", "A2", "A3"]),
        ("newest", ["lost", "A3", "A2", "A1"]),
        ("expiry", ["lost", "A1", "A2", "A3"]),
        ("largest", ["lost", "A2", "A1", "A3"]),
    ] {
        let inbox = browser.open(&format!("/console/inbox?sort={sort}")).await;
        inbox.assert_rows(&rows);
    }
}

#[tokio::test]
async fn a_decision_leads_to_the_next_in_the_same_order_and_is_listed_with_its_note() {
    let office = Office::open().await;
    for (order, money) in [("A1", "200 USD"), ("A2", "1000 USD"), ("A3", "900 USD")] {
        office.pay(order, money).await;
    }
    let token = office.remit.user("mia", ALL).await;
    let browser = office.remit.signed_in(&token).await;
    let inbox = browser.open("/console/inbox?sort=largest").await;
    let mut review = browser.follow(&inbox, "A2").await;

    for (verdict, note, next) in [("approve", "Checked.", "A3"), ("reject", "Too late.", "A1")] {
        let form = [
            ("do", verdict),
            ("note", note),
            ("list", &review.field("list")),
        ];
        let reply = browser.post(review.path(), &form).await;
        let decided = browser.open(reply.location()).await;
        review = browser.follow(&decided, "Next:").await;
        review.assert_shows(&format!("Refund order {next}"));
    }
    office.remit.work().await;

    let decided = browser.follow(&inbox, "Decided").await;
    decided.assert_rows(&[
        "900.00 USD Rejected mia Too late.",
        "1,000.00 USD Approved mia Checked.",
    ]);
    for (term, rows) in [("MIA", &["A3", "A2"][..]), ("%23a2", &["A2"]), ("bob", &[])] {
        browser
            .open(&format!("/console/inbox/decided?q={term}"))
            .await
            .assert_rows(rows);
    }
}

#[tokio::test]
async fn what_someone_asked_for_is_not_theirs_to_decide() {
    let office = Office::open().await;
    office.pay("A1", "200 USD").await;
    let browser = office.remit.signed_in(&office.teller).await;

    browser.open("/console/inbox").await.assert_rows(&["A1"]);
    browser.open("/console/inbox?mine=1").await.assert_rows(&[]);
}
