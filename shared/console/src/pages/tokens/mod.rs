//! The pages that list, create and revoke tokens. The console creates only tokens for agents. A
//! full token comes from the command line.

mod create;
mod list;
mod revoke;

pub use create::create;
pub use list::list;
pub use revoke::{confirm_revocation, revoke};
