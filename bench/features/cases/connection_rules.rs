//! The case of a connection's own policies and budgets.

use super::CALLERS;
use crate::features::fixture::tool;
use crate::features::request::{call, cli, console};
use crate::features::trial::Trial;
use crate::harness::{Value, json};

/// A payment meets many policies and a budget of its connection.
pub async fn guarded_connection(trial: &mut Trial) {
    let policy = |n: usize| {
        json!({
            "effect": "DENY",
            "actions": ["INSERT"],
            "resources": ["external.psp.pay"],
            "assertions": {"large": format!("context.document.amount > {}", 1000 + n)},
        })
    };
    let pay = json!({
        "method": "POST",
        "path": "/pay",
        "amount": "input.amount",
        "currency": "'USD'",
    });
    let budget = json!({
        "name": "daily",
        "resources": ["external.psp.pay"],
        "window": "DAY",
        "limit": {"USD": "1000"},
    });
    let connection = json!({
        "kind": "Connection",
        "name": "psp",
        "type": "HTTP",
        "url": trial.fixture.bank.url,
        "operations": {"pay": pay},
        "policies": (0..trial.size).map(policy).collect::<Value>(),
        "budgets": [budget],
    });
    trial.fixture.define(&[connection]).await;
    let guarded = tool("guarded", "return remit.external('psp.pay', input)");
    trial.fixture.offer(guarded).await;
    for interface in CALLERS {
        let payment = call(interface, "guarded", &json!({"amount": "1.00"}));
        trial.time("a payment", payment.showing("re_1")).await;
    }
    for request in [cli("budgets psp --connection"), console("budgets")] {
        trial.time("what is left", request.showing("daily")).await;
    }
}
