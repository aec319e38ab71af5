//! Setting a secret. No command or query returns the value of one.

use remit_authority::{Access, Operation, resource};
use remit_base::Result;
use remit_connections::{Connection, Secret, SecretUse};
use remit_definitions::action::check_name;
use serde_json::json;

use crate::{Caller, Engine};

/// What may be told of a secret that has been set.
pub struct SecretSet {
    /// Its origin, as it was stored.
    pub origin: Option<String>,
    /// Whether an active definition refers to it, unless that could not be found out.
    pub is_used: Option<bool>,
    /// Whether one sends it to another origin, unless that could not be found out.
    pub is_needed_elsewhere: Option<bool>,
}

impl Engine {
    /// Stores a secret that may be sent only to `origin`. With no origin it is sent nowhere. This
    /// takes the right to update connections.
    pub async fn set_secret(
        &self,
        caller: &Caller,
        name: &str,
        origin: Option<&str>,
        value: String,
    ) -> Result<SecretSet> {
        let viewer = self.reader.viewer(caller).await?;
        let access = Access::new(
            Operation::Update,
            resource::CONNECTION,
            json!({"secret": name}),
        );
        viewer.require(&access)?;
        check_name(name)?;
        let mut secret = Secret::new(origin, value)?;
        self.bind_tokens(name, &mut secret).await?;
        let origin = secret.origin.clone();
        let token_origins = secret.token_origins.clone();
        self.connections.secrets.set(name, secret.clone()).await?;
        tracing::info!(
            secret = name,
            origin,
            ?token_origins,
            by = caller.credential.subject,
            "a secret was set"
        );
        // A definition that cannot be read must not keep a leaked key from being replaced.
        let uses = self.secret_uses().await.ok();
        let uses = uses.map(|all| Vec::from_iter(all.into_keys().filter(|it| it.name == name)));
        let is_refused = |used: &SecretUse| secret.refused_url(used).is_some();
        Ok(SecretSet {
            origin,
            is_used: uses.as_ref().map(|uses| !uses.is_empty()),
            is_needed_elsewhere: uses.map(|uses| uses.iter().any(is_refused)),
        })
    }

    /// Settles where OAuth tokens that are bought with the secret may be sent.
    async fn bind_tokens(&self, name: &str, secret: &mut Secret) -> Result<()> {
        let replaced = match self.connections.secrets.get(name).await {
            Ok(replaced) => replaced,
            Err(error) if error.is_outage() => return Err(error),
            // Setting a damaged secret is the way to repair it.
            Err(_) => None,
        };
        let connections = self.storage().registry.all_to_check::<Connection>().await?;
        let live = connections
            .iter()
            .filter(|version| !version.is_deleted())
            .map(|version| &version.definition);
        secret.bind_tokens(name, live, replaced);
        Ok(())
    }
}
