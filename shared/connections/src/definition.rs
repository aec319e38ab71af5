//! A connection: an upstream's address, its credentials, and the operations that may be sent to it.
//! `document` holds the form in which it is written and stored.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use remit_authority::{self as authority, Access, Budget, Policy, resource};
use remit_base::text::quote;
use remit_base::{Error, Result, keyword_enum, limits};
use remit_definitions::action::check_name;
use remit_outbound::check_url;
use remit_repository::Versioned;
use reqwest::header::AUTHORIZATION;
use serde_json::json;

use crate::amount::CurrencyExponents;
use crate::http::{HttpOperation, check_connection_header};
use crate::oauth::OAuth;
use crate::operation::{McpOperation, Operation};
use crate::secrets;
use crate::webhook::Webhook;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

keyword_enum! {
    /// The protocol that a connection speaks, as its `type` key names it.
    pub enum Kind {
        Http = "HTTP",
        Mcp = "MCP",
    }
}

/// A connection to an HTTP API or an MCP server.
#[derive(Clone, Debug, PartialEq)]
pub struct Connection {
    pub name: String,
    /// The base URL of an HTTP API, or the endpoint of an MCP server.
    pub url: String,
    pub description: Option<String>,
    /// The headers that go with every request. A value may refer to secrets.
    pub(crate) headers: BTreeMap<String, String>,
    /// The credentials for HTTP Basic, as `user:password` or a key alone, with references to secrets.
    pub(crate) basic_auth: Option<String>,
    pub(crate) oauth: Option<OAuth>,
    /// The timeout as it was written, such as `10s`.
    pub(crate) timeout: Option<String>,
    pub(crate) currency_exponents: CurrencyExponents,
    /// The policies and budgets that hold on every route to the connection.
    pub policies: Arc<[Policy]>,
    pub budgets: Arc<[Budget]>,
    pub webhook: Option<Webhook>,
    /// The operations, whose variant is the connection's protocol.
    pub operations: Operations,
}

/// A connection's operations, which all speak one protocol.
#[derive(Clone, Debug, PartialEq)]
pub enum Operations {
    /// The endpoints of an HTTP API.
    Http {
        by_name: BTreeMap<String, HttpOperation>,
        /// The header in which the API takes a write's idempotency key, if it has one.
        idempotency_header: Option<String>,
    },
    /// The tools of an MCP server.
    Mcp {
        by_name: BTreeMap<String, McpOperation>,
    },
}

impl Operations {
    /// Returns the settings of the named operation that do not depend on its protocol.
    pub fn get(&self, name: &str) -> Option<&Operation> {
        match self {
            Self::Http { by_name, .. } => by_name.get(name).map(|http| &http.common),
            Self::Mcp { by_name } => by_name.get(name).map(|mcp| &mcp.common),
        }
    }

    /// Returns the keys of the input that the named operation puts in its path and its headers.
    pub fn placeholders(&self, name: &str) -> Result<Vec<&str>> {
        match self {
            Self::Http { by_name, .. } if let Some(http) = by_name.get(name) => http.placeholders(),
            _ => Ok(Vec::new()),
        }
    }

    /// Returns the settings of each operation, in the order of their names.
    pub(crate) fn values(&self) -> impl Iterator<Item = &Operation> {
        self.names()
            .into_iter()
            .filter_map(move |name| self.get(name))
    }

    /// Returns whether the named operation is one that changes nothing upstream.
    pub(crate) fn is_read(&self, name: &str) -> bool {
        let operation = match self {
            Self::Http { by_name, .. } => by_name.get(name).map(HttpOperation::policy_operation),
            Self::Mcp { by_name } => by_name.get(name).map(McpOperation::policy_operation),
        };
        operation == Some(authority::Operation::Select)
    }

    /// Returns the name of each operation.
    pub fn names(&self) -> Vec<&str> {
        match self {
            Self::Http { by_name, .. } => by_name.keys().map(String::as_str).collect(),
            Self::Mcp { by_name } => by_name.keys().map(String::as_str).collect(),
        }
    }

    fn check(&self, connection: &Connection) -> Result<()> {
        match self {
            Self::Http { by_name, .. } => check_each(by_name, |http| http.check(connection)),
            Self::Mcp { by_name } => check_each(by_name, McpOperation::check),
        }
    }
}

fn check_each<T>(operations: &BTreeMap<String, T>, check: impl Fn(&T) -> Result<()>) -> Result<()> {
    for (name, operation) in operations {
        check_name(name)
            .and_then(|()| check(operation))
            .map_err(|error| error.within(format_args!("operation {}", quote(name))))?;
    }
    Ok(())
}

impl Connection {
    /// Returns the protocol that the connection speaks.
    pub fn kind(&self) -> Kind {
        match self.operations {
            Operations::Http { .. } => Kind::Http,
            Operations::Mcp { .. } => Kind::Mcp,
        }
    }

    /// Returns the header that carries the idempotency key of every write.
    pub(crate) fn idempotency_header(&self) -> Option<&str> {
        match &self.operations {
            Operations::Http {
                idempotency_header, ..
            } => idempotency_header.as_deref(),
            Operations::Mcp { .. } => None,
        }
    }

    /// Returns whether the connection sends this header, unless an operation says otherwise.
    pub(crate) fn sends_header(&self, name: &str) -> bool {
        let has_credentials = self.oauth.is_some() || self.basic_auth.is_some();
        let mut names = self.headers.keys();
        (has_credentials && AUTHORIZATION == name)
            || names.any(|own| own.eq_ignore_ascii_case(name))
    }

    /// Returns how long the upstream has to answer one request.
    pub fn timeout(&self) -> Result<Duration> {
        remit_outbound::timeout(
            self.timeout.as_deref(),
            DEFAULT_TIMEOUT,
            limits::UPSTREAM_TIME,
        )
    }

    /// Checks everything that can be checked from the definition alone.
    pub fn check(&self) -> Result<()> {
        check_name(&self.name)?;
        check_url("url", &self.url)?;
        self.timeout()?;
        self.currency_exponents.check()?;
        self.check_credentials()?;
        for (name, value) in &self.headers {
            check_connection_header(name, value)?;
        }
        if let Some(name) = self.idempotency_header() {
            check_connection_header(name, "")?;
        }
        self.check_rules()?;
        if let Some(webhook) = &self.webhook {
            webhook
                .check(self)
                .map_err(|error| error.within("`webhook`"))?;
        }
        self.operations.check(self)?;
        self.check_lookups()
    }

    fn check_credentials(&self) -> Result<()> {
        if let Some(oauth) = &self.oauth {
            oauth.check()?;
        }
        let Some(basic_auth) = &self.basic_auth else {
            return Ok(());
        };
        let mut names = self.headers.keys();
        if self.oauth.is_some() || names.any(|name| AUTHORIZATION == name.as_str()) {
            return Err(Error::invalid_definition(
                "`basicAuth` sets the `Authorization` header, and so does `oauth` or `headers`",
            ));
        }
        secrets::check_refers("basicAuth", basic_auth)
    }
}

impl Versioned for Connection {
    const KIND: &'static str = "connection";

    fn name(&self) -> &str {
        &self.name
    }

    fn access(operation: authority::Operation, name: &str, _: Option<&Self>) -> Access {
        Access::new(operation, resource::CONNECTION, json!({"name": name}))
    }
}
