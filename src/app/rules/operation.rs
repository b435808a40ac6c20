//! What a call is an instance of: a tool, or for a shell the command that it runs.

use std::fmt;

use crate::{action::Script, types::Call};

/// Programs that only look around, and so are never what a rule is about.
const INCIDENTAL: [&str; 12] =
    ["cd", "echo", "ls", "cat", "head", "tail", "grep", "pwd", "true", "sleep", "tee", "wc"];
/// Programs whose first argument is not a subcommand.
const NO_SUBCOMMAND: [&str; 10] =
    ["rm", "cp", "mv", "mkdir", "touch", "chmod", "curl", "ssh", "pytest", "sed"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Operation {
    Tool(String),
    /// A program with its subcommand, such as `git push`.
    Command(String),
}

/// Whether `word` can stand in a directive and in a condition as it is. A sentence cannot.
pub(super) fn is_plain(word: &str) -> bool {
    (1..=64).contains(&word.len()) && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:".contains(c))
}

impl Operation {
    pub(super) fn of(call: &Call) -> Vec<Self> {
        let commands = Script::in_arguments(&call.arguments).commands;
        if commands.is_empty() && is_plain(&call.tool) {
            return vec![Self::Tool(call.tool.clone())];
        }
        commands.iter().filter_map(|command| Self::of_command(&command.words)).collect()
    }

    fn of_command(words: &[String]) -> Option<Self> {
        let program = words.first()?;
        if !is_plain(program) || INCIDENTAL.contains(&program.as_str()) {
            return None;
        }
        let is_subcommand = |word: &str| {
            !NO_SUBCOMMAND.contains(&program.as_str())
                && is_plain(word)
                && word.chars().all(|c| c.is_ascii_lowercase() || c == '-')
        };
        Some(Self::Command(match words.get(1) {
            Some(word) if is_subcommand(word) => format!("{program} {word}"),
            _ => program.clone(),
        }))
    }

    pub(crate) fn name(&self) -> &str {
        let (Self::Tool(name) | Self::Command(name)) = self;
        name
    }

    pub(super) fn verb(&self) -> &'static str {
        if matches!(self, Self::Tool(_)) { "Call" } else { "Run" }
    }

    /// The trigger of a rule about it, such as "running `git push`".
    pub(super) fn as_trigger(&self) -> String {
        format!("{} {self}", if matches!(self, Self::Tool(_)) { "calling" } else { "running" })
    }

    /// A CEL condition that the call being judged is this operation.
    pub(super) fn current_call_condition(&self) -> String {
        match self {
            Self::Tool(name) => format!("action.tool == '{name}'"),
            Self::Command(words) => format!("runs(args, '{words}')"),
        }
    }

    /// A CEL condition that the earlier call named `call` is this operation.
    pub(super) fn is(&self, call: &str) -> String {
        match self {
            Self::Tool(name) => format!("{call}.tool == '{name}'"),
            Self::Command(words) => format!("runs({call}.args, '{words}')"),
        }
    }

    /// A CEL clause that exempts a command line which runs this operation itself,
    /// as in `git pull && git push`.
    pub(super) fn unless_in_same_command(&self) -> String {
        if matches!(self, Self::Command(_)) {
            format!(" && !{}", self.current_call_condition())
        } else {
            String::new()
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.name())
    }
}
