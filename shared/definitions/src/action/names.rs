//! The names, ids and principals of actions.

use remit_authority::resource;
use remit_base::{Error, Result, limits, text};
use uuid::Uuid;

/// The name of the built-in context server. No definition can have it.
pub const CONTEXT_SERVER: &str = "_context";
/// The built-in tool with which an MCP client that has no tasks checks on queued work.
pub const STATUS_TOOL: &str = "check_status";
/// The built-in tool with which an agent, or a client of a server, runs a program.
pub const PROGRAM_TOOL: &str = "run_program";
/// The built-in tool with which an agent loads a skill.
pub const SKILL_TOOL: &str = "load_skill";
/// The built-in tools with which an agent searches, saves and deletes memories.
pub const MEMORY_TOOLS: [&str; 3] = ["search_memory", "save_memory", "delete_memory"];
const PRINCIPAL_PREFIX: &str = "arn:remit:::action/";

/// Returns an action's id. Names are never changed or reused, so the id is derived from the name.
pub fn id(name: &str) -> Uuid {
    Uuid::new_v5(
        &Uuid::NAMESPACE_URL,
        format!("remit:action/{name}").as_bytes(),
    )
}

/// Returns the principal of the action's own client.
pub fn principal(name: &str) -> String {
    format!("{PRINCIPAL_PREFIX}{}", id(name))
}

/// Returns the id of the action that a principal belongs to, if it belongs to one.
pub fn id_in_principal(principal: &str) -> Option<Uuid> {
    principal.strip_prefix(PRINCIPAL_PREFIX)?.parse().ok()
}

/// Refuses a name that an action, a connection, an operation or a secret cannot have.
pub fn check_name(name: &str) -> Result<()> {
    if name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.len() <= limits::NAME_BYTES
        && name.bytes().all(resource::is_name_byte)
    {
        return Ok(());
    }
    let error = Error::invalid_definition(format!("{} is not a valid name", text::quote(name)));
    Err(error.hint(format!(
        "Use up to {} letters, digits, `-` and `_`, and no dots. Begin with a letter or digit.",
        limits::NAME_BYTES
    )))
}

/// Returns whether a text is one reference to a secret, such as `${secret:name}`, and nothing else.
pub fn is_secret_reference(text: &str) -> bool {
    text.strip_prefix("${secret:")
        .and_then(|rest| rest.strip_suffix('}'))
        .is_some_and(|name| check_name(name).is_ok())
}
