//! What an agent needs besides the engine: requests to its model, its memory, and its sessions.
//!
//! Each model API's format is written out here. Client libraries read a tool call's arguments as
//! loose JSON, which would round an amount or drop a repeated key before any policy saw it.

mod anthropic;
mod bedrock;
mod conversation;
mod failure;
pub mod memory;
mod models;
mod openai;
mod request;
mod responses;
pub mod session;

pub use conversation::{Message, Prompt, Reply, Stop, ToolCall, ToolResult, ToolSpec};
pub use failure::ModelFailure;
pub use models::Models;
