//! A definition of any kind, as it is written in a file. An apply and a backtest both take these.

use remit_base::text::quote;
use remit_base::{Error, Result};
use remit_connections::Connection;
use remit_definitions::Client;
use remit_definitions::action::Action;
use remit_identity::Issuer;
use remit_ledger::Account;
use remit_repository::Versioned;
use remit_store::Key;
use serde_json::Value;

use crate::ApplyOutcome;

/// A definition of any kind that can be applied.
#[derive(Clone, Debug)]
pub enum Definition {
    Account(Account),
    Issuer(Issuer),
    Action(Action),
    Client(Client),
    Connection(Connection),
}

/// Evaluates `$body` with `$each` bound to the definition, whatever its kind.
macro_rules! with_definition {
    ($definition:expr, $each:ident => $body:expr) => {
        match $definition {
            Definition::Account($each) => $body,
            Definition::Issuer($each) => $body,
            Definition::Action($each) => $body,
            Definition::Client($each) => $body,
            Definition::Connection($each) => $body,
        }
    };
}
pub(crate) use with_definition;

impl Definition {
    /// Reads an object with a `kind`, as `to_json` writes it.
    pub fn from_json(written: Value) -> Result<Self> {
        let mut rest = written.clone();
        let kind = rest
            .as_object_mut()
            .and_then(|fields| fields.shift_remove("kind"));
        let definition = match kind.as_ref().and_then(Value::as_str) {
            Some("Account") => serde_json::from_value(rest).map(Self::Account),
            Some("Issuer") => serde_json::from_value(rest).map(Self::Issuer),
            Some("Connection") => serde_json::from_value(rest).map(Self::Connection),
            Some("Client") => serde_json::from_value(rest).map(Self::Client),
            _ => serde_json::from_value(written).map(Self::Action),
        };
        definition.map_err(Error::invalid_definition)
    }

    /// Writes the definition as an object with a `kind`.
    pub fn to_json(&self) -> Value {
        let mut written = with_definition!(self, definition => serde_json::json!(definition));
        written["kind"] = self.kind().into();
        written
    }

    /// Returns the definition's `kind`, as a file spells it.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Account(_) => "Account",
            Self::Issuer(_) => "Issuer",
            Self::Action(action) => action.kind().as_str(),
            Self::Client(_) => "Client",
            Self::Connection(_) => "Connection",
        }
    }

    /// Returns the definition's name, which is unique within its kind.
    pub fn name(&self) -> &str {
        with_definition!(self, definition => definition.name())
    }

    /// Returns the key of the definition's latest version. Two definitions with the same key define
    /// the same thing.
    pub fn head(&self) -> Key {
        fn head<T: Versioned>(definition: &T) -> Key {
            T::head(definition.name())
        }
        with_definition!(self, definition => head(definition))
    }

    /// Checks what can be checked from the definition alone.
    pub fn check(&self) -> Result<()> {
        with_definition!(self, definition => definition.check())
            .map_err(|error| self.add_context(error))
    }

    /// Returns the definition's place among the final versions of an apply, lowest first.
    /// A layer may lose its old guards only once the connections are as its new guards expect. A
    /// person's new client comes before whatever could let them in under their issuer's shared one.
    pub fn write_order(&self, change: ApplyOutcome) -> u8 {
        let is_new = change == ApplyOutcome::Created;
        match self {
            Self::Account(_) | Self::Connection(_) => 0,
            Self::Client(client) if is_new && client.principal.contains('#') => 1,
            Self::Issuer(_) => 2,
            Self::Action(_) | Self::Client(_) => 3,
        }
    }

    /// Adds the definition's kind and name to an error about it.
    pub(crate) fn add_context(&self, error: Error) -> Error {
        error.within(format_args!("{} {}", self.kind(), quote(self.name())))
    }
}
