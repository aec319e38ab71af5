//! The page that shows the budgets of every connection, action and client.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use remit_authority::{Operation, resource};
use remit_base::Result;
use remit_connections::Connection;
use remit_definitions::Client;
use remit_definitions::action::{self, Action};
use remit_engine::Viewer;

use crate::view::budgets::BudgetUsage;
use crate::view::urls;
use crate::web::context::RequestContext;

#[derive(Template)]
#[template(path = "budgets.html")]
struct BudgetsPage {
    owners: Vec<BudgetOwner>,
}

/// A connection, an action or a client that has budgets.
struct BudgetOwner {
    name: String,
    /// The address of its page. A connection has none.
    url: Option<String>,
    budgets: Vec<BudgetUsage>,
}

/// Shows the budgets of the connections, actions and clients that the user may read.
pub async fn list(context: Arc<RequestContext>) -> Result<Response> {
    let mut owners = Vec::new();
    if context.may_any(Operation::Select, resource::CONNECTION) {
        owners.extend(connections_with_budgets(&context.viewer).await?);
    }
    owners.extend(actions_with_budgets(&context.viewer).await?);
    if context.may_any(Operation::Select, resource::CLIENT) {
        owners.extend(clients_with_budgets(&context.viewer).await?);
    }
    Ok(context.render("Budgets", &BudgetsPage { owners }).await)
}

async fn connections_with_budgets(viewer: &Viewer) -> Result<Vec<BudgetOwner>> {
    let mut owners = Vec::new();
    for version in viewer.live::<Connection>().await? {
        let connection = &version.definition;
        let budgets = &connection.budgets;
        if budgets.is_empty() {
            continue;
        }
        owners.push(BudgetOwner {
            name: Connection::layer_name(&connection.name),
            url: None,
            budgets: BudgetUsage::load_all(viewer, &connection.principal(), budgets).await?,
        });
    }
    Ok(owners)
}

async fn actions_with_budgets(viewer: &Viewer) -> Result<Vec<BudgetOwner>> {
    let mut owners = Vec::new();
    for action in viewer.live::<Action>().await? {
        let budgets = action.definition.budgets();
        if budgets.is_empty() {
            continue;
        }
        let name = action.name();
        owners.push(BudgetOwner {
            name: name.to_owned(),
            url: Some(urls::action(name)),
            budgets: BudgetUsage::load_all(viewer, &action::principal(name), budgets).await?,
        });
    }
    Ok(owners)
}

async fn clients_with_budgets(viewer: &Viewer) -> Result<Vec<BudgetOwner>> {
    let mut owners = Vec::new();
    for client in viewer.live::<Client>().await? {
        let budgets = &client.definition.budgets;
        if budgets.is_empty() {
            continue;
        }
        let principal = client.name();
        owners.push(BudgetOwner {
            name: principal.to_owned(),
            url: Some(urls::client(principal)),
            budgets: BudgetUsage::load_all(viewer, principal, budgets).await?,
        });
    }
    Ok(owners)
}
