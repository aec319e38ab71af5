//! Stand-ins for the shop's card processor and its bank. An order's number decides everything about
//! it, so they have almost nothing to remember.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::extract::{Path, RawQuery, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

/// The courier whose bank account is closed, so that a return fails after its refund.
pub const CLOSED_COURIER: &str = "Swift Couriers";
/// Refunds of the orders from this number on are answered with 504. Those with even numbers are made.
pub const FIRST_LOST_ORDER: u32 = 7000;
/// The orders from this number on are large, and their refunds are left waiting.
pub const FIRST_BACKLOG_ORDER: u32 = 8000;

const CURRENCIES: [&str; 10] = [
    "USD", "EUR", "USD", "GBP", "USD", "EUR", "CAD", "USD", "JPY", "USD",
];
const CUSTOMERS: u32 = 700;
const STATEMENTS_PER_DAY: u32 = 16;

/// An order at the shop.
#[derive(Clone, Copy)]
pub struct Order(pub u32);

impl Order {
    /// Returns the order that has this id.
    pub fn named(id: &str) -> Option<Self> {
        id.strip_prefix("A-")?.parse().ok().map(Self)
    }

    /// Returns its id, such as `A-1001`.
    pub fn id(self) -> String {
        format!("A-{}", self.0)
    }

    /// Returns its total, in the smallest unit of its currency.
    pub fn total(self) -> u32 {
        let mut random = self.random();
        let is_large = self.0 >= FIRST_BACKLOG_ORDER || (!self.is_lost() && random.u8(..8) == 0);
        let cents = match (is_large, random.u8(..6)) {
            (false, _) => random.u32(900..9900),
            (true, 0) => random.u32(100_100..320_000),
            (true, _) => random.u32(10_100..60_000),
        };
        match self.currency() {
            "JPY" => (cents * 3 / 2).next_multiple_of(10),
            _ => cents,
        }
    }

    fn currency(self) -> &'static str {
        CURRENCIES[self.0 as usize % CURRENCIES.len()]
    }

    fn random(self) -> fastrand::Rng {
        fastrand::Rng::with_seed(self.0.into())
    }

    fn is_lost(self) -> bool {
        (FIRST_LOST_ORDER..FIRST_BACKLOG_ORDER).contains(&self.0)
    }

    fn refund(self) -> Value {
        json!({"id": format!("re_{}", self.0), "order": self.id(), "status": "succeeded"})
    }
}

/// The card processor and the bank.
#[derive(Clone, Default)]
pub struct Providers {
    /// Whether a lookup finds the refunds whose answers were lost.
    lists_lost_refunds: Arc<AtomicBool>,
}

type Answer = (StatusCode, Json<Value>);

impl Providers {
    /// Returns the routes of both.
    pub fn routes(&self) -> Router {
        Router::new()
            .route("/cards/orders/{id}", get(get_order))
            .route("/cards/refunds", post(create_refund).get(list_refunds))
            .route("/bank/statements", get(list_statements))
            .route("/bank/payouts", post(create_payout))
            .with_state(self.clone())
    }

    /// Lets lookups succeed from now on. Until then they find nothing, which leaves some unknown
    /// outcomes for the newcomer.
    pub fn reveal_lost_refunds(&self) {
        self.lists_lost_refunds.store(true, Ordering::SeqCst);
    }
}

fn refusal(status: StatusCode, message: &str) -> Answer {
    (status, Json(json!({"error": {"message": message}})))
}

/// Returns the value of a query that has one field.
fn only_value(RawQuery(query): RawQuery) -> String {
    let query = query.unwrap_or_default();
    let field = url::form_urlencoded::parse(query.as_bytes()).next();
    field
        .map(|(_, value)| value.into_owned())
        .unwrap_or_default()
}

async fn get_order(Path(id): Path<String>) -> Answer {
    let Some(order) = Order::named(&id) else {
        return refusal(StatusCode::NOT_FOUND, "There is no such order.");
    };
    let mut random = order.random().fork();
    let found = json!({
        "id": id,
        "total": order.total(),
        "currency": order.currency(),
        "customer": format!("cus_{:03}", random.u32(..CUSTOMERS)),
        "delivery": random.choice(["delivered", "delivered", "returned", "lost in transit"]),
    });
    (StatusCode::OK, Json(found))
}

async fn create_refund(Json(refund): Json<Value>) -> Answer {
    match refund["order"].as_str().and_then(Order::named) {
        None => refusal(StatusCode::NOT_FOUND, "There is no such order."),
        Some(order) if order.is_lost() => {
            refusal(StatusCode::GATEWAY_TIMEOUT, "The request timed out.")
        }
        Some(order) if order.0 % 41 == 0 => refusal(
            StatusCode::PAYMENT_REQUIRED,
            "The card is closed, so it cannot take a refund.",
        ),
        Some(order) => (StatusCode::OK, Json(order.refund())),
    }
}

async fn list_refunds(State(providers): State<Providers>, query: RawQuery) -> Json<Value> {
    let is_listing = providers.lists_lost_refunds.load(Ordering::SeqCst);
    let order = Order::named(&only_value(query));
    let made = order.filter(|order| !order.is_lost() || (is_listing && order.0 % 2 == 0));
    Json(json!({"data": Vec::from_iter(made.map(Order::refund))}))
}

async fn list_statements(query: RawQuery) -> Json<Value> {
    let day = only_value(query);
    let mut random = fastrand::Rng::with_seed(day.bytes().map(u64::from).sum());
    let statement = |seller| {
        json!({
            "statement": format!("{day}-{seller:02}"),
            "payee": format!("seller_{seller:02}"),
            "amount": random.u32(20_000..70_000),
        })
    };
    Json(json!({"data": Vec::from_iter((1..=STATEMENTS_PER_DAY).map(statement))}))
}

async fn create_payout(Json(payout): Json<Value>) -> Answer {
    let statement = payout["statement"].as_str().unwrap_or_default();
    if payout["payee"] == CLOSED_COURIER || payout["payee"] == "seller_13" {
        return refusal(
            StatusCode::UNPROCESSABLE_ENTITY,
            "The payee’s account is closed.",
        );
    }
    (
        StatusCode::OK,
        Json(json!({"id": format!("po_{statement}")})),
    )
}
