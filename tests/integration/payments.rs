//! Listing and showing payments.

use chrono::TimeDelta;

use crate::harness::*;

const NEEDS_APPROVAL: &str = "{effect: REQUIRE_APPROVAL, actions: [INSERT], resources: ['*']}";

impl Remit {
    /// Returns the selected fields of every payment that matches a filter, reading `first` at a
    /// time. `arguments` holds the filter and the order.
    pub async fn paged_payments(
        &self,
        token: &str,
        arguments: &str,
        first: usize,
        selection: &str,
    ) -> Value {
        let query = format!(
            "query($after: String) {{ payments({arguments} first: {first}, after: $after) {{ \
             nodes {{ {selection} }} pageInfo {{ hasNextPage endCursor }} }} }}"
        );
        let mut nodes = Vec::new();
        let mut after = Value::Null;
        loop {
            let reply = self.graphql(token, &query, json!({"after": after})).await;
            let mut page = reply.data()["payments"].take();
            nodes.append(page["nodes"].as_array_mut().unwrap());
            if page["pageInfo"]["hasNextPage"] == false {
                return nodes.into();
            }
            after = page["pageInfo"]["endCursor"].take();
        }
    }
}

/// Returns the selected fields of the payments that match a filter, oldest first.
async fn listed(remit: &Remit, filter: &str, selection: &str) -> Value {
    let arguments = format!("where: {{{filter}}}, sort: ASC,");
    (remit.paged_payments(&remit.admin, &arguments, 1000, selection)).await
}

async fn amounts(remit: &Remit, filter: &str) -> Value {
    each(&listed(remit, filter, "amount").await, "/amount")
}

#[tokio::test]
async fn every_write_with_an_amount_is_a_payment_whatever_became_of_it() {
    let (remit, bank) = Remit::with_bank([
        "",
        "pendingWhen: \"output.id == 'slow'\", providerId: output.id,",
    ])
    .await;
    let pay = async |token: &str, amount: u32| {
        remit.invoke(token, "pay", json!({"amount": amount})).await
    };
    let careful = remit
        .user("careful", &format!("{ALL}, {NEEDS_APPROVAL}"))
        .await;
    let deny = "{effect: DENY, actions: [INSERT], resources: ['*']}";
    let barred = remit.user("barred", &format!("{ALL}, {deny}")).await;

    pay(&remit.admin, 1).await.output();
    pay(&barred, 2).await;
    pay(&careful, 3).await;
    let approval = remit.waiting().await;
    remit.decide(&remit.admin, "reject", &approval).await.data();
    remit.work().await;
    pay(&careful, 4).await;
    bank.always(Act::Answer(200, json!({"id": "slow"})));
    pay(&remit.admin, 5).await.output();
    bank.always(Act::Answer(402, json!({"error": "declined"})));
    pay(&remit.admin, 6).await;
    bank.always(Act::Drop);
    pay(&remit.admin, 7).await;
    remit.command("pause --reason drill").await.text();
    pay(&remit.admin, 8).await;

    let statuses = [
        "SETTLED",
        "DENIED",
        "REJECTED",
        "AWAITING_APPROVAL",
        "PENDING",
        "FAILED",
        "UNKNOWN",
        "QUEUED",
    ];
    let selection = "status reconciliationId history { status source by }";
    let all = listed(&remit, "", selection).await;
    assert_eq!(each(&all, "/status"), json!(statuses));
    for (amount, status) in (1..).zip(statuses) {
        let found = amounts(&remit, &format!("status: {status}")).await;
        assert_eq!(found, json!([amount.to_string()]), "{status}");
    }
    assert_eq!(
        all[2]["history"],
        json!([
            {"status": "AWAITING_APPROVAL", "source": "EXECUTION", "by": null},
            {"status": "REJECTED", "source": "PERSON", "by": "admin"},
        ])
    );
    let pending = remit.pending("approvalId kind").await;
    let mut pending = pending.as_array().unwrap().iter();
    let reconciliation = pending.find(|each| each["kind"] == "reconciliation");
    assert_eq!(
        all[6]["reconciliationId"],
        reconciliation.unwrap()["approvalId"]
    );
    assert_eq!(all[3]["reconciliationId"], Value::Null);

    let report = remit.command("report --json").await.json();
    assert_eq!(
        report,
        json!([{"system": "bank", "currency": "USD", "amount": "6.00", "count": 2}])
    );
}

