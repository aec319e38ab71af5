//! View models and text formatting: records, turned into what the templates display. Nothing here
//! knows about requests, responses or pages.

pub mod budgets;
pub mod conversation;
pub mod diff;
pub mod escape;
pub mod inbox;
pub mod intent;
pub mod lineage;
pub mod payment;
pub mod person;
pub mod policies;
pub mod text;
pub mod urls;
pub mod values;
