//! A model's own turn goes back to it as it came, apart from what its API refuses to be sent.

use crate::harness::*;

const ARGUMENTS: &str = r#"{ "id": "caf\u00e9",  "amount": 5.10 }"#;

/// Has a model make one call with this reply and then finish, and returns its second request. The
/// turn waits for a person in between, so the reply comes back from the record.
async fn second_request(api: &'static str, reply: Value) -> String {
    let asking = "{effect: REQUIRE_APPROVAL, actions: [INSERT], resources: [financial]}";
    let (remit, model) = Remit::with_agent(
        api,
        &format!("tools: [refund], policies: [{ALL}, {asking}]"),
    )
    .await;
    let first = Act::Raw(
        200,
        String::new(),
        reply.to_string().replace(r#""@arguments""#, ARGUMENTS),
    );
    let last = model.reply(&[], None);
    model.server.behave(move |sent| {
        if sent.body.contains("transactionId") {
            last.clone()
        } else {
            first.clone()
        }
    });
    let turn = remit.tell(&remit.admin, "Go.").await;
    remit.approve(&remit.user("manager", ALL).await).await;
    assert_eq!(remit.state(turn.id()).await, "SUCCEEDED");
    assert_eq!(remit.balance("alice").await, "5.10");
    model.last()
}

fn parse(request: &str) -> Value {
    serde_json::from_str(request).unwrap()
}

#[tokio::test]
async fn chat_completions_get_their_signatures_back_and_no_null() {
    let call = json!({
        "id": "c0",
        "type": "function",
        "function": {"name": "refund", "arguments": ARGUMENTS},
        "extra_content": {"google": {"thought_signature": "signed"}},
    });
    let details = json!([{"type": "reasoning.encrypted", "data": "sealed"}]);
    let message = json!({
        "role": "assistant", "content": null, "refusal": null, "reasoning": null, "annotations": [],
        "reasoning_content": "", "reasoning_details": details, "tool_calls": [call],
    });
    let reply = json!({"choices": [{"message": message, "finish_reason": "stop"}]});

    let request = parse(&second_request("openai", reply).await);

    let expected = json!({
        "role": "assistant", "content": "", "reasoning_content": "", "reasoning_details": details, "tool_calls": [call],
    });
    assert_eq!(request["messages"][2], expected);
}

#[tokio::test]
async fn anthropic_and_bedrock_get_every_block_back_byte_for_byte_but_a_blank_one() {
    let thinking = json!({"type": "thinking", "thinking": "", "signature": "signed"});
    let call = json!({"type": "tool_use", "id": "c0", "name": "refund", "input": "@arguments", "caller": {"type": "direct"}});
    let anthropic = json!({"content": [thinking, {"type": "text", "text": "\n"}, call], "stop_reason": "tool_use"});
    let redacted = json!({"reasoningContent": {"redactedContent": "c2VhbGVk"}});
    let tool_use = json!({"toolUse": {"toolUseId": "c0", "name": "refund", "input": "@arguments", "type": "tool_use"}});
    let content = json!([{"text": ""}, redacted, {"text": " \n"}, tool_use]);
    let bedrock = json!({"output": {"message": {"content": content}}, "stopReason": "tool_use"});

    for (api, reply, blocks) in [
        ("anthropic", anthropic, json!([thinking, call])),
        ("bedrock", bedrock, json!([redacted, tool_use])),
    ] {
        let expected = blocks.to_string().replace(r#""@arguments""#, ARGUMENTS);
        assert_mentions(second_request(api, reply).await, &expected);
    }
}

#[tokio::test]
async fn the_responses_api_gets_every_item_back_and_is_asked_to_store_nothing() {
    let output = json!([
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"},
        {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "phase": "commentary",
         "content": [{"type": "output_text", "text": "On it.", "annotations": []}]},
        {"type": "function_call", "id": "fc_1", "call_id": "c0", "name": "refund", "arguments": ARGUMENTS, "status": "completed"},
    ]);
    let reply =
        json!({"status": "completed", "error": null, "incomplete_details": null, "output": output});

    let request = parse(&second_request("openai-responses", reply).await);

    let input = request["input"].as_array().unwrap();
    assert_eq!(input[1..4], output.as_array().unwrap()[..]);
    assert_eq!(
        [&input[4]["type"], &input[4]["call_id"]],
        ["function_call_output", "c0"]
    );
    assert_eq!(
        [&request["store"], &request["tools"][0]["strict"]],
        [false, false]
    );
}

#[tokio::test]
async fn commentary_is_no_part_of_an_answer_and_a_refusal_is_none() {
    let (remit, model) = Remit::with_agent("openai-responses", "").await;
    let message =
        |phase: &str, part: Value| json!({"type": "message", "phase": phase, "content": [part]});
    let answer = |output: Value| {
        model.server.always(Act::Answer(
            200,
            json!({"status": "completed", "output": output}),
        ))
    };

    answer(json!([
        message("commentary", json!({"text": "Let me see."})),
        message("final_answer", json!({"text": "No."}))
    ]));
    assert_eq!(
        remit.tell(&remit.admin, "Go.").await.output()["message"],
        "No."
    );

    answer(json!([message(
        "final_answer",
        json!({"type": "refusal", "refusal": "I will not."})
    )]));
    assert_eq!(
        remit.tell(&remit.admin, "Go.").await.code(),
        "model_refused"
    );
}
