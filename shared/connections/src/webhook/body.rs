//! Parses the body of a verified webhook. Its sender will never write it any differently, so
//! refusing odd JSON would lose the event. What Remit cannot hold exactly becomes text instead.

use std::fmt;

use remit_base::{json, limits};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use serde_with::{Bytes, DeserializeAs};

/// The levels of nesting that are parsed. It leaves room for the event that is put around a body.
const DEPTH: usize = limits::JSON_DEPTH - 4;

/// Returns the body as JSON, or as one string if it is not JSON.
pub(super) fn parse(bytes: &[u8]) -> Value {
    let text = String::from_utf8_lossy(bytes);
    match serde_json::from_str(text.trim_start_matches('\u{feff}')) {
        Ok(raw) => convert(raw, 0),
        Err(_) => text.into(),
    }
}

fn convert(raw: &RawValue, depth: usize) -> Value {
    let source = raw.get();
    let converted = match source.bytes().next() {
        Some(b'{' | b'[') if depth == DEPTH => None,
        Some(b'{') => serde_json::Deserializer::from_str(source)
            .deserialize_map(Fields { depth: depth + 1 })
            .ok(),
        Some(b'[') => serde_json::from_str::<Vec<&RawValue>>(source)
            .ok()
            .map(|items| items.iter().map(|item| convert(item, depth + 1)).collect()),
        Some(b'"') => serde_json::from_str(source)
            .ok()
            .map(|LossyText(text)| text.into()),
        // An expression could not pass on an object with such a number in it.
        Some(b'-' | b'0'..=b'9') if json::decimal(source).is_none() => None,
        _ => json::parse(source.as_bytes()).ok(),
    };
    converted.unwrap_or_else(|| source.into())
}

/// Reads an object whose values are nested `depth` levels deep. Of two equal keys the last counts,
/// as it does in the providers' own libraries.
struct Fields {
    depth: usize,
}

impl<'de> Visitor<'de> for Fields {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some((LossyText(mut key), raw)) = entries.next_entry()? {
            if json::check_key(&key).is_err() {
                key.insert(0, '_');
            }
            object.insert(key, convert(raw, self.depth));
        }
        Ok(object.into())
    }
}

/// A string that may hold half of a surrogate pair, as one does that was cut short inside an emoji.
struct LossyText(String);

impl<'de> Deserialize<'de> for LossyText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes: Vec<u8> = Bytes::deserialize_as(deserializer)?;
        Ok(Self(String::from_utf8_lossy(&bytes).into_owned()))
    }
}
