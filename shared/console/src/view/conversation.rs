//! Displays an agent's prompt and its model's reply as labelled blocks of text.

use remit_agents::{Message, Prompt, Reply};
use remit_journal::Step;
use serde_json::Value;

/// One collapsible part of a prompt or a reply.
pub struct TextBlock {
    pub label: &'static str,
    pub text: String,
    /// Whether the block is expanded when the page loads.
    pub is_expanded: bool,
}

impl TextBlock {
    fn expanded(label: &'static str, text: String) -> Self {
        Self {
            label,
            text,
            is_expanded: true,
        }
    }

    fn collapsed(label: &'static str, text: String) -> Self {
        Self {
            label,
            text,
            is_expanded: false,
        }
    }
}

/// Splits the result of a prompt step or a model step into blocks, leaving out the empty ones.
/// Returns `None` for any other kind of step.
pub fn text_blocks(step: &Step, result: Value) -> Option<Vec<TextBlock>> {
    let mut blocks = match step.resource.as_str() {
        Step::PROMPT => prompt_blocks(serde_json::from_value(result).ok()?),
        Step::MODEL => reply_blocks(serde_json::from_value(result).ok()?),
        _ => return None,
    };
    blocks.retain(|block| !block.text.is_empty());
    Some(blocks)
}

fn prompt_blocks(prompt: Prompt) -> Vec<TextBlock> {
    let tools = prompt
        .tools
        .iter()
        .map(|tool| format!("{}: {}\n", tool.name, tool.description))
        .collect();
    let mut blocks = vec![
        TextBlock::collapsed("Instructions", prompt.system),
        TextBlock::collapsed("Tools", tools),
    ];
    let message_count = prompt.messages.len();
    for (index, message) in prompt.messages.into_iter().enumerate() {
        let is_last = index + 1 == message_count;
        let block = match message {
            Message::User(text) if is_last => TextBlock::expanded("Message", text),
            Message::User(text) => TextBlock::collapsed("An earlier message", text),
            Message::Assistant(text) => TextBlock::collapsed("An earlier answer", text),
            Message::Reply(_) | Message::Results(_) => continue,
        };
        blocks.push(block);
    }
    blocks
}

fn reply_blocks(reply: Reply) -> Vec<TextBlock> {
    let calls = reply
        .calls
        .iter()
        .map(|call| format!("{} {}\n", call.name, call.arguments))
        .collect();
    let mut blocks = vec![
        TextBlock::expanded("Its reasoning", reply.reasoning),
        TextBlock::expanded("Its words", reply.text),
        TextBlock::expanded("Its calls", calls),
    ];
    if let Some(verification) = reply.verification {
        blocks.extend([
            TextBlock::expanded("What was verified", verification.describe()),
            TextBlock::collapsed("The attestation", verification.attestation),
            TextBlock::collapsed("The receipt", verification.receipt),
            TextBlock::collapsed(
                "The attestation of the receipt’s key",
                verification.receipt_attestation,
            ),
        ]);
    }
    blocks
}
