//! Whether the time for a verdict is linear in the size of the run. Each figure is the best of fifteen.

use std::{
    error::Error,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tower_receipts::Gate;

const MIB: usize = 1 << 20;
const PROSE: &str = "Your order left the depot on Monday, and the courier expects it by Friday. I've refunded $20 for order A-1. ";

fn history(calls: usize) -> Value {
    let exchanges = (1..=calls).flat_map(|n| {
        let arguments = json!({ "order": format!("A-{n}"), "amount": 20 }).to_string();
        let call =
            json!({ "id": n.to_string(), "function": { "name": "create_refund", "arguments": arguments } });
        let result = json!({ "id": format!("re_{n}"), "status": "succeeded" }).to_string();
        [
            json!({ "role": "assistant", "tool_calls": [call] }),
            json!({ "role": "tool", "tool_call_id": n.to_string(), "content": result }),
        ]
    });
    [json!({ "role": "user", "content": "Refund these orders." })].into_iter().chain(exchanges).collect()
}

async fn time(gate: &Gate, calls: usize, reply: &str) -> Result<Duration, Box<dyn Error>> {
    let (history, mut best) = (history(calls), Duration::MAX);
    for _ in 0..15 {
        let session = gate.calls();
        session.load_history(&history)?;
        let started = Instant::now();
        std::hint::black_box(session.check(reply).await);
        best = best.min(started.elapsed());
    }
    Ok(best)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let gate = Gate::builder().build()?;
    let filled = |unit: &str, bytes: usize| unit.repeat(bytes / unit.len());
    let claims = |calls: usize| {
        (1..=calls).map(|n| format!("I've refunded $20 for order A-{n}.\n")).collect::<String>()
    };
    println!("{:44} {:>10} {:>10} {:>6}", "run (linear is a ratio of 10)", "a tenth", "whole", "ratio");
    let replies = [
        ("1 MiB reply, a claim in every other sentence", PROSE),
        ("1 MiB reply with no full stop", "sent and paid, "),
        ("1 MiB reply of marks and open quotes", "[\"`(*_<"),
        ("1 MiB reply of unsourced amounts", "Your balance is $4,417.03. "),
        ("1 MiB reply in Chinese", "我已经为您退款了。"),
    ];
    let mut runs: Vec<_> = replies
        .into_iter()
        .map(|(name, unit)| (name, (1, filled(unit, MIB / 10)), (1, filled(unit, MIB))))
        .collect();
    runs.push(("5,000 calls, one claim", (500, claims(1)), (5000, claims(1))));
    runs.push(("5,000 calls, a claim for each", (500, claims(500)), (5000, claims(5000))));
    for (name, small, large) in runs {
        let (small, large) = (time(&gate, small.0, &small.1).await?, time(&gate, large.0, &large.1).await?);
        println!(
            "{name:44} {small:>10.1?} {large:>10.1?} {:>6.1}",
            large.as_secs_f64() / small.as_secs_f64()
        );
    }
    Ok(())
}
