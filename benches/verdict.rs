//! The cost of one verdict, and of a response that is not inspected. Each figure is the median of 301 batches.

mod support;

use std::{
    convert::Infallible,
    error::Error,
    future::ready,
    hint::black_box,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Empty, Full};
use serde_json::Value;
use support::compare;
use tower::{Layer, Service, service_fn};
use tower_receipts::{CallGate, Caller, Gate, Pack, ReceiptLayer};

const BATCH: usize = 20;

/// A new conversation about this order, with the three calls made, and its reply.
async fn conversation(
    gate: &Gate,
    order: usize,
    opening: &str,
) -> Result<(CallGate, String), Box<dyn Error>> {
    // The pack would refuse to refund one order twice.
    let for_the_order = |text: &str| text.replace("A-1041", &format!("A-{}", 1041 + order));
    let request: Value =
        for_the_order(&support::messages().get(0).ok_or("no request")?.to_string()).parse()?;
    let calls = gate.calls();
    calls.set_caller(Caller::new(order.to_string()));
    calls.load_history(&[request])?;
    for (tool, arguments, result) in support::calls() {
        let arguments: Value = for_the_order(&arguments.to_string()).parse()?;
        calls.run(tool, &arguments, || ready(Ok::<_, Infallible>(result))).await?;
    }
    Ok((calls, for_the_order(&support::reply(opening))))
}

/// The time to parse the reply's completion, to judge the reply, and to judge it again on the same evidence.
async fn time(opening: &str) -> Result<[Duration; 3], Box<dyn Error>> {
    let body = support::completion(opening);
    let mut times: [Vec<Duration>; 3] = Default::default();
    for _ in 0..support::BATCHES {
        let gate = Gate::builder().memory().pack(Pack::finance()).build()?;
        let mut conversations = Vec::new();
        for order in 0..BATCH {
            conversations.push(conversation(&gate, order, opening).await?);
        }
        gate.flush().await;
        let [parses, verdicts @ ..] = &mut times;
        let mut parse = async || drop(black_box(serde_json::from_str::<Value>(black_box(&body))));
        parses.push(support::batch(BATCH as u32, &mut parse).await);
        for times in verdicts {
            let started = Instant::now();
            for (calls, reply) in &conversations {
                if !calls.check(reply).await.is_allowed() {
                    return Err("the honest reply was stopped".into());
                }
            }
            times.push(started.elapsed() / BATCH as u32);
        }
    }
    Ok(times.map(support::median))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let gate = Gate::builder().memory().pack(Pack::finance()).build()?;
    let (calls, lie) = conversation(&gate, 0, &support::CLAIMS.replace("48", "84")).await?;
    if calls.check(&lie).await.is_allowed() {
        return Err("the claims are not being checked".into());
    }
    for (name, opening) in [("two claims", support::CLAIMS), ("no claim", support::NO_CLAIM)] {
        let [parse, first, again] = time(opening).await?;
        println!(
            "verdict, {name}: {first:.1?}, {:.1} times the {parse:.1?} of parsing; on indexed evidence {again:.1?}, {:.1} times",
            first.div_duration_f64(parse),
            again.div_duration_f64(parse),
        );
    }

    let image = Bytes::from(vec![7; 1 << 20]);
    let picture = || {
        let mut response = Response::new(Full::new(image.clone()));
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("image/png"));
        ready(Ok::<_, Infallible>(response))
    };
    let (mut bare, mut guarded) =
        (service_fn(|_| picture()), ReceiptLayer::new(gate).layer(service_fn(|_| picture())));
    let request = || Request::new(Empty::<Bytes>::new());
    let sent = guarded.call(request()).await?.into_body().collect().await?.to_bytes();
    let [floor, time] = compare(
        500,
        async || drop(black_box(bare.call(request()).await)),
        async || drop(black_box(guarded.call(request()).await)),
    )
    .await;
    let copied = if sent.as_ptr() == image.as_ptr() { "not copied" } else { "copied" };
    println!("not inspected: {:?} added to {floor:?}; the body is {copied}", time.saturating_sub(floor));
    Ok(())
}
