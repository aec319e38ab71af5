//! The list of actions, and an action's page: its policies, its budgets, what changed between its
//! versions, and the button that disables or enables it.

use std::sync::Arc;

use askama::Template;
use axum::response::Response;
use remit_authority::Operation;
use remit_base::{Code, Error, Result};
use remit_definitions::action::Action;
use remit_engine::Viewer;
use remit_repository::{State, Version, Versioned};

use crate::view::budgets::{BudgetOwner, BudgetUsage};
use crate::view::person::Person;
use crate::view::policies::PolicyRow;
use crate::view::versions::Versions;
use crate::view::{links, urls};
use crate::web::context::RequestContext;
use crate::web::response;

const ACTIONS_PER_PAGE: usize = 100;
const VERSIONS_PER_PAGE: usize = 20;

#[derive(Template)]
#[template(path = "actions.html")]
struct ActionsPage {
    actions: Vec<Arc<Version<Action>>>,
    next_page: Option<String>,
}

#[derive(Template)]
#[template(path = "action.html")]
struct ActionPage<'a> {
    latest: &'a Version<Action>,
    /// The version that the user asked to see, which by default is the latest.
    selected: &'a Version<Action>,
    versions: Versions,
    policies: Vec<PolicyRow>,
    budgets: Vec<BudgetUsage>,
    may_list_executions: bool,
    next_page: Option<String>,
    may_set_state: bool,
}

#[derive(Template)]
#[template(path = "enable_action.html")]
struct EnablingPage<'a> {
    latest: &'a Version<Action>,
}

/// Lists the actions that the user may read.
pub async fn list(context: Arc<RequestContext>) -> Result<Response> {
    let request = context.page_request(ACTIONS_PER_PAGE)?;
    let page = context.viewer.page::<Action>(&request).await?;
    let body = ActionsPage {
        next_page: context.next_page_url(&page),
        actions: page.nodes.into_iter().map(|(_, action)| action).collect(),
    };
    Ok(context.render("Actions", &body).await)
}

/// Shows an action at the query's `version`, and compares it with the version `against`. The
/// defaults are the latest version and the one before it.
pub async fn show(context: Arc<RequestContext>) -> Result<Response> {
    let viewer = &context.viewer;
    let fields = &context.fields;
    let name = fields.text("name");
    let latest = find_version(viewer, name, None).await?;
    let selected = find_version(viewer, name, fields.parse_optional("version")?).await?;
    let against = fields
        .parse_optional("against")?
        .unwrap_or(selected.number - 1);
    // Versions count from 1, so the first has nothing to be compared with.
    let against = match against {
        0 => None,
        number => Some(find_version(viewer, name, Some(number)).await?),
    };
    let request = context.page_request(VERSIONS_PER_PAGE)?;
    let history = viewer.history::<Action>(name, &request).await?;

    let owner = BudgetOwner {
        is_current: selected.number == latest.number,
        ..BudgetOwner::of_action(&selected.definition)
    };
    let body = ActionPage {
        latest: &latest,
        selected: &selected,
        next_page: context.next_page_url(&history),
        versions: Versions::new(&selected, against.as_deref(), history, State::as_str)?,
        policies: PolicyRow::list(&selected.definition.effective_policies()),
        budgets: BudgetUsage::load_all(viewer, &owner).await?,
        may_list_executions: links::may_list_executions(viewer),
        may_set_state: selected.number == latest.number
            && !latest.is_deleted()
            && viewer.is_allowed(&Action::access(Operation::Update, name, None)),
    };
    Ok(context.render(name, &body).await)
}

/// Asks whether to enable an action. Disabling takes one click, since it may be urgent. If enabling
/// did too, the second half of a double click would undo the first.
pub async fn confirm_enabling(context: Arc<RequestContext>) -> Result<Response> {
    let name = context.fields.text("name");
    let latest = find_version(&context.viewer, name, None).await?;
    if latest.state != State::Disabled {
        return Ok(response::redirect(urls::action(latest.name())));
    }
    let body = EnablingPage { latest: &latest };
    Ok(context.render(&format!("Enable {name}?"), &body).await)
}

/// Disables or enables an action.
pub async fn set_state(context: Arc<RequestContext>) -> Result<Response> {
    let state = match context.fields.text("do") {
        "disable" => State::Disabled,
        "enable" => State::Active,
        _ => {
            return Err(Error::invalid_input(
                "the form asks for nothing that can be done",
            ));
        }
    };
    let name = context.fields.text("name");
    if state == State::Active {
        let latest = find_version(&context.viewer, name, None).await?;
        if latest.state != state {
            context.require_shown_version(&latest)?;
        }
    }
    let author = context.engine.author(&context.caller).await?;
    let action = author.set_state::<Action>(name, state).await?;
    Ok(response::redirect(urls::action(action.name())))
}

/// Finds the version with this number, or the latest if there is no number.
async fn find_version(
    viewer: &Viewer,
    name: &str,
    number: Option<u64>,
) -> Result<Arc<Version<Action>>> {
    let found = viewer.find::<Action>(name, number).await?;
    found.ok_or_else(|| match number {
        Some(number) => Error::new(Code::NotFound, format!("{name} has no version {number}")),
        None => Action::not_found(name),
    })
}
