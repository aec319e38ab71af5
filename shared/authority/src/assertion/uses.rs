//! The uses of the expression language outside policies. Each has variables of its own.

use std::collections::HashSet;

use remit_base::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::condition::{self, Term};
use super::expression::Assertion;
use super::facts::{Amounts, Facts, context_with};
use super::reads::{Read, Selector};
use super::variables::{Variable, Variables};
use super::{conversions, sum};

const EVENT: Variables = &[Variable {
    name: "event",
    fields: &["id", "name", "time", "source", "data"],
}];
const WRITE: Variables = &[Variable {
    name: "context",
    fields: &["document", "auth"],
}];
const INPUT: Variables = &[Variable::with_any_fields("input")];
const OUTPUT: Variables = &[Variable::with_any_fields("output")];
const INPUT_AND_OUTPUT: Variables = &[
    Variable::with_any_fields("input"),
    Variable::with_any_fields("output"),
];
const ANSWER: Variables = &[
    Variable::with_any_fields("input"),
    Variable::with_any_fields("output"),
    Variable::with_any_fields("status"),
];

/// A trigger's `when`, which is a condition over `event`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct EventFilter {
    expression: Assertion,
}

#[cfg(feature = "schema")]
remit_base::impl_json_schema!(EventFilter as String);

impl EventFilter {
    /// Refuses a filter that is too long or does not compile.
    pub fn check(&self) -> Result<()> {
        self.expression.check_over(EVENT)
    }

    /// Evaluates the filter on an event whose data is taken exactly as it is.
    pub fn holds(&self, event: &Value) -> Result<bool, String> {
        self.evaluate(event, Amounts::AsWritten)
    }

    /// Evaluates the filter on an event whose data is one of Remit's own documents. Each `amount`
    /// in that is stored as a string, and the filter sees it as a number.
    pub fn holds_with_amounts(&self, event: &Value) -> Result<bool, String> {
        self.evaluate(event, Amounts::AsNumbers)
    }

    fn evaluate(&self, event: &Value, amounts: Amounts) -> Result<bool, String> {
        let context = context_with([("event", event)], amounts)?;
        self.expression.evaluate_bool(EVENT, &context)
    }
}

/// A budget's `per` or `limitFrom`, which is an expression over `context.document` and
/// `context.auth`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct BudgetFormula {
    expression: Assertion,
}

#[cfg(feature = "schema")]
remit_base::impl_json_schema!(BudgetFormula as String);

impl BudgetFormula {
    /// Returns the expression as it was written.
    pub fn source(&self) -> &str {
        self.expression.source()
    }

    /// Returns the expression as one term over `context`, to reason about it.
    pub fn term(&self) -> Result<Term> {
        condition::term_of(self.source(), WRITE).map_err(Error::invalid_definition)
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.expression.check_over(WRITE)
    }

    /// Returns the parts of `context` that the expression reads.
    pub(crate) fn reads(&self) -> &[Read] {
        self.expression.reads_over(WRITE)
    }

    /// Returns whether the value can depend on `context.document`.
    pub(crate) fn reads_document(&self) -> bool {
        // The compiler takes `context['auth']` for a use of the whole variable.
        let auth = Selector::Field("auth".to_owned());
        let is_auth = |read: &Read| read.path.first() == Some(&auth);
        let reads_only_auth = !self.reads().is_empty() && self.reads().iter().all(is_auth);
        self.expression.reads_document_over(WRITE) && !reads_only_auth
    }

    /// Returns the value as text, so that 7 and "7" are the same. It must be a number, or a string.
    /// A blank one from the document names nobody and is refused. One that the expression's author
    /// gives to callers who lack a claim is a value like any other.
    pub(crate) fn value(&self, facts: &Facts<'_>) -> Result<String, String> {
        let context = facts.context()?;
        let value = conversions::keeping_offsets(|| self.expression.evaluate_text(WRITE, context))?;
        if value.trim().is_empty() && self.reads_document() {
            return Err("it is empty".to_owned());
        }
        Ok(value)
    }
}

/// An expression over a call's `input`, and over its `output` once there is one. A predicate on an
/// outside system's answer also has the HTTP `status`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Formula {
    expression: Assertion,
    /// The key under which the value that it is given holds its `output`, if that is not all of it.
    #[serde(skip)]
    output_key: Option<&'static str>,
}

#[cfg(feature = "schema")]
remit_base::impl_json_schema!(Formula as String);

impl Formula {
    /// Refuses a formula that is too long, or does not compile over `input` and `output`.
    pub fn check(&self) -> Result<()> {
        self.check_copy_over(INPUT_AND_OUTPUT)
    }

    /// Does what [`Self::check`] does, and also refuses a formula that reads `output`.
    pub fn check_over_input(&self) -> Result<()> {
        self.check_copy_over(INPUT)
    }

    /// Does what [`Self::check`] does, and also refuses a formula that reads `input`.
    pub fn check_over_output(&self) -> Result<()> {
        self.check_copy_over(OUTPUT)
    }

