//! Turns a page's handler into a route that only a signed-in user can reach.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{RawPathParams, Request};
use axum::response::Response;
use axum::routing::{MethodFilter, MethodRouter, on};
use remit_base::{Code, Result};
use remit_engine::Engine;
use remit_http::BaseUrl;

use crate::web::context::{RequestContext, SignedIn};
use crate::web::fields::Fields;
use crate::web::{response, signed_out};

/// Returns a route that runs `handler` for a signed-in user, and shows any error as a page. It
/// sends everyone else to the sign-in page.
pub fn signed_in<F>(
    engine: &Engine,
    method: MethodFilter,
    handler: fn(Arc<RequestContext>) -> F,
) -> MethodRouter
where
    F: Future<Output = Result<Response>> + Send + 'static,
{
    let engine = engine.clone();
    let serve = async move |Extension(base_url): Extension<BaseUrl>,
                            path_params: RawPathParams,
                            request: Request| {
        let (parts, body) = request.into_parts();
        let mut fields = match Fields::read(&parts, body).await {
            Ok(fields) => fields,
            Err(error) => return response::render_public_error(&error),
        };
        let context = match SignedIn::from_cookie(&engine, &base_url, &parts).await {
            Ok(user) => {
                fields.add_path_params(&path_params);
                Arc::new(RequestContext::new(engine, base_url, user, &parts, fields))
            }
            // `AccessDenied` here means that the credential was revoked after the user signed in.
            Err(error) if matches!(error.code, Code::Unauthenticated | Code::AccessDenied) => {
                return signed_out::respond(&parts, &fields);
            }
            Err(error) => return response::render_public_error(&error),
        };
        let handling = handler(Arc::clone(&context));
        // A form's command keeps the deadline itself, and says whether it was carried out.
        let result = if method == MethodFilter::GET {
            context.viewer.in_time(handling).await.flatten()
        } else {
            handling.await
        };
        match result {
            Ok(response) => response,
            Err(error) => context.render_error(&error).await,
        }
    };
    on(method, serve)
}