#[tokio::test]
async fn a_payment_says_who_paid_what_for_and_can_be_read_by_a_role_that_cannot_write() {
    let keys = "summary: \"'Order ' + input.order\", providerId: output.id,";
    let (remit, _bank) = Remit::with_bank(["", keys]).await;
    let paid = remit
        .run("pay", json!({"amount": "4.20", "order": "A-1"}))
        .await;

    let selection = "status amount currency resource system subject agent action summary \
                     references providerId transactionId executionId lookups { at }";
    let query =
        format!("{{ payments {{ nodes {{ {selection} }} }} report {{ totals {{ count }} }} }}");
    remit.store.take();
    let reply = remit.post(&remit.admin, "/lineage", &[], json!({"query": query}));
    let data = reply.await.data();
    assert_eq!(
        data["payments"]["nodes"],
        json!([{
            "status": "SETTLED", "amount": "4.2", "currency": "USD", "resource": "external.bank.pay",
            "system": "bank", "subject": "admin", "agent": null, "action": "pay",
            "summary": "Order A-1", "references": ["A-1", "re_1"], "providerId": "re_1",
            "transactionId": null, "executionId": paid.id(), "lookups": [],
        }])
    );
    assert_eq!(data["report"]["totals"], json!([{"count": 1}]));
    assert!(!remit.store.take().iter().any(StoreRequest::is_commit));
}

#[tokio::test]
async fn a_repeat_a_preview_and_a_write_without_an_amount_make_no_payment() {
    let (remit, bot) = Remit::shop().await;
    let bank = Upstream::start().await;
    remit
        .define(&bank.definitions(["", "uniqueBy: input.order,"]))
        .await;
    for _ in 0..2 {
        remit
            .run("refund", json!({"amount": "1", "id": "t"}))
            .await
            .output();
        remit
            .run("pay", json!({"amount": "2", "order": "A"}))
            .await
            .output();
        remit.call(&bot, "refund", json!({"amount": "3"})).await;
    }
    let preview = "/actions/refund/invoke?preview=true";
    let previewed = remit.post(&remit.admin, preview, &[], json!({"amount": "4"}));
    previewed.await.output();
    let erase = format!("{{kind: Tool, name: erase, operation: bank.erase, policies: [{ALL}]}}");
    remit.define(&erase).await;
    let erased = remit.run("erase", json!({})).await;
    erased.output();

    assert_eq!(amounts(&remit, "").await, json!(["1.00", "2", "3.00"]));
    let of_erase = format!("executionId: {:?}", erased.id());
    assert_eq!(amounts(&remit, &of_erase).await, json!([]));
    let report = remit.command("report --json").await.json();
    assert_eq!(each(&report, "/amount"), json!(["2.00", "4.00"]));
}

#[tokio::test]
async fn each_of_999_refused_writes_in_one_script_is_a_payment() {
    let (remit, _) = Remit::shop().await;
    let script = "export default async (input, remit) => { for (let n = 1; n <= 999; n++) \
        await remit.ledger.post({currency: 'USD', entries: [\
        {account: 'cash', direction: 'CREDIT', amount: n}, \
        {account: 'alice', direction: 'DEBIT', amount: n}]}).catch(() => {}) }";
    remit
        .define(&format!(
            "{{kind: Tool, name: stubborn, script: {script:?}}}"
        ))
        .await;
    let run = remit.run("stubborn", json!({})).await;
    run.output();

    let expected: Value = (1..=999).map(|amount| format!("{amount}.00")).collect();
    assert_eq!(amounts(&remit, "status: DENIED").await, expected);
    let printed = remit.command("payments --json").await.json();
    assert_eq!(printed.as_array().unwrap().len(), 999);
    assert_eq!(printed[0]["amount"], "999.00");

    remit.store.take();
    let steps = "steps(first: 1000) { nodes { payment { amount } } }";
    let steps = remit.execution(run.id(), steps).await;
    let of_steps = each(&steps["steps"], "/payment/amount");
    assert_eq!(
        of_steps.as_array().unwrap()[1..],
        expected.as_array().unwrap()[..]
    );
    let requests = remit.store.take();
    let reads = requests
        .iter()
        .filter(|each| each.body.contains("payment#"));
    assert!(reads.count() < 50);
}

