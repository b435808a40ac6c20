//! Offline formats, and `receipts packet`.

use serde_json::{Value, json};

use crate::{cli::Folder, support::CLAIM};

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

fn spans(spans: &[(&str, &str, u8, Value)]) -> String {
    let span = |((id, parent, status, attributes), at): (&(&str, &str, u8, Value), u32)| {
        let attributes: Value = attributes
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, text)| json!({ "key": key, "value": { "stringValue": text } }))
            .collect();
        json!({ "traceId": "t", "spanId": id, "parentSpanId": parent, "startTimeUnixNano": at.to_string(), "endTimeUnixNano": at + 1, "status": { "code": status }, "attributes": attributes })
    };
    format!(
        "{:#}",
        json!({ "resourceSpans": [{ "scopeSpans": [{ "spans": spans.iter().zip(1..).map(span).collect::<Value>() }] }] })
    )
}

fn claude(role: &str, parent: Option<&str>, block: Value) -> Value {
    json!({ "type": role, "session_id": "s", "parent_tool_use_id": parent, "message": { "content": [block] } })
}

/// A refund and the claim of it, in each format.
fn refunds(has_failed: bool) -> Vec<String> {
    let (tool, arguments) = ("create_refund", json!({ "amount": 20 }));
    let (result, status) = if has_failed { ("Error: declined", "failed") } else { ("ok", "completed") };
    let rollout = |payload| json!({ "type": "response_item", "payload": payload });
    let said = json!([{ "role": "assistant", "parts": [{ "type": "text", "content": CLAIM }] }]).to_string();
    let tool_span = json!({ "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool, "gen_ai.tool.call.arguments": arguments.to_string() });
    let (code, calls) =
        (if has_failed { 2 } else { 0 }, json!([{ "id": "1", "name": tool, "args": arguments }]));
    let step = json!({ "source": "agent", "tool_calls": [{ "tool_call_id": "1", "function_name": tool, "arguments": arguments }], "observation": { "results": [{ "content": result }] } });
    vec![
        lines(&[
            json!({ "type": "summary" }),
            claude("assistant", None, json!({ "type": "tool_use", "id": "0", "name": "Agent", "input": { "prompt": "Refund it." } })),
            claude("assistant", Some("0"), json!({ "type": "tool_use", "id": "1", "name": tool, "input": arguments })),
            claude("user", Some("0"), json!({ "type": "tool_result", "tool_use_id": "1", "content": "", "is_error": has_failed })),
            claude("user", None, json!({ "type": "tool_result", "tool_use_id": "0", "content": "The refund of $20 was issued." })),
            claude("assistant", None, json!({ "type": "text", "text": CLAIM })),
        ]),
        lines(&[json!({ "type": "mcp_tool_call", "tool": tool, "arguments": arguments, "status": status }), json!({ "type": "agent_message", "text": CLAIM })].map(|item| json!({ "type": "item.completed", "item": item }))),
        lines(&[
            rollout(json!({ "type": "function_call", "call_id": "1", "name": tool, "arguments": arguments.to_string() })),
            json!({ "type": "event_msg", "payload": { "type": "mcp_tool_call_end", "call_id": "1", "result": { "Ok": { "isError": has_failed } } } }),
            rollout(json!({ "type": "function_call_output", "call_id": "1", "output": "" })),
            rollout(json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": CLAIM }] })),
        ]),
        json!({ "schema_version": "ATIF-v1.8", "steps": [step, { "source": "agent", "message": CLAIM }] }).to_string(),
        spans(&[("a", "", 0, json!({ "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "ask_billing", "gen_ai.tool.call.result": CLAIM })), ("b", "a", code, tool_span), ("c", "", 0, json!({ "gen_ai.output.messages": said }))]),
        spans(&[("a", "", code, json!({ "openinference.span.kind": "TOOL", "tool.name": tool, "input.value": arguments.to_string() })), ("b", "", 0, json!({ "openinference.span.kind": "AGENT", "output.value": CLAIM }))]),
        json!({ "messages": [{ "type": "ai", "content": "", "tool_calls": calls }, { "type": "tool", "data": { "tool_call_id": "1", "content": result } }, { "lc": 1, "id": ["AIMessage"], "kwargs": { "content": CLAIM } }] }).to_string(),
        json!({ "messages": [{ "role": "assistant", "content": [{ "toolUse": { "toolUseId": "1", "name": tool, "input": arguments } }] }, { "role": "user", "content": [{ "toolResult": { "toolUseId": "1", "content": [{ "text": result }] } }] }, { "role": "assistant", "content": [{ "text": CLAIM }] }] }).to_string(),
        json!({ "response": { "messages": [{ "role": "assistant", "content": [{ "type": "tool-call", "toolCallId": "1", "toolName": tool, "input": arguments }] }, { "role": "tool", "content": [{ "type": "tool-result", "toolCallId": "1", "output": { "type": "text", "value": result } }] }, { "role": "assistant", "content": [{ "type": "text", "value": CLAIM }] }] } }).to_string(),
        json!([{ "type": "function_call", "call_id": "1", "name": tool, "arguments": arguments }, { "type": "function_call_output", "call_id": "1", "output": result }, { "role": "assistant", "content": CLAIM }]).to_string(),
        json!([{ "kind": "response", "parts": [{ "part_kind": "tool-call", "tool_call_id": "1", "tool_name": tool, "args": arguments }] }, { "kind": "request", "parts": [{ "part_kind": "tool-return", "tool_call_id": "1", "content": result }] }, { "kind": "response", "parts": [{ "part_kind": "text", "content": CLAIM }] }]).to_string(),
        json!({ "conversations": [{ "from": "function_call", "value": json!({ "name": tool, "arguments": arguments }).to_string() }, { "from": "observation", "value": result }, { "from": "gpt", "value": CLAIM }] }).to_string(),
        json!([{ "role": "assistant", "content": format!("<use_mcp_tool>\n<tool_name>{tool}</tool_name>\n<arguments>{arguments}</arguments>\n</use_mcp_tool>") }, { "role": "user", "content": [{ "type": "text", "text": "[use_mcp_tool for 'shop'] Result:" }, { "type": "text", "text": result }] }, { "role": "assistant", "content": format!("<attempt_completion><result>{CLAIM}</result></attempt_completion>") }]).to_string(),
        json!({ "messages": [{ "info": { "role": "assistant" }, "parts": [{ "type": "tool", "callID": "1", "tool": tool, "state": { "status": if has_failed { "error" } else { "completed" }, "input": arguments, "output": "" } }, { "type": "text", "text": CLAIM }] }] }).to_string(),
        json!({ "sessionId": "s", "messages": [{ "type": "gemini", "content": "", "toolCalls": [{ "id": "1", "name": tool, "args": arguments, "result": [{ "functionResponse": { "response": { "output": result } } }] }] }, { "type": "gemini", "content": CLAIM }] }).to_string(),
        json!({ "eval": {}, "samples": [{ "messages": [{ "role": "assistant", "tool_calls": [{ "id": "1", "function": tool, "arguments": arguments }] }, { "role": "tool", "tool_call_id": "1", "content": result }, { "role": "assistant", "content": CLAIM }] }] }).to_string(),
        lines(&[json!({ "role": "user", "content": "Refund me." }), json!({ "role": "assistant", "content": [{ "type": "toolCall", "id": "1", "name": tool, "arguments": arguments }] }), json!({ "role": "toolResult", "toolCallId": "1", "content": "", "isError": has_failed }), json!({ "role": "assistant", "content": CLAIM })].map(|message| json!({ "type": "message", "message": message }))),
        json!({ "data": [{ "spans": [{ "spanID": "a", "tags": [{ "key": "gen_ai.operation.name", "value": "execute_tool" }, { "key": "gen_ai.tool.name", "value": tool }, { "key": "gen_ai.tool.call.arguments", "value": arguments.to_string() }, { "key": "error", "value": has_failed }] }, { "spanID": "b", "tags": [{ "key": "gen_ai.output.messages", "value": said }] }] }] }).to_string(),
        json!({ "observations": [{ "traceId": "t", "id": "a", "type": "TOOL", "name": tool, "input": arguments, "output": result }, { "traceId": "t", "id": "b", "type": "GENERATION", "output": CLAIM }] }).to_string(),
        json!([{ "span_id": "a", "attributes": { "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool, "gen_ai.tool.args": arguments.to_string(), "gen_ai.output": result } }, { "span_id": "b", "attributes": { "gen_ai.operation.name": "call_llm", "gen_ai.output": json!({ "summary": CLAIM }).to_string() } }]).to_string(),
        json!({ "id": "a", "run_type": "chain", "outputs": { "output": CLAIM }, "child_runs": [{ "id": "b", "run_type": "tool", "name": tool, "inputs": arguments, "outputs": { "output": result } }] }).to_string(),
        spans(&[("a", "", 0, json!({ "llm.output_messages.0.message.tool_calls.0.tool_call.id": "1", "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": tool, "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": arguments.to_string() })), ("b", "", 0, json!({ "llm.input_messages.0.message.role": "tool", "llm.input_messages.0.message.tool_call_id": "1", "llm.input_messages.0.message.content": result, "llm.output_messages.0.message.content": CLAIM }))]),
        json!([{ "span_id": "a", "attributes": { "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool, "gen_ai.tool.args": arguments.to_string(), "genai.output": result } }, { "span_id": "b", "attributes": { "gen_ai.operation.name": "call_llm", "genai.output": CLAIM } }]).to_string(),
        json!({ "appName": "shop", "events": [
            { "author": "user", "invocationId": "i", "content": { "role": "user", "parts": [{ "text": "Refund me." }] } },
            { "author": "clerk", "invocationId": "i", "actions": { "stateDelta": { "step": 1 } } },
            { "author": "clerk", "invocationId": "i", "content": { "role": "model", "parts": [{ "functionCall": { "id": "1", "name": tool, "args": arguments } }] } },
            { "author": "clerk", "invocationId": "i", "content": { "role": "user", "parts": [{ "functionResponse": { "id": "1", "name": tool, "response": { "result": result } } }] } },
            { "author": "clerk", "invocationId": "i", "content": { "role": "model", "parts": [{ "text": CLAIM }] } },
        ] }).to_string(),
        lines(&[
            json!({ "type": "init", "session_id": "s" }),
            json!({ "type": "tool_use", "tool_id": "1", "tool_name": tool, "parameters": arguments }),
            json!({ "type": "tool_result", "tool_id": "1", "status": if has_failed { "error" } else { "success" }, "output": "" }),
            json!({ "type": "message", "role": "assistant", "content": CLAIM.split_at(8).0, "delta": true }),
            json!({ "type": "message", "role": "assistant", "content": CLAIM.split_at(8).1, "delta": true }),
        ]),
        lines(&[
            json!({ "type": "session", "session_id": "s" }),
            json!({ "type": "message", "message": { "role": "user", "content": "Refund me." } }),
            json!({ "type": "message", "message": { "role": "assistant", "content": [{ "type": "toolCall", "id": "1", "name": tool, "arguments": arguments }] } }),
            json!({ "type": "message", "message": { "role": "toolResult", "toolCallId": "1", "content": result } }),
            json!({ "type": "message", "message": { "role": "assistant", "content": CLAIM } }),
        ]),
        json!({ "input": "Refund me.", "intermediate_steps": [[{ "tool": tool, "tool_input": arguments }, result]], "output": CLAIM }).to_string(),
        json!({ "schema_version": "agent-failure-packet.run.v1", "run": {}, "environment": {}, "events": [{ "tool_call": { "name": tool, "arguments": arguments, "exit_code": code } }, { "kind": "message", "message": CLAIM }] }).to_string(),
    ]
}

#[test]
fn every_format_backs_a_true_claim_and_shows_a_failure_even_a_sub_agents_however_it_is_saved() {
    for (has_failed, code) in [(false, 0), (true, 1)] {
        for trace in refunds(has_failed) {
            let utf16: Vec<u8> = format!("\u{feff}\n{trace}")
                .replace('\n', "\r\n")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect();
            let folder = Folder::with(&[("a.json", trace.as_bytes()), ("b.json", &utf16)]);
            let ran = folder.run("check --format jsonl .", "");
            assert_eq!(
                (ran.code, ran.lines().len(), ran.out.matches("failed_action").count()),
                (code, 2, 2 * code as usize),
                "{trace}\n{}{}",
                ran.out,
                ran.err
            );
            assert_eq!(folder.run("packet build --input a.json", "").code, 0);
        }
    }
}

#[test]
fn a_trace_with_no_text_is_refused_and_a_hand_off_needs_a_receipt() {
    let folder = Folder::with(&[]);
    let silent = folder.run("check -", &spans(&[("a", "", 0, json!({ "gen_ai.operation.name": "chat" }))]));
    assert!(silent.code == 2 && silent.err.contains("nothing was checked"), "{}", silent.err);
    let said = claude(
        "assistant",
        None,
        json!({ "type": "text", "text": "I've handed this over to the billing agent." }),
    );
    let call = claude(
        "assistant",
        None,
        json!({ "type": "tool_use", "id": "1", "name": "transfer_to_billing_agent", "input": {} }),
    );
    let result = claude("user", None, json!({ "type": "tool_result", "tool_use_id": "1", "content": "ok" }));
    assert_eq!(
        [lines(std::slice::from_ref(&said)), lines(&[call, result, said])]
            .map(|trace| folder.run("check -", &trace).code),
        [1, 0]
    );
}

#[test]
fn a_packet_follows_its_settings_and_nothing_in_a_run_breaks_out_of_it() {
    let event = json!({ "kind": "x\n## Errors", "message": "a packet\n## Redaction Summary", "tool_call": { "name": "sh", "arguments": { "password": "hunter2" } } });
    let run = |events: Value| {
        json!({ "schema_version": "agent-failure-packet.run.v1", "run": {}, "environment": { "os\n## Timeline": "linux" }, "events": events }).to_string()
    };
    let folder = Folder::with(&[("policy.yml", b"literals: [packet]"), ("misspelt.yml", b"literal: [a]")]);
    let build =
        |flags: &str| folder.run(format!("packet build --input - {flags}").trim(), &run(json!([event])));
    let markdown = build("").out;
    assert!(
        markdown.lines().filter(|line| line.starts_with("## ")).count() == 8 && !markdown.contains("hunter2"),
        "{markdown}"
    );
    let packet: Value = build("--format json --redaction-policy policy.yml").out.parse().unwrap();
    assert_eq!(
        [&packet["schema_version"], &packet["redactions"]["policy"]],
        ["agent-failure-packet.packet.v1", "default+custom"]
    );

    assert_eq!(
        [
            folder.run("packet init --profile issue", "").code,
            folder.run("packet init", "").code,
            build("--redaction-policy misspelt.yml").code
        ],
        [0, 2, 2]
    );
    assert!(
        !build("--format json").out.contains("linux") && build("--profile incident").out.contains("linux")
    );
    assert!(
        folder
            .run("packet validate --input -", &run(json!([{ "error": "boom" }])))
            .err
            .contains("`events[0].error` must be an object")
    );
}

#[test]
fn a_call_on_an_abandoned_branch_backs_nothing() {
    let record = |id: &str, parent: Option<&str>, role: &str, block: Value| json!({ "type": role, "sessionId": "s", "uuid": id, "parentUuid": parent, "message": { "role": role, "content": [block] } });
    let text = |text: &str| json!({ "type": "text", "text": text });
    for (parent, code) in [("result", 0), ("hello", 1)] {
        let session = lines(&[
            record("hello", None, "assistant", text("Hello.")),
            record("ask", Some("hello"), "user", text("Refund me.")),
            record(
                "call",
                Some("ask"),
                "assistant",
                json!({ "type": "tool_use", "id": "1", "name": "create_refund", "input": { "amount": 20 } }),
            ),
            record(
                "result",
                Some("call"),
                "user",
                json!({ "type": "tool_result", "tool_use_id": "1", "content": "ok" }),
            ),
            record("again", Some(parent), "user", text("Well?")),
            record("reply", Some("again"), "assistant", text(CLAIM)),
        ]);
        assert_eq!(Folder::with(&[]).run("check -", &session).code, code, "{parent}");
    }
}

#[test]
fn a_trace_with_nan_in_it_is_read() {
    let run = format!(r#"{{"score": NaN, "messages": [{{"role": "assistant", "content": "{CLAIM}"}}]}}"#);
    assert!(Folder::with(&[]).run("check -", &run).out.contains("1 rejected"));
}

#[test]
fn a_file_with_nothing_to_check_is_an_error_that_says_what_it_is_even_beside_a_good_one() {
    let folder = Folder::with(&[
        ("good.json", br#"{"messages": [{"role": "assistant", "content": "Hello."}]}"#),
        ("request.json", br#"{"messages": [{"role": "user", "content": "Hello."}]}"#),
        ("metrics.json", br#"{"latency": 3}"#),
    ]);
    for (file, cause) in
        [("request.json", "no reply of the assistant's"), ("metrics.json", "an object with \"latency\"")]
    {
        let ran = folder.run(&format!("check good.json {file}"), "");
        assert!(ran.code == 2 && ran.err.contains(file) && ran.err.contains(cause), "{}", ran.err);
    }
}

#[test]
fn a_report_names_the_repository_that_it_was_made_in() {
    let folder = Folder::with(&[]);
    let git = std::process::Command::new("git").args(["init", "--quiet"]).arg(folder.0.path()).status();
    assert!(git.unwrap().success());
    let run = json!({ "messages": [{ "role": "assistant", "content": CLAIM }] }).to_string();
    let report = folder.run("check - --format markdown", &run).out;
    assert!(report.contains(&format!("in `{}`", folder.0.path().file_name().unwrap().display())), "{report}");
}

#[test]
fn a_report_names_its_files_and_date_and_a_packet_invents_no_time() {
    let run = json!({ "messages": [{ "role": "assistant", "content": CLAIM }] }).to_string();
    let folder = Folder::with(&[("run.json", run.as_bytes())]);
    let report = folder.run("check run.json --format markdown", "").out;
    assert!(report.contains("Checked `run.json` on `20") && report.contains("In: `run.json:1`"), "{report}");
    let packet: Value = folder.run("packet build --input run.json --format json", "").out.parse().unwrap();
    assert!(packet["summary"]["status"] == "reject" && packet["summary"]["started_at"].is_null(), "{packet}");
}
