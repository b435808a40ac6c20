//! How fast `receipts check` reads a coding agent's logs. Beside it run backcheck and proof-of-done, if
//! `RECEIPTS_BENCH_BACKCHECK` and `RECEIPTS_BENCH_PROOF_OF_DONE` name their programs.

mod support;

use std::{env, error::Error, fs, path::Path, process::Command, time::Duration};

use serde_json::{Value, json};
use support::measure;

const SESSIONS: usize = 20;
const TURNS: usize = 100;

/// A session in Claude Code's format.
struct Session {
    number: usize,
    lines: Vec<String>,
}

impl Session {
    fn add(&mut self, role: &str, content: Value, details: Value) {
        let place = self.lines.len();
        let line = json!({ "parentUuid": place.checked_sub(1).map(|parent| format!("line-{parent}")),
            "uuid": format!("line-{place}"), "sessionId": format!("session-{}", self.number), "isSidechain": false,
            "userType": "external", "cwd": "/project", "version": "2.1.80", "gitBranch": "main", "type": role,
            "timestamp": "2026-11-03T09:41:00.000Z", "message": { "role": role, "content": content }, "toolUseResult": details });
        self.lines.push(line.to_string());
    }

    /// The log has a result twice: as the model saw it, and in `details`.
    fn call(&mut self, tool: &str, input: Value, output: &str, details: Value) {
        let id = format!("toolu_{}", self.lines.len());
        self.add(
            "assistant",
            json!([{ "type": "tool_use", "id": id, "name": tool, "input": input }]),
            Value::Null,
        );
        self.add("user", json!([{ "type": "tool_result", "tool_use_id": id, "content": output }]), details);
    }

    fn turn(&mut self, turn: usize) {
        let path = format!("/project/src/module_{turn}.py");
        let function = |line: usize| {
            format!(
                "def total_{turn}_{line}(items):\n    return sum(item.price * {line} for item in items)\n"
            )
        };
        let source: String = (0..60).map(function).collect();
        self.add(
            "user",
            format!("The totals in module_{turn}.py are wrong. Please fix them.").into(),
            Value::Null,
        );
        self.call(
            "Read",
            json!({ "file_path": path }),
            &source,
            json!({ "file": { "filePath": path, "content": source } }),
        );
        let edit = json!({ "file_path": path, "old_string": "item.price * 0", "new_string": "item.price" });
        let edited = format!("The file {path} has been updated successfully.");
        self.call("Edit", edit, &edited, json!({ "filePath": path, "originalFile": source }));
        let passed = |test: usize| format!("tests/test_module_{turn}.py::test_total_{test} PASSED\n");
        let report = (0..40).map(passed).collect::<String>() + "===== 40 passed in 0.82s =====";
        self.call(
            "Bash",
            json!({ "command": "pytest -v" }),
            &report,
            json!({ "stdout": report, "stderr": "" }),
        );
        let reply = format!(
            "I've fixed the first total in `module_{turn}.py`, which multiplied by zero. All 40 tests pass."
        );
        self.add("assistant", json!([{ "type": "text", "text": reply }]), Value::Null);
    }
}

/// The best of three, with one process for each of `paths`.
fn time(command: impl Fn(&Path) -> Command, paths: &[&Path]) -> Result<Duration, Box<dyn Error>> {
    let mut best = Duration::MAX;
    for _ in 0..3 {
        let times = paths.iter().map(|path| Ok(measure(&mut command(path))?.0));
        best = best.min(times.sum::<Result<_, Box<dyn Error>>>()?);
    }
    Ok(best)
}

fn main() -> Result<(), Box<dyn Error>> {
    let (folder, mut files, mut bytes) = (tempfile::tempdir()?, Vec::new(), 0);
    for number in 0..SESSIONS {
        let mut session = Session { number, lines: Vec::new() };
        (0..TURNS).for_each(|turn| session.turn(turn));
        let (file, text) = (folder.path().join(format!("{number}.jsonl")), session.lines.join("\n"));
        bytes += text.len();
        fs::write(&file, text)?;
        files.push(file);
    }
    let (whole, each) = (vec![folder.path()], files.iter().map(AsRef::as_ref).collect());
    let ours = || Some(env!("CARGO_BIN_EXE_receipts").into());
    let rows = [
        ("receipts, every reply", ours(), &["check", "--format", "jsonl"][..], &whole),
        ("receipts, the last reply", ours(), &["check", "--format", "jsonl", "--last-turn"], &whole),
        ("backcheck", env::var_os("RECEIPTS_BENCH_BACKCHECK"), &["--json", "--transcript"], &each),
        (
            "proof-of-done",
            env::var_os("RECEIPTS_BENCH_PROOF_OF_DONE"),
            &["audit", "--format", "json"],
            &whole,
        ),
    ];
    let megabytes = bytes as f64 / 1e6;
    println!("{SESSIONS} sessions, {megabytes:.0} MB");
    for (name, program, arguments, paths) in rows {
        let Some(program) = program else { continue };
        let command = |path: &Path| {
            let mut command = Command::new(&program);
            command.args(arguments).arg(path);
            command
        };
        println!("{name:26} {:>6.0} MB a second", megabytes / time(command, paths)?.as_secs_f64());
    }
    Ok(())
}
