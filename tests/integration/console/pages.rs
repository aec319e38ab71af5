//! What the console's pages say, and what their forms do.

use crate::harness::*;

#[tokio::test]
async fn whatever_an_agent_wrote_stays_text() {
    let (remit, bot) = Remit::shop().await;
    let markup = "\"'><b id=x>\u{202e}\u{200d}</textarea>";
    remit
        .define(
            &SHOP
                .replace("DENY", "REQUIRE_APPROVAL")
                .replace("name: refund\n", "name: refund\nreferences: [input.id]\n"),
        )
        .await;
    let mut call = call_of(
        "refund",
        json!({"amount": "150", "id": markup, "intent": markup, markup: markup}),
    );
    call["params"]["_meta"] = json!({"remit/sessionId": markup, markup: markup});
    remit.mcp(&bot, &call).await;
    call["params"]["name"] = markup.into();
    remit.mcp(&bot, &call).await;

    let browser = remit.signed_in(&remit.admin).await;
    let waiting = remit.waiting().await;
    let query: String = url::form_urlencoded::byte_serialize(markup.as_bytes()).collect();
    let mut paths = vec![
        format!("executions?q={query}"),
        format!("session?id={query}"),
        "inbox".to_owned(),
        format!("inbox/{waiting}"),
    ];
    let executions = remit.executions("", "executionId").await;
    paths.extend(
        executions
            .as_array()
            .unwrap()
            .iter()
            .map(|each| format!("executions/{}", each["executionId"].as_str().unwrap())),
    );
    for path in paths {
        let page = browser.page(&format!("/console/{path}")).await;
        assert!(
            page.contains(r"&#60;b id=x&#62;\u{202e}\u{200d}")
                && !page.contains("<b ")
                && !page.contains('\u{202e}'),
            "{path}: {page}"
        );
    }
}

#[tokio::test]
async fn one_box_finds_by_id_reference_trace_and_session_and_filters_narrow() {
    let (remit, bot) = Remit::shop().await;
    remit
        .define(&SHOP.replace("name: refund\n", "name: refund\nreferences: [input.id]\n"))
        .await;
    let trace = "0af7651916cd43dd8448eb211c80319c";
    let other = remit.run("balance", json!({})).await;
    let traceparent = format!("00-{trace}-b7ad6b7169203331-01");
    let labels = [
        ("remit-session-id", "chat-1"),
        ("traceparent", &traceparent),
    ];
    let call = remit
        .post(
            &bot,
            "/mcp/support",
            &labels,
            call_of("refund", json!({"amount": "250", "id": "A-7"})),
        )
        .await;
    let refund = remit.executions("action: \"refund\"", "executionId").await[0]["executionId"]
        .as_str()
        .unwrap()
        .to_owned();

    let browser = remit.signed_in(&remit.admin).await;
    assert_eq!(
        browser
            .get(&format!("/console/executions?q=+{}+", call.id()))
            .await
            .location(),
        format!("/console/executions/{}", call.id())
    );
    for query in [
        "q=A-7",
        "q=chat-1",
        &format!("q={trace}"),
        &format!("q={traceparent}"),
        "action=refund",
        "who=bot&status=FAILED&from=2020-01-01T00:00",
    ] {
        let page = browser.page(&format!("/console/executions?{query}")).await;
        assert!(
            page.contains(&refund) && !page.contains(other.id()),
            "{query}"
        );
    }
    assert_mentions(
        browser
            .page("/console/executions?q=A-7&to=2020-01-01T00:00")
            .await,
        "Nothing that you may read matches",
    );
    for query in ["from=soon", "status=FINE", "after=x"] {
        assert_eq!(
            browser
                .get(&format!("/console/executions?{query}"))
                .await
                .status,
            400,
            "{query}"
        );
    }
    let story = browser.page("/console/session?id=chat-1").await;
    ["testing", "Post to the ledger", "250.00 USD", "Denied"]
        .iter()
        .for_each(|part| assert_mentions(&story, part));
}

#[tokio::test]
async fn a_large_value_is_a_link_to_the_whole_of_it() {
    let remit = Remit::start().await;
    remit.tool("echo", &[], "return input").await;
    let input = json!({"bulk": "<".repeat(900_000), "hidden": "\u{202e}\u{e0100}"});
    let path = format!(
        "/console/executions/{}",
        remit.run("echo", input.clone()).await.id()
    );
    let browser = remit.signed_in(&remit.admin).await;
    let page = browser.page(&path).await;
    assert!(
        page.len() < 20_000 && page.contains(&format!("{path}/output")),
        "{page:.3000}"
    );
    let whole = browser.get(&format!("{path}/output")).await;
    assert!(whole.body == input && whole.text.is_ascii());
}

