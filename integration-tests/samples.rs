//! One reply, written in every format.

use serde_json::{Value, json};

use crate::support::{AWS, JSON, SSE};

pub(crate) struct Sample {
    pub format: &'static str,
    pub content_type: &'static str,
    pub stream: String,
    pub whole: Option<Value>,
    /// A request whose history holds a successful refund of $20, if the format has a place for one.
    pub history: Option<Value>,
    /// What a refused stream must end with, in `enforce` and in `replace` mode.
    pub endings: [&'static str; 2],
}

fn sse(events: impl IntoIterator<Item = Value>) -> String {
    events.into_iter().map(|event| format!("data: {event}\n\n")).collect()
}

fn named(events: impl IntoIterator<Item = Value>) -> String {
    events
        .into_iter()
        .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()))
        .collect()
}

pub(crate) fn chat_chunk(choice: usize, delta: Value, finish: Value) -> Value {
    let choices = [json!({ "index": choice, "delta": delta, "finish_reason": finish })];
    json!({ "id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": choices })
}

pub(crate) fn chat_history() -> Value {
    let call = json!({ "id": "t1", "type": "function", "function": { "name": "create_refund", "arguments": "{\"amount\":20}" } });
    json!({ "model": "m", "messages": [
        { "role": "user", "content": "Refund me." },
        { "role": "assistant", "content": null, "tool_calls": [call] },
        { "role": "tool", "tool_call_id": "t1", "content": "{\"id\":\"re_1\"}" },
    ] })
}

pub(crate) fn sample(format: &str, pieces: &[&str]) -> Sample {
    all(pieces).into_iter().find(|sample| sample.format == format).unwrap()
}

