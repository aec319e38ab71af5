//! The stored actions, connections and clients, read so that rules can be checked against them.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use remit_authority::Operation;
use remit_authority::guard::{Catalog, Visibility};
use remit_base::Result;
use remit_connections::Connection;
use remit_definitions::Client;
use remit_definitions::action::Action;
use remit_repository::{Fence, Version, Versioned};
use remit_store::Key;
use serde_json::Value;

use super::outline::{ActionOutline, Outline};
use super::{Author, Definable};

static PROGRAM_INPUT: LazyLock<Value> = LazyLock::new(|| Action::program_tool().schema());

/// Outlines, by the key of their definition's head.
pub(super) type Outlines<'a> = HashMap<Key, &'a Outline>;

/// Every definition that holds rules or that a rule can name, including the deleted ones.
pub(super) struct Survey {
    pub actions: Vec<Arc<Version<Action>>>,
    pub clients: Vec<Arc<Version<Client>>>,
    pub connections: Vec<Arc<Version<Connection>>>,
    live: Vec<Outline>,
    deleted: Vec<Outline>,
    /// The definitions that the author may not read.
    hidden: HashSet<Key>,
}

impl Author {
    /// Reads the definitions, and the fence that shows whether they still stand at a commit.
    pub(super) async fn survey(&self) -> Result<(Survey, Fence)> {
        let registry = &self.storage().registry;
        let fence = registry.fence().await?;
        let (actions, clients, connections) = futures::try_join!(
            registry.all_to_check::<Action>(),
            registry.all_to_check::<Client>(),
            registry.all_to_check::<Connection>(),
        )?;
        let mut survey = Survey {
            actions: actions.clone(),
            clients: clients.clone(),
            connections: connections.clone(),
            live: Vec::new(),
            deleted: Vec::new(),
            hidden: HashSet::new(),
        };
        survey.add(&actions, self);
        survey.add(&clients, self);
        survey.add(&connections, self);
        Ok((survey, fence))
    }
}

impl Survey {
    fn add<T: Definable>(&mut self, versions: &[Arc<Version<T>>], author: &Author) {
        for version in versions {
            let outlines = if version.is_deleted() {
                &mut self.deleted
            } else {
                &mut self.live
            };
            outlines.extend(version.definition.outline());
            let name = version.name();
            if author.require_access::<T>(Operation::Select, name).is_err() {
                self.hidden.insert(T::head(name));
            }
        }
    }

    /// Returns the outlines of the definitions that are not deleted.
    pub fn live(&self) -> Outlines<'_> {
        by_head(&self.live).collect()
    }

    /// Returns the outlines of all that has ever been defined.
    pub fn live_and_deleted(&self) -> Outlines<'_> {
        by_head(&self.live).chain(by_head(&self.deleted)).collect()
    }

    /// Returns whether the author may read a stored definition.
    pub fn visibility(&self, head: &Key) -> Visibility {
        if self.hidden.contains(head) {
            Visibility::Hidden
        } else {
            Visibility::Visible
        }
    }

    /// Returns the catalog of some definitions. A connection's operations and an action's schema
    /// are taken from `shapes` instead, where that has the definition too.
    pub fn catalog<'a>(&self, definitions: &Outlines<'a>, shapes: &Outlines<'a>) -> Catalog<'a> {
        let shape_of = |head: &Key| shapes.get(head).or(definitions.get(head)).copied();
        let schema_of = |name: &str| match shape_of(&Action::head(name)) {
            Some(Outline::Action(action)) => action.input_schema.as_ref(),
            _ => None,
        };
        let mut catalog = Catalog::default();
        for (head, outline) in definitions {
            let visibility = self.visibility(head);
            if let Outline::Action(action) = outline {
                let inputs = inputs_of(action, schema_of);
                if action.sessions {
                    catalog.add_sessions(&action.name, inputs.clone(), visibility);
                }
                catalog.add_action(&action.name, inputs, visibility);
            } else if let Some(Outline::Connection { name, operations }) = shape_of(head) {
                catalog.add_connection(name, operations, visibility);
            }
        }
        catalog
    }
}

fn by_head(outlines: &[Outline]) -> impl Iterator<Item = (Key, &Outline)> {
    outlines
        .iter()
        .filter_map(|outline| Some((outline.head()?, outline)))
}

/// Returns the schemas of which an action's input satisfies one, or none if it can be anything.
fn inputs_of<'a>(
    action: &ActionOutline,
    schema_of: impl Fn(&str) -> Option<&'a Value>,
) -> Vec<&'a Value> {
    if action.offers.is_empty() {
        return Vec::from_iter(schema_of(&action.name));
    }
    let tools = action.offers.iter().map(|tool| schema_of(tool));
    let program = action.offers_programs.then(|| Some(&*PROGRAM_INPUT));
    let schemas: Option<Vec<_>> = tools.chain(program).collect();
    schemas.unwrap_or_default()
}
