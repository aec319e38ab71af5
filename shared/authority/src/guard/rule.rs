//! A rule, and its faults: what it names, applies to or reads that is not there.

use remit_base::Error;
use remit_base::text::quote;
use serde_json::Value;

use super::catalog::{Catalog, has_wildcard};
use super::check::Check;
use super::{fields, names, suggestion};
use crate::assertion::Read;
use crate::resource::{self, ANY_ACTION, Pattern};
use crate::{Budget, Effect, Policy};

/// A part of a definition that refers to other definitions, or to the shape of a document.
#[derive(Clone, Copy, PartialEq)]
pub enum Rule<'a> {
    /// A policy. An ALLOW may name what does not exist yet, since it then grants nothing.
    Policy(&'a Policy),
    Budget(&'a Budget),
    /// A tool's `operation`, as `connection.operation`.
    Operation(&'a str),
}

/// The one request of a tool that has an `operation`. The tool's own rules see its input there.
#[derive(Clone, Copy)]
pub struct ToolRequest<'a> {
    /// The operation, as `connection.operation`.
    pub operation: &'a str,
    /// The schema of the tool's input.
    pub input: &'a Value,
}

/// Something that keeps a rule, or a part of it, from ever applying.
pub struct Fault {
    pub error: Error,
    /// Whether an author may mean it, as with a wildcard for names that do not exist yet. It is
    /// then a fault only when a change to something else brings it about.
    pub may_be_meant: bool,
    /// The pattern at fault, unless the fault is in all of them together.
    pattern: Option<Pattern>,
    /// What is missing there, if not the resource: a field or an operation.
    part: Option<String>,
}

impl Fault {
    pub(super) fn new(error: Error, pattern: Option<&Pattern>, part: Option<String>) -> Self {
        Self {
            error,
            may_be_meant: false,
            pattern: pattern.cloned(),
            part,
        }
    }

    pub(super) fn may_be_meant(self) -> Self {
        Self {
            may_be_meant: true,
            ..self
        }
    }

    /// Returns whether the rule already had this fault, or a wider one in the same place.
    pub fn is_among(&self, earlier: &[Self]) -> bool {
        earlier.iter().any(|earlier| {
            earlier.pattern == self.pattern && (earlier.part.is_none() || earlier.part == self.part)
        })
    }
}

impl<'a> Rule<'a> {
    /// Returns the rules of a layer, each with the name by which an error cites it.
    pub fn labelled(policies: &'a [Policy], budgets: &'a [Budget]) -> Vec<(String, Self)> {
        let mut rules = Vec::new();
        for (index, policy) in policies.iter().enumerate() {
            let label = format!("policy {}", quote(&policy.label(index)));
            rules.push((label, Self::Policy(policy)));
        }
        for budget in budgets {
            let label = format!("budget {}", quote(&budget.name));
            rules.push((label, Self::Budget(budget)));
        }
        rules
    }

    /// Returns whether anything about the rule is checked. Nothing is for a plain ALLOW.
    pub fn is_checked(self) -> bool {
        !matches!(self, Self::Policy(policy) if !self.is_guard() && policy.assertions.is_empty())
    }

    /// Returns whether the rule is about a resource.
    pub fn covers(self, resource: &str) -> bool {
        match self {
            Self::Operation(written) => resource == format!("{}.{written}", resource::EXTERNAL),
            _ => self
                .patterns()
                .iter()
                .any(|pattern| pattern.covers(resource)),
        }
    }

    /// Returns the patterns whose resources' `input` the rule looks into. One that also covers
    /// actions yet to be defined is left out, since those could have any input.
    pub fn inputs_read(self) -> Vec<&'a Pattern> {
        let reads = self.reads();
        let mut paths = reads.iter().map(|(_, read)| fields::written(&read.path));
        if !paths.any(|path| path.starts_with("context.document.input.")) {
            return Vec::new();
        }
        let is_blanket = |pattern: &Pattern| pattern.covers(ANY_ACTION);
        self.patterns()
            .iter()
            .filter(|pattern| !is_blanket(pattern))
            .collect()
    }

    /// Returns the rule's faults in one state of the definitions.
    pub fn faults(self, catalog: &Catalog<'_>, request: Option<ToolRequest<'_>>) -> Vec<Fault> {
        let actions = match self {
            Self::Policy(policy) => &policy.actions,
            Self::Budget(budget) => &budget.actions,
            Self::Operation(written) => return Vec::from_iter(operation_fault(catalog, written)),
        };
        let check = Check {
            rule: self,
            actions,
            reads: self.reads(),
            catalog,
            request,
        };
        check.faults(self.patterns())
    }

    /// Returns an error if the rule reads a field of an input that this schema rules out. A rule that
    /// tests for some field with `has` is taken to allow for inputs of several shapes.
    pub fn unknown_input_field(self, input_schema: &Value) -> Option<Error> {
        let reads = self.reads();
        if reads.iter().any(|(_, read)| read.is_tested) {
            return None;
        }
        reads.iter().find_map(|(label, read)| {
            Some(fields::unknown_in_input(input_schema, read)?.within(label))
        })
    }

    fn patterns(self) -> &'a [Pattern] {
        match self {
            Self::Policy(policy) => &policy.resources,
            Self::Budget(budget) => &budget.resources,
            Self::Operation(_) => &[],
        }
    }

    /// Returns whether two guards are of one kind, and about the same resources.
    pub fn is_like(self, other: Self) -> bool {
        self.is_of_kind(other) && self.patterns() == other.patterns()
    }

    /// Returns whether both are budgets, or policies with the same effect.
    pub fn is_of_kind(self, other: Self) -> bool {
        match (self, other) {
            (Self::Policy(one), Self::Policy(other)) => one.effect == other.effect,
            (Self::Budget(_), Self::Budget(_)) => true,
            _ => false,
        }
    }

    /// Returns whether the rule is a DENY, a REQUIRE_APPROVAL or a budget.
    pub fn is_guard(self) -> bool {
        !matches!(self, Self::Policy(policy) if policy.effect == Effect::Allow)
    }

    /// Returns what the rule's expressions read, each with the name of its expression.
    fn reads(self) -> Vec<(String, &'a Read)> {
        let (assertions, formulas) = match self {
            Self::Policy(policy) => (&policy.assertions, Vec::new()),
            Self::Budget(budget) => (&budget.assertions, budget.formulas().collect()),
            Self::Operation(_) => return Vec::new(),
        };
        let mut reads = Vec::new();
        for (label, assertion) in assertions {
            let label = format!("assertion {}", quote(label));
            reads.extend(assertion.reads().iter().map(|read| (label.clone(), read)));
        }
        for (key, formula) in formulas {
            reads.extend(formula.reads().iter().map(|read| (key.to_owned(), read)));
        }
        if let Self::Policy(policy) = self
            && let Some(when) = policy.approver_filter()
        {
            let label = "`approvers.when`";
            reads.extend(when.reads().iter().map(|read| (label.to_owned(), read)));
        }
        reads
    }
}

