//! Whether the time to check one conversation under a pack, a spec and a profile is linear in its calls. Each figure is the best of five.

use std::{
    error::Error,
    fs,
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

const CALLS: usize = 10_000;

/// The tool, arguments and result of the call numbered `n`. Look-ups and writes take turns.
fn step(pack: &str, n: usize) -> (&'static str, Value, Value) {
    let id = format!("A-{}", n / 2);
    match (pack, n % 2) {
        ("finance", 0) => ("get_order", json!({ "order_id": id }), json!({ "id": id, "total": 50 })),
        ("finance", _) => ("create_refund", json!({ "order_id": id, "amount": 20 }), json!({ "id": n })),
        ("healthcare", 0) => {
            ("get_vitals", json!({ "patient_id": "p1", "visit_id": id }), json!({ "pulse": 70 }))
        }
        ("healthcare", _) => ("add_note", json!({ "patient_id": "p1", "text": id }), json!({ "id": n })),
        ("legal", 0) => ("get_document", json!({ "document_id": id }), json!({ "id": id, "version": 1 })),
        ("legal", _) => {
            ("update_document", json!({ "document_id": id, "version": 1 }), json!({ "version": 2 }))
        }
        (_, 0) => ("bash", json!({ "command": format!("grep -n todo {id}.rs") }), json!({ "exit_code": 0 })),
        _ => ("write_file", json!({ "path": format!("{id}.rs"), "content": "" }), json!({ "ok": true })),
    }
}

fn time(pack: &str, calls: usize, file: &Path) -> Result<Duration, Box<dyn Error>> {
    let exchanges = (0..calls).flat_map(|n| {
        let (tool, arguments, result) = step(pack, n);
        let call = json!({ "id": n.to_string(), "function": { "name": tool, "arguments": arguments } });
        [
            json!({ "role": "assistant", "tool_calls": [call] }),
            json!({ "role": "tool", "tool_call_id": n.to_string(), "content": result.to_string() }),
        ]
    });
    let mut messages: Vec<Value> = exchanges.collect();
    messages.push(json!({ "role": "assistant", "content": "I've updated everything that you asked for." }));
    fs::write(file, json!({ "messages": messages }).to_string())?;
    let (spec, profile) = (file.with_file_name("spec.yaml"), file.with_file_name("profile.json"));
    let rule = json!({ "action": step(pack, 1).0, "requires_prior": step(pack, 0).0 });
    fs::write(&spec, json!({ "rules": [rule] }).to_string())?;
    let mut learn = Command::new(env!("CARGO_BIN_EXE_receipts"));
    learn.arg("learn").arg("examples/runs.jsonl").arg("-o").arg(&profile).output()?;
    let mut best = Duration::MAX;
    for _ in 0..5 {
        let started = Instant::now();
        let mut check = Command::new(env!("CARGO_BIN_EXE_receipts"));
        check.args(["check", "--format", "jsonl", "--caller", "u1", "--pack", pack]).arg(file);
        check.arg("--spec").arg(&spec).arg("--profile").arg(&profile);
        let status = check.stdout(Stdio::null()).stderr(Stdio::null()).status()?;
        if !matches!(status.code(), Some(0 | 1)) {
            return Err(format!("{check:?} ended with {status}").into());
        }
        best = best.min(started.elapsed());
    }
    Ok(best)
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("run.json");
    println!("{:16} {:>10} {:>10} {:>6}", "pack", CALLS / 10, CALLS, "ratio");
    for pack in ["finance", "healthcare", "legal", "internal-tools"] {
        // Without the time to start, which would flatter the ratio.
        let start = time(pack, 2, &file)?;
        let small = time(pack, CALLS / 10, &file)?.saturating_sub(start);
        let large = time(pack, CALLS, &file)?.saturating_sub(start);
        println!(
            "{pack:16} {small:>10.1?} {large:>10.1?} {:>6.1}",
            large.as_secs_f64() / small.as_secs_f64()
        );
    }
    Ok(())
}
