//! OAuth's authorization code flow with PKCE, by which the console gets a person's access token,
//! and the metadata by which MCP clients do the same.

mod metadata;

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::prelude::*;
pub use metadata::IssuerMetadata;
use remit_base::{Code, Error, Result, text};
use remit_connections::{Redactor, Secrets};
use remit_identity::{Authenticator, Credential, Issuer, Source, discovery, jwt, rejected};
use reqwest::header::CONTENT_TYPE;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use url::{Url, form_urlencoded};

/// The state that the browser keeps while the person is at the issuer.
#[derive(Serialize, Deserialize)]
pub struct Login {
    /// The issuer's URL.
    pub issuer: String,
    /// The random value that the issuer must send back, which ties its reply to this browser.
    pub state: String,
    /// The PKCE code verifier.
    verifier: String,
}

/// Begins and finishes logins at the configured issuers.
#[derive(Clone)]
pub struct Logins {
    authenticator: Authenticator,
    secrets: Arc<dyn Secrets>,
    metadata: IssuerMetadata,
}

impl Logins {
    /// Creates the flow. The authenticator finds issuers and checks the tokens that they grant.
    pub fn new(authenticator: Authenticator, secrets: Arc<dyn Secrets>) -> Self {
        Self {
            authenticator,
            secrets,
            metadata: IssuerMetadata::default(),
        }
    }

    /// Starts a login. Returns the URL to send the browser to, and the state that the browser must
    /// keep until it comes back to `callback`.
    pub async fn begin(&self, issuer: &str, callback: &str) -> Result<(Url, Login)> {
        let (issuer, client_id) = self.console_client(issuer).await?;
        let endpoint = self.endpoint(&issuer.url, "authorization_endpoint").await?;
        let login = Login {
            issuer: issuer.url.clone(),
            state: random_text(),
            verifier: random_text(),
        };
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&login.verifier));
        let mut url = Url::parse(&endpoint).map_err(Error::internal)?;
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &client_id),
            ("redirect_uri", callback),
            ("scope", &scopes_to_request(&issuer)),
            ("state", &login.state),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
        ]);
        // Without an audience, some issuers grant an access token that is not a JWT. The others
        // ignore the parameter.
        if let Some(audience) = &issuer.audience {
            url.query_pairs_mut().append_pair("audience", audience);
        }
        Ok((url, login))
    }

    /// Exchanges the authorization code for the person's credential. The access token is checked
    /// as it would be at the API, so policies see the same claims in both places.
    pub async fn finish(&self, login: &Login, code: &str, callback: &str) -> Result<Credential> {
        let grant = self.request_tokens(login, code, callback).await?;
        let access_token = grant["access_token"].as_str().unwrap_or_default();
        let mut credential = self.authenticator.authenticate(access_token, None).await?;
        if !matches!(&credential.source, Source::Issuer(url) if *url == login.issuer) {
            return Err(rejected("the token is not from the issuer that was asked"));
        }
        // Many issuers put the person's name only in the ID token. Its signature is not checked,
        // because it came straight from the issuer and the name grants nothing.
        if !credential.claims["name"].is_string()
            && let Some(claims) = grant["id_token"].as_str().and_then(jwt::unverified_claims)
        {
            credential.name = jwt::display_name(&claims).or(credential.name);
        }
        Ok(credential)
    }

    async fn request_tokens(&self, login: &Login, code: &str, callback: &str) -> Result<Value> {
        let (issuer, client_id) = self.console_client(&login.issuer).await?;
        let endpoint = self.endpoint(&issuer.url, "token_endpoint").await?;
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("client_id", &client_id),
            ("redirect_uri", callback),
            ("code_verifier", &login.verifier),
        ];
        let mut request = discovery::client(&issuer.url)
            .map_err(Error::internal)?
            .post(&endpoint);
        let mut redactor = Redactor::default();
        let secret;
        if let Some(reference) = &issuer.console_secret {
            let filling =
                redactor.fill_secrets(reference, &endpoint, &*self.secrets, str::to_owned);
            secret = filling
                .await
                .map_err(|error| unusable_secret(error, &endpoint))?;
            if self.takes_basic_auth(&issuer.url).await? {
                request = request.basic_auth(form_encode(&client_id), Some(form_encode(&secret)));
                form.retain(|(name, _)| *name != "client_id");
            } else {
                form.push(("client_secret", &secret));
            }
        }
        let body = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(form)
            .finish();
        let request = request
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(body);
        let granted = discovery::fetch_json(request).await;
        granted.map_err(|cause| {
            rejected(format!(
                "the issuer gave no token: {}",
                redactor.redact_text(&cause)
            ))
        })
    }

    /// HTTP Basic is what OAuth prescribes, unless an issuer lists its methods without that.
    async fn takes_basic_auth(&self, issuer: &str) -> Result<bool> {
        let document = self
            .metadata
            .document(issuer)
            .await
            .map_err(|cause| unusable(issuer, &cause))?;
        let methods = document["token_endpoint_auth_methods_supported"].as_array();
        Ok(methods.is_none_or(|methods| methods.contains(&"client_secret_basic".into())))
    }

    /// Returns a configured issuer, and the id of its OAuth client for the console.
    async fn console_client(&self, url: &str) -> Result<(Issuer, String)> {
        if let Some(issuer) = self.authenticator.issuer_for_login(url).await?
            && let Some(client_id) = issuer.console_client.clone()
        {
            return Ok((issuer, client_id));
        }
        Err(rejected(format!(
            "{} is not an issuer with a `consoleClient`",
            text::quote(url)
        )))
    }

    /// Returns the URL of an endpoint that the issuer's discovery document names.
    async fn endpoint(&self, issuer: &str, name: &str) -> Result<String> {
        let document = self.metadata.document(issuer).await;
        let url =
            document.and_then(|document| discovery::endpoint(&document, name).map(str::to_owned));
        url.map_err(|cause| unusable(issuer, &cause))
    }
}

fn unusable(issuer: &str, cause: &str) -> Error {
    Error::new(
        Code::Unavailable,
        format!("the issuer {} cannot be used: {cause}", text::quote(issuer)),
    )
}

fn unusable_secret(error: Error, endpoint: &str) -> Error {
    let origin = Url::parse(endpoint).map(|url| url.origin().ascii_serialization());
    let hint = format!(
        "Set it with `remit secret set NAME --for {}`.",
        origin.unwrap_or_default()
    );
    error.within("`consoleSecret`").hint(hint)
}

fn form_encode(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

fn random_text() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>())
}

/// Returns the standard OpenID scopes and the issuer's own, each once, separated by spaces.
fn scopes_to_request(issuer: &Issuer) -> String {
    let mut scopes = BTreeSet::from(["openid", "profile", "email"]);
    scopes.extend(issuer.scopes_for_console());
    Vec::from_iter(scopes).join(" ")
}
