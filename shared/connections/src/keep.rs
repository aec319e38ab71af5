//! An operation's `keep`, which names the only fields of an answer that are passed on. Unlike a
//! list of fields to redact, it also holds for fields that the upstream or its users add later.

use remit_base::text::quote;
use remit_base::{Error, Result};
use serde_json::{Map, Value};

/// Refuses a path that is not keys joined by dots. `key` names the setting that has the paths.
pub(crate) fn check<'a>(key: &str, paths: impl IntoIterator<Item = &'a String>) -> Result<()> {
    for path in paths {
        if path.split('.').any(str::is_empty) || path.contains(['[', '*']) {
            let message = format!("`{key}`: {} is not a path of keys", quote(path));
            return Err(Error::invalid_definition(message)
                .hint("Write it like metadata.order. A path goes through lists by itself."));
        }
    }
    Ok(())
}

/// Returns the parts of a value that the paths lead to. A path applies to each item of a list.
pub(crate) fn select(value: Value, paths: &[impl AsRef<str>]) -> Value {
    let paths: Vec<&str> = paths.iter().map(AsRef::as_ref).collect();
    match value {
        Value::Object(fields) => select_fields(fields, &paths).into(),
        Value::Array(items) => items.into_iter().map(|item| select(item, &paths)).collect(),
        // Text in the place of an object could hold anything.
        _ => Value::Null,
    }
}

fn select_fields(fields: Map<String, Value>, paths: &[&str]) -> Map<String, Value> {
    let mut kept = Map::new();
    for (key, value) in fields {
        let inner_paths: Vec<&str> = paths
            .iter()
            .filter_map(|path| path.strip_prefix(&key)?.strip_prefix('.'))
            .collect();
        if paths.contains(&key.as_str()) {
            kept.insert(key, value);
        } else if !inner_paths.is_empty() {
            kept.insert(key, select(value, &inner_paths));
        }
    }
    kept
}
