//! Each role in `template.yaml` against the table requests that its function makes. The checks on
//! the emulator hold the real functions' other AWS calls against the same roles.

use std::collections::BTreeMap;

use remit_engine::Publication;

use crate::harness::*;
use crate::template::resources;

/// Whether one statement of the role covers this action on all of these items, or on an index.
fn allows(resources: &Value, role: &str, action: &str, partitions: &[&str], index: bool) -> bool {
    let policies = resources[role]["Properties"]["ManagedPolicyArns"]
        .as_array()
        .unwrap()
        .iter();
    let mut statements = policies.flat_map(|name| {
        resources[name.as_str().unwrap()]["Properties"]["PolicyDocument"]["Statement"]
            .as_array()
            .unwrap()
    });
    statements.any(|statement| {
        let patterns =
            statement["Condition"]["ForAllValues:StringLike"]["dynamodb:LeadingKeys"].as_array();
        let covers = |key: &&str| {
            patterns.is_none_or(|patterns| {
                patterns
                    .iter()
                    .any(|pattern| key.starts_with(pattern.as_str().unwrap().trim_end_matches('*')))
            })
        };
        statement["Action"]
            .as_array()
            .unwrap()
            .contains(&json!(format!("dynamodb:{action}")))
            && statement["Resource"]
                == if index {
                    "${Table.Arn}/index/*"
                } else {
                    "Table.Arn"
                }
            && partitions.iter().all(covers)
    })
}

/// The roles that allow every request since the last look.
fn roles(remit: &Remit) -> Vec<&'static str> {
    let resources = resources();
    let requests = remit.store.take();
    let allows_request = |role: &str, request: &StoreRequest| {
        let body = serde_json::from_str::<Value>(&request.body).unwrap();
        let mut actions = BTreeMap::<String, Vec<&str>>::new();
        let writes = body["TransactItems"]
            .as_array()
            .into_iter()
            .flatten()
            .flat_map(|write| write.as_object().unwrap());
        for (action, on) in writes.map(|(kind, on)| (format!("{kind}Item"), on)).chain(
            body.get("TransactItems")
                .is_none()
                .then(|| (request.operation.clone(), &body)),
        ) {
            actions.entry(action).or_default().push(
                on.get("Item").unwrap_or(&on["Key"])["pk"]["S"]
                    .as_str()
                    .unwrap_or_default(),
            );
        }
        if let Some(deletions) = body["RequestItems"]["remit"].as_array() {
            let keys = deletions.iter().map(|each| &each["DeleteRequest"]["Key"]);
            let partitions = keys.map(|key| key["pk"]["S"].as_str().unwrap());
            actions.insert(request.operation.clone(), partitions.collect());
        }
        actions.iter().all(|(action, partitions)| {
            allows(
                &resources,
                &format!("{role}Role"),
                action,
                partitions,
                body.get("IndexName").is_some(),
            )
        })
    };
    assert!(!requests.is_empty());
    ["Api", "Mcp", "Lineage", "Worker", "Trigger", "Console"]
        .into_iter()
        .filter(|role| requests.iter().all(|request| allows_request(role, request)))
        .collect()
}

const RUNNERS: [&str; 4] = ["Api", "Mcp", "Worker", "Console"];

