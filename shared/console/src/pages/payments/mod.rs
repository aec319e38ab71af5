//! The list of payments, its download, and each payment's page.

mod detail;
mod download;
mod list;
mod query;

pub use detail::show;
pub use download::download;
pub use list::list;
pub use query::Order;
