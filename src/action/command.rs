//! The commands in a call's arguments, for rules about command lines.

use serde_json::Value;

use super::{shell, signs::SIGNS};
use crate::model::{json, text::glob};

/// Options before a subcommand that take the next word, as in `git -C repo push`.
const TAKE_A_VALUE: [&str; 6] = ["-C", "-c", "-n", "--namespace", "--context", "--git-dir"];
/// How many `bash -c "..."` are opened, one inside the other.
const MAX_DEPTH: usize = 4;

/// One command of a list or a pipeline.
#[derive(Debug, Default)]
pub(crate) struct Command {
    /// The program, and the arguments that are not options.
    pub words: Vec<String>,
    pub options: Vec<String>,
}

pub(crate) fn commands(arguments: &Value) -> Vec<Command> {
    let mut found = Vec::new();
    let fields = SIGNS.arguments.command.fields(arguments).map(|(_, field)| field);
    for field in fields.chain(Some(arguments).filter(|arguments| arguments.is_string())) {
        match field {
            Value::String(line) => read_line(line, 0, &mut found),
            list => read_words(json::strings(list).into_iter().map(str::to_owned).collect(), 0, &mut found),
        }
    }
    found
}

fn read_line(line: &str, depth: usize, found: &mut Vec<Command>) {
    shell::split(line).into_iter().for_each(|words| read_words(words, depth, found));
}

fn read_words(words: Vec<String>, depth: usize, found: &mut Vec<Command>) {
    let name = |word: &str| word.rsplit('/').next().unwrap_or_default().to_owned();
    let is_wrapping = |word: &String| {
        word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
            || word.contains('=') && !word.contains(' ')
            || !word.contains(' ') && word != "cd" && SIGNS.shell.wrappers.has(&name(word))
    };
    let mut words = words.into_iter().skip_while(is_wrapping).peekable();
    while let Some(line) = words.next_if(|word| word.contains(' ') && depth < MAX_DEPTH) {
        read_line(&line, depth + 1, found);
    }
    let Some(program) = words.next() else { return };
    let mut command = Command { words: vec![name(&program)], options: Vec::new() };
    while let Some(word) = words.next() {
        if !word.starts_with('-') {
            command.words.push(word);
        } else if command.words.len() == 1 && TAKE_A_VALUE.contains(&word.as_str()) {
            words.next();
        } else {
            command.options.push(word);
        }
    }
    found.push(command);
}

impl Command {
    /// Whether it starts with the plain words of `pattern`, and has each of its options somewhere.
    pub(crate) fn fits(&self, pattern: &str) -> bool {
        let (options, words): (Vec<&str>, Vec<&str>) =
            pattern.split_whitespace().partition(|word| word.starts_with('-'));
        words.len() <= self.words.len()
            && words.iter().zip(&self.words).all(|(wanted, word)| glob(wanted, word))
            && options.iter().all(|wanted| self.options.iter().any(|option| is_option(option, wanted)))
    }
}

/// `-fd` has `-f`, and `--depth=1` has `--depth`.
fn is_option(option: &str, wanted: &str) -> bool {
    let is_bundled =
        wanted.len() == 2 && !option.starts_with("--") && option.contains(wanted.trim_start_matches('-'));
    is_bundled || option == wanted || option.split('=').next() == Some(wanted)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_command_is_found_however_it_is_wrapped() {
        let forces = |command: Value| {
            commands(&json!({ "command": command })).iter().any(|own| own.fits("git push -f"))
        };
        assert!(forces("cd repo && sudo /usr/bin/git -C sub push origin -uf".into()));
        assert!(forces(json!(["bash", "-lc", "make; A=1 git push -f"])));
        assert!(!forces("git commit -m 'git push -f'".into()));
        assert!(!forces("git push --follow-tags && rm -f log".into()));
    }
}
