//! Reports, and the roll-up that keeps their totals.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use chrono::TimeDelta;
use chrono_tz::Tz;
use remit_base::Time;
use remit_engine::Worker;
use remit_payments::{Payment, PaymentStatus, Payments};
use rust_decimal::Decimal;

use crate::harness::*;

const ROLL_UP: &str = "\"rollUpTotals\"";

fn time(text: &str) -> Time {
    text.parse().unwrap()
}

async fn roll_up(remit: &Remit) -> remit_base::Result<()> {
    Worker::new(remit.engine.clone()).handle(ROLL_UP).await
}

/// Gives a stored payment another status, as a later answer or a void does.
async fn move_to(store: &Payments, payment: &Payment, status: PaymentStatus) {
    let mut stored = store.stored(payment.id).await.unwrap().unwrap();
    stored.payment.record(change_to(status, payment.at));
    let writes = stored.payment.writes(stored.replaces).unwrap();
    assert!(store.commit(writes).await.unwrap());
}

/// Runs `remit report --json` before and after a roll-up, which must make no difference.
async fn report(remit: &Remit, arguments: &str) -> Value {
    let command = format!("report --json {arguments}");
    let before = remit.command(command.trim()).await.json();
    roll_up(remit).await.unwrap();
    assert_eq!(remit.command(command.trim()).await.json(), before);
    before
}

#[tokio::test]
async fn totals_are_by_what_is_asked_for_and_always_by_system_and_currency() {
    let remit = Remit::start().await;
    let mut payments = [
        settled_payment("ann", "1.5", time("2026-01-31T23:00:00Z")),
        settled_payment("ann", "2", time("2026-01-31T10:00:00Z")),
        settled_payment("ann", "300", time("2026-01-31T11:00:00Z")),
        settled_payment("ann", "4", time("2026-01-31T12:00:00Z")),
        settled_payment("bob", "5", time("2026-02-01T00:00:00Z")),
    ];
    payments[2].details.currency = Some("JPY".to_owned());
    payments[3].resource = "financial.Transaction".to_owned();
    payments[4].details.agent = Some("clerk".to_owned());
    seed(&remit.stored_payments().await, &payments).await;

    assert_eq!(
        report(&remit, "--by subject,day").await,
        json!([
            {"subject": "ann", "day": "2026-01-31", "system": "bank", "currency": "JPY", "amount": "300", "count": 1},
            {"subject": "ann", "day": "2026-01-31", "system": "bank", "currency": "USD", "amount": "3.50", "count": 2},
            {"subject": "ann", "day": "2026-01-31", "system": "ledger", "currency": "USD", "amount": "4.00", "count": 1},
            {"subject": "bob", "day": "2026-02-01", "system": "bank", "currency": "USD", "amount": "5.00", "count": 1},
        ])
    );
    let late = report(
        &remit,
        "--by month,agent,action --from 2026-01-31T23:00:00Z",
    )
    .await;
    assert_eq!(each(&late, "/month"), json!(["2026-01", "2026-02"]));
    assert_eq!(each(&late, "/agent"), json!([null, "clerk"]));
    assert_eq!(each(&late, "/action"), json!(["pay", "pay"]));
    let until = report(&remit, "--from 2026-01-31T23:00:00Z --to 2026-02-01").await;
    assert_eq!(each(&until, "/amount"), json!(["1.50"]));

    let berlin = report(
        &remit,
        "--by day --timezone Europe/Berlin --from 2026-02-01",
    )
    .await;
    assert_eq!(
        berlin,
        json!([{"day": "2026-02-01", "system": "bank", "currency": "USD", "amount": "6.50", "count": 2}])
    );
    assert_eq!(
        remit
            .command("report --by subject --from 2026-02-01")
            .await
            .text(),
        "SUBJECT  SYSTEM  CURRENCY  AMOUNT  COUNT\nbob      bank    USD       5.00    1\n"
    );
}

#[tokio::test]
async fn a_sum_loses_no_digit_and_a_payment_of_unknown_amount_has_a_row_of_its_own() {
    let (remit, _bank) = Remit::with_bank(["", ""]).await;
    let largest = "79228162514264337593543950335";
    for amount in [largest, largest, "0.0000000000000000000000000001", "a lot"] {
        remit.run("pay", json!({"amount": amount})).await.output();
    }
    let sum = "158456325028528675187087900670.0000000000000000000000000001";
    assert_eq!(
        report(&remit, "").await,
        json!([
            {"system": "bank", "currency": "USD", "amount": sum, "count": 3},
            {"system": "bank", "currency": "USD", "amount": null, "count": 1},
        ])
    );
}

