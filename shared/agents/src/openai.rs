//! Chat Completions, as OpenAI, Gemini, llama.cpp, Ollama and vLLM serve it.

use remit_definitions::action::model::{Location, Model};
use remit_journal::Usage;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::conversation::{Message, Prompt, Reply, ToolCall, ToolResult, ToolSpec, count_tokens};
use crate::request::ApiRequest;

/// The keys of a model's message that go back to its server. They hold its reasoning and its
/// signatures. Servers refuse some other keys of their own replies, such as `annotations`.
const ECHOED_KEYS: [&str; 5] = [
    "content",
    "reasoning_content",
    "reasoning",
    "reasoning_details",
    "extra_content",
];

/// Builds the request for a prompt.
pub(crate) fn request(model: &Model, prompt: &Prompt, max_output: u64) -> ApiRequest {
    let mut messages = vec![json!({"role": "system", "content": prompt.system})];
    for message in &prompt.messages {
        match message {
            Message::User(text) => messages.push(json!({"role": "user", "content": text})),
            Message::Assistant(text) => {
                messages.push(json!({"role": "assistant", "content": text}))
            }
            Message::Reply(reply) => messages.push(assistant_message(reply)),
            Message::Results(results) => messages.extend(results.iter().map(tool_result)),
        }
    }
    // OpenAI's newer models refuse the old key, and not every other server knows the new one.
    let limit_key = match model.location {
        Location::Local | Location::Verified => "max_tokens",
        Location::Provider => "max_completion_tokens",
    };
    let mut settings = json!({"model": model.name, limit_key: max_output});
    if !prompt.tools.is_empty() {
        settings["tools"] = prompt.tools.iter().map(tool).collect();
    }
    let base_url = model.url.trim_end_matches('/');
    ApiRequest {
        url: format!("{base_url}/chat/completions"),
        settings,
        history_key: "messages",
        history: messages.iter().map(Value::to_string).collect(),
    }
}

fn assistant_message(reply: &Reply) -> Value {
    let native: Value = serde_json::from_str(&reply.native).unwrap_or_default();
    if native.is_object() {
        return native;
    }
    // Release 0.1.0 recorded only the key under which the reasoning had come.
    let calls: Value = reply.calls.iter().map(tool_call).collect();
    let mut message = json!({"role": "assistant", "content": reply.text, "tool_calls": calls});
    if let Some(reasoning_key) = native.as_str() {
        message[reasoning_key] = reply.reasoning.as_str().into();
    }
    message
}

fn tool(tool: &ToolSpec) -> Value {
    json!({
        "type": "function",
        "function": {
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.input_schema,
        },
    })
}

/// Some servers parse the arguments of earlier calls, and refuse the whole request if they cannot.
fn tool_call(call: &ToolCall) -> Value {
    let is_object = serde_json::from_str::<Map<String, Value>>(&call.arguments).is_ok();
    let arguments = if is_object { &call.arguments } else { "{}" };
    json!({
        "id": call.id,
        "type": "function",
        "function": {"name": call.name, "arguments": arguments},
    })
}

fn tool_result(result: &ToolResult) -> Value {
    json!({"role": "tool", "tool_call_id": result.id, "content": result.content})
}

#[derive(Deserialize)]
struct Completion {
    choices: Vec<Choice>,
    #[serde(default)]
    usage: Value,
}

#[derive(Deserialize)]
struct Choice {
    message: Box<RawValue>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Calls {
    tool_calls: Option<Vec<Call>>,
}

#[derive(Deserialize)]
struct Call {
    id: Option<String>,
    function: Function,
    /// Gemini signs its reasoning here, and refuses a call that comes back without that.
    extra_content: Option<Value>,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    arguments: Option<Box<RawValue>>,
}

/// Reads the body of a successful response.
pub(crate) fn reply(body: &str) -> serde_json::Result<Reply> {
    let completion: Completion = serde_json::from_str(body)?;
    let Some(choice) = completion.choices.into_iter().next() else {
        return Err(serde::de::Error::custom("it has no choices"));
    };
    let message: Value = serde_json::from_str(choice.message.get())?;
    // Servers differ in which key they use for the reasoning.
    let reasoning = message["reasoning_content"]
        .as_str()
        .or(message["reasoning"].as_str());
    let mut reply = Reply {
        text: text_of(&message["content"]),
        reasoning: reasoning.unwrap_or_default().to_owned(),
        stop_reason: choice.finish_reason.unwrap_or_else(|| "null".to_owned()),
        usage: Usage {
            input: count_tokens(&completion.usage, &["prompt_tokens"]),
            output: count_tokens(&completion.usage, &["completion_tokens"]),
        },
        ..Reply::default()
    };
    if let Some(refusal) = message["refusal"].as_str().filter(|it| !it.is_empty()) {
        refusal.clone_into(&mut reply.text);
        reply.stop_reason = "refusal".to_owned();
    }

    let mut echoed_calls = Vec::new();
    let Calls { tool_calls } = serde_json::from_str(choice.message.get())?;
    for (index, call) in tool_calls.into_iter().flatten().enumerate() {
        let read = read_call(&call, index);
        let mut echoed = tool_call(&read);
        if let Some(extra) = call.extra_content {
            echoed["extra_content"] = extra;
        }
        echoed_calls.push(echoed);
        reply.calls.push(read);
    }
    reply.native = echo(&message, echoed_calls).to_string();
    Ok(reply)
}

/// Returns a model's message as it is sent back. Nulls are left out, since some servers refuse them.
fn echo(message: &Value, calls: Vec<Value>) -> Value {
    let mut echoed = json!({"role": "assistant", "content": ""});
    for key in ECHOED_KEYS
        .into_iter()
        .filter(|key| !message[key].is_null())
    {
        echoed[key] = message[key].clone();
    }
    if !calls.is_empty() {
        echoed["tool_calls"] = calls.into();
    }
    echoed
}

/// Reads a message's content, which some servers give as a list of parts.
fn text_of(content: &Value) -> String {
    match content {
        Value::Array(parts) => parts
            .iter()
            .filter_map(|part| part["text"].as_str())
            .collect(),
        _ => content.as_str().unwrap_or_default().to_owned(),
    }
}

fn read_call(call: &Call, index: usize) -> ToolCall {
    let id = call.id.clone().filter(|id| !id.is_empty());
    // The specification puts the arguments' JSON in a string, but some servers send an object.
    let raw = call.function.arguments.as_deref().map_or("", RawValue::get);
    ToolCall {
        id: id.unwrap_or_else(|| format!("call_{index}")),
        name: call.function.name.clone(),
        arguments: serde_json::from_str::<String>(raw).unwrap_or_else(|_| raw.to_owned()),
    }
}
