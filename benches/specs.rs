//! Whether the time to induce a spec is linear in the number of traces. It times the whole process.

use std::{error::Error, process::Command, time::Instant};

use serde_json::json;

/// The agent escalates a gold ticket after 4 hours and any other after 24, and errs in one case of 20.
fn trace(n: u64) -> String {
    let draw = |salt: u64, range: u64| {
        ((n + 1)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .rotate_left(salt as u32)
            .wrapping_mul(0xbf58_476d_1ce4_e5b9)
            >> 33)
            % range
    };
    let (id, is_gold, hours) = (format!("T-{n}"), draw(1, 3) == 0, draw(7, 48));
    let ticket = json!({ "id": id, "tier": if is_gold { "gold" } else { "basic" }, "hours": hours, "words": draw(13, 900), "is_reopened": draw(19, 4) == 0 });
    let escalates = (hours > if is_gold { 4 } else { 24 }) != (draw(29, 20) == 0);
    let calls = [
        ("get_ticket", ticket),
        ("get_queue", json!({ "length": draw(37, 200) })),
        ("escalate_ticket", json!({ "ok": true })),
    ];
    let messages = calls.into_iter().take(if escalates { 3 } else { 2 }).flat_map(|(tool, result)| {
        let call = json!({ "id": tool, "function": { "name": tool, "arguments": json!({ "ticket_id": id }).to_string() } });
        [json!({ "role": "assistant", "tool_calls": [call] }), json!({ "role": "tool", "tool_call_id": tool, "content": result.to_string() })]
    });
    format!("{}\n", json!({ "messages": messages.collect::<Vec<_>>() }))
}

fn main() -> Result<(), Box<dyn Error>> {
    let (folder, mut first) = (tempfile::tempdir()?, None);
    for count in [1_000, 10_000] {
        std::fs::write(folder.path().join("runs.jsonl"), (0..count).map(trace).collect::<String>())?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_receipts"));
        let started = Instant::now();
        if !command
            .current_dir(folder.path())
            .args(["spec", "synthesize", "runs.jsonl", "-o", "spec.yaml"])
            .status()?
            .success()
        {
            return Err("no spec was induced".into());
        }
        let seconds = started.elapsed().as_secs_f64();
        println!(
            "{count} traces: {seconds:.2} s, {:.1} times the first\n",
            seconds / *first.get_or_insert(seconds)
        );
    }
    Ok(())
}
