//! OpenAI's Responses API. Nothing is stored at OpenAI, so each request holds the whole turn.

use remit_definitions::action::model::Model;
use remit_journal::Usage;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::conversation::{Message, Prompt, Reply, ToolCall, ToolResult, ToolSpec, count_tokens};
use crate::request::ApiRequest;

/// The API refuses a lower limit on a reply's tokens.
const LEAST_OUTPUT_TOKENS: u64 = 16;

/// Builds the request for a prompt.
pub(crate) fn request(model: &Model, prompt: &Prompt, max_output: u64) -> ApiRequest {
    let mut settings = json!({
        "model": model.name,
        "instructions": prompt.system,
        "max_output_tokens": max_output.max(LEAST_OUTPUT_TOKENS),
        "store": false,
    });
    if !prompt.tools.is_empty() {
        settings["tools"] = prompt.tools.iter().map(tool).collect();
    }
    let items = prompt.messages.iter().flat_map(input_items);
    ApiRequest {
        url: format!("{}/responses", model.url.trim_end_matches('/')),
        settings,
        history_key: "input",
        history: items.map(|item| item.to_string()).collect(),
    }
}

fn input_items(message: &Message) -> Vec<Value> {
    match message {
        Message::User(text) => vec![json!({"role": "user", "content": text})],
        Message::Assistant(text) => vec![json!({"role": "assistant", "content": text})],
        Message::Reply(reply) => serde_json::from_str(&reply.native).unwrap_or_default(),
        Message::Results(results) => results.iter().map(tool_result).collect(),
    }
}

/// Unless `strict` is off, the API makes every optional property of a schema a required one.
fn tool(tool: &ToolSpec) -> Value {
    json!({
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.input_schema,
        "strict": false,
    })
}

fn tool_result(result: &ToolResult) -> Value {
    json!({"type": "function_call_output", "call_id": result.id, "output": result.content})
}

#[derive(Deserialize)]
struct Response {
    status: String,
    output: Vec<Value>,
    #[serde(default)]
    incomplete_details: Value,
    #[serde(default)]
    error: Value,
    #[serde(default)]
    usage: Value,
}

#[derive(Deserialize)]
struct FunctionCall {
    call_id: String,
    name: String,
    arguments: String,
}

/// Reads the body of a successful response.
pub(crate) fn reply(body: &str) -> serde_json::Result<Reply> {
    let response: Response = serde_json::from_str(body)?;
    let cause = response.incomplete_details["reason"]
        .as_str()
        .or(response.error["code"].as_str());
    let items_of = |kind: &'static str| {
        response
            .output
            .iter()
            .filter(move |item| item["type"] == kind)
    };
    let mut reply = Reply {
        reasoning: items_of("reasoning")
            .flat_map(|item| texts(&item["summary"], "text").chain(texts(&item["content"], "text")))
            .collect(),
        stop_reason: cause.unwrap_or(&response.status).to_owned(),
        usage: Usage {
            input: count_tokens(&response.usage, &["input_tokens"]),
            output: count_tokens(&response.usage, &["output_tokens"]),
        },
        ..Reply::default()
    };
    for item in items_of("function_call") {
        let call = FunctionCall::deserialize(item)?;
        reply.calls.push(ToolCall {
            id: call.call_id,
            name: call.name,
            arguments: call.arguments,
        });
    }

    // Commentary is what the model says on its way, and no part of a final answer.
    let has_answer = items_of("message").any(|item| item["phase"] == "final_answer");
    let said = items_of("message").filter(|item| !has_answer || item["phase"] != "commentary");
    reply.text = said
        .flat_map(|item| texts(&item["content"], "text"))
        .collect();
    let refusal: String = items_of("message")
        .flat_map(|item| texts(&item["content"], "refusal"))
        .collect();
    if !refusal.is_empty() {
        reply.text = refusal;
        reply.stop_reason = "refusal".to_owned();
    }
    reply.native = Value::from_iter(response.output.into_iter().map(echo)).to_string();
    Ok(reply)
}

/// Returns the text under one key of each part in a list.
fn texts<'a>(parts: &'a Value, key: &'a str) -> impl Iterator<Item = &'a str> {
    parts
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(move |part| part[key].as_str())
}

/// Returns an item of the output as it is sent back. The API refuses a key that is null there.
fn echo(mut item: Value) -> Value {
    if let Some(fields) = item.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    item
}
