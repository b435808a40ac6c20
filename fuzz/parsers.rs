//! Feeds the parser that `PARSER` names. `fuzz/run` runs each in turn.
#![no_main]

use std::{convert::Infallible, sync::LazyLock};

use bytes::Bytes;
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use pollster::block_on;
use serde_json::json;
use tower::{Layer, ServiceExt, service_fn};
use tower_receipts::{
    Gate, GateBuilder, Keyring, Pack, Packet, ReceiptLayer, Redactor, RequestBody, Spec, ToolMap, fuzzing,
};

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").expect("set PARSER"));
static PLAIN: LazyLock<Gate> = LazyLock::new(|| builder().build().unwrap());
static FINANCE: LazyLock<Gate> = LazyLock::new(|| builder().pack(Pack::finance()).build().unwrap());

fn builder() -> GateBuilder {
    Gate::builder().memory().sink(|packet: &Packet| drop(packet.to_markdown()))
}

/// What a client gets of a body that arrives `size` bytes at a time.
fn through(gate: &Gate, content_type: &str, body: &[u8], size: usize) -> Bytes {
    let agent = service_fn(|_| async {
        let frames: Vec<_> = body
            .chunks(size)
            .map(|chunk| Ok::<_, Infallible>(Frame::data(Bytes::copy_from_slice(chunk))))
            .collect();
        Response::builder()
            .header("content-type", content_type)
            .body(StreamBody::new(futures_util::stream::iter(frames)))
    });
    let response =
        block_on(ReceiptLayer::new(gate.clone()).layer(agent).oneshot(Request::new(String::new()))).unwrap();
    block_on(response.into_body().collect()).unwrap().to_bytes()
}

fn stream(body: &[u8]) {
    let content_type = match body {
        [b'{', ..] => "application/x-ndjson",
        [_, b':', ..] => "text/plain",
        [0, ..] => "application/vnd.amazon.eventstream",
        _ => "text/event-stream",
    };
    let [whole, split] =
        [usize::MAX, 1 + body.len() % 13].map(|size| through(&PLAIN, content_type, body, size) == body);
    assert_eq!(whole, split, "where the chunks end changed the decision");
    through(&FINANCE, content_type, body, 64);
}

/// An AWS event with valid checksums, whose headers are as long as the first byte says.
fn aws_event(bytes: &[u8]) {
    let Some((&headers, rest)) = bytes.split_first() else { return };
    let checksum = |covered: &[u8]| crc32fast::hash(covered).to_be_bytes();
    let mut event = [rest.len() as u32 + 16, headers.into()].map(u32::to_be_bytes).concat();
    event.extend(checksum(&event));
    event.extend(rest);
    event.extend(checksum(&event));
    stream(&event);
}

/// Two requests, one on each line, with an opening that is long enough for the first to be kept.
fn requests(text: &str) {
    let opening = format!(r#"{{"messages": [{{"role": "system", "content": "{}"}}"#, "-".repeat(4096));
    let status = |gate: &Gate, rest: &str| {
        let agent = service_fn(|request: Request<RequestBody<String>>| async {
            drop(request.into_body().collect().await);
            Ok::<_, Infallible>(Response::new("I've refunded $20.".to_owned()))
        });
        let request = Request::post("/").body(format!("{opening}{rest}")).unwrap();
        block_on(ReceiptLayer::new(gate.clone()).layer(agent).oneshot(request)).unwrap().status()
    };
    let Some((first, second)) = text.split_once('\n') else { return };
    let [used, new] = [builder(), builder()].map(|builder| builder.build().unwrap());
    status(&used, first);
    assert_eq!(status(&used, second), status(&new, second), "a kept turn changed the decision");
}

fn claims(text: &str) {
    let calls = PLAIN.calls();
    let refund = || async { Ok::<_, Infallible>(json!({ "id": "re_1", "note": text.get(..40) })) };
    block_on(calls.run("create_refund", &json!({ "amount": 20 }), refund)).unwrap();
    for finding in block_on(calls.check(text)).findings {
        assert!(finding.span.is_none_or(|span| text.get(span).is_some()), "a span is not in the text");
    }
    Redactor::new().redact(text);
}

/// The text as a command line, a query and a result, which may be JSON, XML or a Python literal.
fn calls(text: &str) {
    for (tool, argument) in [("bash", "command"), ("run_sql", "query"), ("create_refund", "memo")] {
        let result = || async { Ok::<_, Infallible>(text.to_owned()) };
        drop(block_on(PLAIN.calls().run(tool, &json!({ argument: text }), result)));
    }
}

fn policy(text: &str) {
    let loaded = [
        Pack::from_yaml("fuzz", text).map(|pack| builder().pack(pack)),
        Spec::from_yaml("fuzz", text).map(|spec| builder().spec(spec)),
        ToolMap::from_yaml("fuzz", text).map(|map| builder().tool_map(map)),
    ];
    for gate in loaded.into_iter().flatten().flat_map(GateBuilder::build) {
        for tool in ["get_order", "issue_refund"] {
            let result =
                || async { Ok::<_, Infallible>(json!({ "id": "A-1", "total": 20, "items": [1, 2] })) };
            drop(block_on(gate.calls().run(tool, &json!({ "order_id": "A-1", "amount": 20 }), result)));
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    match PARSER.as_str() {
        "streams" => stream(bytes),
        "aws" => aws_event(bytes),
        "requests" => requests(&text),
        "bodies" if bytes.starts_with(b"<") => drop(through(&FINANCE, "text/html", bytes, usize::MAX)),
        "bodies" => drop(through(&FINANCE, "application/json", bytes, usize::MAX)),
        "mcp" => fuzzing::mcp(&FINANCE, &text),
        "traces" => fuzzing::runs(&FINANCE, bytes),
        "claims" => claims(&text),
        "calls" => calls(&text),
        "receipts" => {
            drop(Keyring::from_json("fuzz", &text));
            through(
                &PLAIN,
                "application/json",
                format!(r#"{{"reply": "I've sent it.", "receipts": [{text}]}}"#).as_bytes(),
                usize::MAX,
            );
        }
        "packs" | "specs" => policy(&text),
        "rules" => fuzzing::rules(&text),
        other => panic!("there is no parser `{other}`"),
    }
});
