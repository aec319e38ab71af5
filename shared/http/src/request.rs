//! Reading a request's body, and its bearer token.

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use remit_base::{Code, Error, Result, Time, limits};
use remit_identity::redact;
use remit_journal::Trace;

use crate::Deadline;

/// A body that is over the limit is still read this far, so that its sender receives the refusal
/// instead of a reset connection.
const DRAIN_BYTES: usize = 16 * limits::PAYLOAD_BYTES;

/// A request with a bearer token that has not been verified yet.
///
/// Its methods remove tokens from the text that they return, so that a token which was pasted into
/// a header or the body never reaches the record.
pub struct BearerRequest {
    /// The method, URI and headers as they arrived, with nothing removed.
    pub parts: Parts,
    /// The token from the `Authorization` header.
    pub bearer: String,
    body: Body,
}

impl BearerRequest {
    /// Takes a request apart. This fails if the request has no bearer token.
    pub fn new(request: Request) -> Result<Self> {
        let (parts, body) = request.into_parts();
        let Some(bearer) = bearer_token(&parts.headers) else {
            let error = Error::new(Code::Unauthenticated, "the request has no bearer token");
            return Err(error.hint("Send `Authorization: Bearer <token>`."));
        };
        Ok(Self {
            bearer: bearer.to_owned(),
            parts,
            body,
        })
    }

    /// Returns some text from the request with every token removed from it.
    pub fn clean(&self, text: &str) -> String {
        redact(text, &self.bearer)
    }

    /// Returns the value of a header, with every token removed from it.
    pub fn header(&self, name: &str) -> Option<String> {
        let value = self.parts.headers.get(name)?;
        Some(self.clean(&String::from_utf8_lossy(value.as_bytes())))
    }

    /// Returns the time after which the request's host can deliver no answer, if it has said.
    pub fn deadline(&self) -> Option<Time> {
        Deadline::of(&self.parts.extensions)
    }

    /// Returns the trace in the `traceparent` header, if it is valid.
    pub fn trace(&self) -> Option<Trace> {
        Trace::read(&self.header("traceparent")?)
    }

    /// Reads the body as text, with every token removed from it. A second call finds it empty.
    pub async fn body(&mut self) -> Result<String> {
        let bytes = read_body(std::mem::take(&mut self.body)).await?;
        let text = str::from_utf8(&bytes).map_err(|cause| {
            Error::new(
                Code::MalformedJson,
                format!("the request body is not UTF-8: {cause}"),
            )
        })?;
        Ok(self.clean(text))
    }
}

/// Reads a body exactly as it was sent, and refuses one that is over the limit.
pub async fn read_body(body: Body) -> Result<Bytes> {
    match to_bytes(body, DRAIN_BYTES).await {
        Ok(bytes) if bytes.len() <= limits::PAYLOAD_BYTES => Ok(bytes),
        _ => Err(limits::too_large("the request body", limits::PAYLOAD_BYTES)),
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let authorization = headers.get(AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = authorization.split_once(' ')?;
    let token = token.trim();
    if !scheme.eq_ignore_ascii_case("bearer") || token.is_empty() {
        return None;
    }
    Some(token)
}
