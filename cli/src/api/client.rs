//! Finding the server and the token, sending one operation, and reading its response.

use std::path::Path;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::header::AUTHORIZATION;
use axum::http::{self, Request};
use graphql_client::GraphQLQuery;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use remit_base::{Code, Error, Result, limits, text};
use remit_engine::Engine;
use remit_outbound::{client_for, is_protected};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use url::Url;

use super::parts::OmittedPayload;
use crate::local::{DEFAULT_PORT, TOKEN_FILE, URL_FILE};

/// The warning for a mutation that has run, and whose result could not be fetched in parts.
const ALREADY_DONE: &str = "The request was carried out, and only its large result could not be fetched. Do not repeat it.";

/// A client of one server's GraphQL API, acting with one token.
pub struct Api {
    url: String,
    token: String,
    transport: Transport,
}

/// The way by which requests reach the server.
enum Transport {
    Http(reqwest::Client),
    /// The server's routes are called in this process, with no socket.
    InProcess(Router),
}

/// An error that may be about one item of a list in the request.
pub struct IndexedError {
    /// The position of that item, if the server gave one.
    pub index: Option<usize>,
    pub error: Error,
}

impl From<Error> for IndexedError {
    fn from(error: Error) -> Self {
        Self { index: None, error }
    }
}

/// A GraphQL response. Its `data` is parsed later, because it is incomplete if there are errors.
#[derive(Deserialize)]
struct Response {
    data: Option<Box<RawValue>>,
    #[serde(default)]
    errors: Vec<ResponseError>,
}

#[derive(Deserialize)]
struct ResponseError {
    message: String,
    #[serde(default)]
    path: Vec<Value>,
    #[serde(default)]
    extensions: ErrorExtensions,
}

#[derive(Default, Deserialize)]
struct ErrorExtensions {
    code: Option<String>,
    hint: Option<String>,
    index: Option<usize>,
    payload: Option<OmittedPayload>,
}

impl From<ResponseError> for IndexedError {
    fn from(reported: ResponseError) -> Self {
        let ErrorExtensions {
            code, hint, index, ..
        } = reported.extensions;
        let known_code = code.and_then(|code| code.parse().ok());
        let mut error = Error::new(known_code.unwrap_or(Code::Internal), reported.message);
        error.hint = hint;
        Self { index, error }
    }
}

impl Api {
    /// Creates a client, unless `url` would carry the token over the network unencrypted.
    pub fn new(url: &str, token: &str) -> Result<Self> {
        if !is_protected(url) {
            let message = format!("{} is not a URL to send a token to", text::quote(url));
            return Err(Error::invalid_input(message).hint("Use https, or http on loopback."));
        }
        let http = client_for(url)
            .timeout(2 * limits::CALL_TIME)
            .build()
            .map_err(Error::internal)?;
        Ok(Self {
            url: url.trim_end_matches('/').to_owned(),
            token: token.to_owned(),
            transport: Transport::Http(http),
        })
    }

    /// Creates a client of an engine in this process.
    pub fn in_process(engine: &Engine, token: &str) -> Self {
        Self {
            url: String::new(),
            token: token.to_owned(),
            transport: Transport::InProcess(remit_http::router(remit_api::routes(engine))),
        }
    }

    /// Creates a client from `REMIT_URL` and `REMIT_TOKEN`. For either one that is not set, it
    /// uses what `remit dev` wrote to the data folder.
    pub fn from_environment(data_folder: &Path) -> Result<Self> {
        let url = read_variable("REMIT_URL")
            .or_else(|| read_trimmed(&data_folder.join(URL_FILE)))
            .unwrap_or_else(|| format!("http://127.0.0.1:{DEFAULT_PORT}"));
        if let Some(token) = read_variable("REMIT_TOKEN") {
            return Self::new(&url, &token);
        }
        // `REMIT_TOKEN=$UNSET remit approve` must not act as the administrator.
        if std::env::var_os("REMIT_TOKEN").is_some() {
            let error = Error::new(Code::Unauthenticated, "REMIT_TOKEN is set, and is empty");
            return Err(error.hint("Give it a token, or unset it to act as the local admin."));
        }
        // The local admin token must not leave this machine. `new` takes http only on loopback.
        let is_local = Url::parse(&url).is_ok_and(|url| url.scheme() == "http");
        let token_file = data_folder.join(TOKEN_FILE);
        if is_local && let Some(token) = read_trimmed(&token_file) {
            return Self::new(&url, &token);
        }
        let message = format!("there is no token for {url}");
        Err(Error::new(Code::Unauthenticated, message).hint(format!(
            "Set REMIT_TOKEN, or go to the folder where `remit dev` runs. It writes {}.",
            token_file.display()
        )))
    }

