//! `receipts mcp` over stdio, in front of servers that die, dawdle or say too much.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
};

use serde_json::{Value, json};

use crate::{cli::Folder, mcp::call, packs::payment, support::*};

const ANSWER: &str = r#"echo '{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"ok"}]}}'"#;

/// A gate whose server is a shell script, as a host starts it in `folder` for the user whose home is `home`.
struct Hosted {
    gate: Child,
    answers: BufReader<ChildStdout>,
}

impl Hosted {
    fn start(home: &Folder, folder: &Path, script: &str) -> Self {
        let mut command = receipts();
        command.current_dir(folder).env("XDG_STATE_HOME", home.path("state"));
        command.args(["mcp", "--pack", "finance", "--", "sh", "-c", script]).stderr(Stdio::null());
        let mut gate = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { answers: BufReader::new(gate.stdout.take().unwrap()), gate }
    }

    fn send(&mut self, request: &Value) {
        writeln!(self.gate.stdin.as_ref().unwrap(), "{request}").unwrap();
    }

    fn answer(&mut self) -> String {
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        line
    }

    fn ask(&mut self, request: &Value) -> String {
        self.send(request);
        self.answer()
    }

    fn signal(&self, name: &str) {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{name} {}", self.gate.id())])
                .status()
                .unwrap()
                .success()
        );
    }
}

impl Drop for Hosted {
    fn drop(&mut self) {
        drop(self.gate.kill());
        drop(self.gate.wait());
    }
}

fn order() -> Value {
    call(1, "create_order", &json!({ "sku": "A-1" }))
}

#[test]
fn a_server_that_dies_after_it_acts_is_not_run_again_by_the_retry() {
    let home = Folder::with(&[]);
    let ask = || Hosted::start(&home, home.0.path(), "read call && echo ran >> runs; exit 3").ask(&order());
    assert!(ask().contains("the outcome is unknown"));
    assert!(ask().contains("no known outcome"));
    assert_eq!(fs::read_to_string(home.path("runs")).unwrap(), "ran\n");
}

#[test]
fn the_default_store_is_the_same_from_any_folder() {
    let (home, elsewhere) = (Folder::with(&[]), Folder::with(&[]));
    let (server, request) = (format!("read call; {ANSWER}"), call(1, "send_payment", &payment("acme", 20)));
    assert!(!Hosted::start(&home, home.0.path(), &server).ask(&request).contains("isError"));
    assert!(Hosted::start(&home, elsewhere.0.path(), &server).ask(&request).contains("the same amount"));
    assert_eq!(home.run("review list", "").out.lines().count(), 1);
    assert_eq!(fs::read_dir(elsewhere.0.path()).unwrap().count(), 0);
}

#[test]
fn a_result_over_the_limit_ends_its_call_and_not_the_gate() {
    let huge = r#"printf '{"result":{"id":7,"text":"'; head -c 68000000 /dev/zero | tr '\0' a; echo '"},"jsonrpc":"2.0","id":1}'"#;
    let home = Folder::with(&[]);
    let mut gate = Hosted::start(&home, home.0.path(), &format!("read call; {huge}; read call; {ANSWER}"));
    let answer: Value = gate.ask(&order()).parse().unwrap();
    assert!(answer["id"] == 1 && answer["result"].to_string().contains("over 64 MiB"), "{answer}");
    assert!(gate.ask(&call(1, "get_order", &json!({}))).contains(r#""text":"ok""#));
}

#[test]
fn sighup_is_survived_and_sigterm_waits_for_the_call_in_flight() {
    let home = Folder::with(&[]);
    let server = format!(r#"read call; echo '{{"method":"started"}}'; sleep 0.5; {ANSWER}; read more"#);
    let mut gate = Hosted::start(&home, home.0.path(), &server);
    assert!(gate.ask(&order()).contains("started"));
    gate.signal("HUP");
    gate.signal("TERM");
    assert!(gate.answer().contains(r#""status":"success""#) && gate.gate.wait().unwrap().success());
    assert_eq!(home.run("ledger list --outcome success", "").out.lines().count(), 1);
}
