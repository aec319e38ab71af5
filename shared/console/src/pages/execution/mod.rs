//! One execution's page: what it was given, what it did, and what came of it.

mod cause;
mod commands;
mod comparison;
mod confirm;
mod controls;
mod detail;
mod events;
mod rerun_plan;
mod started;

pub use commands::run_command;
pub use confirm::{confirm, confirm_rerun};
pub use detail::{show, show_value};
pub use started::list_started;