#[tokio::test]
async fn a_void_shows_in_the_list_the_totals_the_call_tree_and_the_export() {
    let (remit, _) = Remit::shop().await;
    let posted = remit.run("refund", json!({"amount": "5", "id": "t"})).await;
    remit.tick(0).await;
    let void = remit.eval("await remit.ledger.void('t')").await;
    void.output();

    let payments = listed(&remit, "", "paymentId status transactionId").await;
    assert_eq!(each(&payments, "/status"), json!(["VOIDED"]));
    assert_eq!(payments[0]["transactionId"], "t");
    let id = payments[0]["paymentId"].as_str().unwrap();
    assert_eq!(remit.command("report --json").await.json(), json!([]));

    let shown = remit.command(&format!("show {}", posted.id())).await.text();
    assert_mentions(&shown, &format!("payment {id} is VOIDED"));
    assert_mentions(&shown, &format!("by execution {}", void.id()));
    let shown = remit.command(&format!("payments {id}")).await.text();
    assert_mentions(&shown, "5.00 USD  VOIDED");
    assert_mentions(&shown, "SETTLED");

    let exported = remit.command("export").await.text();
    let first: Value = serde_json::from_str(exported.lines().next().unwrap()).unwrap();
    assert_eq!(
        first["steps"][1]["payment"],
        json!({"paymentId": id, "status": "VOIDED", "providerId": null})
    );
    let exported = remit.command("export --format csv").await.text();
    assert_mentions(exported, &format!("\"{id}\",\"VOIDED\""));
    let exported = remit.command("export --payments").await.json();
    assert_eq!(
        each(&exported["history"], "/status"),
        json!(["SETTLED", "VOIDED"])
    );
}

#[tokio::test]
async fn a_reference_lists_payments_by_when_they_were_made_and_pages_in_either_order() {
    let (remit, _bank) = Remit::with_bank(["", ""]).await;
    let careful = remit
        .user("careful", &format!("{ALL}, {NEEDS_APPROVAL}"))
        .await;
    remit
        .invoke(&careful, "pay", json!({"amount": 9, "order": "A"}))
        .await;
    let batch = "for (const [amount, order] of [[1, 'A'], [2, 'B'], [3, 'A']]) \
                 await remit.call('pay', {amount, order})";
    remit.tool("batch", &["pay"], batch).await;
    remit
        .tool(
            "outer",
            &["batch", "pay"],
            "await remit.call('batch'); await remit.call('pay', {amount: 4})",
        )
        .await;
    let outer = remit.run("outer", json!({})).await;
    remit.advance(60);
    remit.approve(&remit.admin).await;

    let orders = [("ASC", ["1", "3", "9"]), ("DESC", ["9", "3", "1"])];
    for (sort, expected) in orders {
        for filter in ["reference: \"A\"", "reference: \"A\", status: SETTLED"] {
            let arguments = format!("where: {{{filter}}}, sort: {sort},");
            let found = remit
                .paged_payments(&remit.admin, &arguments, 1, "amount")
                .await;
            assert_eq!(each(&found, "/amount"), json!(expected));
        }
    }
    let within = |id: &str| format!("executionId: {id:?}");
    assert_eq!(
        amounts(&remit, &within(outer.id())).await,
        json!(["1", "2", "3", "4"])
    );
    let batch = &remit.ids("batch").await[0];
    assert_eq!(
        amounts(&remit, &within(batch)).await,
        json!(["1", "2", "3"])
    );
    assert_eq!(amounts(&remit, "subject: \"careful\"").await, json!(["9"]));
    assert_eq!(
        amounts(&remit, "resource: \"financial.Transaction\"").await,
        json!([])
    );
    let since = (remit.now() - TimeDelta::seconds(30)).to_rfc3339();
    assert_eq!(
        amounts(&remit, &format!("created: {{from: {since:?}}}")).await,
        json!(["9"])
    );

    let printed = remit.command("payments --ref A --subject admin --status settled --json");
    assert_eq!(each(&printed.await.json(), "/amount"), json!(["3", "1"]));
}

