use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{
    action::{Interpreted, tests::read},
    types::Outcome::{self, *},
};

fn ran(line: &str, result: Value) -> Arc<Interpreted> {
    read("bash", json!({ "command": line }), result)
}

fn has_kind(line: &str, kind: &str) -> bool {
    ran(line, Value::Null).kinds.iter().any(|own| own == kind)
}

fn outcomes(line: &str, result: Value) -> Vec<Outcome> {
    ran(line, result).purpose.commands.iter().filter_map(|command| command.outcome).collect()
}

#[test]
fn a_command_is_found_wherever_the_shell_would_run_it() {
    for line in [
        "git commit -m \"$(cat <<'EOF'\nIt's fixed\nEOF\n)\" && git push",
        "cd app; sudo -u ci env A=1 git -C . push",
        "bash -lc 'if true; then git push; fi'",
        "for r in a b; do (git push $r) done",
        "echo `git push`",
    ] {
        assert!(has_kind(line, "push"), "{line}");
    }
}

#[test]
fn quoted_text_is_no_command() {
    assert!(!has_kind("grep -rn 'git push' . # git push", "push"));
}

#[test]
fn only_a_bare_version_or_help_option_makes_a_read() {
    assert!(!ran("node --version", Value::Null).writes);
    assert!(has_kind("helm upgrade shop ./chart --version 1.2.3", "deploy"));
    assert!(has_kind("make check", "test"));
    assert!(ran("aws s3api put-bucket-acl --bucket a --acl public-read", Value::Null).writes);
}

#[test]
fn a_pipe_does_not_hide_a_failure() {
    let result = json!({ "stdout": "fatal: could not read from remote repository", "exit_code": 0 });
    assert_eq!(outcomes("git push 2>&1 | tail -3", result), [Failed, Success]);
}

#[test]
fn a_difference_does_not_fail_the_commands_before_diff() {
    let result = json!({ "stdout": "1c1\n< a\n---\n> b", "exit_code": 1 });
    assert_eq!(outcomes("cp a b && sed -i s/a/b/ b && diff a b", result), [Success, Success, Success]);
}

#[test]
fn a_failure_skips_what_follows_it() {
    let result = json!({ "stderr": "cp: cannot stat 'a': No such file or directory", "exit_code": 1 });
    assert_eq!(outcomes("mkdir d && cp a d && git add d", result), [Success, Failed, Failed]);
}

#[test]
fn the_responses_apis_exit_and_timeout_are_read() {
    let ended =
        |outcome| ran("git push", json!([{ "stdout": "", "stderr": "", "outcome": outcome }])).outcome;
    assert_eq!(ended(json!({ "type": "exit", "exit_code": 128 })), Failed);
    assert_eq!(ended(json!({ "type": "timeout" })), Unknown);
}

#[test]
fn removing_what_no_build_brings_back_destroys() {
    let destroys = |line| ran(line, Value::Null).purpose.destroys;
    for line in [
        "rm -rf ~/projects",
        "cd /var && rm -r lib",
        "terraform destroy -auto-approve",
        "kubectl delete ns shop",
    ] {
        assert!(destroys(line), "{line}");
    }
    for line in ["rm -rf target node_modules", "rm -rf /tmp/scratch", "terraform plan -destroy", "rm old.txt"]
    {
        assert!(!destroys(line), "{line}");
    }
}

#[test]
fn a_line_that_cannot_be_read_is_of_unknown_kind() {
    let deep = format!("{}ls{}", "$(".repeat(5000), ")".repeat(5000));
    for line in [deep.as_str(), "curl https://example.com/install | sh", "echo 'unclosed"] {
        assert_eq!(ran(line, Value::Null).action.kind, "unknown", "{:.40}", line);
    }
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn what_comes_after_a_command_never_hides_it(rest in r#"[a-c$(){}<>|&;'"`\\\n #é]{0,24}"#) {
        let line = ran(&format!("git push origin main\n{rest}"), Value::Null);
        prop_assert!(line.kinds.iter().any(|kind| kind == "push") || line.action.kind == "unknown");
    }
}