#[tokio::test]
async fn a_bad_request_for_a_report_names_its_fault() {
    let remit = Remit::start().await;
    let commands = [
        ("--by colour", "SUBJECT, AGENT, ACTION, DAY, MONTH"),
        ("--by day,day", "DAY twice"),
        ("--timezone Europe/Berln", "Did you mean Europe/Berlin?"),
        ("--from 1h --to 2h", "--from must be before --to"),
    ];
    for (arguments, mention) in commands {
        assert_mentions(
            remit
                .command(&format!("report {arguments}"))
                .await
                .failure(),
            mention,
        );
    }
    let fields = [
        ("timezone: \"Mars\"", "not an IANA time zone"),
        ("after: \"x\"", "not a cursor"),
        (
            "created: {from: \"2026-01-02T00:00:00Z\", to: \"2026-01-01T00:00:00Z\"}",
            "before `to`",
        ),
    ];
    for (arguments, mention) in fields {
        let query = format!("{{ report({arguments}) {{ next }} }}");
        let reply = remit.graphql(&remit.admin, &query, json!({})).await;
        reply.assert_error("invalid_input", mention);
    }
    assert_eq!(remit.command("report").await.text(), "No payments.\n");
}

#[tokio::test]
async fn the_sweep_wakes_one_worker_only_when_there_is_something_to_roll_up() {
    let (remit, _) = Remit::shop().await;
    let sweep = async |seconds| {
        remit.advance(seconds);
        remit.engine.intake().sweep().await.unwrap();
        remit.queue.take()
    };
    assert!(sweep(60).await.is_empty());
    for amount in 1..=5 {
        remit
            .run("refund", json!({"amount": amount}))
            .await
            .output();
    }
    assert!(remit.queue.take().is_empty());

    let messages = sweep(60).await;
    assert_eq!(messages.len(), 1);
    remit.store.take();
    assert!(sweep(0).await.is_empty());
    assert!(
        !remit
            .store
            .take()
            .iter()
            .any(|each| each.body.contains("totals#"))
    );

    remit.deliver(&messages[0]).await;
    let requests = remit.store.take();
    let deletions = requests.iter().filter(|each| each.body.contains("Delete"));
    assert_eq!(
        Vec::from_iter(deletions.map(|each| &each.operation)),
        ["BatchWriteItem"]
    );
    assert!(sweep(60).await.is_empty());
    assert_eq!(each(&report(&remit, "").await, "/amount"), json!(["15.00"]));
}

#[tokio::test]
async fn a_report_is_exact_whichever_of_its_reads_the_roll_ups_overtake() {
    for held in [
        "totals#head",
        "totals#uncounted#3",
        "totals#days",
        "totals#sheet",
    ] {
        let remit = Remit::start().await;
        let store = remit.stored_payments().await;
        let twenty =
            |at: &str| Vec::from_iter((0..20).map(|_| settled_payment("ann", "1", time(at))));
        seed(&store, &twenty("2026-01-01T10:00:00Z")).await;
        roll_up(&remit).await.unwrap();
        seed(&store, &twenty("2026-01-01T11:00:00Z")).await;

        let gate = remit.store.gate(move |request| request.body.contains(held));
        let overtake = async {
            gate.reached().await;
            for _ in 0..3 {
                seed(&store, &twenty("2026-01-01T13:00:00Z")).await;
                roll_up(&remit).await.unwrap();
            }
            drop(gate);
        };
        let query = "{ report(created: {to: \"2026-01-01T12:00:00Z\"}) { totals { count } } }";
        let (data, ()) = tokio::join!(remit.ask(query), overtake);
        assert_eq!(data["report"]["totals"], json!([{"count": 40}]), "{held}");
    }
}

