//! The list of executions, which has one row for each request.

use super::*;

async fn tab(browser: &Browser<'_>, name: &str) -> Screen {
    browser
        .open(&format!("/console/executions?show={name}"))
        .await
}

#[tokio::test]
async fn a_request_is_one_row_and_routine_requests_are_hidden() {
    let (remit, bot) = Remit::shop().await;
    remit.list_tools(&bot).await;
    remit.call(&bot, "balance", json!({})).await.output();
    remit
        .call(&bot, "refund", json!({"amount": "12"}))
        .await
        .output();
    let browser = remit.signed_in(&remit.admin).await;

    let writes = browser.open("/console/executions").await;
    writes.assert_rows(&["refund through support"]);
    writes.assert_shows("12.00 USD Succeeded");
    assert_eq!(tab(&browser, "everything").await.rows().len(), 3);
    let reads = browser.open("/console/executions?action=balance").await;
    reads.assert_rows(&["balance through support"]);
}

#[tokio::test]
async fn each_tab_has_its_kind_of_trouble() {
    let office = Office::open().await;
    let pay = |order: &str, amount: u32| {
        format!(
            "await remit.external('bank.pay', {{order: '{order}', amount: {amount}, currency: 'USD'}})"
        )
    };
    for (name, script) in [
        ("fine", pay("A1", 1)),
        ("catching", pay("A2", 20000) + ".catch(() => {})"),
        ("waiting", pay("A3", 500)),
        ("halfway", pay("A4", 1) + "; " + &pay("declined", 2)),
        ("broken", "throw new Error('no')".to_owned()),
    ] {
        office.remit.tool(name, &[], &script).await;
        office.remit.invoke(&office.teller, name, json!({})).await;
    }
    let browser = office.browser().await;

    let denied = tab(&browser, "denied").await;
    denied.assert_rows(&["catching"]);
    denied.assert_shows("Succeeded A step was denied");
    tab(&browser, "unfinished").await.assert_rows(&["waiting"]);
    tab(&browser, "failed-after-write")
        .await
        .assert_rows(&["halfway"]);
    let all = ["broken", "halfway", "waiting", "catching", "fine"];
    tab(&browser, "").await.assert_rows(&all);
}

#[tokio::test]
async fn a_batch_counts_its_children_and_each_count_leads_to_them() {
    let office = Office::open().await;
    let script =
        "for (const [order, amount] of [['A1', 1], ['A2', 2], ['declined', 4], ['A3', 500]])
        await remit.start('pay', {order, amount, currency: 'USD'})";
    office.remit.tool("batch", &["pay"], script).await;
    office
        .remit
        .invoke(&office.teller, "batch", json!({}))
        .await;
    office.remit.work().await;
    let browser = office.browser().await;

    let list = browser.open("/console/executions").await;

    list.assert_rows(&["batch"]);
    list.assert_shows("3.00 USD in 2 payments");
    for (count, rows) in [
        ("2 succeeded", &["1.00 USD", "2.00 USD"][..]),
        ("1 failed", &["The card is closed"]),
        ("1 awaiting approval", &["500.00 USD"]),
    ] {
        browser.follow(&list, count).await.assert_rows(rows);
    }
}

#[tokio::test]
async fn a_repeat_moved_no_money_and_leads_to_the_first() {
    let (remit, bot) = Remit::shop().await;
    let input = json!({"amount": "12", "id": "once"});
    remit.call(&bot, "refund", input.clone()).await.output();
    let repeat = remit.call(&bot, "refund", input.clone()).await;
    assert_eq!(repeat.code(), "duplicate_request");
    remit.advance(PAST_THE_REPEAT_WINDOW);
    remit.call(&bot, "refund", input).await.output();
    let browser = remit.signed_in(&remit.admin).await;

    let list = browser.open("/console/executions").await;

    list.assert_rows(&[
        "No money moved. See the first",
        "No money moved. See the first",
        "12.00 USD",
    ]);
    let first = browser.follow(&list, "See the first").await;
    assert!(first.path().contains(&remit.ids("refund").await[0][..33]));
}
