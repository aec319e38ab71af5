//! The case of payments that need two approvers.

use crate::features::fixture::{Fixture, allow_all, tool};
use crate::features::request::Interface::{GraphQl, Http};
use crate::features::request::{call, console, graphql};
use crate::features::trial::Trial;
use crate::harness::{Value, json};

/// Many payments wait for two people who satisfy a condition, and both approve them all.
pub async fn two_people(trial: &mut Trial) {
    let size = trial.size;
    let rule = json!({
        "effect": "REQUIRE_APPROVAL",
        "actions": ["INSERT"],
        "resources": ["external.bank.pay"],
        "approvers": {"count": 2, "when": "context.approver.subject.startsWith('finance-')"},
    });
    let mut held = tool("held", "return remit.external('bank.pay', input)");
    held["policies"] = json!([allow_all(), rule]);
    trial.fixture.define(&[held]).await;
    for n in 0..size {
        let input = json!({"to": format!("payee-{n}"), "amount": "500.00"});
        let request = call(Http, "held", &input).showing("AWAITING_APPROVAL");
        trial.fixture.send(&request).await;
    }
    let tokens = [
        approver(&trial.fixture, "finance-1").await,
        approver(&trial.fixture, "finance-2").await,
    ];
    let ids = approval_ids(&trial.fixture).await;
    let page = console(format!("inbox/{}", ids[0])).showing("0 of 2");
    trial.time("a review", page).await;
    let own = console("inbox?mine=1&sort=largest").showing("Nothing that waits matches");
    trial.time("what is mine to decide", own).await;

    let approve_all = async |fixture: &Fixture| {
        for id in &ids {
            let query = format!("mutation {{ actions {{ approve(id: {id:?}) {{ status }} }} }}");
            for token in &tokens {
                let body = json!({"query": query});
                fixture.server.post(token, "/graphql", body).await.data();
            }
        }
        fixture.until_paid(size).await;
    };
    trial
        .time_work("approving each twice, and paying", GraphQl, approve_all)
        .await;
    let decided = console("inbox/decided?q=finance-2").showing("500.00 USD");
    trial.time("what was decided", decided).await;
}

/// Defines a client that may do anything, and returns a full token for it.
async fn approver(fixture: &Fixture, name: &str) -> String {
    let client = json!({"kind": "Client", "principal": name, "policies": [allow_all()]});
    fixture.define(&[client]).await;
    let mutation = format!(
        "mutation {{ auth {{ createToken(input: {{client: {name:?}, scope: api}}) {{ token }} }} }}"
    );
    let minted = ask(fixture, &mutation).await;
    let token = minted["auth"]["createToken"]["token"].as_str();
    token.unwrap().to_owned()
}

async fn approval_ids(fixture: &Fixture) -> Vec<String> {
    let query = "{ actions { approvals(first: 1000) { nodes { approvalId } } } }";
    let listed = ask(fixture, query).await;
    let nodes = listed["actions"]["approvals"]["nodes"].as_array().unwrap();
    let ids = nodes
        .iter()
        .map(|node| node["approvalId"].as_str().unwrap());
    ids.map(str::to_owned).collect()
}

async fn ask(fixture: &Fixture, query: &str) -> Value {
    let text = fixture.send(&graphql(query)).await;
    serde_json::from_str::<Value>(&text).unwrap()["data"].take()
}
