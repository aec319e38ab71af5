//! Verifies one request to a webhook, and reads the provider's event out of it. Nothing of a body
//! is parsed until its signature has been checked.

use std::time::Duration;

use remit_authority::BodyFormula;
use remit_base::{Code, Error, Result, Time, json, limits};
use reqwest::header::{AUTHORIZATION, COOKIE, HeaderMap, PROXY_AUTHORIZATION};
use serde_json::{Map, Value};

use super::redaction::RedactedFields;
use super::signature::header_value;
use super::{Webhook, body};
use crate::{Connection, Redactor, Secrets, keep};

/// A shorter secret would be found in a body by chance, and redacting it would damage the event.
const SHORTEST_REDACTED_SECRET: usize = 12;
/// The end of the year 9999 in Unix seconds. A larger number is in some other unit.
const LAST_SECOND: u64 = 253_402_300_799;

/// A request to a webhook, exactly as it arrived.
#[derive(Clone, Copy)]
pub struct Delivery<'a> {
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
}

/// An event that a provider is proved to have sent.
pub struct ProviderEvent {
    /// The provider's id for the event.
    pub id: String,
    /// The name under which it is to be published. It is not checked yet.
    pub name: String,
    /// As much of the body as may be stored.
    pub body: Value,
    /// The later answer that it carries, if it carries one.
    pub object: Option<Value>,
    /// When the provider says that it happened.
    pub time: Option<Time>,
}

/// Makes the one error that every request gets which has not proved who sent it. So a stranger does
/// not learn which connections exist. The reason goes to the log alone.
pub fn unverified(connection: Option<&str>, reason: &str) -> Error {
    tracing::warn!(connection, reason, "a webhook was refused");
    let message = "the request has no valid signature for a webhook at this address";
    Error::new(Code::Unauthenticated, message)
        .hint("Check the connection's name, its `webhook` and its secret. Remit's log says more.")
}

impl Webhook {
    /// Verifies a request to the webhook of this connection, and returns its event.
    pub async fn open(
        &self,
        connection: &Connection,
        delivery: Delivery<'_>,
        secrets: &dyn Secrets,
        now: Time,
    ) -> Result<ProviderEvent> {
        let refuse = |reason| unverified(Some(&connection.name), reason);
        let Some(signature) = self.verify.signature(delivery.headers) else {
            return Err(refuse("its signature is missing or malformed"));
        };
        let name = self.secret_name()?;
        let secret = match secrets.get(name).await {
            Ok(Some(secret)) => secret,
            Ok(None) => return Err(not_ready(connection, name, "it is not set")),
            Err(error) => return Err(not_ready(connection, name, &error.message)),
        };
        let secret = secret.value_to_verify_with();
        let Some(key) = self.verify.key(secret) else {
            return Err(not_ready(connection, name, "it is not whsec_ and base64"));
        };
        if !signature.is_valid(&key, delivery.body) {
            return Err(refuse("its signature does not match the secret"));
        }
        if signature.time.is_some_and(|time| !is_recent(time, now)) {
            return Err(refuse("its signature is too old, or from the future"));
        }

        let mut redactor = Redactor::default();
        if secret.len() >= SHORTEST_REDACTED_SECRET {
            redactor.add(secret)?;
        }
        self.read(delivery, &redactor, &self.redacted_fields(connection))
    }

    fn read(
        &self,
        delivery: Delivery<'_>,
        redactor: &Redactor,
        redacted: &RedactedFields,
    ) -> Result<ProviderEvent> {
        let whole = body::parse(delivery.body);
        let headers = redactor.clean(visible_headers(delivery.headers), &[]);
        let id_header = self.verify.id_header();
        let signed = keep::select(headers.clone(), id_header.as_slice());

        // Neither the id nor the time is stored as text, so `keep` and `redact` need not hide them.
        // An id that had been redacted would also make every event a repeat of the first.
        let id = match (&self.id, id_header) {
            (Some(formula), _) => evaluate("id", formula, &whole, &signed)?,
            (None, Some(header)) => signed[header].clone(),
            (None, None) => whole["id"].clone(),
        };
        let time = match (&self.time, self.verify.time_field()) {
            (Some(formula), _) => formula.value(&whole, &signed).ok(),
            (None, field) => field.map(|field| whole[field].clone()),
        };

        let kept = if self.keep.is_empty() {
            whole
        } else {
            keep::select(whole, &self.keep)
        };
        let body = redactor.clean(kept, &redacted.at_once);
        let name = evaluate("event", &self.event, &body, &headers)?;
        let object = self
            .object
            .as_ref()
            .and_then(|formula| formula.value(&body, &signed).ok());
        Ok(ProviderEvent {
            id: label("id", id)?,
            name: label("event", name)?,
            object: object.filter(|object| !object.is_null()),
            time: time.as_ref().and_then(time_in),
            body: Redactor::default().clean(body, &redacted.after_reading),
        })
    }
}

/// Makes the error for a webhook that lacks its secret. It is an outage, so that the provider tries
/// again.
fn not_ready(connection: &Connection, secret: &str, reason: &str) -> Error {
    let connection = &connection.name;
    tracing::error!(connection, secret, reason, "a webhook's secret is unusable");
    Error::new(Code::Unavailable, "the webhook's secret cannot be used")
        .hint("Set it with `remit secret set`. Remit's log says more.")
}

fn is_recent(time: Time, now: Time) -> bool {
    (now - limits::SIGNATURE_AGE..=now + limits::SIGNATURE_AGE).contains(&time)
}

/// Returns the headers as expressions see them: in lower case, and with no credential among them.
fn visible_headers(headers: &HeaderMap) -> Value {
    let mut visible = Map::new();
    for name in headers.keys() {
        if ![AUTHORIZATION, PROXY_AUTHORIZATION, COOKIE].contains(name)
            && let Some(value) = header_value(headers, name.as_str())
        {
            visible.insert(name.to_string(), value.into());
        }
    }
    visible.into()
}

/// The error leaves out why a formula failed, since that could quote a field which `keep` hides.
fn evaluate(key: &str, formula: &BodyFormula, body: &Value, headers: &Value) -> Result<Value> {
    formula.value(body, headers).map_err(|_| {
        let error = Error::invalid_input(format!("the webhook's `{key}` could not be evaluated"));
        if body.is_string() {
            error.hint("The body is not JSON.")
        } else {
            error.hint("Check that the body has each field that it reads, and that `keep` has too.")
        }
    })
}

fn label(key: &str, value: Value) -> Result<String> {
    let text = match value {
        Value::String(text) => text,
        Value::Number(number) => number.to_string(),
        _ => String::new(),
    };
    if !(1..=limits::LABEL_BYTES).contains(&text.len()) {
        return Err(Error::invalid_input(format!(
            "the webhook's `{key}` must be a number, or a string of 1 to {} bytes",
            limits::LABEL_BYTES
        )));
    }
    Ok(text)
}

/// Reads a time in Unix seconds or RFC 3339. An event with any other is still an event.
fn time_in(value: &Value) -> Option<Time> {
    let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
    if json::decimal(&text).is_none() {
        return text.parse().ok();
    }
    let since_epoch = Duration::try_from_secs_f64(text.parse().ok()?).ok()?;
    (since_epoch.as_secs() <= LAST_SECOND).then(|| Time::UNIX_EPOCH + since_epoch)
}