#[tokio::test]
async fn a_rerun_that_is_sent_twice_runs_once() {
    let (remit, _) = Remit::shop().await;
    let path = format!(
        "/console/executions/{}",
        remit.run("refund", json!({"amount": "1"})).await.id()
    );
    let browser = remit.signed_in(&remit.admin).await;
    let page = browser.page(&path).await;
    let form = [
        ("do", "rerun"),
        (
            "key",
            &page.split("name=\"key\" value=\"").nth(1).unwrap()[..36],
        ),
    ];
    let first = browser.post(&path, &form).await;
    let second = browser.post(&path, &form).await;
    assert_eq!(first.location(), second.location());
    assert!(
        browser
            .get(first.location())
            .await
            .headers
            .contains_key("refresh")
    );
    remit.work().await;
    assert!(
        !browser
            .get(first.location())
            .await
            .headers
            .contains_key("refresh")
    );
    assert_eq!(remit.states("refund").await, ["SUCCEEDED"; 2]);
    assert_mentions(browser.page(first.location()).await, "no money moved again");
    assert_eq!(remit.balance("alice").await, "1.00");
}

#[tokio::test]
async fn an_unknown_outcome_is_settled_and_a_refused_form_keeps_what_was_typed() {
    let (remit, upstream) = Remit::with_bank(["", ""]).await;
    upstream.always(Act::Answer(504, Value::Null));
    let paid = remit.run("pay", json!({"amount": "12.50"})).await;
    let browser = remit.signed_in(&remit.admin).await;
    let path = format!("/console/inbox/{}", remit.waiting().await);
    let page = browser.page("/console/inbox").await;
    for part in [
        "Send pay to bank",
        "12.50 USD",
        "Outcome unknown",
        "answered 504",
    ] {
        assert_mentions(&page, part);
    }

    let planted = browser
        .page(&format!(
            "{path}?note=planted&value-1=planted&path-1=planted"
        ))
        .await;
    assert!(!planted.contains("planted"));
    let settle = async |value: &str, kind: &str, note: &str| {
        let form = [
            ("do", "applied"),
            ("path-1", "id"),
            ("value-1", value),
            ("type-1", kind),
            ("note", note),
        ];
        browser.post(&path, &form).await
    };
    let refused = settle("re_9", "number", "I looked.").await;
    assert!(
        refused.status == 400
            && refused.text.contains("I looked.</textarea>")
            && refused.text.contains("value=\"re_9\"")
    );
    let note = format!("One\r\ntwo {}", remit.admin);
    // The same form again is no error, but another result must not pass for a repeat.
    for (id, status) in [("re_9", 303), ("re_9", 303), ("re_10", 409)] {
        assert_eq!(settle(id, "text", &note).await.status, status, "{id}");
    }
    remit.work().await;
    assert_mentions(browser.page(&path).await, "One\ntwo [redacted]");
    assert_eq!(
        remit.execution(paid.id(), "invocation { output }").await["invocation"]["output"],
        json!({"id": "re_9"})
    );
}

#[tokio::test]
async fn an_agent_that_has_to_wait_is_given_the_page_where_a_person_decides() {
    let (remit, bot) = Remit::shop().await;
    remit
        .define(&SHOP.replace("DENY", "REQUIRE_APPROVAL"))
        .await;
    let told = remit.call(&bot, "refund", json!({"amount": "150"})).await;
    let link = format!("{}/console/inbox/{}", remit.url, remit.waiting().await);
    assert_eq!(told.output()["url"], link);
    assert_mentions(&told.body["result"]["content"][0]["text"], &link);
    let task = remit
        .mcp_with(
            &bot,
            with_tasks(call_of("refund", json!({"amount": "150"}))),
        )
        .await;
    assert_mentions(&task.body["result"]["statusMessage"], &link);
}

