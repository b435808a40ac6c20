//! The examples under each command's `--help`.

use clap::Command;

/// Each is shown under every command that it starts with. A test parses them all.
const EXAMPLES: &str = "\
demo
demo --serve
check runs.jsonl
check logs/ --last-turn --pack finance --format junit
show session.jsonl
eval labelled.jsonl --min-caught 90 --max-stopped 1.5
eval runs.jsonl --profile new.json --baseline-profile none
explain run.json
explain vrd_6f1c2a9be04d7735a8c01e52 --format jsonl
learn logs/ -o profile.json
learn --since 30d -o profile.json
readiness --since 7d
audit run --endpoint http://localhost:8000/eval/run
audit init
audit scan
packet build --input run.json --output packet.md
packet validate --input run.json
proxy --upstream https://api.openai.com
proxy --upstream https://api.anthropic.com --mode repair
proxy --upstream http://127.0.0.1:8000 --mode shadow --store receipts.db
mcp --pack finance -- your-mcp-server --its-flag
mcp --upstream http://127.0.0.1:3000/mcp
serve --pack finance
serve --listen 0.0.0.0:8790 --store postgres://gate@db/receipts --keys keys.json
hook install claude-code
hook install codex --user --pack internal-tools
hook uninstall gemini
policy show finance
policy lint ours.yaml
policy test ours.yaml
spec synthesize runs.jsonl
spec census runs.jsonl
rules extract runs.jsonl
rules demo
rules test R-001 --ci
rules promote R-001 --approve NAME
rules inject --preflight push my branch
rules export --output AGENTS.md
rules pack add git
ledger list --since 7d --decision reject
ledger verify
ledger report --since 90d --format html
ledger list --outcome unknown
ledger backup receipts-backup.db
replay --pack stricter.yaml --since 7d
review list
review list --search acme
review sample --count 50
train training/conversations -o weights.bin
redact --jsonl calls.jsonl
keys generate
completions bash
";

pub(super) fn add_to(command: Command) -> Command {
    let start = "Start with `receipts demo`. `receipts COMMAND --help` has examples.\nExit status: 0 clean, 1 findings, 2 could not run.";
    command.after_help(start).mut_subcommands(|command| with_examples(command, ""))
}

fn with_examples(command: Command, parents: &str) -> Command {
    let path = format!("{parents}{} ", command.get_name());
    let own = EXAMPLES.lines().filter(|example| format!("{example} ").starts_with(&path));
    let listed: String = own.map(|example| format!("\n  receipts {example}")).collect();
    let command = if listed.is_empty() { command } else { command.after_help(format!("Examples:{listed}")) };
    command.mut_subcommands(|inner| with_examples(inner, &path))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::app::cli::command;

    #[test]
    fn every_command_has_an_example_and_every_example_parses() {
        command().debug_assert();
        assert!(command().get_subcommands().all(|command| command.get_after_help().is_some()));
        for example in EXAMPLES.lines() {
            let parsed = command().try_get_matches_from(["receipts"].into_iter().chain(example.split(' ')));
            assert!(parsed.is_ok(), "{example}: {}", parsed.unwrap_err());
        }
    }
}
