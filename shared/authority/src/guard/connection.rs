//! What the rules of a connection must satisfy, beyond what those of any layer must.

use remit_base::text::quote;
use remit_base::{Error, Result};

use crate::resource::{self, Pattern};
use crate::{Budget, Effect, Policy};

/// Refuses an ALLOW, and a pattern that no request to the connection could match.
pub fn check_connection_rules(
    connection: &str,
    policies: &[Policy],
    budgets: &[Budget],
) -> Result<()> {
    for (index, policy) in policies.iter().enumerate() {
        check_effect(policy)
            .and_then(|()| check_patterns(connection, &policy.resources))
            .map_err(|error| {
                error.within(format_args!("policy {}", quote(&policy.label(index))))
            })?;
    }
    for budget in budgets {
        check_patterns(connection, &budget.resources)
            .map_err(|error| error.within(format_args!("budget {}", quote(&budget.name))))?;
    }
    Ok(())
}

fn check_effect(policy: &Policy) -> Result<()> {
    if policy.effect != Effect::Allow {
        return Ok(());
    }
    let message = "a connection's policy is DENY or REQUIRE_APPROVAL, and cannot be ALLOW";
    Err(Error::invalid_definition(message)
        .hint("Put the ALLOW on the clients and actions that use the connection."))
}

fn check_patterns(connection: &str, patterns: &[Pattern]) -> Result<()> {
    let any_operation = resource::external(connection, "#");
    let is_foreign = |pattern: &&Pattern| !pattern.covers_any(&[&any_operation]);
    let Some(pattern) = patterns.iter().find(is_foreign) else {
        return Ok(());
    };
    let pattern = quote(pattern.as_str());
    let message = format!("the pattern {pattern} matches no operation of this connection");
    let example = resource::external(connection, "<operation>");
    Err(Error::invalid_definition(message).hint(format!(
        "A connection's rules see only its own requests, as {example}."
    )))
}
