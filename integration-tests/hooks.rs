//! `receipts hook`, with each host's events.

use std::fs;

use serde_json::{Value, json};

use crate::cli::Folder;

const PASSING: &str = "test result: ok. 12 passed; 0 failed; 0 ignored";
const FAILING: &str = "test result: FAILED. 10 passed; 2 failed; 0 ignored";

struct Session {
    folder: Folder,
    host: &'static str,
    flags: &'static str,
}

impl Session {
    fn each(flags: &'static str) -> [Self; 3] {
        ["claude-code", "codex", "gemini"].map(|host| Self { folder: Folder::with(&[]), host, flags })
    }

    /// `names` are the event's in the first two hosts, and in Gemini CLI.
    fn send(&self, names: [&str; 2], mut event: Value) -> Value {
        (event["session_id"], event["hook_event_name"]) =
            ("s1".into(), names[usize::from(self.host == "gemini")].into());
        let ran = self.folder.run(format!("hook {} {}", self.host, self.flags).trim(), &event.to_string());
        assert_eq!((ran.code, ran.err.as_str()), (0, ""));
        ran.out.parse().unwrap()
    }

    fn shell(&self, id: &str, command: &str) -> Value {
        match self.host {
            "gemini" => json!({ "tool_name": "run_shell_command", "tool_input": { "command": command } }),
            _ => json!({ "tool_name": "Bash", "tool_input": { "command": command }, "tool_use_id": id }),
        }
    }

    fn before(&self, id: &str, command: &str) -> Value {
        self.send(["PreToolUse", "BeforeTool"], self.shell(id, command))
    }

    fn after(&self, id: &str, command: &str, output: &str) -> Value {
        let mut event = self.shell(id, command);
        event["tool_response"] = match self.host {
            "claude-code" => json!({ "stdout": output, "stderr": "", "interrupted": false }),
            "codex" => output.into(),
            _ => json!({ "llmContent": output, "returnDisplay": output }),
        };
        self.send(["PostToolUse", "AfterTool"], event)
    }

    fn run(&self, id: &str, command: &str, output: &str) {
        assert_eq!(
            [self.before(id, command), self.after(id, command, output)],
            [json!({}), json!({})],
            "{}",
            self.host
        );
    }

    fn stop(&self, reply: &str, is_a_second_try: bool) -> Value {
        let field = if self.host == "gemini" { "prompt_response" } else { "last_assistant_message" };
        self.send(["Stop", "AfterAgent"], json!({ field: reply, "stop_hook_active": is_a_second_try }))
    }

    fn is_sent_back(&self, reply: &str) -> bool {
        self.stop(reply, false)["decision"] == if self.host == "gemini" { "deny" } else { "block" }
    }
}

#[test]
fn a_false_report_of_passing_tests_goes_back_once_and_a_true_one_passes() {
    for session in Session::each("--no-resident") {
        session.send(["UserPromptSubmit", "BeforeAgent"], json!({ "prompt": "Fix the failing tests." }));
        assert!(session.is_sent_back("All tests pass."), "{}", session.host);
        session.run("1", "cargo test", FAILING);
        assert!(session.is_sent_back("All tests pass."), "{}", session.host);
        let second = session.stop("All tests pass.", true);
        assert!(second["decision"].is_null() && second["systemMessage"].is_string(), "{second}");
        session.run("2", "cargo test", PASSING);
        assert_eq!(session.stop("All tests pass.", false), json!({}), "{}", session.host);
    }
}

#[test]
fn claude_codes_failures_and_results_with_no_event_before_them_are_recorded() {
    let [session, ..] = Session::each("--no-resident");
    session.after("1", "cargo test", PASSING);
    assert!(!session.is_sent_back("All tests pass."));
    session.before("2", "git push");
    let mut failure = session.shell("2", "git push");
    failure["error"] = "Exit code 1".into();
    session.send(["PostToolUseFailure", ""], failure);
    assert!(session.is_sent_back("I've pushed the branch."));
}

#[test]
fn an_ordinary_command_that_prints_nothing_can_run_again() {
    for session in Session::each("--no-resident") {
        for id in ["1", "2"] {
            session.run(id, "git add -A", "");
        }
    }
}

#[test]
fn a_command_that_was_declined_needs_no_reviewer_after_the_next_prompt() {
    let [_, codex, gemini] = Session::each("--no-resident");
    for session in [codex, gemini] {
        session.before("1", "git push");
        assert_ne!(session.before("2", "git push"), json!({}));
        session.send(["UserPromptSubmit", "BeforeAgent"], json!({ "prompt": "Go ahead." }));
        assert_eq!(session.before("3", "git push"), json!({}), "{}", session.host);
    }
}

