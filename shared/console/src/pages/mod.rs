//! The handlers, with a module for each page. Pages share code through `view` and `web`, and never
//! import each other.

pub mod actions;
pub mod budgets;
pub mod clients;
pub mod execution;
pub mod executions;
pub mod home;
pub mod inbox;
pub mod payments;
pub mod proposal;
pub mod review;
pub mod session;
pub mod sign_in;
pub mod tokens;
