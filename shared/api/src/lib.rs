//! The API for full credentials: GraphQL, a read-only copy of it, and the routes that invoke or
//! start an action. Providers' webhooks are served beside it.
//!
//! This crate turns requests into calls on the engine, and the results into replies. The engine
//! makes every decision about access.

mod graphql;
mod invoke;
mod webhooks;

use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{get, post};
pub use graphql::schema_sdl;
use remit_engine::{Engine, Reader};
use remit_http::Routes;
use serde_json::json;

/// Returns the routes for GraphQL, for invoking and starting an action, for webhooks, and for the
/// health check.
pub fn routes(engine: &Engine) -> Routes {
    vec![
        ("/graphql", graphql::full_route(engine)),
        (
            "/actions/{name}/invoke",
            post(invoke::invoke).with_state(engine.clone()),
        ),
        (
            "/actions/{name}/start",
            post(invoke::start).with_state(engine.clone()),
        ),
        (
            "/webhooks/{connection}",
            post(webhooks::receive).with_state(engine.clone()),
        ),
        ("/health", get(health)),
    ]
}

/// Returns the route that serves GraphQL's queries alone. It cannot write or run anything.
pub fn lineage_routes(reader: &Reader) -> Routes {
    vec![("/lineage", graphql::read_only_route(reader))]
}

async fn health() -> Response {
    remit_http::json_response(StatusCode::OK, &json!({"status": "ok"}))
}
