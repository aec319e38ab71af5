//! A rerun from the console pays no more than its pages have said.

use super::*;

/// Defines the tool `settle`, which pays a seller and then makes a payment that is declined.
async fn define_settle(remit: &Remit, seller: u32, second: &str) {
    let script = format!(
        "await remit.external('bank.pay', {{order: 'seller', amount: {seller}, currency: 'USD'}});
         await remit.external('bank.pay', {{order: '{second}', amount: 10, currency: 'USD'}})"
    );
    remit.tool("settle", &[], &script).await;
}

/// Runs `settle`, and returns the path of the execution that has failed halfway.
async fn fail_halfway(office: &Office) -> String {
    define_settle(&office.remit, 90, "declined").await;
    let failed = office
        .remit
        .invoke(&office.teller, "settle", json!({}))
        .await;
    office.bank.always(Act::Answer(200, json!({})));
    format!("/console/executions/{}", failed.id())
}

/// Presses Rerun, and returns the basis of the plan that is shown.
async fn preview(browser: &Browser<'_>, path: &str) -> String {
    let reply = browser
        .post(&format!("{path}/confirm"), &[("do", "rerun")])
        .await;
    Screen::of(path, &reply).field("basis")
}

async fn confirm(browser: &Browser<'_>, path: &str, basis: &str) -> Reply {
    let key = "5b0d4b9e-8f6c-4c53-9a55-3f1d2f6c7a10";
    browser
        .post(path, &[("do", "rerun"), ("key", key), ("basis", basis)])
        .await
}

#[tokio::test]
async fn a_plan_that_no_longer_holds_is_refused_and_shown_afresh() {
    for change in ["correction", "edit"] {
        let office = Office::open().await;
        let remit = &office.remit;
        let path = fail_halfway(&office).await;
        let browser = office.browser().await;
        let stale = preview(&browser, &path).await;
        if change == "edit" {
            define_settle(remit, 90, "courier").await;
        } else {
            let settled = remit
                .command("payments --status SETTLED --json")
                .await
                .json();
            let id = settled[0]["paymentId"].as_str().unwrap();
            remit
                .command(&format!("correct {id} --failed --note returned"))
                .await
                .text();
        }

        let refused = confirm(&browser, &path, &stale).await;
        remit.work().await;

        assert_eq!((refused.status, office.bank.seen().len()), (409, 2));
        let fresh = Screen::of(&path, &refused);
        fresh.assert_shows("have changed since the preview");
        let rerun = confirm(&browser, &path, &fresh.field("basis")).await;
        remit.work().await;
        let again = confirm(&browser, &path, &fresh.field("basis")).await;
        assert_eq!(again.location(), rerun.location());
        let failures = browser
            .open("/console/executions?show=failed-after-write")
            .await;
        failures.assert_rows(&["A rerun has succeeded"]);
    }
}

#[tokio::test]
async fn the_approval_of_a_rerun_that_differs_says_what_it_comes_on_top_of() {
    let office = Office::open().await;
    let remit = &office.remit;
    let path = fail_halfway(&office).await;
    define_settle(remit, 95, "courier").await;
    let browser = office.browser().await;
    confirm(&browser, &path, &preview(&browser, &path).await)
        .await
        .location();
    remit.work().await;

    let review = browser
        .open(&format!("/console/inbox/{}", remit.waiting().await))
        .await;

    review.assert_shows("This may pay twice.");
    review.assert_shows("It has paid 90.00 USD at bank.");
    review.assert_shows("Approve 95.00 USD and the rest of the rerun");
}
