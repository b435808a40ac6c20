//! How each command of a line ended. A shell reports one exit code, which a pipe or a `;` can hide a failure behind.

use super::{Command, command::Link};
use crate::{
    action::SIGNS,
    lexicon::{Lexicon, Trait},
    types::{Outcome, text::head},
};

/// How many lines that report a failure are traced to their commands.
const MAX_ERRORS: usize = 32;

/// What a command line printed, and its exit code if that is known.
pub(crate) struct Output<'a> {
    pub text: &'a str,
    pub exit_code: Option<i64>,
    /// Whether the host marked the result as an error.
    pub flagged: bool,
}

/// Gives each command its outcome, and returns the whole line's.
pub(crate) fn settle(commands: &mut [Command], output: &Output<'_>, lexicon: &Lexicon) -> Outcome {
    let reads = lexicon.kinds.with(Trait::Reads);
    let mut blamed = blamed(commands, output, lexicon);
    let says_no = blamed.is_empty() && commands.last().is_some_and(|last| answers_no(last, output));
    let exited_badly = !says_no && output.exit_code.map_or(output.flagged, |code| code != 0);
    let is_unexplained = exited_badly && blamed.is_empty();
    if is_unexplained {
        blamed.extend(commands.len().checked_sub(1));
    }

    let mut skips = false;
    let links: Vec<Link> = commands.iter().skip(1).map(|command| command.link).chain([Link::Then]).collect();
    for ((place, command), next) in commands.iter_mut().enumerate().zip(links) {
        skips &= matches!(command.link, Link::And | Link::Pipe);
        let outcome = if is_proven(command, output.text, lexicon) && !blamed.contains(&place) {
            Outcome::Success
        } else if skips || blamed.contains(&place) {
            Outcome::Failed
        } else if is_unexplained {
            Outcome::Unknown
        } else {
            Outcome::Success
        };
        // A pipeline goes on with its last command's exit code.
        skips |= outcome == Outcome::Failed && next != Link::Pipe && output.exit_code != Some(0);
        command.outcome = Some(outcome);
    }

    let writes = commands.iter().any(|command| command.kinds != reads);
    let has_failed = |command: &Command| command.outcome == Some(Outcome::Failed);
    let work_failed =
        commands.iter().any(|command| has_failed(command) && (command.kinds != reads || !writes));
    if exited_badly || work_failed && (writes || output.exit_code.is_none()) {
        Outcome::Failed
    } else {
        Outcome::Success
    }
}

/// `grep` found nothing, or `diff` found a difference.
fn answers_no(command: &Command, output: &Output<'_>) -> bool {
    let is_question = SIGNS.shell.answers_by_exit.has(command.program()) && !command.operands().is_empty()
        || command.fits("git diff");
    // After `&&`, a silent 1 may be an earlier command's.
    let has_run = command.link != Link::And || command.program() != "diff" || !output.text.trim().is_empty();
    output.exit_code == Some(1) && is_question && has_run
}

/// The places of the commands that the output shows to have failed.
fn blamed(commands: &[Command], output: &Output<'_>, lexicon: &Lexicon) -> Vec<usize> {
    let patterns = &SIGNS.patterns;
    let kinds = &lexicon.kinds;
    let text = output.text;
    let last_of = |kind: &str| commands.iter().rposition(|command| command.kinds.meets(kinds.named(kind)));
    let mut blamed = Vec::new();
    if patterns.tests_failed.is_in(text) {
        blamed.extend(last_of("test"));
    }
    if text.contains("nothing to commit") && !patterns.committed.is_in(text) {
        blamed.extend(last_of("commit"));
    }
    let is_write = |command: &Command| command.kinds != kinds.with(Trait::Reads);
    if patterns.sql_nothing.is_in(text) || patterns.relayed.is_in(text) && !patterns.confirmed.is_in(text) {
        let is_client = |command: &Command| is_write(command) && !command.kinds.meets(kinds.named("save"));
        blamed.extend(commands.iter().rposition(is_client));
    }
    if !patterns.failed.is_in(text) {
        return blamed;
    }
    let is_open = |command: &Command| is_write(command) && !is_proven(command, text, lexicon);
    // A file that a look-up prints may hold error messages, so only its first line can be one.
    let lines = text.lines().take(if commands.iter().any(is_write) { usize::MAX } else { 1 });
    for line in lines.filter(|line| patterns.failed.is_in(head(line, 400))).take(MAX_ERRORS) {
        let culprit = speaker(line, commands).or_else(|| {
            if patterns.git_failure.is_in(line) {
                return commands.iter().rposition(|command| command.program() == "git" && is_open(command));
            }
            // A database's client goes on after an error.
            commands.iter().rposition(|command| SIGNS.shell.databases.has(command.program()))
        });
        if culprit.is_some() {
            blamed.extend(culprit);
        } else if output.exit_code != Some(0) && !patterns.confirmed.is_in(text) {
            let is_likely = |command: &Command| is_open(command) && command.kinds.meets(kinds.named("run"));
            let suspect = commands.iter().rposition(is_likely).or(commands.iter().rposition(is_open));
            blamed.extend(suspect.or((!commands.iter().any(is_write)).then_some(0)));
        } else {
            // The exit code speaks for every command but those that pipe into another.
            let pipes =
                |pair: &[Command]| matches!(pair, [from, to] if to.link == Link::Pipe && is_open(from));
            blamed.extend(commands.windows(2).rposition(pipes));
        }
    }
    blamed
}

/// The command that a line such as `cp: cannot stat` or `bash: cp: command not found` is from.
fn speaker(line: &str, commands: &[Command]) -> Option<usize> {
    let names: Vec<&str> =
        line.split(':').take(3).map(str::trim).map(|name| name.rsplit('/').next().unwrap_or(name)).collect();
    let speaks = |command: &Command| names.contains(&command.program());
    let is_quoted =
        |command: &Command| command.operands().iter().any(|operand| line.contains(operand.as_str()));
    commands
        .iter()
        .position(|command| speaks(command) && is_quoted(command))
        .or(commands.iter().position(speaks))
}

/// Whether the output has the line that this command prints when it works.
fn is_proven(command: &Command, text: &str, lexicon: &Lexicon) -> bool {
    let patterns = &SIGNS.patterns;
    let is = |kind| command.kinds.meets(lexicon.kinds.named(kind));
    is("commit") && patterns.committed.is_in(text)
        || is("push") && patterns.pushed.is_in(text) && !text.contains("failed to push")
        || is("test") && patterns.tests_passed.is_in(text) && !patterns.tests_failed.is_in(text)
}
