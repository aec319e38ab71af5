//! The request and response handling that all pages share. Nothing here imports a page.

pub mod context;
pub mod cookies;
pub mod fields;
pub mod handler;
mod navigation;
pub mod paging;
pub mod response;
pub mod security;
mod signed_out;
