//! The version that a layer holds while an apply of several transactions is under way. It lets
//! through only what both the old and the new version would, so that no mixture of old and new
//! layers is less guarded than the states before and after.

use remit_authority::guard::{strictest_budgets, strictest_policies};
use remit_base::{Error, Result};
use remit_connections::Connection;
use remit_definitions::Client;
use remit_definitions::action::Action;
use serde_json::json;

/// Returns the old client, held to the new one's rules as well.
pub(super) fn client(old: &Client, new: &Client) -> Client {
    Client {
        policies: strictest_policies(&old.policies, &new.policies).into(),
        budgets: strictest_budgets(&old.budgets, &new.budgets).into(),
        ..old.clone()
    }
}

/// Returns the old connection, held to the new one's rules as well.
pub(super) fn connection(old: &Connection, new: &Connection) -> Connection {
    let mut tightened = old.clone();
    tightened.policies = strictest_policies(&old.policies, &new.policies).into();
    tightened.budgets = strictest_budgets(&old.budgets, &new.budgets).into();
    tightened
}

/// Returns the old action, held to the new one's rules and lists as well.
pub(super) fn action(old: &Action, new: &Action) -> Result<Action> {
    let mut tools = old.tools().to_vec();
    tools.retain(|tool| new.lists(&tool.name));
    let mut skills = old.skills().to_vec();
    skills.retain(|skill| new.lists(skill));
    let mut document = json!(old);
    document["policies"] = json!(strictest_policies(old.policies(), new.policies()));
    document["budgets"] = json!(strictest_budgets(old.budgets(), new.budgets()));
    document["tools"] = json!(tools);
    document["skills"] = json!(skills);
    document["destructive"] = json!(old.is_destructive() || new.is_destructive());
    serde_json::from_value(document).map_err(Error::internal)
}
