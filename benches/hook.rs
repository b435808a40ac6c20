//! A hook's time late in a conversation of 1,000 calls, against that of `receipts --version`.

#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "a benchmark fails by panicking")]

use std::{
    io::Write,
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

const CALLS: usize = 1000;
const MEASURED: usize = 50;

fn time(folder: &Path, arguments: &[&str], input: &str) -> Duration {
    let mut command = Command::new(env!("CARGO_BIN_EXE_receipts"));
    command
        .current_dir(folder)
        .env("XDG_STATE_HOME", folder)
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::null());
    let started = Instant::now();
    let mut child = command.spawn().unwrap();
    drop(child.stdin.take().unwrap().write_all(input.as_bytes()));
    assert!(child.wait().unwrap().success());
    started.elapsed()
}

/// A read, an edit and a test run, in turn.
fn call(number: usize) -> (&'static str, Value, Value) {
    let (file, source) = (format!("src/part_{number}.rs"), "fn main() { println!(\"hello\"); }\n".repeat(30));
    match number % 3 {
        0 => ("Read", json!({ "file_path": file }), json!({ "type": "text", "file": { "content": source } })),
        1 => (
            "Edit",
            json!({ "file_path": file, "old_string": "a", "new_string": "b" }),
            json!({ "filePath": file, "userModified": false }),
        ),
        _ => (
            "Bash",
            json!({ "command": "cargo test" }),
            json!({ "stdout": "test result: ok. 12 passed; 0 failed", "stderr": "" }),
        ),
    }
}

fn main() {
    for flags in [&[][..], &["--pack", "internal-tools"]] {
        let folder = tempfile::tempdir().unwrap();
        let hook = |name: &str, mut event: Value, more: &[&str]| {
            (event["session_id"], event["hook_event_name"]) = ("s1".into(), name.into());
            time(folder.path(), &[&["hook", "claude-code"], flags, more].concat(), &event.to_string())
        };
        let mut times = ["--version", "PreToolUse", "PostToolUse", "Stop", "Stop, no resident"]
            .map(|name| (name, Vec::new()));
        for number in 0..CALLS + MEASURED {
            if number % 20 == 0 {
                hook("UserPromptSubmit", json!({ "prompt": "Fix the failing tests." }), &[]);
            }
            let (tool, input, response) = call(number);
            let event = json!({ "tool_name": tool, "tool_input": input, "tool_use_id": number.to_string(), "tool_response": response });
            let (before, after) = (hook("PreToolUse", event.clone(), &[]), hook("PostToolUse", event, &[]));
            if number >= CALLS {
                let stop = |more| {
                    hook(
                        "Stop",
                        json!({ "last_assistant_message": "I've edited the file, and all tests pass." }),
                        more,
                    )
                };
                let measured = [
                    time(folder.path(), &["--version"], ""),
                    before,
                    after,
                    stop(&[]),
                    stop(&["--no-resident"]),
                ];
                times.iter_mut().zip(measured).for_each(|((_, times), time)| times.push(time));
            }
        }
        times.iter_mut().for_each(|(_, times)| times.sort());
        println!("receipts hook claude-code {}", flags.join(" "));
        for (name, own) in &times {
            let median = own[MEASURED / 2];
            println!(
                "  {name:<18} {median:>8.1?} {:>6.1} times",
                median.div_duration_f64(times[0].1[MEASURED / 2])
            );
        }
    }
}