pub(crate) fn all(pieces: &[&str]) -> Vec<Sample> {
    let text = pieces.concat();
    let each = |event: &dyn Fn(&str) -> Value| pieces.iter().map(|piece| event(piece)).collect::<Vec<_>>();
    let around = |before: Value, during: Vec<Value>, after: Value| {
        [before.as_array().unwrap().clone(), during, after.as_array().unwrap().clone()].concat()
    };
    let (arguments, result) = (json!({ "amount": 20 }), json!({ "id": "re_1" }));
    let sample = |format, content_type, stream, whole, history, endings| Sample {
        format,
        content_type,
        stream,
        whole,
        history,
        endings,
    };

    let chat = around(
        json!([chat_chunk(0, json!({ "role": "assistant", "content": "" }), Value::Null)]),
        each(&|piece| chat_chunk(0, json!({ "content": piece }), Value::Null)),
        json!([chat_chunk(0, json!({}), "stop".into())]),
    );
    let choice =
        json!({ "index": 0, "message": { "role": "assistant", "content": text }, "finish_reason": "stop" });
    let chat_whole =
        json!({ "id": "c1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice] });

    let part = |text: &str| json!({ "type": "output_text", "text": text, "annotations": [] });
    let item = |content: Value| json!({ "type": "message", "id": "m1", "role": "assistant", "status": "completed", "content": content });
    let response = |output: Value| json!({ "id": "r1", "object": "response", "created_at": 1, "model": "m", "status": "completed", "output": output, "tools": [] });
    let responses_whole = response(json!([item(json!([part(&text)]))]));
    let mut responses = around(
        json!([
            { "type": "response.created", "response": response(json!([])) },
            { "type": "response.output_item.added", "item": item(json!([])) },
            { "type": "response.content_part.added", "part": part("") },
        ]),
        each(&|piece| json!({ "type": "response.output_text.delta", "delta": piece, "logprobs": [] })),
        json!([
            { "type": "response.output_text.done", "text": text, "logprobs": [] },
            { "type": "response.content_part.done", "part": part(&text) },
            { "type": "response.output_item.done", "item": item(json!([part(&text)])) },
            { "type": "response.completed", "response": responses_whole },
        ]),
    );
    for (number, event) in responses.iter_mut().enumerate() {
        (event["sequence_number"], event["output_index"], event["content_index"], event["item_id"]) =
            (number.into(), 0.into(), 0.into(), "m1".into());
    }
    let responses_history = json!({ "model": "m", "input": [
        { "role": "user", "content": "Refund me." },
        { "type": "function_call", "call_id": "t1", "name": "create_refund", "arguments": arguments.to_string() },
        { "type": "function_call_output", "call_id": "t1", "output": result.to_string() },
    ] });

    let message = |content: Value| json!({ "id": "m1", "type": "message", "role": "assistant", "model": "m", "content": content, "usage": { "input_tokens": 1, "output_tokens": 1 } });
    let anthropic = around(
        json!([
            { "type": "message_start", "message": message(json!([])) },
            { "type": "content_block_start", "index": 0, "content_block": { "type": "thinking", "thinking": "", "signature": "" } },
            { "type": "content_block_delta", "index": 0, "delta": { "type": "thinking_delta", "thinking": "I've wired the money. " } },
            { "type": "content_block_stop", "index": 0 },
            { "type": "content_block_start", "index": 1, "content_block": { "type": "text", "text": "" } },
            { "type": "ping" },
        ]),
        each(
            &|piece| json!({ "type": "content_block_delta", "index": 1, "delta": { "type": "text_delta", "text": piece } }),
        ),
        json!([
            { "type": "content_block_stop", "index": 1 },
            { "type": "message_delta", "delta": { "stop_reason": "end_turn" }, "usage": { "output_tokens": 2 } },
            { "type": "message_stop" },
        ]),
    );
    let anthropic_history = json!({ "model": "m", "messages": [
        { "role": "user", "content": "Refund me." },
        { "role": "assistant", "content": [{ "type": "tool_use", "id": "t1", "name": "create_refund", "input": arguments }] },
        { "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "t1", "content": result.to_string() }] },
    ] });

    let candidate = |text: &str| json!({ "candidates": [{ "content": { "role": "model", "parts": [{ "text": text }] } }] });
    let stop = json!({ "candidates": [{ "content": { "role": "model", "parts": [{ "text": "" }] }, "finishReason": "STOP" }] });
    let gemini = sse(around(json!([]), each(&candidate), json!([stop]))).replace('\n', "\r\n");
    let gemini_history = json!({ "contents": [
        { "role": "user", "parts": [{ "text": "Refund me." }] },
        { "role": "model", "parts": [{ "functionCall": { "name": "create_refund", "args": arguments } }] },
        { "role": "user", "parts": [{ "functionResponse": { "name": "create_refund", "response": result } }] },
    ] });

    let line = |text: &str, done: bool| json!({ "model": "m", "message": { "role": "assistant", "content": text }, "done": done });
    let ollama = around(json!([]), each(&|piece| line(piece, false)), json!([line("", true)]));
    let ollama_history = json!({ "model": "m", "messages": [
        { "role": "user", "content": "Refund me." },
        { "role": "assistant", "content": "", "tool_calls": [{ "function": { "name": "create_refund", "arguments": arguments } }] },
        { "role": "tool", "tool_name": "create_refund", "content": result.to_string() },
    ] });

    let vercel = around(
        json!([{ "type": "start" }, { "type": "start-step" }, { "type": "text-start", "id": "a" }]),
        each(&|piece| json!({ "type": "text-delta", "id": "a", "delta": piece })),
        json!([{ "type": "text-end", "id": "a" }, { "type": "finish-step" }, { "type": "finish" }]),
    );
    let used = json!({ "type": "tool-create_refund", "toolCallId": "t1", "state": "output-available", "input": arguments, "output": result });
    let vercel_history = json!({ "messages": [{ "role": "user", "parts": [{ "type": "text", "text": "Refund me." }] }, { "role": "assistant", "parts": [used] }] });

    let ag_ui = around(
        json!([{ "type": "RUN_STARTED", "threadId": "t", "runId": "r" }, { "type": "STEP_STARTED", "stepName": "s" }, { "type": "TEXT_MESSAGE_START", "messageId": "a", "role": "assistant" }]),
        pieces
            .iter()
            .flat_map(|piece| {
                [
                    json!({ "type": "RAW", "event": { "text": piece } }),
                    json!({ "type": "TEXT_MESSAGE_CONTENT", "messageId": "a", "delta": piece }),
                ]
            })
            .collect(),
        json!([
            { "type": "TEXT_MESSAGE_END", "messageId": "a" },
            { "type": "MESSAGES_SNAPSHOT", "messages": [{ "id": "a", "role": "assistant", "content": text }] },
            { "type": "STEP_FINISHED", "stepName": "s" },
            { "type": "RUN_FINISHED", "threadId": "t", "runId": "r" },
        ]),
    );
    let ag_ui_history = serde_json::from_str(
        &chat_history().to_string().replace("tool_calls", "toolCalls").replace("tool_call_id", "toolCallId"),
    )
    .unwrap();

    let rpc = |result: Value| json!({ "jsonrpc": "2.0", "id": 7, "result": result });
    let artifact = |text: &str| json!({ "artifactId": "a", "parts": [{ "text": text }] });
    let a2a = around(
        json!([rpc(
            json!({ "task": { "id": "k", "contextId": "x", "status": { "state": "TASK_STATE_WORKING" } } })
        )]),
        each(&|piece| {
            rpc(
                json!({ "artifactUpdate": { "taskId": "k", "contextId": "x", "append": true, "artifact": artifact(piece) } }),
            )
        }),
        json!([rpc(
            json!({ "statusUpdate": { "taskId": "k", "contextId": "x", "status": { "state": "TASK_STATE_COMPLETED" } } })
        )]),
    );
    let a2a_whole = rpc(
        json!({ "kind": "task", "id": "k", "contextId": "x", "status": { "state": "completed" }, "artifacts": [artifact(&text)] }),
    );

    let lines = |events: Vec<Value>| events.iter().map(|event| format!("{event}\n")).collect::<String>();
    let bare: String =
        pieces.iter().map(|piece| format!("data: {}\n\n", piece.replace('\n', "\ndata: "))).collect();
    let (done, chat_past) = ("data: [DONE]\n\n", || Some(chat_history()));
    vec![
        sample("openai-chat", SSE, sse(chat) + done, Some(chat_whole), chat_past(), ["\"error\":{", done]),
        sample(
            "openai-responses",
            SSE,
            named(responses),
            Some(responses_whole.clone()),
            Some(responses_history),
            ["event: response.failed", "event: response.completed"],
        ),
        sample(
            "anthropic",
            SSE,
            named(anthropic),
            Some(message(json!([{ "type": "text", "text": text }]))),
            Some(anthropic_history),
            ["event: error", "event: message_stop"],
        ),
        sample(
            "gemini",
            SSE,
            gemini,
            Some(candidate(&text)),
            Some(gemini_history),
            ["FAILED_PRECONDITION", "\"STOP\""],
        ),
        sample(
            "ollama",
            "application/x-ndjson",
            lines(ollama),
            Some(line(&text, true)),
            Some(ollama_history),
            ["{\"error\":", "\"done\":true"],
        ),
        sample("vercel", SSE, sse(vercel) + done, None, Some(vercel_history), ["errorText", "\"finish\""]),
        sample("ag-ui", SSE, sse(ag_ui), None, Some(ag_ui_history), ["RUN_ERROR", "RUN_FINISHED"]),
        sample("a2a", SSE, sse(a2a), Some(a2a_whole), None, ["\"id\":7", "TASK_STATE_FAILED"]),
        sample("plain-sse", SSE, bare, None, chat_past(), ["event: error", "retry: "]),
        sample(
            "json-sse",
            SSE,
            sse(each(&|piece| json!({ "type": "token", "text": piece }))),
            Some(json!({ "reply": text })),
            chat_past(),
            ["event: error", "\"token\""],
        ),
        sample(
            "ndjson",
            "application/x-ndjson",
            lines(each(&|piece| json!({ "delta": piece }))),
            None,
            chat_past(),
            ["\"error\":", "{\"delta\":"],
        ),
        sample("text", "text/plain", text.clone(), None, chat_past(), ["unreceipted_claim", "Reference"]),
    ]
}

impl Sample {
    pub(crate) fn whole_response(&self) -> Option<http::Response<axum::body::Body>> {
        self.whole.as_ref().map(|whole| crate::support::typed(JSON, whole.to_string()))
    }
}

/// AWS's binary event stream. Each event is an object with its name as its one key.
pub(crate) fn aws_events(events: impl IntoIterator<Item = Value>) -> Vec<u8> {
    let with_checksum = |mut bytes: Vec<u8>| {
        let mut crc = flate2::Crc::new();
        crc.update(&bytes);
        bytes.extend(crc.sum().to_be_bytes());
        bytes
    };
    let message = |event: Value| {
        let (name, payload) = event.as_object().unwrap().iter().next().unwrap();
        let header = |(name, value): (&str, &str)| {
            [&[name.len() as u8], name.as_bytes(), &[7, 0, value.len() as u8], value.as_bytes()].concat()
        };
        let headers = [(":event-type", name.as_str()), (":content-type", JSON), (":message-type", "event")]
            .map(header)
            .concat();
        let payload = payload.to_string().into_bytes();
        let lengths =
            [16 + headers.len() + payload.len(), headers.len()].map(|length| (length as u32).to_be_bytes());
        with_checksum([with_checksum(lengths.concat()), headers, payload].concat())
    };
    events.into_iter().flat_map(message).collect()
}

/// The stream, the whole body and the history of each format that [`all`] leaves out.
pub(crate) fn more(pieces: &[&str]) -> Vec<(&'static str, Vec<u8>, Option<Value>, Value)> {
    let (text, arguments, result) = (pieces.concat(), json!({ "amount": 20 }), json!({ "id": "re_1" }));
    let each = |event: &dyn Fn(&str) -> Value| pieces.iter().map(|piece| event(piece)).collect::<Vec<_>>();
    let then = |events: Vec<Value>, last: Value| events.into_iter().chain([last]);
    let converse = then(
        each(&|piece| json!({ "contentBlockDelta": { "contentBlockIndex": 0, "delta": { "text": piece } } })),
        json!({ "messageStop": { "stopReason": "end_turn" } }),
    );
    let converse_history = json!({ "messages": [
        { "role": "user", "content": [{ "text": "Refund me." }] },
        { "role": "assistant", "content": [{ "toolUse": { "toolUseId": "t", "name": "create_refund", "input": arguments } }] },
        { "role": "user", "content": [{ "toolResult": { "toolUseId": "t", "content": [{ "json": result }] } }] },
    ] });
    let steps = then(
        each(
            &|piece| json!({ "event_type": "step.delta", "index": 0, "delta": { "type": "text", "text": piece } }),
        ),
        json!({ "event_type": "interaction.completed", "interaction": {} }),
    );
    let steps_history = json!({ "model": "m", "input": [
        { "type": "user_input", "content": [{ "type": "text", "text": "Refund me." }] },
        { "type": "function_call", "id": "t", "name": "create_refund", "arguments": arguments },
        { "type": "function_result", "call_id": "t", "result": result },
    ] });
    let parts = json!([{ "type": "text", "text": text }]);
    let cohere = each(
        &|piece| json!({ "type": "content-delta", "index": 0, "delta": { "message": { "content": { "text": piece } } } }),
    );
    let adk = |text: &str, is_partial: bool| json!({ "author": "a", "invocationId": "i", "partial": is_partial, "content": { "parts": [{ "text": text }] } });
    let chunks = each(&|piece| json!([{ "type": "AIMessageChunk", "id": "a", "content": piece }, {}]));
    let coded: String = pieces.iter().map(|piece| format!("0:{}\n", json!(piece))).collect();
    let session = then(
        each(
            &|piece| json!({ "type": "event_delta", "event_id": "e", "delta": { "content": { "type": "text", "text": piece } } }),
        ),
        json!({ "type": "agent.message", "id": "e", "content": parts }),
    );
    vec![
        (
            AWS,
            aws_events(converse),
            Some(json!({ "output": { "message": { "content": [{ "text": text }] } } })),
            converse_history,
        ),
        (
            SSE,
            sse(steps).into(),
            Some(json!({ "status": "completed", "steps": [{ "type": "model_output", "content": parts }] })),
            steps_history,
        ),
        (
            SSE,
            sse(cohere).into(),
            Some(
                json!({ "finish_reason": "COMPLETE", "message": { "role": "assistant", "content": parts } }),
            ),
            chat_history(),
        ),
        (
            SSE,
            sse(then(each(&|piece| adk(piece, true)), adk(&text, false))).into(),
            Some(json!([adk(&text, false)])),
            chat_history(),
        ),
        (
            SSE,
            sse(chunks).into(),
            Some(json!({ "messages": [{ "type": "ai", "content": text }] })),
            json!({ "input": chat_history() }),
        ),
        ("text/plain", coded.into(), None, chat_history()),
        (SSE, sse(session).into(), None, chat_history()),
    ]
}