#[tokio::test]
async fn a_roll_up_that_was_held_for_a_long_time_counts_nothing_twice() {
    let remit = Remit::start().await;
    let rival = remit.sibling().await;
    let store = remit.stored_payments().await;
    let one = || [settled_payment("ann", "1", time("2026-01-01T10:00:00Z"))];
    seed(&store, &one()).await;

    let gate = remit
        .store
        .gate(|request| request.body.contains("totals#days"));
    let overtake = async {
        gate.reached().await;
        for _ in 0..3 {
            seed(&store, &one()).await;
            roll_up(&rival).await.unwrap();
            rival.advance(3600);
        }
        drop(gate);
    };
    let (held, ()) = tokio::join!(roll_up(&remit), overtake);
    held.unwrap();
    assert_eq!(each(&report(&remit, "").await, "/count"), json!([4]));
}

#[tokio::test]
async fn a_report_with_more_totals_than_fit_an_item_or_a_reply_comes_whole() {
    let remit = Remit::start().await;
    let at = time("2026-01-01T10:00:00Z");
    let quoted = |number: usize| format!("{number:04}{}", "\"".repeat(500));
    let subjects = Vec::from_iter((0..4100).map(quoted));
    let payments = subjects
        .iter()
        .map(|subject| settled_payment(subject, "1", at));
    seed(&remit.stored_payments().await, &Vec::from_iter(payments)).await;

    let totals = report(&remit, "--by subject").await;
    assert!(each(&totals, "/subject") == json!(subjects));
}

#[tokio::test]
async fn replaced_totals_are_deleted_with_their_parts() {
    let remit = Remit::start().await;
    let store = remit.stored_payments().await;
    let at = time("2026-01-01T10:00:00Z");
    let subjects = Vec::from_iter((0..50).map(|number| format!("{number:0500}")));
    let mut live = std::collections::BTreeSet::new();
    for _ in 0..12 {
        let payments = subjects
            .iter()
            .map(|subject| settled_payment(subject, "1", at));
        seed(&store, &Vec::from_iter(payments)).await;
        remit.store.take();
        remit.tick(60).await;
        for request in remit.store.take() {
            let names = request.body.split('"');
            for name in names.filter(|name| name.starts_with("totals#sheet#")) {
                if request.is_commit() {
                    live.insert(name.to_owned());
                } else if request.operation == "BatchWriteItem" {
                    live.remove(name);
                }
            }
        }
    }
    // Three sheets are in use and three were replaced last, and each has one part.
    assert_eq!(live.len(), 12, "{live:#?}");
    assert_eq!(each(&report(&remit, "").await, "/count"), json!([600]));
}

/// Delays the requests for totals, and fails some of the roll-up's writes before or after they land.
fn inject_faults(remit: &Remit, seed: u64) {
    let random = Mutex::new(fastrand::Rng::with_seed(seed));
    remit.store.tamper(move |request, real| {
        if !request.body.contains("totals#") || request.body.contains("payment#") {
            return Some(real(&request.body));
        }
        let mut random = random.lock().unwrap().fork();
        std::thread::sleep(Duration::from_micros(random.u64(..4000)));
        let is_deletion = request.operation == "BatchWriteItem";
        let crash = || store_error(400, "AccessDeniedException", &[]);
        match random.u8(..12) {
            _ if !is_deletion && !request.is_commit() => Some(real(&request.body)),
            0 => crash(),
            1 => {
                real(&request.body);
                crash()
            }
            2 => {
                real(&request.body);
                None
            }
            3 if is_deletion => {
                let body: Value = serde_json::from_str(&request.body).unwrap();
                Some((
                    200,
                    json!({"UnprocessedItems": body["RequestItems"]}).to_string(),
                ))
            }
            _ => Some(real(&request.body)),
        }
    });
}

/// What a report by subject and day is asked for.
#[derive(Debug)]
struct Question {
    from: Time,
    to: Time,
    zone: Tz,
}

impl Question {
    fn range(&self) -> String {
        format!(
            "created: {{from: {:?}, to: {:?}}}",
            self.from.to_rfc3339(),
            self.to.to_rfc3339()
        )
    }

    async fn ask(&self, remit: &Remit) -> Value {
        let query = format!(
            "{{ report(by: [SUBJECT, DAY], {}, timezone: \"{}\") \
             {{ totals {{ subject day system amount count }} }} }}",
            self.range(),
            self.zone
        );
        remit.ask(&query).await["report"]["totals"].take()
    }

