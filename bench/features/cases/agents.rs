//! Cases of agents, their sessions and memory.

use remit_base::Clock;
use remit_mock_gateway::{Gateway, IMAGE_DIGEST};

use super::record::time_reading;
use crate::features::fixture::{Fixture, allow_all};
use crate::features::request::Interface::{GraphQl, Http, Mcp};
use crate::features::request::{call, cli, console, consult, graphql};
use crate::features::trial::Trial;
use crate::harness::{Model, json};

/// An agent's model calls one tool in each of many rounds.
pub async fn turn(trial: &mut Trial) {
    let model = define_clerk(&trial.fixture, "tools: [look], maxRounds: 200").await;
    let calls: &[(&str, &str)] = &[("look", r#"{"id": "1"}"#)];
    model.script(&vec![calls; trial.size]);
    let turn = call(Http, "clerk", &json!({"message": "Look."})).showing("Done.");
    trial.time_once("the turn", turn).await;
    let id = trial.fixture.latest("clerk").await;
    time_reading(trial, &id).await;
    trial
        .time_once("`replay`", cli(format!("replay {id}")))
        .await;
}

/// The same turn, with every exchange attested by a mock gateway.
pub async fn verified_turn(trial: &mut Trial) {
    let model = Model::start("openai").await;
    let calls: &[(&str, &str)] = &[("look", r#"{"id": "1"}"#)];
    model.script(&vec![calls; trial.size]);
    let gateway = Gateway::start(&model.server.url, Clock::system()).await;
    let description = gateway.description();
    let server = &mut trial.fixture.server;
    std::fs::write(
        server.folder.path().join("gateway.json"),
        description.to_string(),
    )
    .unwrap();
    server.add_arguments(["--gateway-stand-in", "gateway.json"]);
    let agent = json!({
        "kind": "Agent",
        "name": "clerk",
        "instructions": "Be careful.",
        "tools": ["look"],
        "maxRounds": 200,
        "policies": [allow_all()],
        "model": {"location": "VERIFIED", "api": "openai", "url": description["url"], "name": "mock", "pins": [{"imageDigest": IMAGE_DIGEST}]},
    });
    trial.fixture.define(&[agent]).await;
    let turn = call(Http, "clerk", &json!({"message": "Look."})).showing("Done.");
    trial.time_once("the turn", turn).await;
    let id = trial.fixture.latest("clerk").await;
    time_reading(trial, &id).await;
}

/// A session has many turns.
pub async fn session(trial: &mut Trial) {
    let size = trial.size;
    let model = define_clerk(&trial.fixture, "sessions: true").await;
    let id = trial.fixture.server.cli("session open clerk").await;
    let send = graphql(format!(
        "mutation {{ actions {{ sendInput(id: {id:?}, input: {{message: \"Hello.\"}}) \
         {{ turn }} }} }}"
    ));
    let converse = async |fixture: &Fixture| {
        for _ in 0..size {
            fixture.send(&send).await;
        }
        model.server.has_seen(size).await;
        fixture.until_idle().await;
    };
    trial.time_work("all its turns", GraphQl, converse).await;
    let show = cli(format!("session show {id}"));
    trial.time("`session show`", show.showing("Done.")).await;
    trial
        .time(
            "the list",
            console("executions?show=everything").showing("clerk"),
        )
        .await;
    let send = cli(format!("session send {id} Goodbye."));
    trial
        .time_once("one more turn", send.showing("Done."))
        .await;
}

/// A subject has many memories.
pub async fn memory(trial: &mut Trial) {
    for n in 0..trial.size {
        let text = format!(
            "Customer c{n} of region r{} prefers refunds by card",
            n % 20
        );
        let save =
            format!("mutation {{ saveMemory(subject: \"agent\", text: {text:?}) {{ version }} }}");
        trial.fixture.send(&graphql(save)).await;
    }
    let query = r#"{ searchMemories(subject: "agent", query: "refunds c7") { text } }"#;
    let found = "Customer c7 ";
    trial
        .time_once("the first search", graphql(query).showing(found))
        .await;
    let question = json!({"question": "refunds c7"});
    for request in [
        graphql(query),
        consult("query_memory", question),
        cli("memory list c7 --for agent"),
    ] {
        trial.time("a search", request.showing(found)).await;
    }
}

/// An outside agent has made many requests in one MCP session, and then sends a program that makes
/// as many calls.
pub async fn outside_agent(trial: &mut Trial) {
    let size = trial.size;
    let desk = json!({
        "kind": "McpServer",
        "name": "desk",
        "tools": ["look"],
        "programs": true,
        "policies": [allow_all()],
    });
    trial.fixture.define(&[desk]).await;
    let look = call(Mcp, "look", &json!({"id": "1"}));
    for _ in 0..size {
        trial.fixture.send(&look).await;
    }
    trial
        .time("its session", console("session?id=bench").showing("look"))
        .await;
    let list = cli(format!("executions --session bench --limit {size}"));
    trial.time("its session", list.showing("look")).await;
    let code = format!("for (let n = 0; n < {size}; n++) await remit.call('look', {{id: '1'}})");
    trial
        .time(
            "a program",
            call(Mcp, "run_program", &json!({"code": code})),
        )
        .await;
}

/// Defines the agent `clerk` with the keys in `more`, and returns its scripted model.
async fn define_clerk(fixture: &Fixture, more: &str) -> Model {
    let model = Model::start("openai").await;
    let set_secret = format!(
        "mutation {{ setSecret(name: \"model\", origin: {:?}, value: \"sk-model-key\") \
         {{ name }} }}",
        model.server.url
    );
    fixture.send(&graphql(set_secret)).await;
    let clerk = serde_saphyr::from_str(&model.agent(more)).unwrap();
    fixture.define(&[clerk]).await;
    model
}
