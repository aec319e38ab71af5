//! Displays users' JSON values. A value is never truncated: one that does not fit on the page is
//! replaced by a link to all of it.

use remit_authority::{Operation, resource};
use remit_base::Result;
use remit_engine::Viewer;
use remit_journal::{Execution, Payload, Step};
use serde_json::Value;

use crate::view::{text, urls};

/// The most bytes of values on one page. Even after HTML escaping, they fit in a Lambda response.
const BYTES_PER_PAGE: usize = 384 * 1024;
const BYTES_PER_VALUE: usize = 64 * 1024;
/// An allowance for the markup around each entry of a flattened value.
const BYTES_PER_ENTRY: usize = 64;

/// A value as a page presents it.
pub enum ValueView {
    /// The value, as indented JSON.
    Inline(String),
    /// The URL of a value that is too large for the page.
    Link(String),
}

/// Loads the values for one execution's page, and keeps their total within the page's size limit.
pub struct ValueLoader<'a> {
    viewer: &'a Viewer,
    execution: &'a Execution,
    remaining_bytes: usize,
}

impl<'a> ValueLoader<'a> {
    /// Creates a loader for a page that has no values on it yet.
    pub fn new(viewer: &'a Viewer, execution: &'a Execution) -> Self {
        Self {
            viewer,
            execution,
            remaining_bytes: BYTES_PER_PAGE,
        }
    }

    /// Returns the value if it still fits, and otherwise a link. See [`urls::value`] for `name`.
    pub async fn load(&mut self, payload: &Payload, name: &str) -> Result<ValueView> {
        // This check saves loading a large value. Indenting makes it larger, so `inline` checks again.
        if payload.bytes() <= self.limit()
            && let Some(json) = self.inline(&self.viewer.payload(self.execution, payload).await?)
        {
            return Ok(ValueView::Inline(json));
        }
        Ok(ValueView::Link(urls::value(self.execution, name)))
    }

    /// Returns a value as indented JSON, if it still fits.
    pub fn inline(&mut self, value: &Value) -> Option<String> {
        let json = Some(format!("{value:#}")).filter(|json| json.len() <= self.limit())?;
        self.remaining_bytes -= json.len();
        Some(json)
    }

    fn limit(&self) -> usize {
        self.remaining_bytes.min(BYTES_PER_VALUE)
    }
}

/// Returns the formatted amount of money in a step's document, or the empty string.
pub async fn step_amount(viewer: &Viewer, execution: &Execution, step: &Step) -> Result<String> {
    if step.operation == Operation::Invoke {
        return Ok(String::new());
    }
    let document = viewer.payload(execution, &step.document).await?;
    Ok(text::money(
        document["amount"].as_str(),
        document["currency"].as_str(),
    ))
}

/// A scalar or an empty collection within a JSON value.
pub struct Leaf {
    /// The keys and positions that lead to the leaf, such as `entries › #1 › amount`.
    pub path: String,
    /// The content of a string that is not empty, or the JSON of anything else.
    pub value: String,
    /// Whether `value` is a string's content, and not JSON.
    pub is_text: bool,
}

impl Leaf {
    fn new(path: String, value: &Value) -> Self {
        match value.as_str() {
            Some(text) if !text.is_empty() => Self {
                path,
                value: text.to_owned(),
                is_text: true,
            },
            _ => Self::json(path, value),
        }
    }

    /// Creates an entry that shows `value` as JSON.
    pub fn json(path: String, value: &Value) -> Self {
        Self {
            path,
            value: value.to_string(),
            is_text: false,
        }
    }

    /// Reports whether the value is long enough to need a scrolling box.
    pub fn is_long(&self) -> bool {
        self.value.len() > 400 || self.value.lines().count() > 8
    }
}

/// Lists a value's leaves in order, or returns `None` if they would not fit on a page.
pub fn flatten(value: &Value) -> Option<Vec<Leaf>> {
    let mut leaves = Vec::new();
    let mut remaining_bytes = BYTES_PER_PAGE;
    let mut stack = vec![(String::new(), value)];
    while let Some((path, value)) = stack.pop() {
        let children = labelled_children(value);
        if children.is_empty() {
            let leaf = Leaf::new(path, value);
            remaining_bytes = remaining_bytes.checked_sub(leaf.value.len())?;
            leaves.push(leaf);
            continue;
        }
        for (label, child) in children.into_iter().rev() {
            let entry_bytes = path.len() + label.len() + BYTES_PER_ENTRY;
            remaining_bytes = remaining_bytes.checked_sub(entry_bytes)?;
            let child_path = if path.is_empty() {
                label
            } else {
                format!("{path} › {label}")
            };
            stack.push((child_path, child));
        }
    }
    Some(leaves)
}

fn labelled_children(value: &Value) -> Vec<(String, &Value)> {
    match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(key, child)| (key_label(key), child))
            .collect(),
        Value::Array(items) => (1..)
            .zip(items)
            .map(|(number, child)| (format!("#{number}"), child))
            .collect(),
        _ => Vec::new(),
    }
}

/// Quotes any key but a plain name, so that a key such as `a › b` cannot imitate another path.
fn key_label(key: &str) -> String {
    let is_plain_name = !key.is_empty() && key.bytes().all(resource::is_name_byte);
    if is_plain_name {
        key.to_owned()
    } else {
        Value::from(key).to_string()
    }
}
