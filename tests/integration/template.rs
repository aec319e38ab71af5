//! `template.yaml` against the code that runs in it.

use std::collections::BTreeSet;

use crate::harness::*;

/// The template's resources. Its short-form functions read as their arguments.
fn resources() -> Value {
    serde_saphyr::from_str::<Value>(include_str!("../../template.yaml")).unwrap()["Resources"].take()
}

fn unordered(list: &Value) -> BTreeSet<String> {
    list.as_array().into_iter().flatten().map(remit_base::json::digest).collect()
}

#[tokio::test]
async fn the_local_table_is_the_templates() {
    let created =
        Remit::start().await.store.take().into_iter().find(|request| request.operation == "CreateTable").unwrap();
    let (local, deployed): (Value, _) =
        (serde_json::from_str(&created.body).unwrap(), &resources()["Table"]["Properties"]);
    for property in ["KeySchema", "AttributeDefinitions", "GlobalSecondaryIndexes", "LocalSecondaryIndexes"] {
        assert!(
            unordered(&local[property]) == unordered(&deployed[property]),
            "{property}: {} and {}",
            local[property],
            deployed[property]
        );
    }
    assert_eq!((&local["BillingMode"], deployed.get("TimeToLiveSpecification")), (&deployed["BillingMode"], None));
}

#[test]
fn the_table_outlives_its_stack_and_can_be_restored() {
    let table = &resources()["Table"];
    assert_eq!(json!([table["DeletionPolicy"], table["UpdateReplacePolicy"]]), json!(["Retain", "Retain"]));
    assert_eq!(table["Properties"]["PointInTimeRecoverySpecification"]["PointInTimeRecoveryEnabled"], true);
}

#[tokio::test]
async fn the_gateway_sends_each_route_to_the_function_that_serves_it() {
    let (engine, resources) = (Remit::start().await.engine, resources());
    for (function, routes) in [
        ("Mcp", remit_mcp::routes(&engine)),
        ("Api", remit_api::routes(&engine)),
        ("Lineage", remit_api::lineage_routes(engine.reader())),
    ] {
        let events = resources[format!("{function}Function")]["Properties"]["Events"].as_object().unwrap();
        let deployed: BTreeSet<&str> =
            events.values().map(|event| event["Properties"]["Path"].as_str().unwrap()).collect();
        assert_eq!(deployed, routes.iter().map(|(path, _)| *path).collect());
    }
    let pages = &resources["ConsoleFunction"]["Properties"]["Events"];
    assert_eq!(
        json!([pages["Home"]["Properties"]["Path"], pages["Pages"]["Properties"]["Path"]]),
        json!(["/console", "/console/{proxy+}"])
    );
    assert!(remit_console::routes(&engine).iter().all(|(path, _)| path.split('/').nth(1) == Some("console")));
}

/// Whether one statement of the role covers this action on this item, or on an index.
fn allows(resources: &Value, role: &str, action: &str, partition: Option<&str>, index: bool) -> bool {
    let policies = resources[role]["Properties"]["ManagedPolicyArns"].as_array().unwrap().iter();
    let mut statements = policies.flat_map(|name| {
        resources[name.as_str().unwrap()]["Properties"]["PolicyDocument"]["Statement"].as_array().unwrap()
    });
    statements.any(|statement| {
        let covers = |pattern: &Value| {
            partition.is_some_and(|key| key.starts_with(pattern.as_str().unwrap().trim_end_matches('*')))
        };
        statement["Action"].as_array().unwrap().contains(&json!(format!("dynamodb:{action}")))
            && statement["Resource"] == if index { "${Table.Arn}/index/*" } else { "Table.Arn" }
            && statement["Condition"]["ForAllValues:StringLike"]["dynamodb:LeadingKeys"]
                .as_array()
                .is_none_or(|keys| keys.iter().any(covers))
    })
}

