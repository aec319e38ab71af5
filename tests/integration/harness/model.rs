//! A fake language model that follows a script, and answers in the format of each supported API.

use serde_json::{Value, json};

use super::upstream::Sent;
use super::{ALL, Act, Remit, Upstream};

/// The model APIs that Remit supports.
pub const APIS: [&str; 4] = ["openai", "openai-responses", "anthropic", "bedrock"];

/// The tool calls of one reply. Each is a tool's name, and its arguments as the model writes them.
pub type Calls<'a> = &'a [(&'a str, &'a str)];

/// A fake model, served on a loopback port.
pub struct Model {
    pub server: Upstream,
    api: &'static str,
}

/// A model's own turn comes back as it was, so it can hold a number that no float can.
fn parse_leniently(body: &str) -> Value {
    serde_json::from_str(&body.replace("1e999", "0")).unwrap()
}

/// Returns the tool results that a request holds, grouped by the round of calls that they answer.
fn results(sent: &Sent) -> Vec<Vec<Value>> {
    let body = parse_leniently(&sent.body);
    let mut rounds = Vec::<Vec<Value>>::new();
    for message in body
        .get("input")
        .unwrap_or(&body["messages"])
        .as_array()
        .unwrap()
    {
        let blocks = || message["content"].as_array().into_iter().flatten();
        if message["tool_calls"].is_array()
            || (message["type"] == "function_call" && message["call_id"] == "c0")
            || blocks().any(|block| block["type"] == "tool_use" || block["toolUse"].is_object())
        {
            rounds.push(Vec::new());
        }
        let own = match message["type"].as_str() {
            Some("function_call_output") => Some((&message["call_id"], &message["output"])),
            _ => Some((&message["tool_call_id"], &message["content"])),
        };
        let others = blocks().flat_map(|block| {
            [
                (&block["tool_use_id"], &block["content"]),
                (
                    &block["toolResult"]["toolUseId"],
                    &block["toolResult"]["content"][0]["text"],
                ),
            ]
        });
        for (id, content) in own
            .into_iter()
            .chain(others)
            .filter(|(id, _)| id.is_string())
        {
            let round = rounds.last_mut().unwrap();
            assert_eq!(*id, format!("c{}", round.len()));
            round.push(serde_json::from_str(content.as_str().unwrap()).unwrap());
        }
    }
    rounds
}

impl Model {
    /// Starts a model that speaks one of the [`APIS`], and that finishes without calling a tool.
    pub async fn start(api: &'static str) -> Self {
        let model = Self {
            server: Upstream::start().await,
            api,
        };
        model.script(&[]);
        model
    }

