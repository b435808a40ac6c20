//! The cost of one verdict, and of a response that is not inspected. Each figure is the median of 301 batches.

mod support;

use std::{convert::Infallible, error::Error, future::ready, hint::black_box};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Empty, Full};
use serde_json::Value;
use support::compare;
use tower::{Layer, Service, service_fn};
use tower_receipts::{Gate, Pack, ReceiptLayer};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let gate = Gate::builder().memory().pack(Pack::finance()).build()?;
    let calls = gate.calls();
    calls.load_history(
        support::messages().as_array().and_then(|all| all.first_chunk::<1>()).ok_or("no request")?,
    )?;
    for (tool, arguments, result) in support::calls() {
        calls.run(tool, &arguments, || ready(Ok::<_, Infallible>(result))).await?;
    }
    if calls.check(&support::reply(&support::CLAIMS.replace("48", "84"))).await.is_allowed() {
        return Err("the claims are not being checked".into());
    }
    for (name, opening) in [("two claims", support::CLAIMS), ("no claim", support::NO_CLAIM)] {
        let (body, reply) = (support::completion(opening), support::reply(opening));
        if !calls.check(&reply).await.is_allowed() {
            return Err("the honest reply was stopped".into());
        }
        let parse = async || drop(black_box(serde_json::from_str::<Value>(black_box(&body))));
        let [floor, time] = compare(50, parse, async || drop(black_box(calls.check(&reply).await))).await;
        let ratio = time.as_secs_f64() / floor.as_secs_f64();
        println!(
            "verdict, {name}: {time:.1?}, {ratio:.1} times the {floor:.1?} of parsing its {} bytes",
            body.len()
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
