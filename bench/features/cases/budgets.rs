//! The case of budgets that are kept for each customer and each charge.

use super::CALLERS;
use crate::features::fixture::tool;
use crate::features::request::Interface::Http;
use crate::features::request::{call, cli, console};
use crate::features::trial::Trial;
use crate::harness::json;

/// Many customers have used a rolling budget, and each of their charges has a limit of its own.
pub async fn by_customer(trial: &mut Trial) {
    let mut counted = tool("counted", "return remit.external('bank.pay', input)");
    counted["budgets"] = json!([
        {
            "name": "per-customer",
            "resources": ["external.bank.pay"],
            "window": "30d",
            "per": "context.document.input.to",
            "limit": {"USD": "100000"},
            "count": 100_000,
        },
        {
            "name": "per-charge",
            "resources": ["external.bank.pay"],
            "window": "EVER",
            "per": "context.document.input.to",
            "limitFrom": "context.document.input.total",
        },
    ]);
    trial.fixture.offer(counted).await;
    let input =
        |n: usize| json!({"to": format!("customer-{n}"), "amount": "1.00", "total": 100_000});
    for n in 0..trial.size {
        trial
            .fixture
            .send(&call(Http, "counted", &input(n)).showing("re_1"))
            .await;
    }
    for interface in CALLERS {
        let payment = call(interface, "counted", &input(0));
        trial.time("a payment", payment.showing("re_1")).await;
    }
    for request in [
        cli("budgets counted --who per-customer"),
        console("budgets"),
    ] {
        trial
            .time("who has used it", request.showing("customer-"))
            .await;
    }
    let figure =
        "budget/payments?of=action&owner=counted&name=per-customer&per=customer-1&unit=USD";
    trial
        .time(
            "the payments behind a figure",
            console(figure).showing("Settled"),
        )
        .await;
}