    /// Does what [`Self::check`] does, but lets the formula read `status` too.
    pub fn check_over_answer(&self) -> Result<()> {
        self.expression.check_over(ANSWER)
    }

    /// Returns a formula over `input` as one term, to reason about it.
    pub fn term(&self) -> Result<Term> {
        condition::term_of(self.expression.source(), INPUT).map_err(Error::invalid_definition)
    }

    /// A copy is compiled, because the formula's own cache is for all the variables.
    fn check_copy_over(&self, variables: Variables) -> Result<()> {
        Assertion::new(self.expression.source()).check_over(variables)
    }

    /// Has [`Self::text`] take `output` from this key of the value that it is given.
    pub fn find_output_under(&mut self, key: &'static str) {
        self.output_key = Some(key);
    }

    /// Returns the formula's value as text. The value must be a string or a number.
    pub fn text(&self, input: &Value, output: Option<&Value>) -> Result<String, String> {
        let output = match self.output_key {
            Some(key) => output.map(|result| &result[key]),
            None => output,
        };
        self.expression
            .evaluate_text(ANSWER, &call_context(input, output)?)
    }

    /// Returns the value of a `uniqueBy`, by which earlier writes are found.
    pub fn key(&self, input: &Value) -> Result<String, String> {
        conversions::keeping_offsets(|| self.text(input, None))
    }

    /// Returns the value of an operation's `amount` as text.
    ///
    /// A negative item of a `sum` must not lower the total, since a provider may pay the other items
    /// and reject that one. So the item is returned instead, and is refused as any negative amount is.
    pub fn amount(&self, input: &Value) -> Result<String, String> {
        let (total, negative_item) = sum::with_negative_item(|| self.text(input, None));
        negative_item.map_or(total, |item| Ok(item.to_string()))
    }

    /// Returns the formula's value as JSON.
    pub fn value(&self, input: &Value, output: Option<&Value>) -> Result<Value, String> {
        self.expression
            .evaluate_json(ANSWER, &call_context(input, output)?)
    }

    /// Returns the formula's value for an answer, which must be true or false. A null input is one
    /// that has been erased, so the formula then fails wherever its value depends on the input.
    pub fn holds(&self, input: &Value, output: &Value, status: u16) -> Result<bool, String> {
        let status = Value::from(status);
        let input = Some(("input", input)).filter(|_| !input.is_null());
        let values = input
            .into_iter()
            .chain([("output", output), ("status", &status)]);
        let context = context_with(values, Amounts::AsWritten)?;
        self.expression.evaluate_bool(ANSWER, &context)
    }

    /// Returns the dotted paths of the fields of `output` that the formula reads, without those that
    /// only lead to others.
    pub fn output_fields(&self) -> Vec<String> {
        let reads = self.expression.reads_over(ANSWER);
        let leads_on = |read: &Read| {
            let is_beneath = |other: &Read| {
                other.path.len() > read.path.len() && other.path.starts_with(&read.path)
            };
            reads.iter().any(is_beneath)
        };
        let dotted = |read: &Read| {
            let names = read.path.iter().map(|selector| match selector {
                Selector::Field(name) => Some(name.as_str()),
                Selector::Member(_) | Selector::Element => None,
            });
            Some(names.collect::<Option<Vec<_>>>()?.join("."))
        };
        let leaves = reads.iter().filter(|read| !leads_on(read));
        let mut paths = Vec::from_iter(leaves.filter_map(dotted));
        let mut seen = HashSet::new();
        paths.retain(|path| seen.insert(path.clone()));
        paths
    }

    /// Returns whether the formula seems to select a field of this name, in any letter case.
    pub fn may_select(&self, key: &str) -> bool {
        let source = self.expression.source().to_lowercase();
        let key = key.to_lowercase();
        source.match_indices(&key).any(|(start, _)| {
            let goes_on = |next: char| next.is_alphanumeric() || "_(".contains(next);
            source[..start].ends_with(['.', '\'', '"', '`'])
                && !source[start + key.len()..].starts_with(goes_on)
        })
    }

    /// Returns whether the formula has this text between quotes.
    pub fn quotes(&self, text: &str) -> bool {
        let source = self.expression.source();
        source.contains(&format!("'{text}'")) || source.contains(&format!("\"{text}\""))
    }

    /// Returns the keys that lead to a field of the input, if the formula does no more than select
    /// that field, as `input.total.value` does.
    pub fn input_path(&self) -> Option<Vec<&str>> {
        let path = self.expression.source().trim().strip_prefix("input.")?;
        path.chars()
            .all(|character| character.is_ascii_alphanumeric() || "_.".contains(character))
            .then(|| path.split('.').collect())
    }
}

fn call_context<'a>(
    input: &'a Value,
    output: Option<&'a Value>,
) -> Result<cel::Context<'a, 'a>, String> {
    let output = output.map(|output| ("output", output));
    context_with(
        [("input", input)].into_iter().chain(output),
        Amounts::AsWritten,
    )
}
