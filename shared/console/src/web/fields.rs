//! The named values that a request carries in its query string, its form or its path.

use std::collections::BTreeMap;
use std::str::FromStr;

use axum::body::{Body, to_bytes};
use axum::extract::RawPathParams;
use axum::http::request::Parts;
use chrono::NaiveDateTime;
use remit_base::{Error, Result, Time, limits, text};
use remit_identity::redact;

/// The query field that holds a list's cursor.
pub const CURSOR_FIELD: &str = "after";

/// The fields of a query string or a form. A field that was left blank counts as absent.
pub struct Fields {
    values: BTreeMap<String, String>,
    source: FieldSource,
}

enum FieldSource {
    Query,
    Form,
}

impl Fields {
    /// Reads the query string of a safe request, such as a `GET`, or the form of any other.
    pub async fn read(parts: &Parts, body: Body) -> Result<Self> {
        if parts.method.is_safe() {
            let query = parts.uri.query().unwrap_or_default();
            return Ok(Self::decode(query.as_bytes(), FieldSource::Query));
        }
        let form = to_bytes(body, limits::PAYLOAD_BYTES)
            .await
            .map_err(|_| limits::too_large("the form", limits::PAYLOAD_BYTES))?;
        Ok(Self::decode(&form, FieldSource::Form))
    }

    /// Reads a query string that one page has passed on to another.
    pub fn from_query(query: &str) -> Self {
        Self::decode(query.as_bytes(), FieldSource::Query)
    }

    fn decode(encoded: &[u8], source: FieldSource) -> Self {
        let values = form_urlencoded::parse(encoded)
            .filter(|(_, value)| !value.trim().is_empty())
            .map(|(name, value)| (name.into_owned(), value.replace("\r\n", "\n")))
            .collect();
        Self { values, source }
    }

    /// Adds the route's path parameters, which replace any fields of the same names.
    pub fn add_path_params(&mut self, params: &RawPathParams) {
        for (name, value) in params {
            self.values.insert(name.to_owned(), value.to_owned());
        }
    }

    /// Masks `secret` in every value, so that it is neither stored nor shown.
    pub fn redact(&mut self, secret: &str) {
        for value in self.values.values_mut() {
            *value = redact(value, secret);
        }
    }

    /// Returns a field's trimmed value, if it has one.
    pub fn optional(&self, name: &str) -> Option<String> {
        self.values.get(name).map(|value| value.trim().to_owned())
    }

    /// Returns the name and the value of each field.
    pub fn iter(&self) -> impl Iterator<Item = (&String, &String)> {
        self.values.iter()
    }

    /// Reports whether a field has a value.
    pub fn contains(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    /// Returns a field's trimmed value, or the empty string.
    pub fn text(&self, name: &str) -> &str {
        self.untrimmed(name).trim()
    }

    /// Returns a field's value with any whitespace at its ends, or the empty string.
    pub fn untrimmed(&self, name: &str) -> &str {
        self.values.get(name).map_or("", String::as_str)
    }

    /// Returns what the user submitted in a form's field, to refill a form that was refused.
    ///
    /// A query string never fills a form. Otherwise the author of a link could choose what the
    /// person who follows it submits.
    pub fn submitted(&self, name: &str) -> &str {
        match self.source {
            FieldSource::Form => self.text(name),
            FieldSource::Query => "",
        }
    }

    /// Parses a field that may be absent.
    pub fn parse_optional<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let Some(value) = self.optional(name) else {
            return Ok(None);
        };
        let parsed = value.parse().map_err(|_| {
            Error::invalid_input(format!("{} is not a valid {name}", text::quote(&value)))
        })?;
        Ok(Some(parsed))
    }

    /// Parses a field that must be present.
    pub fn parse_required<T: FromStr>(&self, name: &str) -> Result<T> {
        self.parse_optional(name)?
            .ok_or_else(|| Error::invalid_input(format!("the {name} is missing")))
    }

    /// Parses the value of a `datetime-local` input, with or without seconds, as a time in UTC.
    pub fn parse_time(&self, name: &str) -> Result<Option<Time>> {
        let Some(value) = self.optional(name) else {
            return Ok(None);
        };
        let time = NaiveDateTime::parse_from_str(&value, "%Y-%m-%dT%H:%M")
            .or_else(|_| value.parse())
            .map_err(|_| {
                Error::invalid_input(format!("{} is not a time", text::quote(&value)))
                    .hint("Write it like 2030-01-31T09:00.")
            })?;
        Ok(Some(time.and_utc()))
    }

    /// Encodes the fields as a query string, with the field `name` set to `value`.
    pub fn to_query_with(&self, name: &str, value: &str) -> String {
        self.encode_with(name, value, |_| true)
    }

    /// Does what [`Self::to_query_with`] does, for the start of a list. An empty `value` leaves the
    /// field out.
    pub fn to_first_page_with(&self, name: &str, value: &str) -> String {
        self.encode_with(name, value, |other| other != CURSOR_FIELD)
    }

    /// Encodes the fields as a query string for the start of the same list.
    pub fn to_first_page(&self) -> String {
        self.to_query_with(CURSOR_FIELD, "")
    }

    fn encode_with(&self, name: &str, value: &str, keeps: impl Fn(&str) -> bool) -> String {
        let others = self.values.iter();
        let others = others.filter(|(other, _)| *other != name && keeps(other));
        form_urlencoded::Serializer::new(String::new())
            .extend_pairs(others)
            .extend_pairs([(name, value)].into_iter().filter(|_| !value.is_empty()))
            .finish()
    }
}
