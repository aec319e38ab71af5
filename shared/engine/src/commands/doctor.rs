//! The checks of a deployment that only its own functions can make, for `remit doctor`.

use std::collections::BTreeMap;

use futures::future::{join_all, try_join_all};
use remit_authority::{Access, Operation, resource};
use remit_base::Result;
use remit_base::text::quote;
use remit_connections::{Connection, SecretUse};
use remit_definitions::action::Action;
use remit_identity::KeyRing;
use remit_repository::{State, WorkerProbe};
use serde_json::json;

use crate::{Caller, Engine};

/// A secret or an issuer, with what is wrong with it.
pub struct Diagnosis {
    /// The secret's name, or the issuer's URL.
    pub name: String,
    pub fault: Option<String>,
    /// What to do about the fault.
    pub remedy: Option<String>,
}

impl Engine {
    async fn require_doctor(&self, caller: &Caller) -> Result<()> {
        let access = Access::new(Operation::Select, resource::DEPLOYMENT, json!({}));
        self.reader.viewer(caller).await?.require(&access)
    }

    /// Sends probes to the workers, through the queue and through the sweep.
    pub async fn probe_workers(&self, caller: &Caller) -> Result<()> {
        self.require_doctor(caller).await?;
        self.intake.jobs.send_probes(self.now()).await
    }

    /// Returns the probes that have not reached a worker yet.
    pub async fn waiting_probes(&self, caller: &Caller) -> Result<Vec<WorkerProbe>> {
        self.require_doctor(caller).await?;
        self.intake.jobs.waiting_probes().await
    }

    /// Checks that each secret which a definition refers to is set, for the place that it goes to.
    pub async fn diagnose_secrets(&self, caller: &Caller) -> Result<Vec<Diagnosis>> {
        self.require_doctor(caller).await?;
        let uses = self.secret_uses().await?;
        try_join_all(uses.iter().map(|(it, user)| self.diagnose_secret(it, user))).await
    }

    /// Returns each use of a secret, with the first definition that has it.
    pub(super) async fn secret_uses(&self) -> Result<BTreeMap<SecretUse, String>> {
        let storage = self.storage();
        let (connections, actions, issuers) = futures::try_join!(
            storage.registry.all_to_check::<Connection>(),
            storage.registry.all_to_check::<Action>(),
            storage.authenticator.advertised_issuers()
        )?;
        let mut uses = BTreeMap::new();
        let mut add = |kind: &str, name: &str, own: Vec<SecretUse>| {
            for used in own {
                let user = || format!("the {kind} {}", quote(name));
                uses.entry(used).or_insert_with(user);
            }
        };
        for connection in connections.iter().filter(|it| it.state == State::Active) {
            let own = connection.definition.secret_uses();
            add("connection", connection.name(), own);
        }
        for action in actions.iter().filter(|it| it.state == State::Active) {
            if let Some(model) = action.definition.as_agent().map(|agent| &agent.model) {
                let key = model.api_key.as_deref().unwrap_or_default();
                add(
                    "agent",
                    action.name(),
                    SecretUse::in_text(key, Some(&model.url)),
                );
            }
        }
        for issuer in &issuers {
            let secret = issuer.console_secret.as_deref().unwrap_or_default();
            add("issuer", &issuer.url, SecretUse::in_text(secret, None));
        }
        Ok(uses)
    }

    async fn diagnose_secret(&self, used: &SecretUse, user: &str) -> Result<Diagnosis> {
        let SecretUse { name, url } = used;
        let quoted = quote(name);
        let fault = match self.connections.secrets.get(name).await {
            Ok(None) => Some(format!(
                "{user} needs the secret {quoted}, which is not set"
            )),
            Ok(Some(secret)) => secret.refused_url(used).map(|url| {
                format!("{user} sends the secret {quoted} to {url}, which it was not set for")
            }),
            Err(error) if error.is_outage() => return Err(error),
            Err(error) => Some(error.message),
        };
        let place = url.as_ref().map(|url| format!(" --for {url}"));
        let remedy = format!(
            "Run `remit secret set {name}{}`.",
            place.unwrap_or_default()
        );
        Ok(Diagnosis {
            name: name.clone(),
            remedy: fault.is_some().then_some(remedy),
            fault,
        })
    }

    /// Checks that each issuer's signing keys can be fetched from here.
    pub async fn diagnose_issuers(&self, caller: &Caller) -> Result<Vec<Diagnosis>> {
        self.require_doctor(caller).await?;
        let issuers = self.storage().authenticator.advertised_issuers().await?;
        Ok(join_all(issuers.into_iter().map(|it| diagnose_issuer(it.url))).await)
    }
}

async fn diagnose_issuer(url: String) -> Diagnosis {
    let fetched = KeyRing::check_issuer(&url).await;
    let fault = fetched
        .err()
        .map(|cause| format!("the keys of the issuer {url} could not be fetched: {cause}"));
    let remedy = "Check that its `url` is exactly the `issuer` of its OpenID configuration. In a \
                  VPC, the functions need a route to it.";
    Diagnosis {
        name: url,
        remedy: fault.is_some().then(|| remedy.to_owned()),
        fault,
    }
}
