//! The inbox, and the pages on which a person decides its items.

mod decided;
mod decision;
mod evidence;
mod navigation;
mod outcome;
pub mod proposal;
mod result_form;
pub mod review;
mod waiting;

pub use decided::list_decided;
pub use waiting::list_waiting;
