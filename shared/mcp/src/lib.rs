//! The MCP endpoint: one POST route with JSON replies, for revision 2026-07-28 and for the
//! revisions before it, which begin with `initialize`. It keeps no state between requests.
//!
//! Every authenticated request goes to the engine, however wrong it is, so that it is recorded.
//! `endpoint` takes a request through these stages:
//!
//! 1. `parse` reads the body into a `Message`, and `validation` checks it.
//! 2. `labels` collects what the request says about itself.
//! 3. `dispatch` chooses what to ask of the engine.
//! 4. `reply` writes the JSON-RPC reply, with a result from `results` or an error from `errors`.

mod card_numbers;
mod content;
mod dispatch;
mod endpoint;
mod errors;
mod guidance;
mod labels;
mod message;
mod method;
mod oauth;
mod parse;
mod protocol;
mod reply;
mod results;
mod skills;
mod task;
mod validation;

use axum::routing::{get, post};
pub use method::Method;
use remit_engine::Engine;
use remit_http::Routes;

/// Returns the routes of the built-in context server at `/mcp` and of each defined server, with
/// their OAuth metadata and `/llms.txt`.
pub fn routes(engine: &Engine) -> Routes {
    let endpoint = post(endpoint::serve).with_state(engine.clone());
    let discovery = oauth::Discovery::new(engine.reader().clone());
    let metadata = get(oauth::resource_metadata).with_state(discovery.clone());
    vec![
        ("/mcp", endpoint.clone()),
        (
            "/.well-known/oauth-protected-resource/mcp",
            metadata.clone(),
        ),
        ("/llms.txt", get(async || guidance::LLMS_TXT)),
        ("/mcp/{server}", endpoint),
        (
            "/.well-known/oauth-protected-resource/mcp/{server}",
            metadata,
        ),
        (
            "/.well-known/oauth-authorization-server/issuers/{id}",
            get(oauth::issuer_metadata).with_state(discovery),
        ),
    ]
}
