//! Whether the time of `rules extract` is linear in the number of runs and tools. It times the whole process.

use std::{error::Error, process::Command, time::Instant};

use serde_json::json;

const RUNS_OF_A_TOOL: u64 = 25;
const ERRORS: [&str; 3] =
    ["the record is not locked", "another writer holds the record", "quantity was refused"];

/// Three runs in ten leave out the step that comes first, and fail with one of several errors.
fn run(number: u64, tools: u64) -> String {
    let (tool, round, order) = (number % tools, number / tools, json!({ "order_id": format!("A-{number}") }));
    let error = if round % 10 < 3 { ERRORS.get(round as usize % 10) } else { None };
    let update = json!({ "order_id": format!("A-{number}"), "quantity": number * 37 % 99 });
    let lock = error.is_none().then(|| json!({ "tool": "lock_order", "input": order, "output": "ok" }));
    let steps: Vec<_> = lock.into_iter().chain([json!({ "tool": format!("update_field_{tool}"), "input": update, "output": "ok", "error": error })]).collect();
    format!(
        "{}\n",
        json!({ "trajectory_id": format!("t{number}"), "task": "Update it", "steps": steps, "success": error.is_none() })
    )
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut first = None;
    for tools in [40, 400] {
        let (folder, count) = (tempfile::tempdir()?, tools * RUNS_OF_A_TOOL);
        std::fs::write(
            folder.path().join("runs.jsonl"),
            (0..count).map(|number| run(number, tools)).collect::<String>(),
        )?;
        let started = Instant::now();
        let output = Command::new(env!("CARGO_BIN_EXE_receipts"))
            .current_dir(folder.path())
            .args(["rules", "extract", "runs.jsonl"])
            .output()?;
        let seconds = started.elapsed().as_secs_f64();
        let saved = String::from_utf8(output.stdout)?.matches("(saved").count();
        if saved < tools as usize {
            return Err("not every tool got a rule".into());
        }
        println!(
            "{count} runs of {tools} tools: {seconds:.2} s, {:.1} times the first",
            seconds / *first.get_or_insert(seconds)
        );
    }
    Ok(())
}
