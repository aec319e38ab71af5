//! Cases that list and add up many payments.

use std::sync::Arc;

use chrono::{SubsecRound, TimeDelta, Utc};
use remit::local::{self, Embedded};
use remit_base::{Clock, Time};
use remit_payments::Payments;

use crate::features::request::{cli, console, graphql};
use crate::features::trial::Trial;
use crate::harness::{seed, settled_payment};

const SUBJECTS: usize = 500;
/// The payments between two roll-ups, which is about what a busy server makes in that time.
const PAYMENTS_PER_ROLL_UP: usize = 2000;

/// Reports on payments that are spread over a month.
pub async fn over_a_month(trial: &mut Trial) {
    time_reading(trial, TimeDelta::days(30)).await;
}

/// Reports on payments that were all made in the last three minutes.
pub async fn in_a_burst(trial: &mut Trial) {
    time_reading(trial, TimeDelta::minutes(3)).await;
}

/// Sorts and downloads payments, which takes all of them at once.
pub async fn sorted(trial: &mut Trial) {
    fill(trial, TimeDelta::days(7)).await;
    let largest = console("payments?sort=largest").showing("pay · bank");
    trial.time("the largest", largest).await;
    let download = console("payments/download").showing("seller-489");
    trial.time("a download", download).await;
}

async fn time_reading(trial: &mut Trial, span: TimeDelta) {
    fill(trial, span).await;
    let count = format!("\"count\": {}", trial.size);
    let sum = cli("report --from 31d --json").showing(count);
    trial.time("a month's sum", sum).await;
    let report = "report --by subject,day --from 31d";
    trial
        .time("a month's report", cli(report).showing("seller-499"))
        .await;
    let local = cli(format!("{report} --to 1s --timezone Asia/Kathmandu"));
    trial
        .time("a report in a time zone", local.showing("seller-499"))
        .await;
    let page = "{ payments(first: 100) { nodes { paymentId at status amount subject } } }";
    trial.time("a page", graphql(page).showing("seller-")).await;
    let total = format!("{},000 payments", trial.size / 1000);
    trial
        .time("a page with totals", console("payments").showing(&total))
        .await;
    trial
        .time("the overview", console("?days=32").showing(&total))
        .await;
}

/// Stores the trial's payments while its server is stopped.
async fn fill(trial: &mut Trial, span: TimeDelta) {
    let server = &mut trial.fixture.server;
    server.stop().await;
    let file = server.folder.path().join(".remit/remit.db");
    let store = local::store(Arc::new(Embedded::open(&file).unwrap()));
    let store = Payments::new(store.await.unwrap(), Clock::system());

    let first = Utc::now() - span;
    let interval = span / i32::try_from(trial.size).unwrap();
    let payment = |number: usize| {
        let at = first + interval * i32::try_from(number).unwrap();
        let subject = format!("seller-{}", number % SUBJECTS);
        let amount = format!("{}.{:02}", 1 + number % 997, number % 100);
        settled_payment(&subject, &amount, at.trunc_subsecs(6))
    };
    for start in (0..trial.size).step_by(PAYMENTS_PER_ROLL_UP) {
        let numbers = start..trial.size.min(start + PAYMENTS_PER_ROLL_UP);
        seed(&store, &Vec::from_iter(numbers.map(payment))).await;
        store.roll_up(Time::MAX_UTC).await.unwrap();
    }
    drop(store);
    server.start().await;
}
