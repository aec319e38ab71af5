//! Secrets, which a definition refers to as `${secret:name}`, and the trait of their store.

use std::collections::BTreeSet;

use futures::future::BoxFuture;
use remit_base::{Error, Result, limits};
use remit_definitions::action::check_name;
use remit_outbound::is_protected;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::SecretUse;
use crate::definition::Connection;

/// A secret value, bound to at most one origin. It has no `Debug`, so that it cannot be logged by
/// accident.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Secret {
    /// The only origin that the value may be sent to. With none, it is sent nowhere, and serves only
    /// to verify webhooks.
    pub origin: Option<String>,
    value: String,
    /// For an OAuth client's secret, the origins that its access tokens may be sent to, besides
    /// `origin`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub token_origins: BTreeSet<String>,
}

impl Secret {
    /// Binds a value to the origin of a URL, which must be https or on loopback, or to none.
    pub fn new(origin: Option<&str>, value: String) -> Result<Self> {
        limits::check_size("the secret", value.len(), limits::BEARER_BYTES)?;
        if value.trim().is_empty() || value.contains(char::is_control) {
            return Err(Error::invalid_input(
                "the secret is empty, or has a line break or another control character",
            ));
        }
        let normalize = |url| {
            let origin = origin_of(url).filter(|_| is_protected(url));
            origin.ok_or_else(|| {
                Error::invalid_input("the origin must be https, or http on loopback")
            })
        };
        Ok(Self {
            origin: origin.map(normalize).transpose()?,
            value,
            token_origins: BTreeSet::new(),
        })
    }

    /// Lets the OAuth tokens that this secret buys go to those of the connections that use it.
    ///
    /// A new value for the same origin keeps the origins of the `replaced` one instead. Otherwise
    /// a routine rotation would endorse whatever the connections had been changed to.
    pub fn bind_tokens<'a>(
        &mut self,
        name: &str,
        connections: impl IntoIterator<Item = &'a Connection>,
        replaced: Option<Self>,
    ) {
        if let Some(replaced) = replaced
            && replaced.origin == self.origin
            && !replaced.token_origins.is_empty()
        {
            self.token_origins = replaced.token_origins;
            return;
        }
        for connection in connections {
            if let Some(oauth) = &connection.oauth
                && oauth.uses_secret(name, self)
            {
                self.token_origins.extend(origin_of(&connection.url));
            }
        }
    }

    /// Returns whether the OAuth tokens that this secret buys were bound to this URL's origin.
    pub(crate) fn lets_tokens_go_to(&self, url: &str) -> bool {
        origin_of(url).is_some_and(|origin| self.token_origins.contains(&origin))
    }

    /// Returns the URL that a use sends the secret to, if it may not go there.
    pub fn refused_url<'a>(&self, used: &'a SecretUse) -> Option<&'a str> {
        let url = used.url.as_deref()?;
        self.value_for(url).is_none().then_some(url)
    }

    /// Returns the value, provided that it may be sent to this URL.
    pub(crate) fn value_for(&self, url: &str) -> Option<&str> {
        (origin_of(url)? == *self.origin.as_ref()?).then_some(&self.value)
    }

    /// Returns the value for checking a webhook's signature. Its origin does not matter for that,
    /// since nothing is sent.
    pub(crate) fn value_to_verify_with(&self) -> &str {
        &self.value
    }
}

pub(crate) fn origin_of(url: &str) -> Option<String> {
    Some(Url::parse(url).ok()?.origin().ascii_serialization())
}

/// A store of secrets by name.
pub trait Secrets: Send + Sync {
    /// Returns the secret, or `None` if it has never been set.
    fn get<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Secret>>>;

    /// Creates the secret, or replaces it.
    fn set<'a>(&'a self, name: &'a str, secret: Secret) -> BoxFuture<'a, Result<()>>;
}

/// Returns the names of the secrets that a text refers to. Any other use of `${` is an error.
pub(crate) fn names_in(template: &str) -> Result<Vec<&str>> {
    let mut names = Vec::new();
    for reference in template.split("${").skip(1) {
        let (name, _) = reference
            .strip_prefix("secret:")
            .and_then(|rest| rest.split_once('}'))
            .ok_or_else(|| {
                Error::invalid_definition("`${` must begin a reference such as ${secret:name}")
            })?;
        names.push(name);
    }
    for name in &names {
        check_name(name)?;
    }
    Ok(names)
}

/// Refuses a credential that is written out. `key` names the setting that holds it.
pub(crate) fn check_refers(key: &str, template: &str) -> Result<()> {
    if names_in(template)?.is_empty() {
        return Err(Error::invalid_definition(format!(
            "`{key}` must be a reference such as ${{secret:name}}, since definitions are kept for \
             good"
        )));
    }
    Ok(())
}
