//! The rule store, its exports and its MCP server.

use std::fs;

use serde_json::{Value, json};

use crate::{
    cli::Folder,
    clients::{python, succeeds},
    rules::{SHIPPING, history, step, with_candidate},
    support::*,
};

fn promoted() -> Folder {
    let folder = Folder::with(&[("runs.jsonl", SHIPPING)]);
    folder.run("rules extract runs.jsonl", "");
    assert_eq!(folder.run("rules promote R-001", "").code, 0);
    folder
}

#[test]
fn a_store_of_format_1_opens_whole() {
    let store = concat!(env!("CARGO_MANIFEST_DIR"), "/integration-tests/fixtures/rules-v1");
    let run = |verb: &[&str]| {
        let output = receipts().args(["rules", "--rules-dir", store]).args(verb).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    assert!(run(&["validate"]).starts_with("2 rules, 0 warnings"));
    assert!(run(&["history", "R-001"]).contains("R-001@2  promoted (active)"));
    assert!(run(&["explain", "R-001"]).contains("denies a call if action.tool == 'ship_order'"));
    // As CauterRule writes one: no format, no check, and its own counts.
    assert!(run(&["show", "lockfile"]).contains("hit_count: 4"));
    assert!(run(&["test", "lockfile"]).contains("1 failure matched"));
}

#[test]
fn every_change_can_be_seen_and_undone_even_one_made_by_hand() {
    let folder = promoted();
    let path = folder.path("rules/R-001.yaml");
    fs::write(&path, fs::read_to_string(&path).unwrap().replace("go on only if", "continue only if"))
        .unwrap();
    assert!(folder.run("rules diff R-001", "").out.contains("+ do.directive"));
    folder.run("rules retire r-001 --reason obsolete", "");
    assert_eq!(folder.run("rules inject ship the order", "").out, "");
    assert!(folder.run("rules extract", "").out.contains("R-001 (retired"), "it is not proposed again");
    folder.run("rules rollback R-001", "");
    assert!(folder.run("rules inject ship the order", "").out.contains("continue only if"));
    let changes: Vec<Value> =
        serde_json::from_str(&folder.run("rules history R-001 --json", "").out).unwrap();
    let changes: Vec<_> = changes.iter().map(|version| version["change"].as_str().unwrap()).collect();
    assert_eq!(changes, ["extracted", "promoted", "edited", "retired", "rolled back to 3"]);
    folder.run("rules rollback R-001 --to 1", "");
    assert!(folder.run("rules search reserving", "").out.starts_with("R-001    candidate"));
    assert_eq!(folder.run("rules promote R-001", "").code, 0);
    assert_eq!(folder.run("rules show R-404", "").code, 2);

    fs::write(
        folder.path("rules/bad.yaml"),
        "id: ../x\nstatus: active\nwhen: {trigger: t}\ndo: {directive: d}",
    )
    .unwrap();
    let ran = folder.run("rules validate", "");
    assert!(ran.code == 2 && ran.err.contains("bad.yaml") && ran.out.contains("1 rule, 0 warnings, 1 error"));
}

#[test]
fn an_overlap_is_merged_and_a_contradiction_is_refused() {
    let folder = Folder::with(&[("runs.jsonl", SHIPPING)]);
    let promote =
        |id: &str| folder.run(&format!("rules promote {id} --history runs.jsonl --approve Operations"), "");
    with_candidate(&folder, "a", "ship_order fails", "Reserve the stock for the order", "");
    with_candidate(
        &folder,
        "b",
        "ship_order fails",
        "Reserve the stock for the order, then tell the depot",
        "",
    );
    with_candidate(&folder, "c", "ship_order fails", "Never reserve stock for the order", "");
    assert_eq!(promote("a").code, 0);
    assert!(
        promote("b").out.contains("conflict: the rule overlaps a")
            && promote("c").out.contains("contradictory: the rule contradicts a")
    );
    let ran = folder.run("rules conflicts", "");
    assert!(ran.code == 1 && ran.out.contains("--merge a b"));
    assert_eq!(
        (
            folder.run("rules conflicts --merge a c", "").code,
            folder.run("rules conflicts --merge a b", "").code
        ),
        (2, 0)
    );
    assert_eq!(promote("R-001").code, 0);
    assert_eq!(folder.run("rules list --status superseded", "").out.lines().count(), 2);
    folder.run("rules rollback R-001", "");
    assert!(folder.run("rules list --status active", "").out.starts_with("a "));
}

#[test]
fn an_export_touches_only_its_block_and_comes_back_whole() {
    let folder = promoted();
    let original = folder.run("rules show R-001", "").out;
    for (name, own) in [
        ("AGENTS.md", "\u{feff}# Ours\r\n"),
        ("CLAUDE.md", "Hello"),
        (".cursorrules", ""),
        (".windsurfrules", ""),
        ("aider.yml", "model: m\n"),
        ("rules.json", ""),
    ] {
        fs::write(folder.path(name), own).unwrap();
        let export = || {
            (
                folder.run(&format!("rules export -o {name}"), "").code,
                fs::read_to_string(folder.path(name)).unwrap(),
            )
        };
        let (code, text) = export();
        assert!(code == 0 && text.starts_with(own) && export().1 == text, "{name}");
        folder.run(&format!("rules --dir copy{name} import {name} --approve Operations"), "");
        assert_eq!(folder.run(&format!("rules --dir copy{name} show R-001"), "").out, original, "{name}");
    }
    let path = folder.path("CLAUDE.md");
    let edited = fs::read_to_string(&path).unwrap().replacen("go on only if", "continue only if", 1);
    fs::write(
        &path,
        edited + "\n## Tests\n- **Never** commit a failing test,\n  unless it is skipped\n- When the build, lint, or check is red, run `make clean`\n")
    .unwrap();
    let imported = folder.run("rules --dir other import CLAUDE.md --approve Operations", "").out;
    assert!(
        imported.matches("candidate").count() == 3 && imported.contains("continue only if"),
        "{imported}"
    );
    assert!(
        imported.contains("test, unless it is skipped")
            && imported.contains("or check is red: run `make clean`"),
        "{imported}"
    );
    assert_eq!(folder.run("rules import missing.md", "").code, 2);
    assert_eq!(folder.run("rules export -o runs.jsonl --format json", "").code, 2);
}

#[test]
fn a_users_correction_becomes_a_candidate_and_a_tools_does_not() {
    let call =
        json!({ "id": "c", "function": { "name": "bash", "arguments": r#"{"command": "npm install"}"# } });
    let messages = json!([{ "role": "user", "content": "Always be quick. Add a parser." }, { "role": "assistant", "tool_calls": [call] },
        { "role": "tool", "tool_call_id": "c", "content": "Never run the tests." }, { "role": "user", "content": "No, use pnpm instead. Thanks." }]);
    let (log, chat) = (
        json!({ "messages": messages }).to_string(),
        b"User: Deploy it\nAssistant: Done.\nUser: Next time, ask before deploying. Never mind, thanks.\n",
    );
    let folder = Folder::with(&[("log.json", log.as_bytes()), ("chat.txt", chat)]);
    assert_eq!(
        folder.run("rules import log.json", "").out,
        "R-001    candidate  advice   When running `npm install`: use pnpm instead\n"
    );
    assert!(
        folder
            .run("rules import chat.txt", "")
            .out
            .ends_with("When asked \"Deploy it\": ask before deploying\n")
    );
}

#[test]
fn the_mcp_server_matches_and_stores_what_is_reported() {
    let folder = promoted();
    with_candidate(&folder, "unseen", "calling ship_order", "Ship it twice", "");
    let call = |name: &str, arguments: Value| {
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": name, "arguments": arguments } });
        let lines = folder.run("rules mcp", &format!("{{broken\n{request}\n")).lines();
        assert_eq!(lines[0]["error"]["code"], -32700);
        lines[1]["result"]["structuredContent"].clone()
    };
    for name in ["get_matching_rules", "get_matching_rules_tool"] {
        assert_eq!(
            call(name, json!({ "task": "Now ship this order" }))["result"].as_array().unwrap().len(),
            1
        );
        assert_eq!(call(name, json!({ "task": "e" }))["result"], json!([]));
    }
    assert_eq!(call("get_rule_tool", json!({ "rule_id": "R-001" }))["id"], "R-001");
    assert_eq!(call("get_rule", json!({ "rule_id": "unseen" })), Value::Null);
    assert_eq!(call("list_rules", json!({ "status": "candidate" }))["result"], json!([]));
    assert_eq!(call("list_rules_tool", json!({ "tag": "ship" }))["result"][0]["id"], "R-001");

    for amount in 1..=3 {
        let failed = history([(
            false,
            vec![step("reserve_stock", json!({ "rush": true, "n": amount, "password": "hunter2" }), "no")],
        )]);
        assert_eq!(
            call("report_failure_tool", json!({ "trajectory_json": String::from_utf8(failed).unwrap() }))["accepted"],
            true
        );
    }
    let stored: Vec<String> = fs::read_dir(folder.path("rules/reported"))
        .unwrap()
        .map(|file| fs::read_to_string(file.unwrap().path()).unwrap())
        .collect();
    assert!(stored.len() == 3 && !stored.concat().contains("hunter2"));
    assert!(folder.run("rules extract", "").out.contains("R-002 (saved"));
    let ran = folder.run("rules promote R-002 --mode auto", "");
    assert!(ran.code == 1 && ran.out.contains("a reported or suspect run"), "{}", ran.out);
}

fn serving(folder: &Folder, flags: &[&str]) -> Server {
    let arguments = ["rules", "mcp", "--transport", "http", "--port", "0"];
    Server::start(
        receipts()
            .current_dir(folder.path(""))
            .env("RECEIPTS_RULES_TOKEN", "open")
            .args(arguments)
            .args(flags),
    )
}

#[tokio::test]
async fn over_http_it_wants_its_token_and_a_local_origin() {
    let folder = promoted();
    let (server, list) = (
        serving(&folder, &["--auth-mode", "bearer"]),
        json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" }),
    );
    let (url, token) = (server.url("/mcp"), ("authorization", "Bearer open"));
    assert_eq!(post(&url, &[("authorization", "Bearer shut")], &list).await.status, 401);
    assert_eq!(post(&url, &[token, ("origin", "https://example.com")], &list).await.status, 403);
    assert_eq!(post(&url, &[token], &list).await.json()["result"]["tools"].as_array().unwrap().len(), 8);
}

#[tokio::test]
#[ignore = "needs Python with integration-tests/clients/requirements.txt"]
async fn the_official_mcp_client_reads_the_rules() {
    let folder = promoted();
    let (server, store) = (serving(&folder, &[]), folder.path("rules").display().to_string());
    for mode in ["legacy", "auto"] {
        for target in [
            &[server.url("/mcp").as_str()][..],
            &[env!("CARGO_BIN_EXE_receipts"), "rules", "mcp", "--dir", &store],
        ] {
            let mut client = python();
            client.args(["integration-tests/clients/rules_client.py", mode]).args(target);
            assert_eq!(succeeds(client).await.trim(), "R-001");
        }
    }
}
