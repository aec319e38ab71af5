//! Printing what a model was told and what it answered.

use remit_attestation::Verification;
use remit_base::text;
use serde::Deserialize;
use serde_json::Value;

use crate::print::{BRIEF_BYTES, outln, plain};

/// The result of a prompt step or of a model step. Each of the two fills its own fields.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Exchange {
    // The fields of a prompt.
    system: String,
    messages: Vec<Message>,
    tools: Vec<OfferedTool>,
    // The fields of a model's reply.
    reasoning: String,
    text: String,
    calls: Vec<ToolCall>,
    verification: Option<Verification>,
}

#[derive(Deserialize)]
struct Message {
    role: String,
    content: Value,
}

#[derive(Deserialize)]
struct OfferedTool {
    name: String,
}

#[derive(Deserialize)]
struct ToolCall {
    name: String,
    arguments: String,
}

/// Prints the result of a prompt step or of a model step. A result of any other shape is left to
/// `--json`.
pub fn print_exchange(indent: &str, result: &Value) {
    let exchange = Exchange::deserialize(result).unwrap_or_default();
    print_quoted(indent, "system", &exchange.system);
    for message in &exchange.messages {
        print_quoted(indent, &message.role, &plain(&message.content));
    }
    if !exchange.tools.is_empty() {
        let names: Vec<&str> = exchange
            .tools
            .iter()
            .map(|tool| tool.name.as_str())
            .collect();
        outln!("{indent}offered: {}", names.join(", "));
    }
    if let Some(verification) = &exchange.verification {
        print_quoted(indent, "verified", &verification.describe());
    }
    print_quoted(indent, "reasoning", &exchange.reasoning);
    print_quoted(indent, "model", &exchange.text);
    for call in &exchange.calls {
        let arguments = text::truncate(&call.arguments, BRIEF_BYTES);
        outln!("{indent}model calls {} {arguments}", call.name);
    }
}

/// Marks each line with its speaker, so that none can pass for Remit's own output.
fn print_quoted(indent: &str, speaker: &str, text: &str) {
    for line in text.lines() {
        outln!("{indent}{speaker} ▏{line}");
    }
}
