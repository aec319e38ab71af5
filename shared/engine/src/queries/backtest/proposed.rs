//! The definitions as they would be after an apply: the proposed ones, laid over the live ones.

use std::collections::HashMap;
use std::sync::Arc;

use remit_authority::{Budget, Layer, Verdict, resource};
use remit_base::Result;
use remit_connections::Connection;
use remit_definitions::Client;
use remit_definitions::action::Action;
use remit_identity::{Authority, Credential, Source};
use remit_repository::{State, Version, Versioned};
use remit_store::Key;

use super::recorded::RecordedStep;
use crate::definition::Definition;
use crate::queries::viewer::Viewer;

/// The definitions of every kind that can affect a decision.
pub(super) struct ProposedDefinitions<'a> {
    clients: Overlay<'a, Client>,
    pub actions: Overlay<'a, Action>,
    pub connections: Overlay<'a, Connection>,
}

impl<'a> ProposedDefinitions<'a> {
    /// Checks the definitions, and lays them over those that the viewer can read.
    pub fn new(viewer: &'a Viewer, definitions: Vec<Definition>) -> Result<Self> {
        let mut proposed = Self {
            clients: Overlay::new(viewer),
            actions: Overlay::new(viewer),
            connections: Overlay::new(viewer),
        };
        for definition in definitions {
            definition.check()?;
            match definition {
                Definition::Client(client) => proposed.clients.propose(client),
                Definition::Action(action) => proposed.actions.propose(action),
                Definition::Connection(connection) => proposed.connections.propose(connection),
                Definition::Account(_) | Definition::Issuer(_) => {}
            }
        }
        Ok(proposed)
    }

    /// Builds the authority that the step's invocation would have loaded.
    pub async fn authority(&mut self, recorded: &RecordedStep<'_>) -> Result<Authority> {
        let header = recorded.execution.header();
        let step = recorded.step;
        let caller_layer = self.layer_of(&header.credential).await?;
        let mut authority = Authority::of(&header.credential, header.origin, caller_layer, step.at);
        for name in &recorded.stack {
            if let Some(action) = self.actions.get(name).await? {
                authority.add_action(action);
            }
        }
        if let Some(adopter) = recorded.execution.adopter() {
            let layer = self.layer_of(adopter).await?;
            // An adopter's layer applies only to the steps after they took the work on, and the
            // recorded decisions of those steps name it.
            let mut later_layers = recorded.principal_verdicts().skip(1);
            if later_layers.any(|verdict| verdict.layer == layer.name) {
                authority.add_adopter(&Authority::of(adopter, header.origin, layer, step.at));
            }
        }
        Ok(authority)
    }

    /// Returns the connection that the step would go through, if it is a request to one.
    pub async fn connection_of(
        &mut self,
        recorded: &RecordedStep<'_>,
    ) -> Result<Option<Arc<Version<Connection>>>> {
        match resource::operation_in(&recorded.step.resource) {
            Some((name, _)) => self.connections.get(name).await,
            None => Ok(None),
        }
    }

    /// Whether the step's connection would have other budgets than it had then.
    async fn has_new_connection_budgets(&mut self, recorded: &RecordedStep<'_>) -> Result<bool> {
        let Some(proposed) = self.connection_of(recorded).await? else {
            return Ok(false);
        };
        // A connection that had no rules left no verdict.
        let Some(verdict) = recorded.connection_verdicts().next() else {
            return Ok(!proposed.definition.budgets.is_empty());
        };
        self.connections
            .budgets_differ(proposed.name(), verdict.version, |connection| {
                &connection.budgets
            })
            .await
    }

    /// Whether any layer that decided the step would have other budgets than it had then.
    pub async fn has_new_budgets(&mut self, recorded: &RecordedStep<'_>) -> Result<bool> {
        if self.has_new_connection_budgets(recorded).await? {
            return Ok(true);
        }

        // A client and an action can share a name, so their layers are told apart by position. The
        // actions' layers follow the caller's, if there is a caller.
        let has_caller = recorded.execution.header().has_caller();
        let first_action = if has_caller { 1 } else { 0 };
        let action_positions = first_action..first_action + recorded.stack.len();

        // A layer has a verdict for each of its policies that asked for approval.
        let mut verdicts: Vec<_> = recorded.principal_verdicts().collect();
        verdicts.dedup_by(|next, previous| {
            let are_flags = [next.verdict, previous.verdict] == [Verdict::NeedsApproval; 2];
            are_flags && next.layer == previous.layer
        });
        for (position, verdict) in verdicts.into_iter().enumerate() {
            let has_changed = if action_positions.contains(&position) {
                self.actions
                    .budgets_differ(&verdict.layer, verdict.version, Action::budgets)
                    .await?
            } else {
                self.clients
                    .budgets_differ(&verdict.layer, verdict.version, |client| &client.budgets)
                    .await?
            };
            if has_changed {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns the layer that would govern a credential.
    async fn layer_of(&mut self, credential: &Credential) -> Result<Layer> {
        if let Source::Action(name) = &credential.source {
            let action = self.actions.get(name).await?;
            let action = action.ok_or_else(|| Action::not_found(name))?;
            return Ok(Action::layer(&action));
        }
        let subject = &credential.subject;
        let mut client = self.clients.get(subject).await?;
        if client.is_none()
            && let Source::Issuer(url) = &credential.source
        {
            client = self.clients.get(url).await?;
        }
        Ok(Authority::client_layer(subject, client.as_deref()))
    }
}

/// The proposed definitions of one kind, with a cache of the live ones that have been read.
pub(super) struct Overlay<'a, T> {
    viewer: &'a Viewer,
    /// The definitions by the key of their head. `None` records that there is no such definition.
    versions: HashMap<Key, Option<Arc<Version<T>>>>,
}

impl<'a, T: Versioned> Overlay<'a, T> {
    fn new(viewer: &'a Viewer) -> Self {
        Self {
            viewer,
            versions: HashMap::new(),
        }
    }

    fn propose(&mut self, definition: T) {
        let head = T::head(definition.name());
        let version = Version::after(None, definition, State::Active, "", self.viewer.now());
        self.versions.insert(head, Some(Arc::new(version)));
    }

    /// Returns the proposed definition of a name, or else the live one. Applying files neither
    /// revokes nor disables anything, so a backtest ignores state and treats each one as active.
    pub async fn get(&mut self, name: &str) -> Result<Option<Arc<Version<T>>>> {
        let head = T::head(name);
        if let Some(known) = self.versions.get(&head) {
            return Ok(known.clone());
        }
        let live = self.viewer.find::<T>(name, None).await?;
        let active = live.map(|live| {
            Arc::new(Version {
                state: State::Active,
                ..Version::clone(&live)
            })
        });
        self.versions.insert(head, active.clone());
        Ok(active)
    }

    /// Whether a definition's budgets differ from those of one of its stored versions. The answer
    /// is no for a definition that has been neither proposed nor read.
    async fn budgets_differ(
        &self,
        name: &str,
        version: u64,
        budgets: fn(&T) -> &[Budget],
    ) -> Result<bool> {
        let Some(Some(proposed)) = self.versions.get(&T::head(name)) else {
            return Ok(false);
        };
        let Some(stored) = self.viewer.find::<T>(name, Some(version)).await? else {
            return Ok(true);
        };
        // A stored budget also says where its counters are, which no file does.
        let old = budgets(&stored.definition);
        let new = budgets(&proposed.definition);
        let is_kept = |budget: &Budget| new.iter().any(|other| other.is_same_rule_as(budget));
        Ok(old.len() != new.len() || !old.iter().all(is_kept))
    }
}
