//! Cases of queued, triggered, repeated and rerun work.

use std::time::Duration;

use reqwest::Method;

use super::payout;
use super::record::lineage;
use crate::features::fixture::{Fixture, tool};
use crate::features::request::Interface::{CommandLine, GraphQl, Http, Mcp};
use crate::features::request::{call, cli, console, graphql, http};
use crate::features::trial::Trial;
use crate::harness::{Act, Value, json};

/// The time that slow work is given to reach the bank. Some may be held back before it does.
const TIME_TO_PILE_UP: Duration = Duration::from_secs(2);

/// Many scripts wait on a slow upstream. The baseline is an unrelated script on an idle server.
pub async fn waiting_scripts(trial: &mut Trial) {
    trial.fixture.define(&slow_and_quick()).await;
    let quick = call(Http, "quick", &json!({})).showing("SUCCEEDED");
    let baseline = trial.fastest(&quick).await;
    pile_up(trial, "/actions/slow/invoke").await;
    let outcome = trial.fastest(&quick).await;
    trial
        .record("an unrelated script", Http, outcome, Some(baseline))
        .await;
}

/// Many jobs wait on a slow upstream. The baseline is an unrelated job on an idle server.
pub async fn waiting_jobs(trial: &mut Trial) {
    trial.fixture.define(&slow_and_quick()).await;
    let baseline = trial.fastest_work(run_quick_job).await;
    pile_up(trial, "/actions/slow/start").await;
    let outcome = trial.fastest_work(run_quick_job).await;
    trial
        .record("an unrelated job", Http, outcome, Some(baseline))
        .await;
}

fn slow_and_quick() -> [Value; 2] {
    let slow = tool("slow", "return remit.external('bank.look', input)");
    [slow, tool("quick", "return {}")]
}

/// Sends the trial's size of requests to a route, and leaves their scripts waiting on the bank.
async fn pile_up(trial: &Trial, path: &str) {
    let Fixture { server, bank, .. } = &trial.fixture;
    bank.always(Act::Hang);
    for id in 0..trial.size {
        let request = server
            .request(Method::POST, path)
            .bearer_auth(&server.admin_token)
            .json(&json!({"id": id.to_string()}));
        tokio::spawn(request.send());
    }
    let _ = tokio::time::timeout(TIME_TO_PILE_UP, bank.has_seen(trial.size)).await;
    assert!(!bank.seen().is_empty(), "nothing waits on the bank");
}

async fn run_quick_job(fixture: &Fixture) {
    let started = fixture.send(&http("/actions/quick/start", json!({}))).await;
    let id = &serde_json::from_str::<Value>(&started).unwrap()["executionId"];
    let status = graphql(format!(
        "{{ actions {{ execution(id: {id}) {{ status }} }} }}"
    ));
    fixture
        .poll(&status, |text| text.contains("SUCCEEDED"))
        .await;
}

/// One script starts many payments, and the queue works them off.
pub async fn batch(trial: &mut Trial) {
    let size = trial.size;
    trial.fixture.define(&[payout("start", size)]).await;
    let work_off = async |fixture: &Fixture| {
        fixture.send(&call(Http, "payout", &json!({}))).await;
        fixture.until_paid(size).await;
    };
    trial.time_work("working them off", Http, work_off).await;
    let id = trial.fixture.latest("payout").await;
    trial.time("lineage", lineage(&id)).await;
    trial
        .time("its page", console(format!("executions/{id}")))
        .await;
    trial.time("`show`", cli(format!("show {id}"))).await;
    let list = console("executions").showing(format!("{size} succeeded"));
    trial.time("its row", list).await;
    trial
        .time("`export`", cli("export --format csv").showing(&id))
        .await;
}

/// Many events each trigger one payment.
pub async fn events(trial: &mut Trial) {
    let size = trial.size;
    trial.fixture.define(&[listener("pay-return")]).await;
    let publish = graphql(
        r#"mutation { actions { publishEvent(input: {name: "order.returned"}) { eventId } } }"#,
    );
    let work_off = async |fixture: &Fixture| {
        for _ in 0..size {
            fixture.send(&publish).await;
        }
        fixture.until_paid(size).await;
    };
    trial.time_work("working them off", GraphQl, work_off).await;
}

/// One event triggers many tools.
pub async fn listeners(trial: &mut Trial) {
    let size = trial.size;
    let tools: Vec<Value> = (0..size).map(|n| listener(&format!("pay-{n}"))).collect();
    trial.fixture.define(&tools).await;
    let work_off = async |fixture: &Fixture| {
        fixture.send(&cli("publish order.returned")).await;
        fixture.until_paid(size).await;
    };
    trial.time_work("one event", CommandLine, work_off).await;
}

fn listener(name: &str) -> Value {
    let mut listener = tool(name, "return remit.external('bank.pay', {amount: '1.00'})");
    listener["triggers"] = json!([{"event": "order.returned"}]);
    listener
}

/// A call that has made many payments is sent again, by a model and under an idempotency key.
pub async fn repeat(trial: &mut Trial) {
    let mut payout = payout("call", trial.size);
    payout["repeatWindow"] = json!("10m");
    trial.fixture.offer(payout).await;

    let by_model = call(Mcp, "payout", &json!({}));
    trial.fixture.send(&by_model).await;
    trial
        .time("the repeat", by_model.refused("duplicate_request"))
        .await;
    let with_key = cli("invoke payout --idempotency-key once").showing("paid");
    trial.fixture.send(&with_key).await;
    trial.time("the repeat", with_key).await;
    trial.fixture.until_paid(2 * trial.size).await;
}

/// A script has failed at the last of many payments.
pub async fn rerun_script(trial: &mut Trial) {
    let last_payee = format!("payee-{}", trial.size - 1);
    trial.fixture.bank.decline(&[&last_payee]);
    time_rerun(trial, "call", 1).await;
}

/// Every third payment of a batch has failed.
pub async fn rerun_batch(trial: &mut Trial) {
    let declined = (0..trial.size).step_by(3);
    let payees: Vec<String> = declined.map(|n| format!("payee-{n}")).collect();
    let payees: Vec<&str> = payees.iter().map(String::as_str).collect();
    trial.fixture.bank.decline(&payees);
    time_rerun(trial, "start", payees.len()).await;
}

/// Runs a payout of which the bank declines `failures` payments, and then reruns it.
async fn time_rerun(trial: &mut Trial, method: &str, failures: usize) {
    let size = trial.size;
    trial.fixture.define(&[payout(method, size)]).await;
    let first_run = call(Http, "payout", &json!({})).or_failing();
    trial.fixture.send(&first_run).await;
    trial.fixture.until_paid(size).await;
    trial.fixture.bank.decline(&[]);

    let id = trial.fixture.latest("payout").await;
    let dry_run = cli(format!("rerun {id} --dry-run")).showing("not repeat");
    trial.time("the dry run", dry_run).await;
    let plan =
        format!("mutation {{ actions {{ dryRunRerun(id: {id:?}) {{ steps {{ fate }} }} }} }}");
    trial
        .time("the dry run", graphql(plan).showing("NOT_REPEATED"))
        .await;
    let rerun = async |fixture: &Fixture| {
        fixture.send(&cli(format!("rerun {id}"))).await;
        fixture.until_paid(size + failures).await;
    };
    trial.time_work("the rerun", CommandLine, rerun).await;
}