fn allows_all(role: &str, requests: &[StoreRequest]) -> bool {
    let resources = resources();
    let allowed = |action: &str, on: &Value| {
        let partition = on.get("Item").unwrap_or(&on["Key"])["pk"]["S"].as_str();
        allows(&resources, role, action, partition, on.get("IndexName").is_some())
    };
    requests.iter().all(|request| {
        let body: Value = serde_json::from_str(&request.body).unwrap();
        match body["TransactItems"].as_array() {
            Some(writes) => writes
                .iter()
                .flat_map(|write| write.as_object().unwrap())
                .all(|(kind, on)| allowed(&format!("{kind}Item"), on)),
            None => allowed(&request.operation, &body),
        }
    })
}

#[tokio::test]
async fn each_role_allows_its_functions_requests_and_not_the_others() {
    let remit = Remit::start().await;
    remit.store.take();
    remit.define(SHOP).await;
    remit.define("{kind: Issuer, url: 'https://login.example.com'}").await;
    remit
        .tool(
            "balance",
            &["refund"],
            &format!("await remit.call('refund', input); throw 1 /* {} */", "x".repeat(50_000)),
        )
        .await;
    let listener = "{kind: Tool, name: l, script: 'export default () => 1', triggers: [{event: transaction.posted}], schedules: [{rate: 1m}], policies: [ALL]}";
    remit.define(&listener.replace("ALL", ALL).replace("1m", "2m")).await;
    remit.define(&listener.replace("ALL", ALL)).await;
    let bot = remit.token("bot", "invoke").await;
    let upstream = Upstream::start().await;
    upstream.always(Act::Drop);
    remit.define(&upstream.definitions(["", "uniqueBy: input.order,"])).await;
    let budget = "{name: b, resources: ['*'], window: DAY, count: 9}";
    remit.define(&format!("{{kind: Client, principal: ann, policies: [{ALL}], budgets: [{budget}]}}")).await;
    let ann = remit.token("ann", "api").await;
    let defining = remit.store.take();
    let unknown = remit.invoke(&ann, "pay", json!({"order": "A"})).await;
    remit.decide(&remit.admin, "not applied", unknown.id()).await.data();
    let call = call_of("balance", json!({"amount": "1", "bulk": "x".repeat(50_000)}));
    for _ in 0..2 {
        remit.post(&bot, "/mcp/support", &[("idempotency-key", "k")], &call).await;
    }
    let running = remit.store.take();
    remit.executions("", "input").await;
    let reading = remit.store.take();
    remit.advance(60);
    remit.engine.sweep().await.unwrap();
    remit
        .engine
        .receive(
            "shop".into(),
            remit_engine::Publication {
                name: "x".into(),
                data: json!("x".repeat(50_000)),
                id: None,
                trace: None,
                subject: None,
            },
        )
        .await
        .unwrap();
    let triggering = remit.store.take();
    remit.work().await;
    let working = remit.store.take();
    assert_eq!(remit.states("l").await, ["SUCCEEDED", "SUCCEEDED"]);

    remit.store.take();
    let browser = remit.signed_in(&remit.admin).await;
    browser.page("/console/executions").await;
    browser.post("/console/actions/l", &[("do", "disable")]).await.location();
    assert_eq!(
        browser.post("/console/tokens", &[("client", "bot"), ("scope", "invoke"), ("lifetime", "1d")]).await.status,
        200
    );
    browser.post(&format!("/console/executions/{}", unknown.id()), &[("do", "cancel")]).await;
    browser.post("/console/sign-out", &[]).await.location();
    let browsing = remit.store.take();

    let roles = |requests: &[StoreRequest]| {
        ["Api", "Mcp", "Lineage", "Worker", "Trigger", "Console"]
            .into_iter()
            .filter(|role| allows_all(&format!("{role}Role"), requests))
            .collect::<Vec<_>>()
    };
    assert_eq!(roles(&defining), ["Api"]);
    assert_eq!(roles(&reading), ["Api", "Lineage", "Trigger", "Console"]);
    assert_eq!(roles(&triggering), ["Api", "Trigger", "Console"]);
    assert_eq!([roles(&running), roles(&working)], [["Api", "Mcp", "Worker", "Console"]; 2]);
    assert_eq!(roles(&browsing), ["Console"]);
}
