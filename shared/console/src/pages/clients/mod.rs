//! The list of clients and people, the page of each, and the forms that revoke and reinstate them.

mod detail;
mod list;
mod profile;
mod revocation;

pub use detail::show;
pub use list::list;
pub use revocation::{confirm, set_state};
