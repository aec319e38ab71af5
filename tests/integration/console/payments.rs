//! The list of payments: its search, its filters, its totals and its download.

use super::*;

async fn search(browser: &Browser<'_>, term: &str) -> Screen {
    browser
        .open(&with_query("/console/payments", &[("q", term)]))
        .await
}

/// Returns the rows of a download, without its heading.
async fn download(browser: &Browser<'_>, path: &str) -> Vec<csv::StringRecord> {
    let file = browser.page(path).await;
    let mut reader = csv::Reader::from_reader(file.as_bytes());
    reader.records().map(Result::unwrap).collect()
}

#[tokio::test]
async fn an_order_is_found_however_its_id_was_pasted() {
    let office = Office::open().await;
    let made = office.pay("Ord-71b", "20 USD").await;
    office.pay("Ord-71", "30 USD").await.output();
    let browser = office.browser().await;

    for term in [
        "Ord-71b",
        "oRD-71B",
        "#ord-71b",
        "“ORD-71B”",
        " 'Ord-71b', ",
        "\u{feff}Ord-\u{200b}71b\u{a0}",
        "Re_Ord-71b",
        "\"Re_Ord-71b\"",
        made.id(),
    ] {
        search(&browser, term).await.assert_rows(&["20.00 USD"]);
    }
    for term in ["Ord-7", "#", "%", "\u{200b}"] {
        search(&browser, term).await.assert_rows(&[]);
    }
}

#[tokio::test]
async fn a_transaction_an_mcp_session_and_an_agents_session_lead_to_their_payments() {
    let (remit, model) = Remit::with_agent("openai", "sessions: true, tools: [refund]").await;
    let bot = remit.token("bot", "invoke").await;
    let call = call_of("refund", json!({"amount": "1", "id": "txn-one"}));
    let session = [("remit-session-id", "desk-4")];
    remit
        .post(&bot, "/mcp/support", &session, call)
        .await
        .output();
    model.script(&[&[("refund", r#"{"amount": "2"}"#)], &[]]);
    let opening = r#"mutation { actions { openSession(agent: "clerk") { sessionId } } }"#;
    let id = remit.ask(opening).await["actions"]["openSession"]["sessionId"].take();
    let sending =
        format!(r#"mutation {{ actions {{ sendInput(id: {id}, input: "Go.") {{ turn }} }} }}"#);
    remit.ask(&sending).await;
    remit.work().await;
    let browser = remit.signed_in(&remit.admin).await;

    for (term, amount) in [
        ("#TXN-ONE", "1.00 USD"),
        ("desk-4", "1.00 USD"),
        (id.as_str().unwrap(), "2.00 USD"),
    ] {
        search(&browser, term).await.assert_rows(&[amount]);
    }
}

#[tokio::test]
async fn the_totals_the_order_and_the_download_follow_the_filters() {
    let office = Office::open().await;
    for (order, money) in [
        ("A1", "9 USD"),
        ("A2", "80.5 USD"),
        ("A3", "10 USD"),
        ("A4", "50 EUR"),
        ("A5", "1500 USD"),
    ] {
        office.pay(order, money).await;
    }
    let browser = office.browser().await;

    let dollars = browser.open("/console/payments?currency=usd").await;
    dollars.assert_rows(&["1,500.00 USD Awaiting approval", "A3", "A2", "A1"]);
    dollars.assert_shows("99.50 USD bank: 3 payments, settled or pending");
    let largest = browser.follow(&dollars, "Largest").await;
    largest.assert_rows(&["A5", "A2", "A3", "A1"]);
    largest.assert_shows("99.50 USD bank: 3 payments");
    let rows = download(&browser, &largest.link("Download")).await;
    let amounts = Vec::from_iter(rows.iter().map(|row| &row[1]));
    assert_eq!(amounts, ["1500", "80.5", "10", "9"]);

    let waiting = browser
        .open("/console/payments?status=AWAITING_APPROVAL")
        .await;
    waiting.assert_shows("1,500.00 USD bank: 1 payment, awaiting approval");
    let by_tool = browser
        .open("/console/payments?action=pay&currency=EUR")
        .await;
    by_tool.assert_shows("50.00 EUR bank: 1 payment");
    browser
        .open("/console/payments?action=other")
        .await
        .assert_rows(&[]);
    let nobodys = browser.open("/console/payments?who=nobody").await;
    nobodys.assert_rows(&[]);
    nobodys.assert_lacks("99.50");
}

#[tokio::test]
async fn a_reference_stays_text_in_the_download() {
    let office = Office::open().await;
    office.pay("=1+1,\"x\"\nnext", "9 USD").await.output();

    let rows = download(&office.browser().await, "/console/payments/download").await;

    assert_eq!(rows.len(), 1);
    assert_eq!(&rows[0][5], "'=1+1,\"x\"\nnext");
}

#[tokio::test]
async fn past_the_limit_nothing_passes_for_the_whole() {
    let remit = Remit::start().await;
    let count = remit_base::limits::GATHERED_PAYMENTS + 1;
    let at = remit.now() - chrono::TimeDelta::hours(1);
    let payments = Vec::from_iter((0..count).map(|_| settled_payment("ann", "1", at)));
    seed(&remit.stored_payments().await, &payments).await;
    let browser = remit.signed_in(&remit.admin).await;

    let newest = browser.open("/console/payments").await;
    newest.assert_shows("5,001.00 USD bank: 5,001 payments");
    let largest = browser.follow(&newest, "Largest").await;
    largest.assert_rows(&[]);
    largest.assert_shows("too many payments to sort");
    let refused = browser.get("/console/payments/download").await;
    assert_mentions(refused.text, "too many payments to download");
}
