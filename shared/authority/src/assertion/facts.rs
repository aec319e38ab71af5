//! Converts JSON into the values that expressions see. A decision's `context` is built at most
//! once, and only if an assertion needs it.

use std::cell::OnceCell;
use std::collections::HashMap;

use cel::Context;
use cel::common::types::{CelBool, CelList, CelMap, CelNull, CelString, CelTimestamp};
use cel::common::value::Val;
use remit_base::{Time, json};
use serde_json::Value;

use super::decimal::Exact;
use super::functions;
use crate::{Access, Auth, Operation, Origin};

/// Whether all of an access's document is known.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Completeness {
    Complete,
    /// The document, or the input of a call, is not known yet.
    Partial,
}

impl Completeness {
    /// Returns how much of this access's document is present.
    pub fn of(access: &Access) -> Self {
        if access.is_partial() {
            Self::Partial
        } else {
            Self::Complete
        }
    }
}

/// Everything that the assertions of one decision can read.
pub(crate) struct Facts<'a> {
    auth: &'a Auth,
    origin: Origin,
    document: &'a Value,
    now: Time,
    pub completeness: Completeness,
    /// Whether the access is a call whose input is not known yet.
    unknown_input: bool,
    context: OnceCell<Context<'a, 'a>>,
}

type CelValue<'a> = Box<dyn Val + 'a>;

/// How a field named `amount` that holds a string is converted. Remit's documents hold amounts as
/// strings, so that the record keeps every digit.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Amounts {
    /// It becomes a number, except within `input`, which is the caller's own and stays as it was
    /// sent.
    AsNumbers,
    /// It stays a string.
    AsWritten,
}

impl<'a> Facts<'a> {
    /// Gathers the facts about an access. If it is partial, the input of a call counts as unknown.
    pub fn new(
        auth: &'a Auth,
        origin: Origin,
        access: &'a Access,
        now: Time,
        completeness: Completeness,
    ) -> Self {
        let unknown_input =
            completeness == Completeness::Partial && access.operation == Operation::Invoke;
        Self {
            auth,
            origin,
            document: &access.document,
            now,
            completeness,
            unknown_input,
            context: OnceCell::new(),
        }
    }

    /// Returns the CEL context that has the variable `context`.
    pub fn context(&self) -> Result<&Context<'a, 'a>, String> {
        let environment = functions::environment()?;
        Ok(self.context.get_or_init(|| {
            let mut context = Context::with_env(environment.clone());
            context.add_variable_as_val("context", self.to_cel());
            context
        }))
    }

    fn to_cel(&self) -> CelValue<'a> {
        let mut fields = vec![
            ("auth", cel_auth(self.auth)),
            ("origin", cel_string(self.origin.as_str())),
            ("now", Box::new(CelTimestamp::from(self.now.fixed_offset()))),
        ];
        if self.unknown_input {
            // `input` must be present, as it will be in the real call, and any use of it must be an
            // error. An unusable number has both properties.
            let document = cel_map([
                ("name", convert(&self.document["name"], Amounts::AsWritten)),
                ("input", Box::new(Exact::new(None))),
            ]);
            fields.push(("document", document));
        } else if !self.document.is_null() {
            fields.push(("document", convert(self.document, Amounts::AsNumbers)));
        }
        cel_map(fields)
    }
}

/// Returns a CEL context that has these variables.
pub(super) fn context_with<'a>(
    variables: impl IntoIterator<Item = (&'a str, &'a Value)>,
    amounts: Amounts,
) -> Result<Context<'a, 'a>, String> {
    let mut context = Context::with_env(functions::environment()?.clone());
    for (name, value) in variables {
        context.add_variable_as_val(name, convert(value, amounts));
    }
    Ok(context)
}

/// Returns the CEL context of a policy's `approvers.when`.
pub(super) fn approval_context<'a>(
    approver: &'a Auth,
    requester: &'a Auth,
    document: &'a Value,
) -> Result<Context<'a, 'a>, String> {
    let fields = cel_map([
        ("approver", cel_auth(approver)),
        ("auth", cel_auth(requester)),
        ("document", convert(document, Amounts::AsNumbers)),
    ]);
    let mut context = Context::with_env(functions::environment()?.clone());
    context.add_variable_as_val("context", fields);
    Ok(context)
}

fn cel_auth(auth: &Auth) -> CelValue<'_> {
    cel_map([
        ("principal", cel_string(&auth.principal)),
        ("subject", cel_string(&auth.subject)),
        ("claims", convert(&auth.claims, Amounts::AsWritten)),
    ])
}

fn convert(value: &Value, amounts: Amounts) -> CelValue<'_> {
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(flag) => Box::new(CelBool::from(*flag)),
        Value::Number(number) => cel_number(&number.to_string()),
        Value::String(text) => cel_string(text),
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(|item| convert(item, amounts)).collect();
            Box::new(CelList::from(items))
        }
        Value::Object(fields) => cel_map(
            fields
                .iter()
                .map(|(key, value)| (key.as_str(), convert_field(key, value, amounts))),
        ),
    }
}

fn convert_field<'a>(key: &str, value: &'a Value, amounts: Amounts) -> CelValue<'a> {
    match (key, value) {
        ("amount", Value::String(amount)) if amounts == Amounts::AsNumbers => cel_number(amount),
        ("input", _) => convert(value, Amounts::AsWritten),
        _ => convert(value, amounts),
    }
}

fn cel_number<'a>(written: &str) -> CelValue<'a> {
    Box::new(Exact::new(json::decimal(written)))
}

fn cel_string(text: &str) -> CelValue<'_> {
    Box::new(CelString::from(text))
}

fn cel_map<'a>(fields: impl IntoIterator<Item = (&'a str, CelValue<'a>)>) -> CelValue<'a> {
    let fields: HashMap<_, _> = fields
        .into_iter()
        .map(|(key, value)| (key.into(), value))
        .collect();
    Box::new(CelMap::from(fields))
}
