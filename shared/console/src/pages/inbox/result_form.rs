//! The fields in which a person enters what the provider says of a write, and the result that they
//! make up.

use remit_base::{Error, Result, json, keyword_enum, limits, text};
use remit_engine::ReconciliationTerms;
use serde_json::{Map, Value};

use crate::web::fields::Fields;

/// The number of fields that the person may name themselves.
const SPARE_FIELDS: usize = 3;

keyword_enum! {
    /// How what was typed is given to the tool. An id of digits is text, so nothing is guessed.
    pub enum FieldType {
        Text = "text",
        Number = "number",
        Boolean = "boolean",
    }
}

impl FieldType {
    /// Returns the name that a person chooses it by.
    pub fn label(self) -> &'static str {
        match self {
            Self::Text => "Text",
            Self::Number => "Number",
            Self::Boolean => "True or false",
        }
    }

    fn read(self, typed: &str) -> Option<Value> {
        match self {
            Self::Text => Some(typed.into()),
            Self::Number => json::parse(typed.as_bytes()).ok().filter(Value::is_number),
            Self::Boolean => typed.to_lowercase().parse().ok().map(Value::Bool),
        }
    }
}

/// One field of the form. Its inputs are `path-N`, `value-N` and `type-N`.
pub struct ResultField {
    pub number: usize,
    /// The dotted path of the result's field. It is empty for one that the person names.
    pub path: String,
    pub label: String,
}

impl ResultField {
    /// Returns the name of one of its inputs: `path`, `value` or `type`.
    pub fn input(&self, part: &str) -> String {
        format!("{part}-{}", self.number)
    }
}

/// The fields that the operation asks for, and those that the person may add.
pub struct ResultForm {
    pub asked: Vec<ResultField>,
    pub spare: Vec<ResultField>,
}

impl ResultForm {
    /// Lays out the form for an operation's terms.
    pub fn new(terms: &ReconciliationTerms) -> Self {
        let judged = terms.judged_fields.iter();
        let judged = judged.map(|path| (path.clone(), format!("The provider’s “{path}”")));
        let labelled = terms.required_fields.iter().cloned().chain(judged);
        let spare = std::iter::repeat_n(Default::default(), SPARE_FIELDS);
        let field = |((path, label), number)| ResultField {
            number,
            path,
            label,
        };
        let mut asked = Vec::from_iter(labelled.chain(spare).zip(1..).map(field));
        let spare = asked.split_off(asked.len() - SPARE_FIELDS);
        Self { asked, spare }
    }
}

/// Returns the result that a form's fields make up, or `None` if they were all left blank.
pub fn parse_result(fields: &Fields) -> Result<Option<Value>> {
    let mut result = Map::new();
    for (name, typed) in fields.iter() {
        let Some(number) = name.strip_prefix("value-") else {
            continue;
        };
        let visible = typed.replace(text::is_deceptive, "");
        let typed = visible.trim();
        let Some(path) = fields.optional(&format!("path-{number}")) else {
            let message = format!("the value {} has no field’s name", text::quote(typed));
            return Err(Error::invalid_input(message));
        };
        let field_type = fields.parse_optional(&format!("type-{number}"))?;
        let field_type = field_type.unwrap_or(FieldType::Text);
        let Some(value) = field_type.read(typed) else {
            let (typed, expected) = (text::quote(typed), field_type.label().to_lowercase());
            return Err(Error::invalid_input(format!(
                "{typed} does not read as “{expected}”"
            )));
        };
        insert(&mut result, &path, value)?;
    }
    Ok((!result.is_empty()).then(|| result.into()))
}

/// Sets the field at a dotted path, unless that would overwrite another.
fn insert(result: &mut Map<String, Value>, path: &str, value: Value) -> Result<()> {
    limits::check_size("a field’s name", path.len(), 2 * limits::NAME_BYTES)?;
    let clash = || Error::invalid_input(format!("the field {} is given twice", text::quote(path)));
    let mut keys = path.split('.');
    let last = keys.next_back().unwrap_or_default();
    let mut object = result;
    for key in keys {
        let inner = object.entry(key).or_insert_with(|| Map::new().into());
        object = inner.as_object_mut().ok_or_else(clash)?;
    }
    match object.insert(last.to_owned(), value) {
        Some(_) => Err(clash()),
        None => Ok(()),
    }
}
