//! Pages of a sorted list whose items come and go. Its cursor is the id of the last item that was
//! shown, since a count of rows would skip or repeat some.

use std::cmp::Ordering;

use remit_base::Result;
use remit_repository::{Page, PageRequest, invalid_cursor};
use uuid::Uuid;

/// Returns the id that a request's cursor is, if it has one.
pub fn last_shown(request: &PageRequest) -> Result<Option<Uuid>> {
    let id = request.after.as_deref().map(str::parse);
    id.transpose().map_err(|_| invalid_cursor())
}

/// Returns the page of some sorted items that follows `last`, which need not be among them.
pub fn page_after<T>(
    request: &PageRequest,
    sorted: Vec<T>,
    last: Option<T>,
    compare: impl Fn(&T, &T) -> Ordering,
    id: impl Fn(&T) -> Uuid,
) -> Page<T> {
    let was_shown = |item: &T| last.iter().any(|last| compare(item, last).is_le());
    let rest = sorted.into_iter().skip_while(was_shown);
    request.take(rest.map(|item| (id(&item).to_string(), item)))
}
