//! How a client finds out where to log in: the protected resource metadata of RFC 9728, and the
//! challenge that points to it.

use axum::extract::{Extension, Path, State};
use axum::http::header::{ACCESS_CONTROL_ALLOW_ORIGIN, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::Response;
use remit_base::{Code, Error, Result, text};
use remit_definitions::action;
use remit_engine::Reader;
use remit_http::BaseUrl;
use remit_login::IssuerMetadata;
use serde_json::{Value, json};

use crate::errors;

/// Returns a server's URL, which identifies it as an OAuth resource.
pub fn resource_url(base: &BaseUrl, server: Option<&str>) -> String {
    format!("{}{}", base.0, server_path(server))
}

fn server_path(server: Option<&str>) -> String {
    match server {
        Some(name) => format!("/mcp/{name}"),
        None => "/mcp".to_owned(),
    }
}

/// What the handlers of metadata share.
#[derive(Clone)]
pub struct Discovery {
    reader: Reader,
    issuers: IssuerMetadata,
}

impl Discovery {
    pub fn new(reader: Reader) -> Self {
        Self {
            reader,
            issuers: IssuerMetadata::default(),
        }
    }

    async fn resource_document(&self, base: &BaseUrl, server: Option<&str>) -> Result<Value> {
        if let Some(name) = server {
            action::check_name(name).map_err(|error| Error {
                code: Code::NotFound,
                ..error
            })?;
        }
        let resource = resource_url(base, server);
        let mut document = json!({"resource": resource, "bearer_methods_supported": ["header"]});
        // Clients take the first issuer of a list, and ask it for every scope.
        let Some(issuer) = self.reader.issuer_of(server).await? else {
            return Ok(document);
        };
        let copy_url = copy_url(base, &issuer.url);
        // A client can say best what is wrong with an issuer that Remit cannot reach.
        let has_copy = matches!(
            self.issuers.completed(&issuer.url, &copy_url).await,
            Ok(Some(_))
        );
        document["authorization_servers"] = json!([if has_copy { &copy_url } else { &issuer.url }]);
        // The standard says to leave out a list that is empty.
        if !issuer.scopes.is_empty() {
            document["scopes_supported"] = issuer.scopes_for(&resource).into();
        }
        Ok(document)
    }

    async fn issuer_document(&self, base: &BaseUrl, id: &str) -> Result<Value> {
        let not_found = || Error::new(Code::NotFound, "no issuer's metadata is served here");
        let issuers = self.reader.advertised_issuers().await?;
        let issuer = issuers
            .iter()
            .find(|issuer| copy_id(&issuer.url) == id)
            .ok_or_else(not_found)?;
        let completing = self
            .issuers
            .completed(&issuer.url, &copy_url(base, &issuer.url))
            .await;
        let completed = completing.map_err(|_| {
            Error::new(
                Code::Unavailable,
                "the issuer's metadata could not be fetched",
            )
        })?;
        completed.ok_or_else(not_found)
    }
}

/// Returns the identifier under which Remit serves a completed copy of an issuer's metadata.
fn copy_url(base: &BaseUrl, issuer: &str) -> String {
    format!("{}/issuers/{}", base.0, copy_id(issuer))
}

fn copy_id(issuer: &str) -> String {
    format!("{:.16}", text::digest(issuer))
}

/// Handles a request for a server's metadata. It needs no credential, so every valid name gets a
/// document. That reveals a server only if it has an `issuer` of its own.
pub async fn resource_metadata(
    State(discovery): State<Discovery>,
    Extension(base): Extension<BaseUrl>,
    server: Option<Path<String>>,
) -> Response {
    let server = server.as_ref().map(|Path(name)| name.as_str());
    public_document(discovery.resource_document(&base, server).await)
}

/// Handles a request for the completed copy of an issuer's metadata, as RFC 8414 locates it.
pub async fn issuer_metadata(
    State(discovery): State<Discovery>,
    Extension(base): Extension<BaseUrl>,
    Path(id): Path<String>,
) -> Response {
    public_document(discovery.issuer_document(&base, &id).await)
}

fn public_document(document: Result<Value>) -> Response {
    let mut response = match document {
        Ok(document) => remit_http::json_response(StatusCode::OK, &document),
        Err(error) => return remit_http::error_response(&error),
    };
    response
        .headers_mut()
        .insert(ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
    response
}

/// Returns the response to a request that could not be authenticated.
pub fn challenge(base: &BaseUrl, server: Option<&str>, error: &Error) -> Response {
    let mut response = errors::reply_without_id(remit_http::status_for(error.code), error);
    let challenge = format!(
        "Bearer resource_metadata=\"{}/.well-known/oauth-protected-resource{}\"",
        base.0,
        server_path(server)
    );
    // The name comes from the request's path, so only a valid one is copied into a header.
    let is_valid_name = server.is_none_or(|name| action::check_name(name).is_ok());
    if error.code == Code::Unauthenticated
        && is_valid_name
        && let Ok(challenge) = HeaderValue::from_str(&challenge)
    {
        response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
    }
    response
}
