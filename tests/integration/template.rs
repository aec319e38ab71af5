//! `template.yaml` against the code that runs in it.

use std::collections::BTreeSet;

use crate::harness::*;

/// The template's resources. Its short-form functions read as their arguments.
pub fn resources() -> Value {
    serde_saphyr::from_str::<Value>(include_str!("../../template.yaml")).unwrap()["Resources"]
        .take()
}

fn unordered(list: &Value) -> BTreeSet<String> {
    list.as_array()
        .into_iter()
        .flatten()
        .map(remit_base::json::digest)
        .collect()
}

#[tokio::test]
async fn the_local_table_is_the_templates() {
    let created = Remit::start()
        .await
        .store
        .take()
        .into_iter()
        .find(|request| request.operation == "CreateTable")
        .unwrap();
    let (local, deployed): (Value, _) = (
        serde_json::from_str(&created.body).unwrap(),
        &resources()["Table"]["Properties"],
    );
    for property in [
        "KeySchema",
        "AttributeDefinitions",
        "GlobalSecondaryIndexes",
        "LocalSecondaryIndexes",
    ] {
        assert!(
            unordered(&local[property]) == unordered(&deployed[property]),
            "{property}: {} and {}",
            local[property],
            deployed[property]
        );
    }
    assert_eq!(
        (
            &local["BillingMode"],
            deployed.get("TimeToLiveSpecification")
        ),
        (&deployed["BillingMode"], None)
    );
}

#[test]
fn the_table_outlives_its_stack_and_can_be_restored() {
    let table = &resources()["Table"];
    assert_eq!(
        json!([table["DeletionPolicy"], table["UpdateReplacePolicy"]]),
        json!(["Retain", "Retain"])
    );
    assert_eq!(
        table["Properties"]["PointInTimeRecoverySpecification"]["PointInTimeRecoveryEnabled"],
        true
    );
}

#[tokio::test]
async fn the_gateway_sends_each_route_to_the_function_that_serves_it() {
    let engine = Remit::start().await.engine;
    let resources = resources();
    for (function, routes) in [
        ("Mcp", remit_mcp::routes(&engine)),
        ("Api", remit_api::routes(&engine)),
        ("Lineage", remit_api::lineage_routes(engine.reader())),
    ] {
        let events = resources[format!("{function}Function")]["Properties"]["Events"]
            .as_object()
            .unwrap();
        let deployed: BTreeSet<&str> = events
            .values()
            .map(|event| event["Properties"]["Path"].as_str().unwrap())
            .collect();
        assert_eq!(deployed, routes.iter().map(|(path, _)| *path).collect());
    }
    let pages = &resources["ConsoleFunction"]["Properties"]["Events"];
    assert_eq!(
        json!([
            pages["Root"]["Properties"]["Path"],
            pages["Home"]["Properties"]["Path"],
            pages["Pages"]["Properties"]["Path"]
        ]),
        json!(["/", "/console", "/console/{proxy+}"])
    );
    assert!(
        remit_console::routes(&engine)
            .iter()
            .all(|(path, _)| *path == "/" || path.split('/').nth(1) == Some("console"))
    );
}
