//! Finding payments by a term that someone has typed or pasted.

use remit_base::{Result, text};
use remit_engine::{SortOrder, Viewer};
use remit_payments::{Payment, PaymentFilter};
use remit_repository::{Page, PageRequest};

/// The characters that come along when an id is copied out of a sentence.
const WRAPPERS: &[char] = &['#', '"', '\'', '`', '“', '”', '‘', '’', '«', '»'];

/// Returns the payments that have `term` as a reference, with the spelling that found them. The
/// term as it was typed is tried first, since a reference can hold any character.
pub async fn by_reference(
    viewer: &Viewer,
    term: &str,
    filter: &PaymentFilter,
    order: SortOrder,
    request: &PageRequest,
) -> Result<(String, Page<Payment>)> {
    for spelling in spellings(term) {
        let filter = PaymentFilter {
            reference: Some(spelling.clone()),
            ..filter.clone()
        };
        let page = viewer.payments(&filter, order, request).await?;
        if page.has_next || !page.nodes.is_empty() {
            return Ok((spelling, page));
        }
    }
    Ok((term.to_owned(), Page::default()))
}

/// Returns a term without the invisible characters in it, and the punctuation around it.
pub fn tidy(term: &str) -> String {
    let visible: String = term.chars().filter(|c| !text::is_deceptive(*c)).collect();
    let is_wrapper = |c: char| c.is_whitespace() || WRAPPERS.contains(&c);
    visible.trim_matches(is_wrapper).to_owned()
}

fn spellings(term: &str) -> Vec<String> {
    let tidy = tidy(term);
    let mut spellings = Vec::new();
    for spelling in [term, &tidy, &tidy.to_uppercase(), &tidy.to_lowercase()] {
        if !spelling.is_empty() && !spellings.iter().any(|known| known == spelling) {
            spellings.push(spelling.to_owned());
        }
    }
    spellings
}
