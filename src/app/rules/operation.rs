//! What a call is an instance of: a tool, or for a shell the command that it runs.

use std::fmt;

use crate::{action::Script, types::Call};

/// Programs that only look around, or whose first argument is not a subcommand.
const INCIDENTAL: [&str; 12] =
    ["cd", "echo", "ls", "cat", "head", "tail", "grep", "pwd", "true", "sleep", "tee", "wc"];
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
        let named = commands.iter().filter_map(|command| {
            let program =
                command.words.first().filter(|own| is_plain(own) && !INCIDENTAL.contains(&own.as_str()))?;
            let is_subcommand = |word: &&String| {
                !NO_SUBCOMMAND.contains(&program.as_str())
                    && is_plain(word)
                    && word.chars().all(|c| c.is_ascii_lowercase() || c == '-')
            };
            let subcommand = command.words.get(1).filter(is_subcommand);
            Some(Self::Command(subcommand.map_or(program.clone(), |own| format!("{program} {own}"))))
        });
        let named: Vec<Self> = named.collect();
        if commands.is_empty() && is_plain(&call.tool) { vec![Self::Tool(call.tool.clone())] } else { named }
    }

    pub(crate) fn name(&self) -> &str {
        let (Self::Tool(name) | Self::Command(name)) = self;
        name
    }

    pub(super) fn verb(&self) -> &'static str {
        if matches!(self, Self::Tool(_)) { "Call" } else { "Run" }
    }

    /// As a trigger.
    pub(super) fn doing(&self) -> String {
        format!("{} {self}", if matches!(self, Self::Tool(_)) { "calling" } else { "running" })
    }

    /// The condition that the call being judged is one.
    pub(super) fn is_current(&self) -> String {
        match self {
            Self::Tool(name) => format!("action.tool == '{name}'"),
            Self::Command(words) => format!("runs(args, '{words}')"),
        }
    }

    /// The condition that the earlier call named `call` is one.
    pub(super) fn is(&self, call: &str) -> String {
        match self {
            Self::Tool(name) => format!("{call}.tool == '{name}'"),
            Self::Command(words) => format!("runs({call}.args, '{words}')"),
        }
    }

    /// A clause that excuses a command line which does this itself.
    pub(super) fn unless_on_the_line(&self) -> String {
        if matches!(self, Self::Command(_)) { format!(" && !{}", self.is_current()) } else { String::new() }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.name())
    }
}
