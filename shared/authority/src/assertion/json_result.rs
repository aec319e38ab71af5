//! Converts the value of an expression back into JSON.

use cel::ExecutionError;
use cel::common::types::{CelBool, CelList, CelMap, CelNull, CelString};
use cel::common::value::Val;
use remit_base::json;
use serde_json::{Map, Value};

use super::decimal::Exact;
use super::work;

/// Returns a value as JSON, with each object's keys in order. Fails for a value that JSON cannot
/// hold exactly.
pub(super) fn to_json(value: &dyn Val) -> Result<Value, ExecutionError> {
    work::charge(work::read_cost(value))?;
    if value.downcast_ref::<CelNull>().is_some() {
        return Ok(Value::Null);
    }
    if let Some(flag) = value.downcast_ref::<CelBool>() {
        return Ok((*flag.inner()).into());
    }
    if let Some(text) = value.downcast_ref::<CelString>() {
        return Ok(text.inner().into());
    }
    if value.downcast_ref::<Exact>().is_some() {
        let written = Exact::decimal_of(value)?.normalize().to_string();
        return json::parse(written.as_bytes()).map_err(|error| not_json(&error.message));
    }
    if let Some(list) = value.downcast_ref::<CelList>() {
        let items = list.inner().iter();
        return items.map(|item| to_json(item.as_ref())).collect();
    }
    let Some(map) = value.downcast_ref::<CelMap>() else {
        let type_name = value.get_type().name();
        return Err(not_json(&format!("JSON cannot hold a {type_name}")));
    };
    let mut fields = Map::new();
    for (key, field) in map.iter() {
        let key = key.inner().downcast_ref::<CelString>();
        let key = key.ok_or_else(|| not_json("the keys of an object are strings"))?;
        fields.insert(key.inner().to_owned(), to_json(field.as_ref())?);
    }
    fields.sort_keys();
    Ok(fields.into())
}

fn not_json(cause: &str) -> ExecutionError {
    ExecutionError::function_error("result", cause)
}
