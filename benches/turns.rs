//! What the layer takes over one turn of a long conversation, against parsing that turn's request.

mod support;

use std::{
    convert::Infallible,
    error::Error,
    hint::black_box,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{Request, Response, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full};
use serde_json::Value;
use support::agent::{self, Conversation};
use tower::{Layer, ServiceExt, service_fn};
use tower_receipts::{Gate, ReceiptLayer, RequestBody};

const CONVERSATIONS: u64 = 101;

/// How long the layer takes over `request`, whose reply is `reply`.
async fn exchange(gate: &Gate, request: Bytes, reply: &(&str, Bytes)) -> Result<Duration, Box<dyn Error>> {
    let model = service_fn(async |request: Request<RequestBody<Full<Bytes>>>| {
        drop(request.into_body().collect().await);
        let response = Response::builder().header(CONTENT_TYPE, reply.0).body(Full::new(reply.1.clone()));
        Ok::<_, Infallible>(response.unwrap_or_default())
    });
    let request = Request::post("/v1/chat/completions").body(Full::new(request))?;
    let started = Instant::now();
    let response = ReceiptLayer::new(gate.clone()).layer(model).oneshot(request).await?;
    let received = response.into_body().collect().await?.to_bytes();
    let time = started.elapsed();
    if received == reply.1 { Ok(time) } else { Err("the honest reply was stopped".into()) }
}

fn parse(request: &str) -> Duration {
    let started = Instant::now();
    drop(black_box(serde_json::from_str::<Value>(black_box(request))));
    started.elapsed()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let whole = ("application/json", support::completion(support::CLAIMS).into());
    let streamed = ("text/event-stream", agent::stream().into());
    for (bytes, is_streamed) in [(40_000, false), (200_000, false), (200_000, true)] {
        let gate = Gate::builder().build()?;
        let reply = if is_streamed { &streamed } else { &whole };
        let (mut firsts, mut nexts, mut parses) = (Vec::new(), Vec::new(), Vec::new());
        for number in 0..CONVERSATIONS {
            let mut conversation = Conversation::new(number, bytes);
            firsts.push(exchange(&gate, conversation.next_request(is_streamed).into(), reply).await?);
            gate.flush().await;
            let request = conversation.next_request(is_streamed);
            parses.push(parse(&request));
            nexts.push(exchange(&gate, request.into(), reply).await?);
            gate.flush().await;
        }
        let [first, next, parse] = [firsts, nexts, parses].map(support::median);
        println!(
            "{} KB, {}: parsing {parse:.0?}; the next turn {next:.2?}, {:.1} times; never seen {first:.1?}, {:.1} times",
            bytes / 1000,
            if is_streamed { "streamed" } else { "whole" },
            next.div_duration_f64(parse),
            first.div_duration_f64(parse),
        );
    }
    Ok(())
}