    /// Returns the server's base URL, with no slash at its end.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Sends the operation `Q`, and returns the response's data or its first error. A value that is
    /// too large for the reply is fetched in parts.
    pub async fn send<Q: GraphQLQuery>(&self, variables: Q::Variables) -> Result<Q::ResponseData> {
        self.send_up_to::<Q>(variables, usize::MAX).await
    }

    /// Works like [`Self::send`], but fails with `too_large` if more than `bytes` are left to fetch.
    pub(super) async fn send_up_to<Q: GraphQLQuery>(
        &self,
        variables: Q::Variables,
        bytes: usize,
    ) -> Result<Q::ResponseData> {
        let request = Q::build_query(variables);
        let is_mutation = request.query.starts_with("mutation");
        let mut response = self.exchange(&request).await?;
        let payloads = response
            .errors
            .iter()
            .map(|error| error.extensions.payload.as_ref());
        let omitted_bytes: Option<usize> = payloads.map(|payload| Some(payload?.bytes)).sum();
        if let Some(data) = &response.data
            && omitted_bytes.is_some_and(|omitted| omitted <= bytes)
            && !response.errors.is_empty()
        {
            let mut data = serde_json::from_str(data.get()).map_err(Error::internal)?;
            for error in std::mem::take(&mut response.errors) {
                let payload = required(error.extensions.payload)?;
                match self.fill_in(&mut data, &error.path, &payload).await {
                    Err(cause) if is_mutation => return Err(cause.with_warning(ALREADY_DONE)),
                    filled => filled?,
                }
            }
            response.data = Some(to_raw_value(&data).map_err(Error::internal)?);
        }
        self.data_of(response).map_err(|indexed| indexed.error)
    }

    /// Works like [`Self::send`] for one reply, but an error also says which item of the request it is about.
    pub async fn send_indexed<Q: GraphQLQuery>(
        &self,
        variables: Q::Variables,
    ) -> Result<Q::ResponseData, IndexedError> {
        self.data_of(self.exchange(&Q::build_query(variables)).await?)
    }

    async fn exchange(&self, body: &impl Serialize) -> Result<Response> {
        let http_response = self.post(body).await?;
        let status = http_response.status();
        let response = http_response.json::<Response>().await.ok();
        let graphql =
            response.filter(|response| response.data.is_some() || !response.errors.is_empty());
        graphql.ok_or_else(|| {
            let url = &self.url;
            outcome_unknown(format!(
                "{url}/graphql answered {status}, with no GraphQL reply"
            ))
        })
    }

    fn data_of<T: DeserializeOwned>(&self, response: Response) -> Result<T, IndexedError> {
        if let Some(error) = response.errors.into_iter().next() {
            return Err(error.into());
        }
        serde_json::from_str(required(response.data)?.get()).map_err(|cause| {
            let url = &self.url;
            let message = format!("{url}/graphql gave a reply that this program cannot read");
            outcome_unknown(message).detail(cause).into()
        })
    }

    async fn post(&self, body: &impl Serialize) -> Result<reqwest::Response> {
        let url = &self.url;
        let http = match &self.transport {
            Transport::Http(http) => http,
            Transport::InProcess(router) => return self.call(router, body).await,
        };
        let request = http
            .post(format!("{url}/graphql"))
            .bearer_auth(&self.token)
            .json(body);
        request.send().await.map_err(|cause| {
            if cause.is_connect() || cause.is_builder() {
                Error::new(Code::Unavailable, format!("could not connect to {url}"))
                    .hint("Start `remit dev`, or set REMIT_URL and REMIT_TOKEN.")
            } else {
                outcome_unknown(format!("{url} did not answer"))
            }
        })
    }

    async fn call(&self, router: &Router, body: &impl Serialize) -> Result<reqwest::Response> {
        let body = serde_json::to_string(body).map_err(Error::internal)?;
        let request = Request::post("/graphql")
            .header(AUTHORIZATION, format!("Bearer {}", self.token))
            .body(Body::from(body))
            .map_err(Error::internal)?;
        let Ok(response) = TowerToHyperService::new(router.clone()).call(request).await;
        let (head, body) = response.into_parts();
        let body = to_bytes(body, usize::MAX).await.map_err(Error::internal)?;
        Ok(http::Response::from_parts(head, body).into())
    }
}

/// Unwraps a field that the server leaves null only when it also reports an error, such as the
/// result of a mutation.
pub fn required<T>(field: Option<T>) -> Result<T> {
    field.ok_or_else(|| Error::internal("the server's reply has neither a result nor an error"))
}

/// Builds the error for a request that may have reached the server and taken effect.
fn outcome_unknown(message: String) -> Error {
    Error::new(Code::OutcomeUnknown, message)
        .hint("If this was a write, check whether it happened before you repeat it.")
}

/// Reads an environment variable. One that is blank counts as not set.
fn read_variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn read_trimmed(path: &Path) -> Option<String> {
    let text = std::fs::read_to_string(path).ok()?;
    Some(text.trim().to_owned())
}
