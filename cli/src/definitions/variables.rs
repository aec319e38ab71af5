//! The values of variables, from `--vars` and `--var`.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::Path;
use std::str::FromStr;

use remit_base::text::{closest_match, quote};
use remit_base::{Error, Result, json};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::Spanned;

use super::numbers::as_json_number;
use super::yaml_error;
use super::yaml_limits::{self, FILE_BYTES};
use crate::files::read_text;
use crate::print;

/// The rule for a variable's name, as a hint.
pub const NAME_RULE: &str = "A variable's name has only letters, digits, `_`, `-` and `.`.";

/// Returns whether a character may stand in a variable's name.
pub fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-' | '.')
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_name_character)
}

/// One `--var name=value`.
#[derive(Clone)]
pub struct Assignment {
    name: String,
    value: String,
}

impl FromStr for Assignment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) = text.split_once('=').ok_or("write it as name=value")?;
        if !is_name(name) {
            return Err(NAME_RULE.to_owned());
        }
        Ok(Self {
            name: name.to_owned(),
            value: value.to_owned(),
        })
    }
}

/// The value of one variable.
pub struct Variable {
    /// The value as it was written, so that `1000.10` keeps its digits.
    pub text: String,
    /// Whether it is a number or a boolean wherever it stands alone and without quotes.
    pub is_literal: bool,
    /// Whether it is from `--var`, and no file has used it so far.
    is_unused_argument: Cell<bool>,
}

/// The variables that fill a set of files.
#[derive(Default)]
pub struct Variables {
    /// A name that the file lists with no value has `None`.
    by_name: BTreeMap<String, Option<Variable>>,
}

impl Variables {
    /// Reads a file of variables. The assignments win over it, and the last of them wins.
    pub fn read(file: Option<&Path>, assignments: &[Assignment]) -> Result<Self> {
        let mut by_name = file.map(read_file).transpose()?.unwrap_or_default();
        for Assignment { name, value } in assignments {
            let variable = Variable {
                text: value.clone(),
                is_literal: is_literal(value),
                is_unused_argument: Cell::new(true),
            };
            by_name.insert(name.clone(), Some(variable));
        }
        Ok(Self { by_name })
    }

    /// Returns a variable, and notes that it is used.
    pub(super) fn get(&self, name: &str) -> Result<&Variable> {
        if let Some(Some(variable)) = self.by_name.get(name) {
            variable.is_unused_argument.set(false);
            return Ok(variable);
        }
        let mut hint = format!("Give it one in the file of --vars, or with --var {name}=VALUE.");
        let others = self.by_name.keys().filter(|other| *other != name);
        if let Some(similar) = closest_match(name, others.map(String::as_str)) {
            hint = format!("{hint} There is a variable {}.", quote(similar));
        }
        let message = format!("the variable {} has no value", quote(name));
        Err(Error::invalid_definition(message).hint(hint))
    }

    /// Warns on standard error of each `--var` that no file has used. Call it after the last file.
    pub fn warn_of_unused(&self) {
        for (name, variable) in &self.by_name {
            let is_unused = |variable: &Variable| variable.is_unused_argument.get();
            if !variable.as_ref().is_some_and(is_unused) {
                continue;
            }
            let others = self.by_name.keys().filter(|other| *other != name);
            let similar = closest_match(name, others.map(String::as_str));
            let hint = similar.map(|similar| format!("Did you mean {similar}?"));
            print::warning(&format!("no file uses --var {name}"), hint.as_deref());
        }
    }
}

/// A number with more digits than a float holds stays text, which is how a limit keeps them all.
fn is_literal(text: &str) -> bool {
    let is_number = as_json_number(text).is_some_and(|number| json::check_number(&number).is_ok());
    let is_boolean = matches!(text, "true" | "True" | "TRUE" | "false" | "False" | "FALSE");
    (is_number && text.trim() == text) || is_boolean
}

/// Reads the file twice: once for the type of each value, and once for its text.
fn read_file(file: &Path) -> Result<BTreeMap<String, Option<Variable>>> {
    let yaml = read_text(file, FILE_BYTES)?;
    let values = parse::<Spanned<Value>>(&yaml, file)?;
    for (name, written) in &values {
        let error = if !is_name(name) {
            Error::invalid_input(format!("{} is not a variable's name", quote(name)))
                .hint(NAME_RULE)
        } else if written.value.is_array() || written.value.is_object() {
            Error::invalid_input(format!(
                "the variable {} is a list or a mapping",
                quote(name)
            ))
            .hint("A variable is one text, number or boolean. Put text with [ or { in quotes.")
        } else {
            continue;
        };
        let line = written.referenced.line();
        return Err(error.within(format_args!("{}:{line}", file.display())));
    }

    let mut variables = BTreeMap::new();
    for (name, text) in parse::<Option<String>>(&yaml, file)? {
        let is_text = values.get(&name).is_some_and(|it| it.value.is_string());
        let variable = text.map(|text| Variable {
            is_literal: !is_text && is_literal(&text),
            text,
            is_unused_argument: Cell::new(false),
        });
        variables.insert(name, variable);
    }
    Ok(variables)
}

fn parse<T: DeserializeOwned>(yaml: &str, file: &Path) -> Result<BTreeMap<String, T>> {
    let documents: Vec<Option<BTreeMap<String, T>>> =
        serde_saphyr::from_str_multiple_with_options(yaml, yaml_limits::options()).map_err(
            |cause| {
                let mut error = yaml_error::explain(&cause, file, yaml, 0);
                let form = "A file of variables has one `name: value` on each line.";
                error.hint.get_or_insert_with(|| form.to_owned());
                error
            },
        )?;
    let mut documents = documents.into_iter().flatten();
    let first = documents.next().unwrap_or_default();
    if documents.next().is_some() {
        let error = Error::invalid_input("a file of variables has only one document");
        return Err(error
            .within(file.display())
            .hint("Give each environment a file of its own."));
    }
    Ok(first)
}
