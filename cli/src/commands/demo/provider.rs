//! The demo's second half: the Stripe example, against a stand-in for the payment provider.

use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;
use std::time::Duration;

use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, extract};
use remit_base::{Code, Error, Result};
use rmcp::model::CallToolResult;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::agent::{Agent, create_token, result_text};
use super::narration::{heading, unexpected_outcome};
use crate::api::Api;
use crate::api::types::{ApprovalStatus, Scope, Status};
use crate::commands::approvals::{self, Decision, Reconciliation};
use crate::commands::{apply, budgets, secret};
use crate::definitions;
use crate::files::error_at;
use crate::print::{Format, as_json, outln};

const DEFINITIONS: &str = include_str!("../../../assets/stripe/stripe.yaml");
const SCRIPT: &str = include_str!("../../../assets/stripe/refund-charge.js");

/// The charge whose refund the stand-in answers with 504.
const SLOW_CHARGE: &str = "ch_slow";
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_POLLS: usize = 200;

/// Runs parts 5 to 8 of the demo. It writes its definitions to the folder `scratch`.
pub async fn run(api: &Api, scratch: &Path) -> Result<()> {
    heading(
        "5. The same chain, before a payment provider: 500 USD a day each, and a manager above \
         100.",
    );
    let provider_url = start_stand_in().await?;
    apply_definitions(api, scratch, &provider_url).await?;
    outln!("It is examples/stripe, with a stand-in for the provider on {provider_url}.");
    secret::set(api, "stripe-key", Some(&provider_url), "sk_demo").await?;
    let agent = Agent::connect(api, "billing-bot", "billing").await?;
    let manager = Api::new(
        api.url(),
        &create_token(api, "manager", Scope::Api, None).await?,
    )?;

    heading("6. A refund of 420.00 waits until the manager approves it.");
    let waiting = refund(&agent, "ch_sofa", 42_000, Status::AwaitingApproval.as_str()).await?;
    let decision = review_pending(&manager, "The sofa came back.").await?;
    approvals::approve(&manager, decision, Format::Text).await?;
    wait_for_refund(&agent, &waiting).await?;

    heading("7. The next one, of 90.00, does not fit what is left of the day's budget.");
    refund(&agent, "ch_lamp", 9_000, Code::BudgetExceeded.as_str()).await?;
    let arguments = budgets::Arguments {
        name: "stripe".into(),
        client: false,
        connection: true,
        per: Some("billing-bot".into()),
        who: None,
        at: None,
    };
    budgets::run(api, arguments, Format::Text).await?;

    heading(
        "8. The provider answers 504 to a refund of 30.00. Nothing tries again: a person looks, \
         and says.",
    );
    let waiting = refund(
        &agent,
        SLOW_CHARGE,
        3_000,
        Status::AwaitingReconciliation.as_str(),
    )
    .await?;
    let reconciliation = Reconciliation {
        decision: review_pending(&manager, "The provider's dashboard shows it.").await?,
        applied: true,
        result: Some(json!({"id": "re_2", "status": "succeeded"})),
        not_applied: false,
    };
    approvals::reconcile(&manager, reconciliation, Format::Text).await?;
    wait_for_refund(&agent, &waiting).await
}

/// Starts a stand-in for the provider on loopback, and returns its URL. It accepts every refund.
async fn start_stand_in() -> Result<String> {
    let get_charge =
        async |extract::Path(id): extract::Path<String>| Json(json!({"id": id, "currency": "usd"}));
    let create_refund = async |form: String| {
        let status = if form.contains(SLOW_CHARGE) {
            StatusCode::GATEWAY_TIMEOUT
        } else {
            StatusCode::OK
        };
        (status, Json(json!({"id": "re_1", "status": "succeeded"})))
    };
    // A lookup finds nothing here, which proves nothing, so the refund stays with a person.
    let list_refunds = async || Json(json!({"data": []}));
    let routes = axum::Router::new()
        .route("/v1/charges/{id}", get(get_charge))
        .route("/v1/refunds", post(create_refund).get(list_refunds));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .await
        .map_err(Error::internal)?;
    let address = listener.local_addr().map_err(Error::internal)?;
    tokio::spawn(async { axum::serve(listener, routes).await });
    Ok(format!("http://{address}"))
}

async fn apply_definitions(api: &Api, scratch: &Path, provider_url: &str) -> Result<()> {
    // Without the header Remit does not resend, so an unclear answer goes straight to a person.
    let yaml = DEFINITIONS
        .replace("https://api.stripe.com", provider_url)
        .replace("idempotencyHeader: Idempotency-Key\n", "");
    let yaml_path = scratch.join("stripe.yaml");
    let script_path = scratch.join("refund-charge.js");
    fs::write(&yaml_path, yaml).map_err(error_at(&yaml_path))?;
    fs::write(&script_path, SCRIPT).map_err(error_at(&script_path))?;
    let definitions = definitions::load(&yaml_path)?;
    apply::Plan::new(&definitions, &[]).apply(api).await?;
    Ok(())
}

/// Has the agent ask for a refund. The result must name `expected`, a status or an error code.
async fn refund(agent: &Agent, charge: &str, cents: u32, expected: &str) -> Result<CallToolResult> {
    let arguments = json!({
        "charge": charge,
        "amount": cents,
        "intent": "The customer sent it back.",
    });
    let result = agent.call("refund-charge", arguments).await?;
    outln!(
        "The agent is told: {}",
        result_text(&result).replace('\n', ". ")
    );
    outln!();
    if !as_json(&result).contains(expected) {
        return Err(unexpected_outcome());
    }
    Ok(result)
}

/// Prints what waits for the manager, and returns the arguments with which to decide it.
async fn review_pending(manager: &Api, note: &str) -> Result<Decision> {
    let pending = approvals::fetch(manager, Some(ApprovalStatus::Pending)).await?;
    let approval = pending.first().ok_or_else(unexpected_outcome)?;
    approvals::print_approval(approval);
    Ok(Decision {
        id: approval.approval_id.clone(),
        note: Some(note.to_owned()),
    })
}

/// Has the agent call `check_status` until the refund that was waiting has been made.
async fn wait_for_refund(agent: &Agent, waiting: &CallToolResult) -> Result<()> {
    let arguments = json!({"executionId": structured_field(waiting, "executionId")});
    for _ in 0..MAX_POLLS {
        tokio::time::sleep(POLL_INTERVAL).await;
        let result = agent.call("check_status", arguments.clone()).await?;
        if structured_field(&result, "refund").is_some() {
            outln!(
                "The agent asks check_status, and is told: {}",
                result_text(&result)
            );
            return Ok(());
        }
    }
    Err(Error::internal(
        "the refund did not go on after the decision",
    ))
}

fn structured_field<'a>(result: &'a CallToolResult, name: &str) -> Option<&'a str> {
    result
        .structured_content
        .as_ref()?
        .get(name)
        .and_then(Value::as_str)
}