    /// Works the answer out from the list of payments.
    async fn add_up_list(&self, remit: &Remit) -> Value {
        let filter = format!("where: {{{}}},", self.range());
        let selection = "at status subject system amount";
        let listed = remit
            .paged_payments(&remit.admin, &filter, 100, selection)
            .await;
        let mut sums = BTreeMap::<[String; 3], (Decimal, u32)>::new();
        for payment in listed.as_array().unwrap() {
            let field = |name: &str| payment[name].as_str().unwrap().to_owned();
            if ["SETTLED", "PENDING"].contains(&field("status").as_str()) {
                let day = time(&field("at")).with_timezone(&self.zone).date_naive();
                let key = [field("subject"), day.to_string(), field("system")];
                let (amount, count) = sums.entry(key).or_default();
                *amount += field("amount").parse::<Decimal>().unwrap();
                *count += 1;
            }
        }
        let total = |([subject, day, system], (amount, count)): ([String; 3], (Decimal, u32))| {
            let amount = format!("{amount:.2}");
            json!({"subject": subject, "day": day, "system": system, "amount": amount, "count": count})
        };
        sums.into_iter().map(total).collect()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn totals_equal_the_list_under_faults_rival_roll_ups_and_late_changes() {
    for seed in 0..3 {
        check_totals_against_list(seed).await;
    }
}

async fn check_totals_against_list(random_seed: u64) {
    use PaymentStatus::{Failed, Pending, Settled, Unknown, Voided};
    let zones = [
        Tz::UTC,
        Tz::Asia__Kathmandu,
        Tz::America__Santiago,
        Tz::Australia__Lord_Howe,
    ];
    let mut random = fastrand::Rng::with_seed(random_seed);
    let (remit, _) = Remit::shop().await;
    let rival = remit.sibling().await;
    let store = remit.stored_payments().await;
    inject_faults(&remit, random_seed);

    // Clocks change in two of the zones in these days. Most times are crowded around a few edges.
    let any_time = |random: &mut fastrand::Rng| {
        let days = [3, 30][usize::from(random.u8(..4) == 0)];
        let quarter = [0, 12, 16, 52, 54, 73, random.i64(0..96)][random.usize(..7)];
        let micros = [0, -1, 1, random.i64(0..900_000_000)][random.usize(..4)];
        time("2026-04-03T00:00:00Z")
            + TimeDelta::days(random.i64(0..days))
            + TimeDelta::minutes(15 * quarter)
            + TimeDelta::microseconds(micros)
    };
    let mut payments: Vec<Payment> = Vec::new();
    for round in 0..15 {
        let earlier = payments.len();
        for _ in 0..random.usize(1..40) {
            let subject = format!("subject-{}", random.u8(..3));
            let amount = format!("{}.{:02}", random.u32(..1000), random.u8(..100));
            payments.push(settled_payment(&subject, &amount, any_time(&mut random)));
        }
        seed(&store, &payments[earlier..]).await;
        for _ in 0..random.usize(..10) {
            let status = [Failed, Pending, Settled, Unknown, Voided][random.usize(..5)];
            move_to(&store, &payments[random.usize(..payments.len())], status).await;
        }
        remit
            .run(
                "refund",
                json!({"amount": "1.25", "id": format!("t{round}")}),
            )
            .await
            .output();
        if round % 3 == 2 {
            remit
                .eval(&format!("await remit.ledger.void('t{}')", round - 2))
                .await
                .output();
        }

        let first = any_time(&mut random);
        let second = any_time(&mut random);
        let some = Question {
            from: first.min(second),
            to: first.max(second) + TimeDelta::microseconds(1),
            zone: zones[random.usize(..zones.len())],
        };
        let all = Question {
            from: Time::UNIX_EPOCH,
            to: remit.now().max(time("2026-06-01T00:00:00Z")),
            zone: zones[random.usize(..zones.len())],
        };
        let check = async |question: &Question| {
            let during = question.ask(&remit).await;
            let after = question.ask(&remit).await;
            let expected = question.add_up_list(&remit).await;
            assert_eq!(during, expected, "seed {random_seed}: {question:?}");
            assert_eq!(after, expected, "seed {random_seed}: {question:?}");
        };
        // A roll-up may fail, as its faults have it.
        drop(tokio::join!(
            roll_up(&remit),
            roll_up(&rival),
            check(&some),
            check(&all)
        ));
        remit.advance(20);
        rival.advance(20);
    }

    remit.store.heal();
    remit.tick(60).await;
    remit.advance(60);
    remit.engine.intake().sweep().await.unwrap();
    assert!(remit.queue.take().is_empty());
}
