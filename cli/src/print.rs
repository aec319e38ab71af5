//! Writing to the terminal. Agents wrote much of what is printed, so text output escapes every
//! character that could move the cursor, change colours or fake a line.

use std::fmt::Display;
use std::io::Write;

use remit_base::{Error, Result, Time, text};
use serde::Serialize;
use serde_json::Value;

/// The length to which a payload is cut, to fit on a line or two.
pub const BRIEF_BYTES: usize = 240;

/// Formats like `println!`, and prints the result with [`line`].
macro_rules! outln {
    () => { $crate::print::line("") };
    ($($format:tt)*) => { $crate::print::line(&format!($($format)*)) };
}
pub(crate) use outln;

/// The form in which a command prints its result.
#[derive(Clone, Copy)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    /// Prints `data` as JSON, or calls `print_text` to print it for people.
    pub fn print(self, data: &impl Serialize, print_text: impl FnOnce()) -> Result<()> {
        match self {
            Self::Text => print_text(),
            Self::Json => {
                let json = serde_json::to_string_pretty(data).map_err(Error::internal)?;
                write_stdout(&json);
            }
        }
        Ok(())
    }
}

/// Escapes each character that could disguise the text around it.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if text::is_deceptive(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

fn write_stdout(text: &str) {
    // A reader such as `head` may have closed the pipe, which is no reason to stop the work.
    drop(writeln!(std::io::stdout(), "{text}"));
}

/// Prints one line to standard output, escaped and without trailing spaces.
pub fn line(text: &str) {
    write_stdout(escape(text).trim_end());
}

/// Prints text that may have several lines to standard output, escaping each line.
pub fn lines(text: &str) {
    text.lines().for_each(line);
}

/// Prints one escaped line to standard error, where it does not mix with a command's data.
pub fn note(text: &str) {
    drop(writeln!(std::io::stderr(), "{}", escape(text)));
}

/// Prints a warning, and its hint, to standard error.
pub fn warning(message: &str, hint: Option<&str>) {
    note(&format!("warning: {message}"));
    if let Some(hint) = hint {
        note(&format!("  {hint}"));
    }
}

/// Prints the error that ended a command, and its hint, to standard error.
pub fn error(error: &Error) {
    note(&format!("error ({}): {error}", error.code));
    if let Some(hint) = &error.hint {
        note(&format!("  {hint}"));
    }
}

/// Prints rows in aligned columns, under a heading.
pub fn table<const COLUMNS: usize>(
    heading: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) {
    columns("", std::iter::once(heading.map(String::from)).chain(rows));
}

/// Prints rows in aligned columns, with `indent` in front of each.
pub fn columns<const COLUMNS: usize>(
    indent: &str,
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) {
    for line in Table::default().lines(rows) {
        outln!("{indent}{line}");
    }
}

/// Aligned columns whose rows can come a few at a time. A column widens when it has to.
#[derive(Default)]
pub struct Table {
    widths: Vec<usize>,
}

impl Table {
    /// Returns a line for each of the next rows, escaped and without trailing spaces.
    pub fn lines(
        &mut self,
        rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>,
    ) -> Vec<String> {
        // Escaping makes a cell longer, so it comes before measuring.
        let rows: Vec<Vec<String>> = rows
            .into_iter()
            .map(|row| row.into_iter().map(|cell| escape(&cell)).collect())
            .collect();
        for row in &rows {
            self.widths.resize(self.widths.len().max(row.len()), 0);
            for (width, cell) in self.widths.iter_mut().zip(row) {
                // Formatting panics at a greater width than this.
                *width = cell.chars().count().clamp(*width, u16::MAX.into());
            }
        }
        let pad = |row: &Vec<String>| {
            let cells = row.iter().zip(&self.widths);
            let padded: String = cells
                .map(|(cell, &width)| format!("{cell:width$}  "))
                .collect();
            padded.trim_end().to_owned()
        };
        rows.iter().map(pad).collect()
    }
}

/// Formats a payload as text: a string without quotes, null as nothing, and the rest as JSON.
pub fn plain(payload: &Value) -> String {
    match payload {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// Formats a value as JSON on one line.
pub fn as_json(value: &impl Serialize) -> String {
    serde_json::json!(value).to_string()
}

/// Formats a value as JSON, cut to [`BRIEF_BYTES`].
pub fn brief(value: &impl Serialize) -> String {
    text::truncate(&as_json(value), BRIEF_BYTES)
}

/// Formats a value that may be absent.
pub fn or_empty(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Formats a time to the second, such as `2030-01-31T09:00:00Z`.
pub fn timestamp(time: Time) -> String {
    time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}
