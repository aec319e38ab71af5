//! Turning the YAML library's errors into messages with a file, a line and a hint.

use std::borrow::Cow;
use std::path::Path;

use remit_base::Error;
use remit_base::text::{closest_match, quote};
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{
    Error as YamlError, ExternalMessageSource, Localizer, Location, UserMessageFormatter,
};

const NO_BREAK_SPACE: char = '\u{a0}';

/// Explains an error in parsing `text`, which begins after `lines_before` lines of `file`.
pub fn explain(error: &YamlError, file: &Path, text: &str, lines_before: usize) -> Error {
    let line_in_text = error
        .location()
        .map_or(1, |location| location.line() as usize);
    let error = error.without_snippet();
    let mut explained = match error {
        YamlError::SerdeUnknownField {
            field, expected, ..
        } => unknown_key(field, expected),
        // The library names the Rust type, such as `u64`.
        YamlError::InvalidScalar { ty, .. } if ty.starts_with('u') => Error::invalid_definition(
            "the value must be a whole number that is not negative, written without quotes",
        ),
        _ => {
            let formatter = UserMessageFormatter.with_localizer(&WithoutLocations);
            Error::invalid_definition(error.render_with_formatter(&formatter))
        }
    };

    let line = text
        .lines()
        .nth(line_in_text.saturating_sub(1))
        .unwrap_or_default();
    if line.contains(NO_BREAK_SPACE) {
        explained =
            explained.hint("The line has a no-break space, which YAML does not take for a space.");
    } else if is_alias_without_name(error) {
        explained = explained.hint("A value that begins with * needs quotes.");
    }
    explained.within(format_args!(
        "{}:{}",
        file.display(),
        lines_before + line_in_text
    ))
}

fn unknown_key(key: &str, expected: &[&str]) -> Error {
    let mut valid_keys = expected.to_vec();
    // An action also takes these keys, which its type does not know of.
    if expected.contains(&"script") {
        valid_keys.extend(["scriptFile", "file"]);
    }
    let hint = match closest_match(key, valid_keys.iter().copied()) {
        Some(similar) => format!("Did you mean `{similar}`?"),
        None => format!("The keys here are {}.", valid_keys.join(", ")),
    };
    Error::invalid_definition(format!("unknown key {}", quote(key))).hint(hint)
}

/// YAML reads an unquoted `*`, as in `resources: [*]`, as the start of an alias.
fn is_alias_without_name(error: &YamlError) -> bool {
    if let YamlError::ExternalMessage { source, .. } = error
        && let ExternalMessageSource::Parser(scan_error) = source.as_ref()
    {
        return matches!(scan_error.kind(), ErrorKind::MissingAnchorOrAliasName);
    }
    false
}

/// Leaves the library's line numbers out of its messages. They count from the start of the text
/// that it parsed, which is not always the start of the file.
struct WithoutLocations;

impl Localizer for WithoutLocations {
    fn attach_location<'a>(&self, message: Cow<'a, str>, _: Location) -> Cow<'a, str> {
        message
    }

    fn alias_defined_at(&self, _: Location) -> String {
        String::new()
    }

    fn alias_used_at(&self, _: Location) -> String {
        String::new()
    }
}