#[tokio::test]
async fn each_role_allows_its_functions_requests_and_not_the_others() {
    let remit = Remit::start().await;
    remit.store.take();
    remit.define(SHOP).await;
    remit
        .define("{kind: Issuer, url: 'https://login.example.com'}")
        .await;
    remit
        .tool(
            "balance",
            &["refund"],
            &format!(
                "await remit.call('refund', input); throw 1 /* {} */",
                "x".repeat(50_000)
            ),
        )
        .await;
    let listener = "{kind: Tool, name: l, script: 'export default () => 1', triggers: [{event: transaction.posted}], schedules: [{rate: 1m}], policies: [ALL]}";
    remit
        .define(&listener.replace("ALL", ALL).replace("1m", "2m"))
        .await;
    remit.define(&listener.replace("ALL", ALL)).await;
    let bot = remit.token("bot", "invoke").await;
    let upstream = Upstream::start().await;
    upstream.always(Act::Drop);
    remit
        .define(&upstream.definitions(["", "uniqueBy: input.order,"]))
        .await;
    let budget = "{name: b, resources: ['*'], window: DAY, count: 9}";
    remit
        .define(&format!(
            "{{kind: Client, principal: ann, policies: [{ALL}], budgets: [{budget}]}}"
        ))
        .await;
    let ann = remit.token("ann", "api").await;
    assert_eq!(roles(&remit), ["Api"]);
    let unknown = remit.invoke(&ann, "pay", json!({"order": "A"})).await;
    remit
        .decide(&remit.admin, "not applied", unknown.id())
        .await
        .data();
    let call = call_of(
        "balance",
        json!({"amount": "1", "bulk": "x".repeat(50_000)}),
    );
    for _ in 0..2 {
        remit
            .post(&bot, "/mcp/support", &[("idempotency-key", "k")], &call)
            .await;
    }
    assert_eq!(roles(&remit), RUNNERS);
    remit.executions("", "input").await;
    assert_eq!(
        roles(&remit),
        ["Api", "Lineage", "Worker", "Trigger", "Console"]
    );
    remit.advance(60);
    remit.engine.intake().sweep().await.unwrap();
    remit
        .engine
        .intake()
        .receive(
            "shop".into(),
            Publication {
                name: "x".into(),
                data: json!("x".repeat(50_000)),
                id: None,
                trace: None,
                subject: None,
            },
        )
        .await
        .unwrap();
    assert_eq!(roles(&remit), ["Api", "Worker", "Trigger", "Console"]);
    remit.work().await;
    assert_eq!(roles(&remit), RUNNERS);
    assert_eq!(remit.states("l").await, ["SUCCEEDED", "SUCCEEDED"]);
    let queued = remit.queued("refund", json!({"amount": "1"})).await;

    remit.user("leaver", ALL).await;
    remit.store.take();
    let browser = remit.signed_in(&remit.admin).await;
    browser.page("/console").await;
    browser.page("/console/executions").await;
    browser
        .post("/console/actions/l", &[("do", "disable")])
        .await
        .location();
    let version = browser
        .open("/console/actions/l/enable")
        .await
        .field("version");
    let enabling = [("do", "enable"), ("version", &version)];
    browser
        .post("/console/actions/l", &enabling)
        .await
        .location();
    let since = remit.now() + chrono::TimeDelta::minutes(1);
    for (path, form) in [
        ("/console/pause", [("reason", "A test."), ("do", "pause")]),
        (
            "/console/resume",
            [("since", &since.to_rfc3339()), ("do", "resume")],
        ),
    ] {
        browser.post(path, &form).await.location();
    }
    for command in ["revoke", "reinstate"] {
        let form = [("principal", "leaver"), ("do", command), ("version", "2")];
        browser.post("/console/client", &form).await.location();
    }
    assert_eq!(
        browser
            .post(
                "/console/tokens",
                &[("client", "bot"), ("scope", "invoke"), ("lifetime", "1d")]
            )
            .await
            .status,
        200
    );
    browser
        .post(
            &format!("/console/executions/{queued}"),
            &[("do", "cancel")],
        )
        .await
        .location();
    browser.post("/console/sign-out", &[]).await.location();
    assert_eq!(roles(&remit), ["Console"]);
}

#[tokio::test]
async fn so_it_is_for_agents_sessions_and_the_context_server() {
    let (remit, model) = Remit::with_agent(
        "openai",
        &format!("sessions: true, memory: SHARED, tools: [refund], policies: [{ALL}]"),
    )
    .await;
    remit.store.take();
    remit.tool("talk", &["clerk"], "const {sessionId} = await remit.sessions.open('clerk'); await remit.sessions.send(sessionId, 'Hello'); await remit.sessions.close(sessionId)").await;
    remit.offer(&["clerk", "talk"]).await;
    for command in [
        "memory add Hello",
        r#"preferences set d {"a":1}"#,
        "preferences set d {}",
        "publish news --for admin",
    ] {
        remit.command(command).await.text();
    }
    assert_eq!(roles(&remit), ["Api"]);

    model.script(&[&[
        ("save_memory", r#"{"text": "Learned"}"#),
        ("refund", r#"{"amount": "1"}"#),
    ]]);
    remit
        .call(&remit.admin, "clerk", json!({"message": "Hello"}))
        .await
        .output();
    remit.call(&remit.admin, "talk", json!({})).await.output();
    let mut proposals = Vec::new();
    for tool in ["refund", "other"] {
        let action = json!({"type": tool, "parameters": {"amount": "1"}, "reasoning": "It broke."});
        proposals.push(
            remit
                .consult(&remit.admin, "propose_action", json!({"action": action}))
                .await
                .output()["decisionId"]
                .as_str()
                .unwrap()
                .to_owned(),
        );
    }
    remit.work().await;
    assert_mentions(
        remit
            .consult(&remit.admin, "subscribe_signals", json!({}))
            .await
            .output(),
        "news",
    );
    assert_eq!(roles(&remit), RUNNERS);

    let browser = remit.signed_in(&remit.admin).await;
    browser
        .post(
            &format!("/console/inbox/proposals/{}", proposals[0]),
            &[("do", "start")],
        )
        .await
        .location();
    browser
        .post(
            &format!("/console/inbox/proposals/{}", proposals[1]),
            &[("do", "decline"), ("correction", "No.")],
        )
        .await
        .location();
    assert_eq!(roles(&remit), ["Console"]);
    remit.work().await;
    assert_eq!(roles(&remit), RUNNERS);
    assert_eq!(remit.balance("alice").await, "3.00");
}
