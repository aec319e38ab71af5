//! `remit budgets`, which shows how much of each budget is used and how much is left.

use clap::Args;
use remit_base::text::quote;
use remit_base::{Code, Error, Result};

use crate::api::operations::get_action_budgets::Budget;
use crate::api::operations::{
    GetActionBudgets, GetClientBudgets, GetConnectionBudgets, get_action_budgets,
    get_client_budgets, get_connection_budgets,
};
use crate::api::{Api, convert_all};
use crate::print::{self, Format, outln, plain};

/// The arguments of `remit budgets`.
#[derive(Args)]
pub struct Arguments {
    /// An action's name, with --client a principal, or with --connection a connection's name
    pub name: String,
    #[arg(long)]
    pub client: bool,
    #[arg(long, conflicts_with = "client")]
    pub connection: bool,
    /// A value of the budget's `per`, such as a subject
    #[arg(long, value_name = "VALUE")]
    pub per: Option<String>,
}

/// Runs `remit budgets`.
pub async fn run(api: &Api, arguments: Arguments, format: Format) -> Result<()> {
    let budgets = if arguments.client {
        client_budgets(api, &arguments.name, arguments.per).await?
    } else if arguments.connection {
        connection_budgets(api, &arguments.name, arguments.per).await?
    } else {
        action_budgets(api, &arguments.name, arguments.per).await?
    };
    format.print(&budgets, || print_budgets(&budgets))
}

async fn action_budgets(api: &Api, name: &str, per: Option<String>) -> Result<Vec<Budget>> {
    let variables = get_action_budgets::Variables {
        name: name.to_owned(),
        per,
    };
    let data = api.send::<GetActionBudgets>(variables).await?;
    let action = data.actions.action.ok_or_else(|| {
        not_found("action", name)
            .hint("For a client add --client, and for a connection --connection.")
    })?;
    Ok(action.budgets)
}

async fn client_budgets(api: &Api, principal: &str, per: Option<String>) -> Result<Vec<Budget>> {
    let variables = get_client_budgets::Variables {
        principal: principal.to_owned(),
        per,
    };
    let data = api.send::<GetClientBudgets>(variables).await?;
    let client = data
        .auth
        .client
        .ok_or_else(|| not_found("client", principal))?;
    Ok(convert_all(client.budgets))
}

async fn connection_budgets(api: &Api, name: &str, per: Option<String>) -> Result<Vec<Budget>> {
    let variables = get_connection_budgets::Variables {
        name: name.to_owned(),
        per,
    };
    let data = api.send::<GetConnectionBudgets>(variables).await?;
    let connection = data
        .connection
        .ok_or_else(|| not_found("connection", name))?;
    Ok(convert_all(connection.budgets))
}

fn not_found(kind: &str, name: &str) -> Error {
    Error::new(
        Code::NotFound,
        format!("there is no {kind} {}", quote(name)),
    )
}

fn print_budgets(budgets: &[Budget]) {
    let mut rows = Vec::new();
    for budget in budgets {
        for allowance in budget.usage.iter().flatten() {
            rows.push([
                budget.name.clone(),
                allowance.window.clone(),
                allowance.unit.clone(),
                allowance.limit.clone(),
                allowance.used.clone(),
                allowance.left.clone(),
            ]);
        }
    }
    print::table(["BUDGET", "WINDOW", "UNIT", "LIMIT", "USED", "LEFT"], rows);

    // A budget with `per` has no usage until the request names one of its values.
    for budget in budgets.iter().filter(|budget| budget.usage.is_none()) {
        let per = plain(&budget.definition["per"]);
        outln!(
            "{} is kept for each {per}. Name one with --per.",
            budget.name
        );
    }
}
