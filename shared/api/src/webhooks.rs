//! `POST /webhooks/{connection}`, at which a provider reports events. It takes no bearer token.

use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::header::WWW_AUTHENTICATE;
use axum::response::Response;
use remit_base::Result;
use remit_connections::webhook::Delivery;
use remit_engine::{Engine, WebhookReceipt};
use remit_http::{Deadline, error_response, json_response, read_body};
use serde_json::json;

/// Answers 200 once the request's event is stored, whether by this delivery or by an earlier one.
pub async fn receive(
    State(engine): State<Engine>,
    Path(connection): Path<String>,
    request: Request,
) -> Response {
    match take(&engine, &connection, request).await {
        Ok(receipt) => {
            let body = json!({"eventId": receipt.event_id, "duplicate": receipt.is_duplicate});
            json_response(StatusCode::OK, &body)
        }
        Err(error) => {
            let mut response = error_response(&error);
            // The usual challenge asks for a bearer token, which would not help here.
            response.headers_mut().remove(WWW_AUTHENTICATE);
            response
        }
    }
}

async fn take(engine: &Engine, connection: &str, request: Request) -> Result<WebhookReceipt> {
    let (parts, body) = request.into_parts();
    let delivery = Delivery {
        headers: &parts.headers,
        body: &read_body(body).await?,
    };
    let deadline = Deadline::of(&parts.extensions);
    engine.receive_webhook(connection, delivery, deadline).await
}
