//! Whoever a page is about: a client, or a person who may have no client of their own.

use std::sync::Arc;

use remit_authority::Operation;
use remit_base::Result;
use remit_definitions::{Client, action};
use remit_engine::{KnownPerson, Viewer, unless_denied};
use remit_repository::{State, Version, Versioned};

/// A principal, with the client whose policies hold for it.
pub struct Profile {
    /// The principal, with a name and an email address if it is a person's and those are known.
    pub identity: KnownPerson,
    /// The latest version of the principal's own client.
    pub own: Option<Arc<Version<Client>>>,
    /// The client of a person's issuer, if they have none of their own.
    pub shared: Option<Arc<Version<Client>>>,
}

impl Profile {
    /// Finds a client, or a person at an issuer that has one.
    pub async fn find(viewer: &Viewer, principal: &str) -> Result<Self> {
        let own = viewer.client(principal, None).await?;
        let mut shared = None;
        if own.is_none() {
            let (issuer, _) = principal
                .split_once('#')
                .ok_or_else(|| Client::not_found(principal))?;
            shared = unless_denied(viewer.client(issuer, None).await)?;
        }
        let mut identity = viewer.identify(vec![principal.to_owned()]).await?.pop();
        // Someone who has made no request may still have made decisions.
        if identity
            .as_ref()
            .is_some_and(|it| it.name.is_none() && it.subject.contains('#'))
        {
            let mut people = viewer.people().await?.into_iter();
            identity = people
                .find(|person| person.subject == principal)
                .or(identity);
        }
        Ok(Self {
            identity: identity.unwrap_or_default(),
            own,
            shared,
        })
    }

    /// Returns the principal.
    pub fn principal(&self) -> &str {
        &self.identity.subject
    }

    /// Returns the person's name, or else the principal.
    pub fn label(&self) -> &str {
        self.identity
            .name
            .as_ref()
            .unwrap_or(&self.identity.subject)
    }

    /// Returns whether the principal itself is revoked.
    pub fn is_revoked(&self) -> bool {
        self.own.as_ref().is_some_and(|client| client.is_deleted())
    }

    /// Returns whether the user may revoke it, or reinstate it if it is revoked.
    pub fn may_be_changed_by(&self, viewer: &Viewer) -> bool {
        let principal = self.principal();
        let operation = if self.is_revoked() {
            Operation::Update
        } else {
            Operation::Delete
        };
        action::id_in_principal(principal).is_none()
            && viewer.is_allowed(&Client::access(operation, principal, None))
    }
}

/// Names a client's state. A client is never deleted, only revoked.
pub fn state_name(state: State) -> &'static str {
    match state {
        State::Deleted => "REVOKED",
        other => other.as_str(),
    }
}
