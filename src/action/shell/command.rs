//! One simple command, with its quoting removed.

use crate::{
    lexicon::Set,
    types::{Outcome, text::glob},
};

/// Options before a subcommand that take the next word, as in `git -C repo push`.
const TAKE_A_VALUE: [&str; 15] = [
    "-H",
    "--host",
    "--endpoint-url",
    "-C",
    "-c",
    "-n",
    "-R",
    "--namespace",
    "--context",
    "--kube-context",
    "--kubeconfig",
    "--git-dir",
    "--profile",
    "--project",
    "--region",
];

/// How a command is joined to the one before it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Link {
    /// `;`, `&` or a new line.
    #[default]
    Then,
    And,
    Or,
    Pipe,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Command {
    /// If the call has a list of command lines, the place of its own.
    pub entry: usize,
    /// The program without its folder, and the arguments that are not options.
    pub words: Vec<String>,
    pub options: Vec<String>,
    /// Everything after the program, in order.
    pub arguments: Vec<String>,
    /// The whole command, with its variables and any wrapper such as `sudo`.
    pub line: String,
    pub link: Link,
    /// Its here-document, or what an `echo` pipes into it.
    pub input: String,
    /// The files that its output is redirected to.
    pub outputs: Vec<String>,
    /// Where an earlier `cd` left it. Empty for the project's folder.
    pub directory: String,
    pub kinds: Set,
    /// The name of the most telling of them.
    pub kind: String,
    /// `None` until the call has ended.
    pub outcome: Option<Outcome>,
}

impl Command {
    pub(super) fn new(program: &str, arguments: &[String]) -> Self {
        let name = program.rsplit('/').next().unwrap_or_default().to_owned();
        let mut command = Self { words: vec![name], arguments: arguments.to_vec(), ..Self::default() };
        let mut rest = arguments.iter();
        while let Some(word) = rest.next() {
            if !word.starts_with('-') {
                command.words.push(word.clone());
                continue;
            }
            command.options.push(word.clone());
            if command.words.len() == 1 && command.has_subcommands() && TAKE_A_VALUE.contains(&word.as_str())
            {
                rest.next();
            }
        }
        command
    }

    /// To `rm`, `-R` takes no value.
    fn has_subcommands(&self) -> bool {
        !matches!(self.program(), "rm" | "cp" | "mv" | "ls" | "chmod" | "chown" | "grep" | "sed" | "cat")
    }

    pub(crate) fn program(&self) -> &str {
        self.word(0)
    }

    pub(super) fn word(&self, place: usize) -> &str {
        self.words.get(place).map_or("", String::as_str)
    }

    /// The plain words after the program.
    pub(super) fn operands(&self) -> &[String] {
        self.words.get(1..).unwrap_or_default()
    }

    /// `-fd` has `-f`, and `--depth=1` has `--depth`.
    pub(super) fn has_option(&self, wanted: &str) -> bool {
        let letter = wanted.strip_prefix('-').filter(|letter| letter.len() == 1);
        self.options.iter().any(|option| {
            let is_bundled =
                !option.starts_with("--") && letter.is_some_and(|letter| option.contains(letter));
            is_bundled || option.split('=').next() == Some(wanted)
        })
    }

    /// What is given for any of these options, as `-d x` or as `--data=x`.
    pub(super) fn values_of<'a>(&'a self, names: &'a [&str]) -> impl Iterator<Item = &'a str> {
        self.arguments.iter().enumerate().filter_map(move |(place, argument)| {
            if names.contains(&argument.as_str()) {
                return self.arguments.get(place + 1).map(String::as_str);
            }
            let (name, value) = argument.split_once('=')?;
            names.contains(&name).then_some(value)
        })
    }

    /// Whether it starts with the plain words of `pattern`, and has each of its options somewhere.
    pub(crate) fn fits(&self, pattern: &str) -> bool {
        let (options, words): (Vec<&str>, Vec<&str>) =
            pattern.split_whitespace().partition(|word| word.starts_with('-'));
        words.len() <= self.words.len()
            && words.iter().zip(&self.words).all(|(wanted, word)| glob(wanted, word))
            && options.iter().all(|wanted| self.has_option(wanted))
    }
}
