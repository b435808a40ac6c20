//! What the guard adds to a stream: the delay of its first sentence, and memory while it is open.

use std::{
    alloc::System,
    convert::Infallible,
    error::Error,
    time::{Duration, Instant},
};

use axum::body::{Body, Bytes};
use futures_util::{FutureExt, StreamExt, stream};
use http::{Request, Response};
use http_body_util::BodyExt;
use serde_json::json;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use tower::{Layer, ServiceExt, service_fn};
use tower_receipts::{Gate, ReceiptLayer};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const FIRST: &str = "Thanks for waiting while I looked into what happened to your order.";
const STREAMS: usize = 1000;

type Outcome<T> = Result<T, Box<dyn Error>>;

fn chunks(text: &str) -> Vec<Bytes> {
    let chunk = |word| {
        let choice =
            json!({ "index": 0, "delta": { "content": word }, "logprobs": null, "finish_reason": null });
        json!({ "id": "chatcmpl-0123456789abcdef0123456789", "object": "chat.completion.chunk", "created": 1_700_000_000, "model": "model-large", "choices": [choice] })
    };
    text.split_inclusive(' ').map(|word| format!("data: {}\n\n", chunk(word)).into()).collect()
}

/// A stream that sends `chunks` and then stays open, through the layer if there is one.
async fn open(layer: Option<&ReceiptLayer>, chunks: &[Bytes]) -> Outcome<Body> {
    let chunks = chunks.to_vec();
    let body = move || {
        Body::from_stream(stream::iter(chunks.clone()).map(Ok::<_, Infallible>).chain(stream::pending()))
    };
    let Some(layer) = layer else { return Ok(body()) };
    let agent = service_fn(move |_| {
        std::future::ready(Response::builder().header("content-type", "text/event-stream").body(body()))
    });
    let ask = json!({ "model": "model-large", "messages": [{ "role": "user", "content": "Order 1041 never came. Please refund it." }] });
    Ok(Body::new(layer.layer(agent).oneshot(Request::new(ask.to_string())).await?.into_body()))
}

/// Takes what is ready, and returns its length.
fn drain(body: &mut Body) -> usize {
    std::iter::from_fn(|| body.frame().now_or_never()??.ok()?.into_data().ok()).map(|data| data.len()).sum()
}

async fn first_sentence(layer: Option<&ReceiptLayer>) -> Outcome<Duration> {
    let (chunks, mut times) = (chunks(FIRST), Vec::new());
    for _ in 0..2001 {
        let started = Instant::now();
        let mut body = open(layer, &chunks).await?;
        let received = drain(&mut body);
        times.push(started.elapsed());
        if received != chunks.iter().map(Bytes::len).sum::<usize>() {
            return Err("the first sentence was not released".into());
        }
        drop(body);
        tokio::task::yield_now().await;
    }
    times.sort();
    Ok(times.get(times.len() / 2).copied().unwrap_or_default())
}

async fn bytes_per_stream(layer: Option<&ReceiptLayer>, text: &str) -> Outcome<usize> {
    let (chunks, mut bodies) = (chunks(text), Vec::with_capacity(STREAMS));
    let region = Region::new(ALLOCATOR);
    for _ in 0..STREAMS {
        let mut body = open(layer, &chunks).await?;
        // The guard yields after a batch of events, so one pass does not read them all.
        (0..chunks.len()).for_each(|_| _ = drain(&mut body));
        bodies.push(body);
    }
    let change = region.change();
    Ok(change.bytes_allocated.saturating_sub(change.bytes_deallocated) / STREAMS)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome<()> {
    let gate = Gate::builder().sink(|_: &tower_receipts::Packet| ()).build()?;
    let layer = ReceiptLayer::new(gate.clone());
    let (bare, guarded) = (first_sentence(None).await?, first_sentence(Some(&layer)).await?);
    println!(
        "first sentence, median: {bare:.1?} bare, {guarded:.1?} guarded, {:.1?} added",
        guarded.saturating_sub(bare)
    );

    let harmless = format!("{FIRST} ").repeat(10);
    let states = [
        (
            "mid-sentence, after 120 harmless words",
            format!("{harmless}The courier expects that the parcel will "),
        ),
        (
            "holding a claim and the sentence after it",
            format!(
                "{harmless}I've issued your refund of $20. It should show on your card within five working days. "
            ),
        ),
    ];
    for (state, text) in states {
        gate.flush().await;
        let (bare, guarded) =
            (bytes_per_stream(None, &text).await?, bytes_per_stream(Some(&layer), &text).await?);
        println!(
            "memory per stream at {STREAMS} open, {state}: {:.1} KiB added",
            guarded.saturating_sub(bare) as f64 / 1024.0
        );
    }
    Ok(())
}
