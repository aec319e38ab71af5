//! Says which secrets a connection needs, so that one which is not set is found before a request
//! fails for it, and where a key seems to be written out in a secret's place.

use serde_json::{Value, json};

use crate::Connection;
use crate::secrets::names_in;

/// A header whose name has one of these words is likely to carry a credential.
const CREDENTIAL_WORDS: [&str; 6] = [
    "authorization",
    "key",
    "apikey",
    "token",
    "secret",
    "password",
];

/// One secret that a definition refers to.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct SecretUse {
    pub name: String,
    /// The URL that it is sent to, if it is sent and that is known.
    pub url: Option<String>,
}

impl SecretUse {
    /// Returns a use of each secret that a text refers to.
    pub fn in_text(template: &str, url: Option<&str>) -> Vec<Self> {
        let names = names_in(template).unwrap_or_default().into_iter();
        let uses = names.map(|name| Self {
            name: name.to_owned(),
            url: url.map(str::to_owned),
        });
        uses.collect()
    }

    /// Returns a use of each secret that the texts within a value refer to.
    fn in_value(value: &Value, url: Option<&str>) -> Vec<Self> {
        match value {
            Value::String(template) => Self::in_text(template, url),
            Value::Object(fields) => {
                let values = fields.values();
                values.flat_map(|it| Self::in_value(it, url)).collect()
            }
            _ => Vec::new(),
        }
    }
}

impl Connection {
    /// Returns each use of a secret in the connection and its operations.
    pub fn secret_uses(&self) -> Vec<SecretUse> {
        let written = json!(self);
        let operations = written["operations"].as_object().into_iter().flatten();
        let mut uses = Vec::new();
        for sender in operations.map(|(_, it)| it).chain([&written]) {
            for key in ["headers", "basicAuth", "path"] {
                uses.extend(SecretUse::in_value(&sender[key], Some(&self.url)));
            }
        }
        let oauth = &written["oauth"];
        let token_url = oauth["tokenUrl"].as_str();
        uses.extend(SecretUse::in_value(&oauth["clientSecret"], token_url));
        uses.extend(SecretUse::in_value(&written["webhook"]["secret"], None));
        uses
    }

    /// Returns the connection's own headers that seem to carry a credential, and refer to no secret.
    pub fn headers_with_plain_credentials(&self) -> Vec<&str> {
        let is_credential = |name: &str| {
            let name = name.to_lowercase();
            name.split(['-', '_'])
                .any(|word| CREDENTIAL_WORDS.contains(&word))
        };
        let headers = self.headers.iter();
        let plain = headers.filter(|(_, value)| SecretUse::in_text(value, None).is_empty());
        plain
            .map(|(name, _)| name.as_str())
            .filter(|name| is_credential(name))
            .collect()
    }
}
