//! Cases that read the record.

use futures::{StreamExt, stream};

use super::payout;
use crate::features::fixture::{Fixture, allow_all, tool};
use crate::features::request::Interface::Http;
use crate::features::request::{Request, call, cli, console, graphql};
use crate::features::trial::Trial;
use crate::harness::{Act, json};

/// The number of concurrent calls that fill a server.
const FILL_CONCURRENCY: usize = 4;
/// The executions that each search of [`searches`] could have to pass over.
const SEARCHED_EXECUTIONS: usize = 500;

/// One script makes many nested payments, and then its call tree is read in every way.
pub async fn nested(trial: &mut Trial) {
    trial.fixture.define(&[payout("call", trial.size)]).await;
    let run = call(Http, "payout", &json!({"noteBytes": 3000}));
    trial.time_once("the call", run.showing("SUCCEEDED")).await;

    let id = trial.fixture.latest("payout").await;
    trial
        .time("the list", console("executions").showing("pay"))
        .await;
    trial
        .time("the list", cli("executions").showing("pay"))
        .await;
    time_reading(trial, &id).await;
    trial.time("lineage", lineage(&id)).await;
    let search = console(format!("payments?q={id}")).showing("1.00 USD");
    trial.time("a search for its payments", search).await;

    let mut stricter = payout("call", trial.size);
    let deny = json!({"effect": "DENY", "actions": ["INSERT"], "resources": ["external.bank.pay"]});
    stricter["policies"] = json!([allow_all(), deny]);
    trial.fixture.save("stricter.yaml", &[stricter]);
    // The command exits with 3 when a decision would change.
    let backtest = cli("backtest stricter.yaml").refused("external.bank.pay");
    trial.time("`backtest`", backtest).await;
}

/// An upstream answers with bytes that each take six in JSON.
pub async fn control_bytes(trial: &mut Trial) {
    let body = "\u{1}".repeat(trial.size * 1000);
    trial
        .fixture
        .bank
        .always(Act::Raw(200, String::new(), body));
    let look = call(Http, "look", &json!({"id": "1"})).or_failing();
    trial.time_once("the call", look).await;
    let id = trial.fixture.latest("look").await;
    time_reading(trial, &id).await;
}

/// A search for a rare action by a busy subject. Its baseline is the search for the action alone.
pub async fn filters(trial: &mut Trial) {
    let id = bury_rare_execution(&trial.fixture, trial.size).await;
    let in_graphql = |filter| graphql(format!("{{ actions {{ {} }} }}", search(filter)));
    let pairs = [
        (
            cli("executions --action rare"),
            cli("executions --action rare --subject admin"),
        ),
        (
            in_graphql(r#"action: "rare""#),
            in_graphql(r#"action: "rare", subject: "admin""#),
        ),
        (
            console("executions?action=rare"),
            console("executions?action=rare&who=admin"),
        ),
    ];
    for (alone, both) in pairs {
        trial.restart().await;
        let interface = both.interface;
        let baseline = trial.fastest(&alone.showing(&id)).await;
        let outcome = trial.fastest(&both.showing(&id)).await;
        let name = "a rare action by a busy subject";
        trial.record(name, interface, outcome, Some(baseline)).await;
    }
}

/// One query makes many searches for a rare action by a busy subject.
pub async fn searches(trial: &mut Trial) {
    let id = bury_rare_execution(&trial.fixture, SEARCHED_EXECUTIONS).await;
    let field = search(r#"action: "rare", subject: "admin""#);
    let fields: String = (0..trial.size).map(|n| format!("s{n}: {field} ")).collect();
    let query = graphql(format!("{{ actions {{ {fields} }} }}"));
    trial.time("one query", query.showing(id)).await;
}

/// Times the console's page of an execution, `show`, and an `export` of everything.
pub async fn time_reading(trial: &mut Trial, id: &str) {
    let page = console(format!("executions/{id}"));
    trial.time("its page", page.showing(id)).await;
    trial
        .time("`show`", cli(format!("show {id}")).showing(id))
        .await;
    trial.time("`export`", cli("export").showing(id)).await;
}

/// Builds a query for everything beneath an execution.
pub fn lineage(id: &str) -> Request {
    let query = format!(
        "{{ actions {{ execution(id: {id:?}) {{ lineage(first: 1000) \
         {{ nodes {{ depth execution {{ action status }} }} }} }} }} }}"
    );
    graphql(query).showing("SUCCEEDED")
}

fn search(filter: &str) -> String {
    format!("executions(where: {{{filter}}}, first: 10) {{ nodes {{ executionId }} }}")
}

/// Runs the tool `rare` once and then another `count` times, and returns the first one's id.
async fn bury_rare_execution(fixture: &Fixture, count: usize) -> String {
    fixture.define(&[tool("rare", ""), tool("usual", "")]).await;
    fixture.send(&call(Http, "rare", &json!({}))).await;
    let usual = call(Http, "usual", &json!({}));
    stream::iter(0..count)
        .for_each_concurrent(FILL_CONCURRENCY, async |_| drop(fixture.send(&usual).await))
        .await;
    fixture.latest("rare").await
}
