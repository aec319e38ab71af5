//! Finds a field or an operation that was renamed in one definition and not in another. Such a slip
//! fails closed, but only when a call is made.

use std::collections::HashMap;

use remit_authority::guard::{self, Rule};
use remit_authority::{Effect, Term, resource};
use remit_base::Error;
use remit_base::text::quote;
use remit_connections::{Connection, Operation};
use remit_definitions::action::Action;
use remit_engine::Definition;
use serde_json::Value;

use super::{Warning, rules_of, warning_about};
use crate::definitions::Located;

/// The connections in the files, by name.
type Connections<'a> = HashMap<&'a str, &'a Connection>;

/// Returns a warning for each mismatch among `definitions`. `is_stored` says whether a connection
/// that they do not define may exist all the same.
pub fn mismatches(definitions: &[Located], is_stored: impl Fn(&str) -> bool) -> Vec<Warning> {
    let mut connections = Connections::new();
    for located in definitions {
        if let Definition::Connection(connection) = &located.definition {
            connections.insert(&connection.name, connection);
        }
    }
    let mut warnings = Vec::new();
    for Located { definition, .. } in definitions {
        let mut errors = grants_of_nothing(definition, &connections, &is_stored);
        if let Definition::Action(tool) = definition {
            errors.extend(ruled_out_fields(tool, &connections).unwrap_or_default());
        }
        for error in errors {
            warnings.push(warning_about(definition, error.message, error.hint));
        }
    }
    warnings
}

/// Finds the ALLOW policies that name an outside operation which does not exist.
fn grants_of_nothing(
    definition: &Definition,
    connections: &Connections<'_>,
    is_stored: impl Fn(&str) -> bool,
) -> Vec<Error> {
    let is_missing = |pattern: &str| {
        let named = resource::operation_in(pattern).filter(|_| !guard::has_wildcard(pattern));
        named.is_some_and(|(name, operation)| match connections.get(name) {
            Some(connection) => connection.operations.get(operation).is_none(),
            None => !is_stored(name),
        })
    };
    let (policies, _) = rules_of(definition);
    let grants = policies.iter().filter(|it| it.effect == Effect::Allow);
    let patterns = grants.flat_map(|it| &it.resources).map(|it| it.as_str());
    let to_error = |pattern| {
        let message = format!("it allows {}, which does not exist", quote(pattern));
        Error::invalid_definition(message)
    };
    patterns.filter(|it| is_missing(it)).map(to_error).collect()
}

/// Finds the fields that a tool's input can never have, although its operation or a rule of its
/// connection reads them.
fn ruled_out_fields(tool: &Action, connections: &Connections<'_>) -> Option<Vec<Error>> {
    let schema = &tool.input_schema()?.document;
    let (name, operation) = tool.operation()?.split_once('.')?;
    let connection = connections.get(name)?;
    let mut errors = fields_of_operation(connection.operations.get(operation)?, schema);
    for key in connection.operations.placeholders(operation).ok()? {
        let unknown = guard::unknown_input_field(schema, &[key.to_owned()]);
        errors.extend(unknown.map(|error| error.within("`path` or `headers`")));
    }

    let target = resource::external(name, operation);
    let rules = Rule::labelled(&connection.policies, &connection.budgets);
    for (label, rule) in rules.into_iter().filter(|(_, it)| it.covers(&target)) {
        let unknown = rule.unknown_input_field(schema);
        errors.extend(unknown.map(|error| error.within(label)));
    }
    let place = format!("its `inputSchema` does not fit {name}.{operation}");
    Some(errors.into_iter().map(|it| it.within(&place)).collect())
}

fn fields_of_operation(operation: &Operation, schema: &Value) -> Vec<Error> {
    let (amount, currency) = operation.money_formulas().unzip();
    let mut errors = Vec::new();
    let mut formulas = vec![
        ("`amount`", amount),
        ("`currency`", currency),
        ("`uniqueBy`", operation.unique_by()),
    ];
    formulas.extend(
        operation
            .references
            .iter()
            .map(|it| ("`references`", Some(it))),
    );
    for (key, formula) in formulas {
        // A longer expression may test for its fields, for the sake of the operation's other tools.
        if let Some(Ok(Term::Field(path))) = formula.map(|formula| formula.term()) {
            errors.extend(guard::unknown_input_field(schema, &path).map(|it| it.within(key)));
        }
    }
    errors
}