#[tokio::test]
async fn an_action_shows_what_changed_and_what_is_left_of_its_budgets() {
    let (remit, bot) = Remit::shop().await;
    let budget = "budgets: [{name: daily, resources: ['*'], window: DAY, limit: {USD: '200'}, per: context.auth.subject}]";
    remit
        .define(
            &SHOP
                .replace("> 100", "> 500")
                .replace("name: support\n", &format!("name: support\n{budget}\n")),
        )
        .await;
    remit
        .call(&bot, "refund", json!({"amount": "170"}))
        .await
        .output();

    let browser = remit.signed_in(&remit.admin).await;
    let page = browser.page("/console/actions/support").await;
    let line = |kind: &str| {
        page.split(&format!("<div class=\"{kind}\">"))
            .skip(1)
            .map(|rest| rest.split('<').next().unwrap())
            .collect::<String>()
    };
    assert!(
        line("removed").contains("&#62; 100")
            && line("added").contains("&#62; 500")
            && page.contains("lists refund"),
        "{page}"
    );
    let bars = browser.page("/console/budgets").await;
    assert!(
        bars.contains("<bdi>bot</bdi> · 85%") && bars.contains("width=\"85%\""),
        "{bars}"
    );
    let reader = remit
        .user(
            "reader",
            "{effect: ALLOW, actions: [SELECT], resources: [actions.Action]}",
        )
        .await;
    let bars = remit
        .signed_in(&reader)
        .await
        .page("/console/budgets")
        .await;
    assert!(bars.contains("daily") && !bars.contains(">bot<"), "{bars}");

    browser
        .post("/console/actions/refund", &[("do", "disable")])
        .await
        .location();
    assert_eq!(
        remit
            .call(&bot, "refund", json!({"amount": "1"}))
            .await
            .code(),
        "action_disabled"
    );
}

#[tokio::test]
async fn a_token_is_shown_once_with_the_servers_that_it_opens() {
    let (remit, _) = Remit::shop().await;
    remit.define("{kind: McpServer, name: other}").await;
    let browser = remit.signed_in(&remit.admin).await;
    assert_mentions(
        browser.page("/console/tokens?scope=invoke").await,
        "value=\"read\" checked",
    );
    let create = async |scope| {
        browser
            .post(
                "/console/tokens",
                &[("client", "bot"), ("scope", scope), ("lifetime", "7d")],
            )
            .await
    };
    assert_eq!(create("api").await.status, 400);

    let page = create("invoke").await.text;
    let secret = &page[page.find("remit_").unwrap()..][..78];
    assert!(
        page.contains(&format!("{}/mcp/support", remit.url)) && !page.contains("/mcp/other"),
        "{page}"
    );
    let id = remit
        .execution(remit.list_tools(secret).await.id(), "claims")
        .await["claims"]["jti"]
        .as_str()
        .unwrap()
        .to_owned();
    let listed = browser.page("/console/tokens").await;
    assert!(listed.contains(&id) && !listed.contains(secret));
    browser
        .post(&format!("/console/tokens/{id}"), &[])
        .await
        .location();
    assert_eq!(remit.list_tools(secret).await.status, 401);
}

#[tokio::test]
async fn the_story_keeps_the_write_that_happened_however_many_were_refused() {
    let (remit, bot) = Remit::shop().await;
    remit.tool("many", &["refund"], "for (let n = 0; n < 60; n++) await remit.call('refund', {amount: '500'}).catch(() => {}); await remit.call('refund', {amount: '90'})").await;
    remit
        .define(&SHOP.replace("[refund, balance]", "[many]"))
        .await;
    let mut call = call_of("many", json!({}));
    call["params"]["_meta"] = json!({"remit/sessionId": "t "});
    remit.mcp(&bot, call).await;
    assert_mentions(
        remit
            .signed_in(&remit.admin)
            .await
            .page("/console/session?id=t+")
            .await,
        "90.00 USD",
    );
}

#[tokio::test]
async fn an_approver_is_told_when_what_they_approved_was_not_done() {
    let (remit, _) = Remit::shop().await;
    let ann = remit
        .user(
            "ann",
            &format!(
                "{ALL}, {{effect: REQUIRE_APPROVAL, actions: [INSERT], resources: [financial]}}"
            ),
        )
        .await;
    remit.invoke(&ann, "refund", json!({"amount": "5"})).await;
    let path = format!("/console/inbox/{}", remit.waiting().await);
    assert!(
        !remit
            .signed_in(&ann)
            .await
            .page(&path)
            .await
            .contains("value=\"approve\"")
    );
    let approver = remit
        .signed_in(
            &remit
                .user(
                    "approver",
                    "{effect: ALLOW, actions: ['*'], resources: [actions.Approval]}",
                )
                .await,
        )
        .await;
    approver.post(&path, &[("do", "approve")]).await.location();
    remit
        .user(
            "ann",
            "{effect: ALLOW, actions: [INVOKE], resources: ['*']}",
        )
        .await;
    remit.work().await;
    assert_mentions(
        approver.page(&path).await,
        "It was not done. A policy refused it",
    );
    // The reason is part of the execution, which this approver may not read.
    assert!(!approver.page(&path).await.contains("is denied"));
    let admin = remit.signed_in(&remit.admin).await;
    assert_mentions(admin.page(&path).await, "is denied");
}
