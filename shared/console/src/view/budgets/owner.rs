//! The connections, actions and clients that budgets belong to.

use remit_authority::Budget;
use remit_base::{Code, Error, Result, keyword_enum, text};
use remit_connections::Connection;
use remit_definitions::Client;
use remit_definitions::action::{self, Action};
use remit_engine::{Viewer, unless_denied};
use remit_repository::Versioned;

use crate::view::urls;

keyword_enum! {
    /// The kinds of definition that can have budgets.
    pub enum OwnerKind {
        Connection = "connection",
        Action = "action",
        Client = "client",
    }
}

/// A definition that the user has read, with its budgets.
pub struct BudgetOwner {
    pub kind: OwnerKind,
    pub name: String,
    /// The principal of its layer, under which its budgets are counted.
    pub principal: String,
    pub budgets: Vec<Budget>,
    /// Whether these are the budgets in force, and not those of an earlier version.
    pub is_current: bool,
}

impl BudgetOwner {
    /// Returns the owner that a version of an action is.
    pub fn of_action(action: &Action) -> Self {
        let name = action.name();
        Self::new(
            OwnerKind::Action,
            name,
            action::principal(name),
            action.budgets(),
        )
    }

    /// Returns the owner that a version of a client is.
    pub fn of_client(client: &Client) -> Self {
        let name = client.name();
        Self::new(OwnerKind::Client, name, name.to_owned(), &client.budgets)
    }

    fn of_connection(connection: &Connection) -> Self {
        let principal = connection.principal();
        Self::new(
            OwnerKind::Connection,
            &connection.name,
            principal,
            &connection.budgets,
        )
    }

    fn new(kind: OwnerKind, name: &str, principal: String, budgets: &[Budget]) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            principal,
            budgets: budgets.to_vec(),
            is_current: true,
        }
    }

    /// Returns every definition that has a budget and that the user may read.
    pub async fn all(viewer: &Viewer) -> Result<Vec<Self>> {
        let (connections, actions, clients) = futures::join!(
            viewer.live::<Connection>(),
            viewer.live::<Action>(),
            viewer.live::<Client>(),
        );
        let mut owners = Vec::new();
        owners.extend(
            unless_denied(connections)?
                .iter()
                .map(|it| Self::of_connection(&it.definition)),
        );
        owners.extend(actions?.iter().map(|it| Self::of_action(&it.definition)));
        owners.extend(
            unless_denied(clients)?
                .iter()
                .map(|it| Self::of_client(&it.definition)),
        );
        owners.retain(|owner| !owner.budgets.is_empty());
        Ok(owners)
    }

    /// Finds the latest version of one definition.
    pub async fn find(viewer: &Viewer, kind: OwnerKind, name: &str) -> Result<Self> {
        let found = match kind {
            OwnerKind::Connection => {
                let connection = viewer.find::<Connection>(name, None).await?;
                connection.map(|it| Self::of_connection(&it.definition))
            }
            OwnerKind::Action => {
                let action = viewer.find::<Action>(name, None).await?;
                action.map(|it| Self::of_action(&it.definition))
            }
            OwnerKind::Client => {
                let client = viewer.client(name, None).await?;
                client.map(|it| Self::of_client(&it.definition))
            }
        };
        let message = format!("there is no {kind} {}", text::quote(name));
        found.ok_or_else(|| Error::new(Code::NotFound, message))
    }

    /// Returns one of its budgets.
    pub fn budget(&self, name: &str) -> Result<&Budget> {
        let found = self.budgets.iter().find(|budget| budget.name == name);
        let message = format!(
            "the {} {} has no budget {}",
            self.kind,
            self.name,
            text::quote(name)
        );
        found.ok_or_else(|| Error::new(Code::NotFound, message))
    }

    /// Returns the address of its own page. A connection has none.
    pub fn url(&self) -> Option<String> {
        match self.kind {
            OwnerKind::Connection => None,
            OwnerKind::Action => Some(urls::action(&self.name)),
            OwnerKind::Client => Some(urls::client(&self.name)),
        }
    }

    /// Returns the address of a page about one of its budgets, unless they are of an earlier version.
    pub fn budget_url(&self, path: &str, budget: &Budget, more: &[(&str, &str)]) -> Option<String> {
        let mut query = vec![
            ("of", self.kind.as_str()),
            ("owner", &self.name),
            ("name", &budget.name),
        ];
        query.extend(more);
        self.is_current.then(|| urls::with_query(path, &query))
    }
}
