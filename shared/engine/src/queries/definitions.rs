//! Reading definitions and their versions.

use std::sync::Arc;

use remit_authority::{Access, Operation, resource};
use remit_base::{Result, limits};
use remit_definitions::Client;
use remit_definitions::action::{self, Action};
use remit_repository::{Page, PageRequest, State, Version, Versioned};
use serde_json::json;
use uuid::Uuid;

use super::viewer::Viewer;

impl Viewer {
    /// Finds a definition, at the given version or else the latest.
    pub async fn find<T: Versioned>(
        &self,
        name: &str,
        version: Option<u64>,
    ) -> Result<Option<Arc<Version<T>>>> {
        self.open(self.reader.storage.registry.find(name, version).await?)
    }

    /// Lists the latest versions of one kind of definition, without those that the caller may not
    /// read.
    pub async fn page<T: Versioned>(&self, request: &PageRequest) -> Result<Page<Arc<Version<T>>>> {
        // Each action is a resource of its own, so no one refusal covers the list.
        if T::KIND != Action::KIND {
            let access = T::access(Operation::Select, "", None);
            self.require_any(Operation::Select, &access.resource)?;
        }
        self.reader
            .storage
            .registry
            .page(&self.chain, request)
            .await
    }

    /// Returns every definition of one kind that the caller may read and that is not deleted.
    pub async fn live<T: Versioned>(&self) -> Result<Vec<Arc<Version<T>>>> {
        let mut all = self.all::<T>().await?;
        all.retain(|version| !version.is_deleted());
        Ok(all)
    }

    /// Returns every definition of one kind that the caller may read, deleted ones too.
    pub async fn all<T: Versioned>(&self) -> Result<Vec<Arc<Version<T>>>> {
        let mut all = Vec::new();
        let mut request = PageRequest::new(limits::PAGE_NODES, None)?;
        loop {
            let page = self.page::<T>(&request).await?;
            all.extend(page.nodes.into_iter().map(|(_, version)| version));
            if !page.has_next {
                return Ok(all);
            }
            request.after = page.end;
        }
    }

    /// Lists the versions of a definition, newest first.
    pub async fn history<T: Versioned>(
        &self,
        name: &str,
        request: &PageRequest,
    ) -> Result<Page<Arc<Version<T>>>> {
        let latest = self
            .find::<T>(name, None)
            .await?
            .ok_or_else(|| T::not_found(name))?;
        let numbers = request.of_versions(latest.number)?;
        let versions = numbers
            .load(|number| self.find::<T>(name, Some(number)))
            .await?;
        Ok(versions.filter_map(|version| version))
    }

    /// Whether an action is active, and the caller could be allowed to invoke it with some input.
    pub async fn could_run(&self, name: &str) -> Result<bool> {
        if !self.could_allow(&action::invocation(name, None)) {
            return Ok(false);
        }
        let latest = self
            .reader
            .storage
            .registry
            .definition_to_use::<Action>(name)
            .await?;
        Ok(latest.is_some_and(|latest| latest.state == State::Active))
    }

    /// Returns the name of the action that has this id.
    pub async fn action_name(&self, id: Uuid) -> Result<Option<String>> {
        self.reader.storage.actions.name_of(id).await
    }

    /// Finds a client. For an action's principal, that is the action's own client, with the rights
    /// that its list of tools adds.
    pub async fn client(
        &self,
        principal: &str,
        version: Option<u64>,
    ) -> Result<Option<Arc<Version<Client>>>> {
        let Some(id) = action::id_in_principal(principal) else {
            return self.find(principal, version).await;
        };
        self.require(&Client::access(Operation::Select, principal, None))?;
        let Some(name) = self.action_name(id).await? else {
            return Ok(None);
        };
        let action = self.find::<Action>(&name, version).await?;
        Ok(action.map(|action| Arc::new(Action::client(&action))))
    }

    /// Finds the client whose policies apply to a subject: their own, or else their issuer's.
    pub async fn client_of(&self, subject: &str) -> Result<Option<Arc<Version<Client>>>> {
        if let Some(own) = self.client(subject, None).await? {
            return Ok(Some(own));
        }
        match subject.split_once('#') {
            Some((issuer, _)) => self.find(issuer, None).await,
            None => Ok(None),
        }
    }

    /// Lists the versions of a client, or of an action's own client, newest first.
    pub async fn client_history(
        &self,
        principal: &str,
        request: &PageRequest,
    ) -> Result<Page<Arc<Version<Client>>>> {
        let Some(id) = action::id_in_principal(principal) else {
            return self.history(principal, request).await;
        };
        let name = self
            .action_name(id)
            .await?
            .ok_or_else(|| Client::not_found(principal))?;
        let versions = self.history::<Action>(&name, request).await?;
        Ok(versions.map(|action| Arc::new(Action::client(&action))))
    }

    /// Refuses to set or change the endpoint of an agent's model unless the caller may update
    /// connections, since the endpoint receives prompts and a key.
    pub(crate) fn check_model(&self, action: &Action, current: Option<&Action>) -> Result<()> {
        let Some(model) = action.as_agent().map(|agent| &agent.model) else {
            return Ok(());
        };
        if current
            .and_then(Action::as_agent)
            .is_some_and(|current| current.model.has_same_endpoint(model))
        {
            return Ok(());
        }
        let access = Access::new(
            Operation::Update,
            resource::CONNECTION,
            json!({"agent": action.name(), "url": model.url}),
        );
        self.require(&access)
            .map_err(|error| error.hint("That is what it takes to set where a model runs."))
    }
}
