//! What a shell, a script or a test runner printed.

use serde_json::Value;

use super::{Reader, envelope, text::acknowledgement};
use crate::{
    action::{
        SIGNS,
        shell::{self, Command, Output},
    },
    lexicon::Trait,
    types::{
        Outcome,
        json::{self, Fields},
        text::{head, tail},
    },
};

/// A host puts the exit code near the start or the end of what it shows.
const EDGE: usize = 240;
/// Lines that a host adds to the output.
const HOST_LABELS: [&str; 5] = ["Command: ", "Directory: ", "Error: (none)", "Exit Code: ", "Signal: "];

/// A command's output, whichever host wrapped it.
#[derive(Default)]
struct Printed {
    text: String,
    exit_code: Option<i64>,
    has_timed_out: bool,
    is_running: bool,
}

impl Printed {
    /// `None` if `result` is data of another sort, such as an API's error.
    fn of(result: &Value) -> Option<Self> {
        let mut printed = Self::default();
        if let Some(text) = result.as_str() {
            let lines = text.lines().filter(|line| !HOST_LABELS.iter().any(|label| line.starts_with(label)));
            printed.text = lines.collect::<Vec<_>>().join("\n");
        } else if !printed.add_fields(result, 0) {
            return None;
        }
        let whole = result.as_str().unwrap_or(&printed.text);
        let edges = [head(whole, EDGE), tail(whole, EDGE)];
        let stated = edges
            .iter()
            .find_map(|edge| SIGNS.patterns.exit_code.groups(edge).flatten().next()?.parse().ok());
        let is_running = edges.iter().any(|edge| SIGNS.patterns.still_running.is_in(edge));
        Some(Self {
            exit_code: printed.exit_code.or(stated),
            is_running: printed.is_running || is_running,
            ..printed
        })
    }

    /// Returns whether `value` has an exit code or an output stream.
    fn add_fields(&mut self, value: &Value, depth: usize) -> bool {
        let mut is_output = false;
        if let Some(items) = value.as_array() {
            for item in items {
                is_output |= self.add_fields(item, depth + 1);
            }
        }
        for (key, field) in value.as_object().into_iter().flatten() {
            if SIGNS.results.exit.has(key) {
                let code = field.as_i64().or_else(|| field.as_str()?.parse().ok());
                self.exit_code = self.exit_code.filter(|earlier| *earlier != 0).or(code);
                is_output = true;
            } else if let ("stdout" | "stderr" | "output" | "logs", Some(text)) =
                (key.as_str(), field.as_str())
            {
                self.text.extend([text, "\n"]);
                is_output = true;
            } else if SIGNS.results.timed_out.has(key) && field == true || key == "type" && field == "timeout"
            {
                (self.has_timed_out, is_output) = (true, true);
            } else if depth < 3 && matches!(key.as_str(), "output" | "outcome" | "metadata" | "result") {
                is_output |= self.add_fields(field, depth + 1);
            }
        }
        self.is_running |=
            value.has("backgroundTaskId") || value.has("session_id") && value.has("wall_time_seconds");
        is_output
    }
}

