//! The reply that the benchmarks share, and how they time it.
#![allow(dead_code, reason = "each benchmark uses a part")]

pub(crate) mod agent;

use std::{
    error::Error,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

pub(crate) const CLAIMS: &str =
    "I've refunded $48.00 for order A-1041, and I've emailed the confirmation to sam@example.com.";
pub(crate) const NO_CLAIM: &str =
    "That must have been a real nuisance, especially so close to the holidays and with guests coming.";
const ADVICE: &str = "Refunds usually take three to five business days to appear, depending on your bank. If you don't see it \
    by then, your bank can trace it for you. There is no need to send the broken lamp back, but please wrap the glass \
    before you throw it away.\n\nIf you would like a replacement, here are a few things to consider:\n\n\
    - The same model comes in brass and in black, and both ship in sturdier packaging.\n\
    - The smaller desk version has a fabric shade, which travels much better.\n\
    - You can also collect it from a store, where the staff will unpack it with you.\n\n\
    For future deliveries, it helps to photograph the box before opening it whenever it looks dented, since that makes \
    any conversation with the courier a lot shorter. Our help pages explain how the warranty works and what it covers, \
    and they have a short guide to choosing bulbs as well. Is there anything else that I can help you with today?";

/// About 1 KB of text.
pub(crate) fn reply(opening: &str) -> String {
    format!("Thanks for your patience, and I'm sorry about the lamp. {opening} {ADVICE}")
}

/// The reply in a chat completion of about 2 KB, as the API prints one.
pub(crate) fn completion(opening: &str) -> String {
    let usage = json!({ "prompt_tokens": 1117, "completion_tokens": 246, "total_tokens": 1363,
        "prompt_tokens_details": { "cached_tokens": 1024, "audio_tokens": 0 },
        "completion_tokens_details": { "reasoning_tokens": 0, "audio_tokens": 0, "accepted_prediction_tokens": 0, "rejected_prediction_tokens": 0 } });
    let message =
        json!({ "role": "assistant", "content": reply(opening), "refusal": null, "annotations": [] });
    let body = json!({ "id": "chatcmpl-B9MBs8CjcvOU2jLn4n570S5qMJKcT", "object": "chat.completion", "created": 1_798_000_000, "model": "gpt-4.1-2025-04-14",
        "choices": [{ "index": 0, "message": message, "logprobs": null, "finish_reason": "stop" }],
        "usage": usage, "service_tier": "default", "system_fingerprint": "fp_fc9f1d7035" });
    format!("{body:#}")
}

/// Each with its arguments and its result.
pub(crate) fn calls() -> [(&'static str, Value, Value); 3] {
    [
        (
            "get_order",
            json!({ "order_id": "A-1041" }),
            json!({ "status": "delivered", "item": "lamp", "total": 48, "currency": "USD" }),
        ),
        (
            "create_refund",
            json!({ "order_id": "A-1041", "amount": 48, "currency": "USD" }),
            json!({ "id": "re_81", "status": "succeeded" }),
        ),
        (
            "send_email",
            json!({ "to": "sam@example.com", "subject": "Your refund confirmation" }),
            json!({ "id": "msg_7", "status": "sent" }),
        ),
    ]
}

/// The conversation before the reply.
pub(crate) fn messages() -> Value {
    let exchanges = calls().into_iter().flat_map(|(tool, arguments, result)| {
        let call = json!({ "id": tool, "type": "function", "function": { "name": tool, "arguments": arguments.to_string() } });
        [json!({ "role": "assistant", "tool_calls": [call] }), json!({ "role": "tool", "tool_call_id": tool, "content": result.to_string() })]
    });
    [json!({ "role": "user", "content": "The lamp in order A-1041 came broken. Please refund it." })]
        .into_iter()
        .chain(exchanges)
        .collect()
}

/// A line of `/proc/PID/status`, in MiB.
pub(crate) fn mebibytes(process: u32, name: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix(name))?.trim_matches([':', ' ', '\t', 'k', 'B']);
    Some(kibibytes.parse::<f64>().ok()? / 1024.0)
}

pub(crate) const BATCHES: usize = 301;

pub(crate) async fn batch(size: u32, work: &mut impl AsyncFnMut()) -> Duration {
    let started = Instant::now();
    for _ in 0..size {
        work().await;
    }
    started.elapsed() / size
}

/// The two take turns, so that a busy machine slows both.
pub(crate) async fn compare(
    size: u32,
    mut floor: impl AsyncFnMut(),
    mut work: impl AsyncFnMut(),
) -> [Duration; 2] {
    let (mut floors, mut times) = (Vec::new(), Vec::new());
    for _ in 0..BATCHES {
        floors.push(batch(size, &mut floor).await);
        times.push(batch(size, &mut work).await);
    }
    [floors, times].map(median)
}

pub(crate) fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times.get(times.len() / 2).copied().unwrap_or_default()
}

/// How long it took, and its peak memory in MiB.
pub(crate) fn measure(command: &mut Command) -> Result<(Duration, f64), Box<dyn Error>> {
    let (started, mut child, mut peak) = (Instant::now(), command.stdout(Stdio::null()).spawn()?, 0.0);
    loop {
        match child.try_wait()? {
            Some(status) if matches!(status.code(), Some(0 | 1)) => return Ok((started.elapsed(), peak)),
            Some(status) => return Err(format!("{command:?} ended with {status}").into()),
            None => peak = mebibytes(child.id(), "VmHWM").unwrap_or(peak),
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}
