//! A credential: who is asking, and which interfaces they may use.

use remit_base::{Time, keyword_enum, limits, text};
use remit_definitions::action;
use serde::{Deserialize, Serialize};
use serde_json::Value;

keyword_enum! {
    /// The interfaces that a credential may use.
    pub enum Scope {
        /// A full credential, which works everywhere. The others are agent credentials.
        Api = "api",
        /// May call tools through MCP servers.
        Invoke = "invoke",
        /// May search memory and read preferences on the context server.
        Read = "read",
        /// May do what `Read` may, and make proposals.
        Propose = "propose",
        /// May do what `Read` may, and poll for signals.
        Subscribe = "subscribe",
    }
}

/// A verified token, as the record keeps it. It holds no policies, since those are read again for
/// each use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Credential {
    /// Who is asking: a client's principal, or `<issuer>#<sub>` for a JWT.
    pub subject: String,
    /// What the issuer calls the person. It is for display, and proves nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The token's claims, which assertions see as `context.auth.claims`.
    pub claims: Value,
    pub scope: Scope,
    pub expires: Option<Time>,
    pub source: Source,
}

/// Where a credential came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    /// A Remit token, by id.
    Token(String),
    /// A JWT, by the issuer's URL.
    Issuer(String),
    /// No token at all: work that an action's own trigger or schedule began.
    Action(String),
}

impl Credential {
    /// Returns the credential under which an action runs when nobody has called it.
    pub fn for_action(name: &str) -> Self {
        let subject = action::principal(name);
        let source = Source::Action(name.to_owned());
        Self {
            subject,
            name: None,
            claims: serde_json::json!({}),
            scope: Scope::Api,
            expires: None,
            source,
        }
    }

    /// Returns the name that a Remit token was given for the agent that holds it.
    pub fn agent(&self) -> Option<&str> {
        match self.source {
            Source::Token(_) => self.claims["agent"].as_str(),
            Source::Issuer(_) | Source::Action(_) => None,
        }
    }

    /// Returns what the issuer calls the person, or the name of the action whose credential it is.
    pub fn display_name(&self) -> Option<String> {
        match &self.source {
            Source::Action(name) => Some(name.clone()),
            Source::Token(_) | Source::Issuer(_) => self.name.clone(),
        }
    }

    /// Returns the email address that the issuer gives for the person. Like a name, it proves nothing.
    pub fn email(&self) -> Option<String> {
        let email = self.claims["email"].as_str()?;
        Some(text::truncate(email, limits::LABEL_BYTES))
    }

    /// Returns the time at which the credential expired, if it has.
    pub fn expired_at(&self, now: Time) -> Option<Time> {
        self.expires.filter(|expires| *expires <= now)
    }
}
