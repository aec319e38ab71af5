//! Writing rows of CSV that are safe to open in a spreadsheet.

use std::io::{self, Write};

use crate::text;

/// An Excel cell holds 32,767 characters. Excel spills the rest into new cells, and one of those
/// could begin with a formula.
const MAX_CELL_BYTES: usize = 32_000;

/// The characters that make a spreadsheet read a cell as a formula, with their full-width forms.
const FORMULA_PREFIXES: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// Writes one row. Every cell is quoted, so that a spreadsheet which splits rows at semicolons
/// cannot split one.
pub fn write_row(
    out: &mut impl Write,
    cells: impl IntoIterator<Item = impl AsRef<str>>,
) -> io::Result<()> {
    let mut writer = csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::Always)
        .terminator(csv::Terminator::CRLF)
        .from_writer(Vec::new());
    writer.write_record(cells.into_iter().map(|cell| sanitize(cell.as_ref())))?;
    let record = writer
        .into_inner()
        .map_err(|failure| failure.into_error())?;
    out.write_all(&record)
}

/// Cuts a cell to size, and puts an apostrophe before one that could be taken for a formula.
fn sanitize(cell: &str) -> String {
    let cell = text::truncate(cell, MAX_CELL_BYTES);
    let could_be_formula =
        cell.starts_with(char::is_control) || cell.trim_start().starts_with(FORMULA_PREFIXES);
    if could_be_formula {
        format!("'{cell}")
    } else {
        cell
    }
}
