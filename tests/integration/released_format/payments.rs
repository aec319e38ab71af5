//! The executions of the released program get their payments.

use super::*;

const PAYMENTS: &str = "{ payments(first: 500, sort: ASC) { nodes {
    paymentId executionId status amount currency system agent references transactionId
    history { status by }
} } }";

impl Fixture {
    /// Has a worker migrate the copy, and leaves the rest of the unfinished work alone.
    async fn migrate(&self) {
        let remit = &self.remit;
        remit.engine.intake().sweep().await.unwrap();
        for message in remit.queue.take() {
            if message.body.contains("migratePayments") {
                remit.deliver(&message).await;
            }
        }
    }

    async fn payments(&self) -> Vec<Value> {
        let data = self.remit.ask(PAYMENTS).await;
        data["payments"]["nodes"].as_array().unwrap().clone()
    }

    /// Returns the payments of a named execution and its nested calls.
    async fn payments_of(&self, name: &str) -> Value {
        let tree = &self.id(name)[..33];
        let mut payments = self.payments().await;
        payments.retain(|payment| payment["executionId"].as_str().unwrap().starts_with(tree));
        payments.into()
    }

    async fn statuses(&self, name: &str) -> Value {
        each(&self.payments_of(name).await, "/status")
    }
}

#[tokio::test]
async fn each_old_write_with_an_amount_gets_its_payment() {
    let fixture = Fixture::open().await;
    let remit = &fixture.remit;
    let too_early = remit.graphql(&remit.admin, PAYMENTS, json!({})).await;
    assert_eq!(too_early.code(), "unavailable");
    fixture.migrate().await;

    for (name, statuses) in [
        ("posting", json!(["SETTLED"])),
        ("repeated posting", json!([])),
        ("voided posting", json!(["VOIDED"])),
        ("void", json!([])),
        ("payment", json!(["SETTLED"])),
        ("repeated payment", json!([])),
        ("preview", json!([])),
        ("denied by a policy", json!(["DENIED"])),
        ("over budget", json!(["DENIED"])),
        ("overdrawn", json!(["FAILED"])),
        ("declined payment", json!(["FAILED"])),
        ("reject", json!(["REJECTED"])),
        ("applied", json!(["SETTLED"])),
        ("not-applied", json!(["FAILED"])),
        ("waiting MCP payment", json!(["AWAITING_APPROVAL"])),
        ("approved", json!(["QUEUED"])),
        ("unknown outcome", json!(["UNKNOWN"])),
    ] {
        assert_eq!(fixture.statuses(name).await, statuses, "{name}");
    }
    let payment = &fixture.payments_of("payment").await[0];
    assert_eq!([&payment["amount"], &payment["currency"]], ["19.99", "USD"]);
    assert_eq!(payment["references"][0], "A-2");
    let voided = fixture.payments_of("voided posting").await;
    assert_eq!(voided[0]["history"][1]["by"], fixture.id("void"));
}

#[tokio::test]
async fn the_payments_agree_with_what_the_released_program_said_of_its_steps() {
    let fixture = Fixture::open().await;
    fixture.migrate().await;
    let mut writes = BTreeMap::new();
    for line in read("answers.jsonl").lines() {
        let answer: Answer = serde_json::from_str(line).unwrap();
        let execution = &answer.data["actions"]["execution"];
        let steps = execution["steps"]["nodes"].as_array().into_iter().flatten();
        let made =
            steps.filter(|step| step["operation"] == "INSERT" && step["outcome"] == "SUCCEEDED");
        let amounts: Vec<&str> = made
            .filter_map(|step| step["document"]["amount"].as_str())
            .collect();
        if !amounts.is_empty() {
            writes.insert(execution["executionId"].to_string(), amounts.join(" "));
        }
    }

    let mut made: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for payment in fixture.payments().await {
        if ["SETTLED", "VOIDED"].contains(&payment["status"].as_str().unwrap()) {
            let amount = payment["amount"].as_str().unwrap().to_owned();
            made.entry(payment["executionId"].to_string())
                .or_default()
                .push(amount);
        }
    }
    assert!(writes.len() > 15);
    let made: BTreeMap<_, _> = made
        .into_iter()
        .map(|(id, amounts)| (id, amounts.join(" ")))
        .collect();
    assert_eq!(made, writes);
}

#[tokio::test]
async fn old_work_that_goes_on_before_or_after_the_migration_ends_with_the_same_payments() {
    let mut outcomes = Vec::new();
    for migrates_first in [true, false] {
        let fixture = Fixture::open().await;
        if migrates_first {
            fixture.migrate().await;
        }
        fixture.decide("reject", "waiting MCP payment").await;
        fixture.decide("applied", "unknown outcome").await;
        let posted = fixture.output("keyed posting").await["transactionId"].take();
        fixture
            .remit
            .eval(&format!("return remit.ledger.void({posted})"))
            .await
            .output();
        // The second pass must change nothing.
        for _ in 0..2 {
            fixture.migrate().await;
            fixture.remit.advance(20 * 60);
        }

        assert_eq!(
            fixture.statuses("waiting MCP payment").await,
            json!(["REJECTED"])
        );
        assert_eq!(
            fixture.statuses("unknown outcome").await,
            json!(["SETTLED"])
        );
        assert_eq!(fixture.statuses("keyed posting").await, json!(["VOIDED"]));
        let payments = fixture.payments().await.into();
        let report = fixture
            .remit
            .command("report --by action --json")
            .await
            .text();
        outcomes.push((
            each(&payments, "/paymentId"),
            each(&payments, "/references"),
            report,
        ));

        fixture.remit.engine.intake().sweep().await.unwrap();
        let messages = fixture.remit.queue.take();
        assert!(
            !messages
                .iter()
                .any(|message| message.body.contains("migratePayments"))
        );
    }
    assert_eq!(outcomes[0], outcomes[1]);
}

#[tokio::test]
async fn an_old_payment_that_comes_back_is_made_again_by_a_rerun() {
    let (fixture, upstream) = Fixture::with_upstream().await;
    fixture.migrate().await;
    let payment = fixture.payments_of("payment").await;
    let id = payment[0]["paymentId"].as_str().unwrap();
    let remit = &fixture.remit;
    remit
        .command(&format!("correct {id} --failed --note Returned"))
        .await
        .text();

    let rerun = remit.rerun(fixture.id("payment")).await;
    assert_eq!(remit.state(&rerun).await, "SUCCEEDED");
    assert_eq!(sent_with(&upstream, "A-2").len(), 1);
}

#[tokio::test]
async fn the_console_finds_old_orders_in_any_letter_case_and_old_denials() {
    let fixture = Fixture::open().await;
    let remit = &fixture.remit;
    let browser = remit.signed_in(&remit.admin).await;
    remit.command("pause --reason upgrade").await.text();
    for (path, words) in [
        ("/console", "Waiting for a person"),
        ("/console/resume", "Resume now"),
        ("/console/clients?q=operator", "Active"),
        ("/console/budgets", "USD"),
    ] {
        browser.open(path).await.assert_shows(words);
    }
    fixture.migrate().await;

    let found = browser.open("/console/payments?q=%23a-2").await;
    found.assert_shows("19.99 USD");
    let denied = browser.page("/console/executions?show=denied").await;
    for name in ["denied by a policy", "over budget"] {
        assert_mentions(&denied, &fixture.id(name)[..33]);
    }
    assert!(!denied.contains(&fixture.id("payment")[..33]));
}