#[tokio::test]
async fn a_list_that_lags_never_shows_a_payment_under_its_old_status() {
    let (remit, _bank) = Remit::with_bank(["", ""]).await;
    let careful = remit
        .user("careful", &format!("{ALL}, {NEEDS_APPROVAL}"))
        .await;
    remit.invoke(&careful, "pay", json!({"amount": 9})).await;
    let replies = std::sync::Mutex::new(std::collections::HashMap::new());
    remit.store.tamper(move |request, real| {
        if request.operation != "Query" || !request.body.contains("payments#AWAITING_APPROVAL") {
            return Some(real(&request.body));
        }
        let body: Value = serde_json::from_str(&request.body).unwrap();
        let list = body["ExpressionAttributeValues"][":list"].to_string();
        let mut replies = replies.lock().unwrap();
        Some(
            replies
                .entry(list)
                .or_insert_with(|| real(&request.body))
                .clone(),
        )
    });
    assert_eq!(
        amounts(&remit, "status: AWAITING_APPROVAL").await,
        json!(["9"])
    );
    remit.approve(&remit.admin).await;
    assert_eq!(
        amounts(&remit, "status: AWAITING_APPROVAL").await,
        json!([])
    );
}

#[tokio::test]
async fn a_narrow_reader_lists_and_adds_up_only_the_payments_of_executions_that_they_may_read() {
    let (remit, _bank) = Remit::with_bank(["", ""]).await;
    let body = "await remit.external('bank.pay', {amount: input.amount}); if (input.fail) throw 1";
    remit.tool("flaky", &[], body).await;
    let other = remit.user("other", ALL).await;
    remit.run("flaky", json!({"amount": 1})).await.output();
    remit.run("flaky", json!({"amount": 2, "fail": true})).await;
    remit.tick(0).await;
    remit
        .invoke(&other, "pay", json!({"amount": 4}))
        .await
        .output();
    let ids = each(&listed(&remit, "", "paymentId").await, "/paymentId");

    let conditions = [
        ("context.document.subject == 'other'", vec!["4"], "4.00"),
        ("context.document.action == 'flaky'", vec!["1", "2"], "3.00"),
        (
            "context.document.status == 'SUCCEEDED'",
            vec!["1", "4"],
            "5.00",
        ),
        (
            "context.document.status == 'FAILED' || context.document.action == 'pay'",
            vec!["2", "4"],
            "6.00",
        ),
    ];
    for (condition, readable, total) in conditions {
        let policy = format!(
            "{{effect: ALLOW, actions: [SELECT], resources: [actions.Execution], \
             assertions: {{only: {condition:?}}}}}"
        );
        let reader = remit.user("reader", &policy).await;
        remit.store.take();
        let found = remit
            .paged_payments(&reader, "sort: ASC,", 1, "amount")
            .await;
        assert_eq!(each(&found, "/amount"), json!(readable), "{condition}");
        let report = remit.graphql(&reader, "{ report { totals { amount } } }", json!({}));
        assert_eq!(
            report.await.data()["report"]["totals"],
            json!([{"amount": total}])
        );
        let requests = remit.store.take();
        let read_journals = requests.iter().any(|each| each.body.contains("tree#"));
        assert_eq!(read_journals, condition.contains("status"));

        for (id, amount) in ids.as_array().unwrap().iter().zip(["1", "2", "4"]) {
            let query = format!("{{ payment(id: {id}) {{ amount }} }}");
            let reply = remit.graphql(&reader, &query, json!({})).await;
            let expected = if readable.contains(&amount) {
                "none"
            } else {
                "action_access_denied"
            };
            assert_eq!(reply.code(), expected, "{condition}");
        }
    }
}

#[tokio::test]
async fn a_payments_words_stay_text_on_a_terminal_and_in_a_spreadsheet() {
    let (remit, _bank) = Remit::with_bank(["", "summary: input.order,"]).await;
    let order = "=1+1\u{1b}[2J\nforged";
    remit
        .run("pay", json!({"amount": 1, "order": order}))
        .await
        .output();
    let id = listed(&remit, "", "paymentId").await[0]["paymentId"].take();

    for command in ["payments", &format!("payments {}", id.as_str().unwrap())] {
        let text = remit.command(command).await.text();
        assert_mentions(&text, "forged");
        assert!(
            !text.contains('\u{1b}') && !text.contains("\nforged"),
            "{text}"
        );
    }
    let exported = remit.command("export --payments -o paid.csv").await;
    assert_mentions(exported.stderr, "Exported 1 payments");
    let file = std::fs::read_to_string(remit.folder.path().join("paid.csv")).unwrap();
    assert_mentions(file, "\"'=1+1");
}

