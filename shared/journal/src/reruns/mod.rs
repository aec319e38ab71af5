//! Reruns. An execution, its nested calls and all their reruns are one family, and share one history
//! of writes. Work that they started is a family of its own, which the history points to.

mod elsewhere;
mod family;
mod history;
mod remake;
mod unlogged;

pub use family::{Family, StartedWork};
pub use history::{Bearing, History, Precedent};
pub use remake::WriteIdentity;
