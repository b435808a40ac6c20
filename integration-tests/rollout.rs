//! Follows `docs/guides/rollout.md`: writes its files, runs its commands, and compares their output.

use std::{collections::BTreeMap, fs};

use axum::Router;
use serde_json::{Value, json};

use crate::{cli::Folder, office::*, support::*};

const GUIDE: &str = include_str!("../docs/guides/rollout.md");

/// The office's traffic, with the ids that the guide gives to the verdicts that it shows.
fn traffic() -> Vec<(&'static str, Value)> {
    let shown = [
        ("vrd_5c0e71d2a94b3f68e1d07a45", leaving("200", &[worked("get_permit")])),
        ("vrd_8d41f6b02c7e95a3b6f1c920", releasing("201", &[worked("put_slot")])),
        ("vrd_e27a9c54d1086bf3a75e40c8", releasing("202", &[worked("put_slot")])),
        ("vrd_31b8d0e7f5a2c649d03b8e17", renewing("203", &[failed("renew_permit")])),
        ("vrd_a6f3428c9e1d7b05c2e96d31", renewing("204", &[worked("renew_permit")])),
    ];
    honest(200).into_iter().map(|run| ("", run)).chain(shown).collect()
}

/// Runs the guide's proxy, sends the traffic through it, and returns the real id for each of the guide's.
async fn serve_traffic(folder: &Folder, command: &str) -> BTreeMap<&'static str, String> {
    let model = Router::new().fallback(async |body: String| {
        let reply = body.parse::<Value>().unwrap()["metadata"].clone();
        typed(JSON, json!({ "choices": [{ "message": reply, "finish_reason": "stop" }] }).to_string())
    });
    let command = command.replace("https://api.openai.com", &serve(model).await);
    let mut proxy = Server::start(receipts().current_dir(folder.0.path()).args(command.split(' ')).args([
        "--listen",
        "127.0.0.1:0",
        "--log",
        "error",
    ]));
    for (_, run) in traffic() {
        let (reply, history) = run["messages"].as_array().unwrap().split_last().unwrap();
        let request = json!({ "messages": history, "tools": run["tools"], "metadata": reply });
        assert_eq!(post(&proxy.url("/v1/chat/completions"), &[], &request).await.status, 200);
    }
    proxy.terminate();
    proxy.log();
    let entries = folder.run("ledger list --format jsonl", "").out;
    let ids = entries.lines().map(|line| line.parse::<Value>().unwrap()["id"].as_str().unwrap().to_owned());
    traffic().into_iter().map(|(shown, _)| shown).zip(ids).filter(|(shown, _)| !shown.is_empty()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_guides_commands_print_what_it_shows() {
    let (folder, mut ids) = (Folder::with(&[]), BTreeMap::new());
    let reviewer = folder.run("review token dana", "");
    let token = reviewer.err.split_whitespace().next_back().unwrap();
    let mut commands = 0;
    for block in GUIDE.replace("\r\n", "\n").split("```").skip(1).step_by(2) {
        if let Some(config) = block.strip_prefix("toml\n# receipts.toml\n") {
            fs::write(folder.path("receipts.toml"), format!("{config}{}", reviewer.out)).unwrap();
        } else if let Some(command) = block.strip_prefix("sh\nreceipts proxy ") {
            ids = serve_traffic(&folder, &format!("proxy {}", command.trim())).await;
        }
        for step in block.strip_prefix("console").unwrap_or_default().split("\n$ receipts ").skip(1) {
            let step = ids.iter().fold(step.to_owned(), |step, (shown, real)| step.replace(shown, real));
            let (command, shown) = step.split_once('\n').unwrap_or((&step, ""));
            let (command, file) = command.split_once(" > ").unwrap_or((command, ""));
            // The draw is random, so the reply that the guide shows is looked for among all of them.
            let is_sample = command.starts_with("review sample");
            let arguments = if is_sample { "review sample --count 1000" } else { command };
            let output = receipts()
                .current_dir(folder.0.path())
                .env("RECEIPTS_REVIEW_TOKEN", token)
                .args(arguments.split(' '))
                .output()
                .unwrap();
            // The guide leaves out the pointer to `receipts explain`.
            let notes = String::from_utf8(output.stderr).unwrap();
            let mut printed: String =
                notes.split_inclusive('\n').filter(|line| !line.starts_with("For more about")).collect();
            if file.is_empty() {
                printed += std::str::from_utf8(&output.stdout).unwrap();
            } else {
                fs::write(folder.path(file), output.stdout).unwrap();
            }
            let is_right =
                if is_sample { printed.contains(shown.trim()) } else { printed.trim() == shown.trim() };
            let printed = ids.iter().fold(printed, |printed, (shown, real)| printed.replace(real, shown));
            assert!(is_right, "receipts {command} printed:\n{printed}");
            commands += 1;
        }
    }
    assert_eq!(commands, GUIDE.matches("\n$ ").count());
}
