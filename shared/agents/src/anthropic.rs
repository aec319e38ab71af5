//! Anthropic's Messages API.

use remit_definitions::action::model::Model;
use remit_journal::Usage;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::conversation::{Message, Prompt, Reply, ToolCall, ToolResult, ToolSpec, count_tokens};
use crate::request::{ApiRequest, message, raw_array};

/// The value of the `anthropic-version` header.
pub(crate) const VERSION: &str = "2023-06-01";

/// Builds the request for a prompt.
pub(crate) fn request(model: &Model, prompt: &Prompt, max_output: u64) -> ApiRequest {
    let mut settings =
        json!({"model": model.name, "max_tokens": max_output, "system": prompt.system});
    if !prompt.tools.is_empty() {
        settings["tools"] = prompt.tools.iter().map(tool).collect();
    }
    let base_url = model.url.trim_end_matches('/').trim_end_matches("/v1");
    ApiRequest {
        url: format!("{base_url}/v1/messages"),
        settings,
        history_key: "messages",
        history: prompt.messages.iter().map(history_item).collect(),
    }
}

fn history_item(item: &Message) -> String {
    match item {
        Message::User(text) => message("user", json!(text)),
        Message::Assistant(text) => message("assistant", json!(text)),
        Message::Reply(reply) => message("assistant", &reply.native),
        Message::Results(results) => {
            message("user", Value::from_iter(results.iter().map(tool_result)))
        }
    }
}

fn tool(tool: &ToolSpec) -> Value {
    json!({"name": tool.name, "description": tool.description, "input_schema": tool.input_schema})
}

fn tool_result(result: &ToolResult) -> Value {
    json!({
        "type": "tool_result",
        "tool_use_id": result.id,
        "content": result.content,
        "is_error": result.is_error,
    })
}

#[derive(Deserialize)]
struct Response {
    content: Vec<Box<RawValue>>,
    stop_reason: String,
    #[serde(default)]
    usage: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    #[serde(rename = "type")]
    kind: String,
    text: String,
    thinking: String,
    id: String,
    name: String,
    input: Option<Box<RawValue>>,
}

/// Reads the body of a successful response.
pub(crate) fn reply(body: &str) -> serde_json::Result<Reply> {
    let response: Response = serde_json::from_str(body)?;
    let input_keys = [
        "input_tokens",
        "cache_creation_input_tokens",
        "cache_read_input_tokens",
    ];
    let mut reply = Reply {
        stop_reason: response.stop_reason,
        usage: Usage {
            input: count_tokens(&response.usage, &input_keys),
            output: count_tokens(&response.usage, &["output_tokens"]),
        },
        ..Reply::default()
    };
    let mut native_blocks = Vec::new();
    for raw_block in response.content {
        let block: Block = serde_json::from_str(raw_block.get())?;
        reply.text += &block.text;
        reply.reasoning += &block.thinking;
        // The API sends blank text, and refuses to be sent it.
        if block.kind == "text" && block.text.trim().is_empty() {
            continue;
        }
        if block.kind == "tool_use" {
            reply.calls.push(ToolCall {
                id: block.id,
                name: block.name,
                arguments: block.input.as_deref().map_or("", RawValue::get).to_owned(),
            });
        }
        native_blocks.push(raw_block);
    }
    reply.native = raw_array(&native_blocks);
    Ok(reply)
}
