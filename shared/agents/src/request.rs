//! A request to a model, in the format of its API.

use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// A request whose body has yet to be written.
pub(crate) struct ApiRequest {
    pub url: String,
    /// The body's keys, other than the conversation.
    pub settings: Value,
    /// The key under which the API takes the conversation.
    pub history_key: &'static str,
    /// Each item of the conversation, as JSON text. A model's own turn stays text, since parsing it
    /// could change a number, and some APIs refuse a turn that has changed.
    pub history: Vec<String>,
}

impl ApiRequest {
    /// Merges options into the settings. Objects are merged deeply, and null removes a key.
    pub fn merge(&mut self, options: &Map<String, Value>) {
        merge_into(&mut self.settings, options);
    }

    /// Writes the body.
    pub fn body(&self) -> String {
        let settings = self.settings.as_object().into_iter().flatten();
        let mut fields = Vec::from_iter(
            settings.map(|(key, value)| format!("{}:{value}", Value::from(key.as_str()))),
        );
        fields.push(format!(
            r#""{}":[{}]"#,
            self.history_key,
            self.history.join(",")
        ));
        format!("{{{}}}", fields.join(","))
    }
}

/// Writes a JSON array of items, each exactly as it came.
pub(crate) fn raw_array(items: &[Box<RawValue>]) -> String {
    format!(
        "[{}]",
        Vec::from_iter(items.iter().map(|item| item.get())).join(",")
    )
}

/// Writes a message whose content is JSON text already.
pub(crate) fn message(role: &str, content: impl std::fmt::Display) -> String {
    format!(r#"{{"role":"{role}","content":{content}}}"#)
}

fn merge_into(body: &mut Value, options: &Map<String, Value>) {
    let Some(fields) = body.as_object_mut() else {
        return;
    };
    for (key, option) in options {
        match (fields.get_mut(key), option) {
            (_, Value::Null) => {
                fields.shift_remove(key);
            }
            (Some(existing @ Value::Object(_)), Value::Object(nested)) => {
                merge_into(existing, nested)
            }
            _ => {
                fields.insert(key.clone(), option.clone());
            }
        }
    }
}