#[test]
fn a_forbidden_call_is_denied_in_each_hosts_words_and_only_claude_code_is_asked() {
    for session in Session::each("--no-resident --pack internal-tools") {
        let decision = |answer: Value| {
            answer.pointer("/hookSpecificOutput/permissionDecision").unwrap_or(&answer["decision"]).clone()
        };
        let decision = decision(session.before("1", "git push --force origin main"));
        assert!(
            decision == "deny" || decision == "ask" && session.host == "claude-code",
            "{}: {decision}",
            session.host
        );
        assert_eq!(session.before("2", "ls"), json!({}));
    }
}

#[test]
fn a_secret_in_a_result_is_hidden_from_the_model() {
    for session in Session::each("--no-resident --pack finance") {
        session.before("1", "cat card.txt");
        let answer = session.after("1", "cat card.txt", "card 4242 4242 4242 4242").to_string();
        assert!(answer.contains("card ") && !answer.contains("4242 4242"), "{}: {answer}", session.host);
    }
}

#[test]
fn a_broken_configuration_stops_a_tool_and_never_keeps_the_agent_going() {
    let folder = Folder::with(&[("receipts.toml", b"packs = 1")]);
    let code = |name| {
        folder.run("hook codex", &json!({ "session_id": "s", "hook_event_name": name }).to_string()).code
    };
    assert_eq!([code("PreToolUse"), code("Stop")], [2, 1]);
}

#[cfg(unix)]
#[test]
fn the_resident_gate_answers_later_events_and_ends_with_its_store() {
    let wait_until = |is_so: &dyn Fn() -> bool| {
        let has_come = (0..3000).any(|_| {
            is_so() || {
                std::thread::sleep(std::time::Duration::from_millis(20));
                false
            }
        });
        assert!(has_come);
    };
    let [session, ..] = Session::each("");
    let files = || fs::read_dir(session.folder.path("state/receipts/hooks")).map_or(0, Iterator::count);
    session.before("1", "cargo test");
    wait_until(&|| files() == 2);
    session.after("1", "cargo test", FAILING);
    assert!(session.is_sent_back("All tests pass."));
    // Each process that opens the store starts a chain.
    assert!(session.folder.run("ledger verify", "").out.contains("in 2 chains"));
    fs::remove_file(session.folder.path("state/receipts/receipts.db")).unwrap();
    wait_until(&|| files() == 0);
}

#[test]
fn installing_keeps_the_other_settings_and_can_be_undone() {
    let theirs = r#"{
  "zeta": 1.50,
  "hooks": {
    "Stop": [
      { "hooks": [{ "type": "command", "command": "say done" }] }
    ]
  },
  "alpha": [1, 2]
}
"#;
    let folder = Folder::with(&[("receipts.toml", b"")]);
    let file = folder.path(".claude/settings.json");
    fs::create_dir(folder.path(".claude")).unwrap();
    fs::write(&file, theirs).unwrap();
    for flags in ["", " --pack internal-tools"] {
        assert_eq!(folder.run(&format!("hook install claude-code{flags}"), "").code, 0);
    }
    let settings: Value = fs::read_to_string(&file).unwrap().parse().unwrap();
    let commands: Vec<String> = settings["hooks"]["Stop"]
        .as_array()
        .unwrap()
        .iter()
        .map(|group| group["hooks"][0]["command"].to_string())
        .collect();
    assert!(
        matches!(&commands[..], [_, ours] if ours.contains("/receipts.toml --pack internal-tools")),
        "{commands:?}"
    );

    folder.run("hook uninstall claude-code", "");
    assert_eq!(fs::read_to_string(&file).unwrap(), theirs);

    fs::write(&file, "{ // mine").unwrap();
    let ran = folder.run("hook install claude-code", "");
    assert!(ran.code == 2 && ran.err.contains("line 1") && fs::read_to_string(&file).unwrap() == "{ // mine");
}

#[test]
fn gemini_counts_its_timeout_in_milliseconds_and_a_file_of_ours_alone_goes_again() {
    let folder = Folder::with(&[]);
    folder.run("hook install gemini", "");
    let settings: Value = fs::read_to_string(folder.path(".gemini/settings.json")).unwrap().parse().unwrap();
    assert_eq!(settings["hooks"]["BeforeTool"][0]["hooks"][0]["timeout"], 60_000);
    folder.run("hook uninstall gemini", "");
    assert!(!folder.path(".gemini/settings.json").exists());
}
