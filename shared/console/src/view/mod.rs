//! View models and text formatting: records, turned into what the templates display. Nothing here
//! knows about requests, responses or pages.

pub mod amounts;
pub mod budgets;
pub mod conversation;
pub mod diff;
pub mod escape;
pub mod failure;
pub mod inbox;
pub mod intent;
pub mod lineage;
pub mod links;
pub mod outcome;
pub mod pause;
pub mod payment;
pub mod person;
pub mod policies;
pub mod request;
pub mod text;
pub mod tokens;
pub mod urls;
pub mod values;
pub mod versions;
pub mod who;
