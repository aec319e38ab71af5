//! One execution's page: what it was given, what it did, and what came of it.

mod cause;
mod commands;
mod comparison;
mod confirm;
mod controls;
mod detail;
mod events;

pub use commands::run_command;
pub use confirm::confirm;
pub use detail::{show, show_value};