impl Reader<'_> {
    /// A list of command lines, each with an output and an exit code of its own. The call ends as its worst write does.
    fn of_each_entry(&self, outputs: &[Value], commands: &mut [Command]) -> Option<Outcome> {
        let reads = self.lexicon.kinds.with(Trait::Reads);
        let mut outcomes = Vec::new();
        for own in commands.chunk_by_mut(|one, next| one.entry == next.entry) {
            let outcome = self.of_output(outputs.get(own.first()?.entry)?, false, own)?;
            own.iter_mut().for_each(|command| _ = command.outcome.get_or_insert(outcome));
            if !self.writes() || own.iter().any(|command| command.kinds != reads) {
                outcomes.push(outcome);
            }
        }
        let worst_first =
            [Outcome::Failed, Outcome::Unknown, Outcome::Pending, Outcome::Success, Outcome::Preview];
        worst_first.into_iter().find(|outcome| outcomes.contains(outcome))
    }

    /// `None` unless the call ran code, and the result is what that printed.
    pub(super) fn of_output(
        &self,
        result: &Value,
        flagged: bool,
        commands: &mut [Command],
    ) -> Option<Outcome> {
        if !self.purpose.scripted && !self.verifies() {
            return None;
        }
        if let Some(outputs) = result.as_array()
            && outputs.len() > 1
            && commands.last().is_some_and(|last| last.entry + 1 == outputs.len())
            && outputs.iter().all(|output| output.is_object() && Printed::of(output).is_some())
        {
            return self.of_each_entry(outputs, commands);
        }
        let printed = Printed::of(result)?;
        let has_own_error = result.is_object() && self.reports_failure(result);
        let is_refusal = printed.exit_code.is_none() && self.is_refusal(&printed.text);
        if printed.has_timed_out {
            return Some(Outcome::Unknown);
        }
        if is_refusal || has_own_error && printed.exit_code.is_none() {
            return Some(Outcome::Failed);
        }
        if printed.is_running && printed.exit_code.is_none() {
            return Some(if self.writes() { Outcome::Pending } else { Outcome::Success });
        }
        let has_commands = !commands.is_empty();
        // A script is one command, of the call's own kinds.
        let mut whole = [Command { kinds: self.purpose.kinds, ..Command::default() }];
        let commands = if has_commands { commands } else { &mut whole };
        let output = Output { text: &printed.text, exit_code: printed.exit_code, flagged };
        let outcome = shell::settle(commands, &output, self.lexicon);
        if outcome != Outcome::Success {
            return Some(outcome);
        }
        let is_dry_run = |command: &Command| {
            command.options.iter().any(|option| option.starts_with("--dry") && !option.ends_with("=none"))
        };
        let is_plan = commands.iter().all(|command| command.fits("* plan") || command.program() == "cd");
        let said = self.said_by_a_client(printed.text.trim(), printed.exit_code, has_commands);
        let outcome = match said {
            None | Some(Outcome::Success)
                if is_plan || commands.len() == 1 && commands.iter().any(is_dry_run) =>
            {
                Outcome::Preview
            }
            said => said.unwrap_or(Outcome::Success),
        };
        if let Some(client) =
            commands.iter_mut().rfind(|command| command.kinds != self.lexicon.kinds.with(Trait::Reads))
        {
            client.outcome = Some(outcome);
        }
        Some(outcome)
    }

    /// A client such as `curl` exits with 0 whatever the server said, and when the work has only begun.
    fn said_by_a_client(&self, text: &str, exit_code: Option<i64>, has_commands: bool) -> Option<Outcome> {
        let patterns = &SIGNS.patterns;
        // What a script prints between its requests is its author's words, and no server's.
        if !self.purpose.requests.is_empty() && has_commands {
            let answer = self.value(&json::opened(text.into()), 1);
            return answer.filter(|answer| *answer != Outcome::Unknown);
        }
        // What is printed while files are edited, tested or committed may be any file's text.
        if !self.writes() || self.is_any("save commit install test lint") {
            return None;
        }
        if patterns.previewed_output.is_in(text)
            && !text.contains("Apply complete")
            && !text.contains("Destroy complete")
        {
            Some(Outcome::Preview)
        } else if exit_code.is_none()
            && !patterns.cut_off.is_in(&json::strings(self.arguments).concat())
            && self.was_cut_off(text.lines().next_back()?)
        {
            Some(Outcome::Unknown)
        } else if patterns.underway.is_in(tail(text, EDGE)) {
            Some(Outcome::Pending)
        } else if self.purpose.kinds == self.lexicon.kinds.named("run") {
            acknowledgement(text)
        } else {
            let answer = envelope::literal(text)
                .map_or_else(|| self.labelled_status(text), |data| self.value(&data, 1));
            acknowledgement(text).or(answer.filter(|answer| *answer != Outcome::Unknown))
        }
    }

    /// Whether the text is the host's word that the command did not run, and not what a command printed.
    fn is_refusal(&self, text: &str) -> bool {
        let text = text.trim();
        let is_one_line = !text.contains('\n') && text.len() <= 400;
        let is_about_tests =
            SIGNS.patterns.tests_passed.is_in(text) || SIGNS.patterns.tests_failed.is_in(text);
        // What a status command prints after the real one is no message about it.
        if text.starts_with("nothing to") || SIGNS.patterns.confirmed.is_in(text) {
            return false;
        }
        let speaks = is_one_line && !is_about_tests;
        let first_line = head(text.lines().next().unwrap_or_default(), 24);
        // A script that says something is missing, and goes on, has dealt with it.
        let goes_on =
            !is_one_line && json::strings(self.arguments).iter().any(|script| script.contains(first_line));
        SIGNS.patterns.flagged.is_in(tail(text, EDGE))
            || !goes_on
                && envelope::literal(text).is_none()
                && self.message(if speaks { text } else { first_line }) == Some(Outcome::Failed)
    }
}
