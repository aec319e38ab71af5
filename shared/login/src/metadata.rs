//! What issuers say of themselves, and what MCP clients are told of them.

use std::time::Duration;

use moka::sync::Cache;
use remit_identity::discovery;
use serde_json::{Value, json};

/// How long a discovery document is cached. Anyone can ask where to log in, so that must not always
/// cost the issuer a request.
const DOCUMENT_AGE: Duration = Duration::from_secs(10 * 60);
/// How long a failure to fetch one is remembered, for the same reason.
const FAILURE_AGE: Duration = Duration::from_secs(5);
const PKCE_METHODS: &str = "code_challenge_methods_supported";

/// The issuers' discovery documents, by the issuer's URL.
#[derive(Clone)]
pub struct IssuerMetadata {
    documents: Cache<String, Value>,
    failures: Cache<String, String>,
}

impl Default for IssuerMetadata {
    fn default() -> Self {
        Self {
            documents: Cache::builder().time_to_live(DOCUMENT_AGE).build(),
            failures: Cache::builder().time_to_live(FAILURE_AGE).build(),
        }
    }
}

impl IssuerMetadata {
    /// Returns a configured issuer's discovery document, or says why there is none.
    pub(crate) async fn document(&self, issuer: &str) -> Result<Value, String> {
        if let Some(document) = self.documents.get(issuer) {
            return Ok(document);
        }
        if let Some(cause) = self.failures.get(issuer) {
            return Err(cause);
        }
        let fetched = discovery::discover(&discovery::client(issuer)?, issuer).await;
        match &fetched {
            Ok(document) => self.documents.insert(issuer.to_owned(), document.clone()),
            Err(cause) => self.failures.insert(issuer.to_owned(), cause.clone()),
        }
        fetched
    }

    /// Returns a completed copy of a configured issuer's metadata, which is to be served under the
    /// identifier `own_url`. Returns `None` if clients can do with the issuer's own.
    ///
    /// An MCP client must refuse an issuer that does not list its PKCE methods, and Cognito and
    /// Entra ID support S256 without listing it. The copy names the issuer's own endpoints, so no
    /// code or token passes through Remit.
    pub async fn completed(&self, issuer: &str, own_url: &str) -> Result<Option<Value>, String> {
        let mut document = self.document(issuer).await?;
        // An issuer that names itself in its responses would contradict the copy's identifier.
        let names_itself = document["authorization_response_iss_parameter_supported"] == true;
        let has_code_flow = discovery::endpoint(&document, "authorization_endpoint").is_ok();
        if !document[PKCE_METHODS].is_null() || names_itself || !has_code_flow {
            return Ok(None);
        }
        document[PKCE_METHODS] = json!(["S256"]);
        document["issuer"] = own_url.into();
        Ok(Some(document))
    }
}
