//! The paths under the console that have no page.

use std::sync::Arc;

use axum::response::Response;
use remit_base::{Code, Error, Result};

use crate::web::context::RequestContext;

/// Reports that there is no page at the requested path.
pub async fn show(_: Arc<RequestContext>) -> Result<Response> {
    Err(Error::new(Code::NotFound, "the console has no such page"))
}