#[tokio::test]
async fn a_bad_request_for_payments_names_its_fault() {
    let remit = Remit::start().await;
    let long = "x".repeat(600);
    let cases = [
        (
            "payments(after: \"1.2\") { nodes { at } }",
            "invalid_input",
            "not a cursor",
        ),
        (
            &format!("payments(where: {{subject: {long:?}}}) {{ nodes {{ at }} }}"),
            "too_large",
            "a value to search by",
        ),
        (
            "payments(first: 1001) { nodes { at } }",
            "limit_exceeded",
            "nodes in a page",
        ),
    ];
    for (field, code, mention) in cases {
        let reply = remit
            .graphql(&remit.admin, &format!("{{ {field} }}"), json!({}))
            .await;
        reply.assert_error(code, mention);
    }
    assert_mentions(
        remit.command("payments --status paid").await.failure(),
        "SETTLED",
    );
    let unknown = "payments 01a2d506-5a6b-8201-8b0d-1160d85a8001";
    assert_mentions(
        remit.command(unknown).await.failure(),
        "there is no payment",
    );
    assert_eq!(remit.command("payments").await.text(), "No payments.\n");
    assert_eq!(remit.command("payments --json").await.json(), json!([]));
}

#[tokio::test]
async fn a_reference_of_thousands_of_executions_gives_the_same_pages() {
    let (remit, _bank) = Remit::with_bank(["", ""]).await;
    for (amount, order) in [(1, "A"), (2, "B"), (3, "A")] {
        let input = json!({"amount": amount, "order": order});
        remit.run("pay", input).await.output();
    }
    let query = "{ payments(where: {reference: \"A\"}, first: 1) { pageInfo { endCursor } } }";
    let cursor = remit.ask(query).await["payments"]["pageInfo"]["endCursor"].take();

    remit.store.tamper(|request, real| {
        if !request.body.contains("reference#") {
            return Some(real(&request.body));
        }
        let item = |number| json!({"o": {"S": format!("{number:018}.{:032x}.0000", number << 12)}});
        let items: Value = (1..=3000_u64).map(item).collect();
        Some((200, json!({"Items": items}).to_string()))
    });
    assert_eq!(amounts(&remit, "reference: \"A\"").await, json!(["1", "3"]));
    let query = format!(
        "{{ payments(where: {{reference: \"A\"}}, after: {cursor}) {{ nodes {{ amount }} }} }}"
    );
    assert_eq!(
        remit.ask(&query).await["payments"]["nodes"],
        json!([{"amount": "1"}])
    );
}

#[tokio::test]
async fn a_payment_that_a_lookup_found_failed_shows_that_lookup_and_leaves_the_totals() {
    let keys = "providerId: output.id, pendingWhen: \"output.status == 'pending'\", \
                failedWhen: \"output.status == 'failed'\", \
                lookup: {operation: look, input: \"{'id': input.order}\", matches: '[output]'},";
    let (remit, bank) = Remit::with_bank(["", keys]).await;
    bank.always(Act::Answer(200, json!({"id": "po_1", "status": "pending"})));
    let paid = remit.run("pay", json!({"amount": 7, "order": "A"})).await;
    remit.tick(0).await;
    let report = remit.command("report --json").await.json();
    assert_eq!(each(&report, "/amount"), json!(["7.00"]));

    let failed = json!({"id": "po_1", "status": "failed"});
    bank.always(Act::Answer(200, failed.clone()));
    remit.tick(60).await;
    assert_eq!(remit.command("report --json").await.json(), json!([]));
    let id = listed(&remit, "status: FAILED", "paymentId").await[0]["paymentId"].take();
    let id = id.as_str().unwrap();
    let shown = remit.command(&format!("payments {id} --json")).await.json();
    assert_eq!(
        shown["lookups"][0]["found"],
        json!([{"providerId": "po_1", "status": "FAILED", "heldBy": null, "object": failed}])
    );
    assert_mentions(
        remit.command(&format!("payments {id}")).await.text(),
        "po_1  FAILED",
    );
    let tree = remit.command(&format!("show {}", paid.id())).await.text();
    assert_mentions(
        &tree,
        &format!("payment {id} is FAILED, at the provider po_1"),
    );
    assert_mentions(&tree, "by lookup");
}