/// Finds the fault of a tool's `operation` that is not an operation of an existing connection.
fn operation_fault(catalog: &Catalog<'_>, written: &str) -> Option<Fault> {
    let pattern = Pattern::from(format!("{}.{written}", resource::EXTERNAL));
    let fault = |cause: &str, hint| {
        let message = format!("`operation` is {}, {cause}", quote(written));
        let error = Error {
            hint,
            ..Error::invalid_definition(message)
        };
        Some(Fault::new(error, Some(&pattern), None))
    };
    let parts = written.split_once('.').filter(|_| !has_wildcard(written));
    let Some((connection, operation)) = parts else {
        return fault("and not connection.operation", None);
    };
    let targets = catalog.targets(&pattern);
    if catalog.is_assumed(&pattern) || targets.iter().any(|target| target.exists()) {
        return None;
    }
    let parent = format!("{}.{connection}", resource::EXTERNAL);
    if catalog.targets(&parent.clone().into()).is_empty() {
        let known = names::names_under(catalog, resource::EXTERNAL);
        let hint = suggestion(connection, &known, |name| format!("{name}.{operation}"));
        return fault("whose connection does not exist", hint);
    }
    let known = names::names_under(catalog, &parent);
    let hint = suggestion(operation, &known, |name| format!("{connection}.{name}"));
    fault("which its connection does not have", hint)
}
