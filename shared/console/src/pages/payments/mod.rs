//! The list of payments, and each payment's page.

mod detail;
mod list;
mod search;

pub use detail::show;
pub use list::list;