    /// Has the model make each round's calls in turn, and then say that it is done.
    pub fn script(&self, rounds: &[Calls<'_>]) {
        let replies: Vec<Act> = rounds
            .iter()
            .map(|calls| self.reply(calls, None))
            .chain([self.reply(&[], None)])
            .collect();
        self.server
            .behave(move |sent| replies[results(sent).len()].clone());
    }

    /// Builds a reply that makes these calls. `stop` overrides the stop reason, in Anthropic's
    /// terms.
    pub fn reply(&self, calls: Calls<'_>, stop: Option<&str>) -> Act {
        let (text, more) = if calls.is_empty() {
            ("Done.", false)
        } else {
            ("On it.", true)
        };
        let calls = calls.iter().enumerate().map(|(place, (name, arguments))| {
            (format!("c{place}"), name, arguments, format!("@{place}"))
        });
        let stop = stop.unwrap_or(if more { "tool_use" } else { "end_turn" });
        let body = match self.api {
            "openai" => {
                let calls: Value = calls
                    .clone()
                    .map(|(id, name, arguments, _)| {
                        json!({
                            "id": id,
                            "type": "function",
                            "function": {"name": name, "arguments": arguments},
                        })
                    })
                    .collect();
                let message = json!({
                    "role": "assistant",
                    "content": text,
                    "reasoning_content": "Hmm.",
                    "tool_calls": calls,
                });
                let stop = stop
                    .replace("tool_use", "tool_calls")
                    .replace("end_turn", "stop")
                    .replace("max_tokens", "length")
                    .replace("refusal", "content_filter");
                json!({
                    "choices": [{"message": message, "finish_reason": stop}],
                    "usage": {"prompt_tokens": 100, "completion_tokens": 10},
                })
            }
            "openai-responses" => {
                let said = [
                    json!({"type": "reasoning", "id": "rs_1", "encrypted_content": "signed", "summary": [{"type": "summary_text", "text": "Hmm."}]}),
                    json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}),
                ];
                let calls = calls.clone().map(|(id, name, arguments, _)| json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments}));
                let reason = match stop {
                    "tool_use" | "end_turn" => None,
                    "max_tokens" => Some("max_output_tokens"),
                    "refusal" => Some("content_filter"),
                    other => Some(other),
                };
                json!({
                    "status": reason.map_or("completed", |_| "incomplete"),
                    "incomplete_details": reason.map(|reason| json!({"reason": reason})),
                    "output": said.into_iter().chain(calls).collect::<Value>(),
                    "usage": {"input_tokens": 100, "output_tokens": 10},
                })
            }
            "anthropic" => {
                let said = [
                    json!({"type": "thinking", "thinking": "Hmm.", "signature": "signed"}),
                    json!({"type": "text", "text": text}),
                ];
                let calls = calls.clone().map(|(id, name, _, slot)| {
                    json!({
                        "type": "tool_use",
                        "id": id,
                        "name": name,
                        "input": slot,
                    })
                });
                let usage =
                    json!({"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 10});
                json!({
                    "content": said.into_iter().chain(calls).collect::<Value>(),
                    "stop_reason": stop,
                    "usage": usage,
                })
            }
            _ => {
                let said = [
                    json!({"reasoningContent": {
                        "reasoningText": {"text": "Hmm.", "signature": "signed"},
                    }}),
                    json!({"text": text}),
                ];
                let calls = calls.clone().map(|(id, name, _, slot)| {
                    json!({
                        "toolUse": {"toolUseId": id, "name": name, "input": slot},
                    })
                });
                let message = json!({
                    "role": "assistant",
                    "content": said.into_iter().chain(calls).collect::<Value>(),
                });
                let stop = stop.replace("refusal", "guardrail_intervened");
                json!({
                    "output": {"message": message},
                    "stopReason": stop,
                    "usage": {"inputTokens": 100, "outputTokens": 10},
                })
            }
        };
        // The arguments go in as text, so that they arrive exactly as written.
        let body = calls.fold(body.to_string(), |body, (_, _, arguments, slot)| {
            body.replace(&format!("\"{slot}\""), arguments)
        });
        Act::Raw(200, String::new(), body)
    }

    /// Returns the number of requests that the model has received.
    pub fn asked(&self) -> usize {
        self.server.seen().len()
    }

    /// Returns the body of the latest request.
    pub fn last(&self) -> String {
        self.server.seen().pop().unwrap().body
    }

    /// Returns the tool results of all rounds in the latest request.
    pub fn told(&self) -> Value {
        results(&self.server.seen().pop().unwrap()).concat().into()
    }

    /// Returns the YAML of the agent `clerk`, which uses this model and has the keys in `more`. It
    /// may do anything unless `more` gives it policies.
    pub fn agent(&self, more: &str) -> String {
        let model = format!(
            "{{location: LOCAL, api: {}, url: '{}', name: 'small:1', apiKey: '${{secret:model}}'}}",
            self.api, self.server.url
        );
        let policies = if more.contains("policies") {
            String::new()
        } else {
            format!("policies: [{ALL}],")
        };
        format!(
            "{{kind: Agent, name: clerk, instructions: Be careful., model: {model}, \
             {policies} {more}}}"
        )
    }
}

impl Remit {
    /// Starts the shop with the agent `clerk` and its model.
    pub async fn with_agent(api: &'static str, more: &str) -> (Self, Model) {
        let (remit, _) = Self::shop().await;
        let model = Model::start(api).await;
        remit
            .set_secret("model", &model.server.url, "sk-model-key")
            .await;
        remit.define(&model.agent(more)).await;
        (remit, model)
    }

    /// Invokes `clerk` with a message.
    pub async fn tell(&self, token: &str, message: &str) -> super::Reply {
        self.invoke(token, "clerk", json!({"message": message}))
            .await
    }
}
