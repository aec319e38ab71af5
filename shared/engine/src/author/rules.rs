//! The rules that a definition holds: its guards, its conditions and a tool's `operation`.

use remit_authority::guard::{Catalog, Fault, Rule, ToolRequest};
use remit_authority::{Budget, Policy};
use remit_base::Error;
use remit_connections::Connection;
use remit_definitions::action::Action;

/// The rules of one definition that are checked against other definitions.
#[derive(Default)]
pub struct Rules<'a> {
    /// Each rule, with the name by which an error cites it. A tool's `operation` cites itself.
    rules: Vec<(Option<String>, Rule<'a>)>,
    request: Option<ToolRequest<'a>>,
    /// The connection that has the rules, if one does. They then see only its operations.
    connection: Option<&'a str>,
}

impl<'a> Rules<'a> {
    pub(super) fn of_layer(policies: &'a [Policy], budgets: &'a [Budget]) -> Self {
        let rules = Rule::labelled(policies, budgets).into_iter();
        let checked = rules.filter(|(_, rule)| rule.is_checked());
        Self {
            rules: checked.map(|(label, rule)| (Some(label), rule)).collect(),
            ..Self::default()
        }
    }

    pub(super) fn of_connection(connection: &'a Connection) -> Self {
        Self {
            connection: Some(&connection.name),
            ..Self::of_layer(&connection.policies, &connection.budgets)
        }
    }

    pub(super) fn of_action(action: &'a Action) -> Self {
        let mut own = Self::of_layer(action.policies(), action.budgets());
        if let Some(operation) = action.operation() {
            own.rules.insert(0, (None, Rule::Operation(operation)));
            own.request = action.input_schema().map(|schema| ToolRequest {
                operation,
                input: &schema.document,
            });
        }
        own
    }

    /// Returns each rule with its label.
    pub(super) fn iter(&self) -> impl Iterator<Item = (Option<&str>, Rule<'a>)> {
        self.rules
            .iter()
            .map(|(label, rule)| (label.as_deref(), *rule))
    }

    /// Returns a warning if guards of these rules are gone from the next version's. One that is only
    /// renamed or reworded leaves as many of its kind, and one that has moved is `elsewhere`.
    pub(super) fn lost_in(&self, next: &Self, elsewhere: &[Self]) -> Option<Error> {
        let mut lost = Vec::new();
        for (label, guard) in self.iter().filter(|(_, rule)| rule.is_guard()) {
            let count = |rules: &Self| rules.iter().filter(|(_, it)| it.is_of_kind(guard)).count();
            let is_kept = next.iter().any(|(name, it)| it == guard || name == label);
            let has_moved = || {
                let mut others = elsewhere.iter().flat_map(Self::iter);
                others.any(|(name, it)| name == label && it.is_like(guard))
            };
            if !is_kept && count(next) < count(self) && !has_moved() {
                lost.extend(label);
            }
        }
        let message = format!("it no longer has its {}", lost.join(", or its "));
        let hint = "If that is not meant, as after a new import, put it back and apply again.";
        (!lost.is_empty()).then(|| Error::invalid_definition(message).hint(hint))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    pub(super) fn contains(&self, rule: Rule<'_>) -> bool {
        self.iter().any(|(_, own)| own == rule)
    }

    /// Returns the faults that a rule has as one of these.
    pub(super) fn faults(&self, rule: Rule<'_>, catalog: &Catalog<'_>) -> Vec<Fault> {
        match self.connection {
            Some(name) => rule.faults(&catalog.of_connection(name), None),
            None => rule.faults(catalog, self.request),
        }
    }
}

/// Returns the error for a fault of the rule with this label.
pub(super) fn cite(label: Option<&str>, fault: &Fault) -> Error {
    match label {
        Some(label) => fault.error.clone().within(label),
        None => fault.error.clone(),
    }
}
