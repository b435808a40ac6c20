//! What a shell command line does.

use super::{
    generic,
    name::{self, Purpose},
    signs::SIGNS,
};
use crate::lexicon::{Lexicon, Set, Trait};

const MAX_COMMANDS: usize = 64;

pub(super) fn read(line: &str, lexicon: &Lexicon) -> Purpose {
    let mut purpose = Purpose { scripted: true, ..Purpose::default() };
    // A here-document is data; only the line that opens it is a command.
    let commands =
        line.find("<<").and_then(|at| line.get(..at + line.get(at..)?.find('\n')?)).unwrap_or(line);
    for command in split(commands).into_iter().take(MAX_COMMANDS) {
        purpose.join(simple(&command, line, lexicon));
    }
    purpose.paths.extend(SIGNS.patterns.patched_file.groups(line).flatten().map(str::to_owned));
    purpose
}

/// The words of each command in a list or pipeline. A quoted argument stays one word.
pub(super) fn split(line: &str) -> Vec<Vec<String>> {
    let (mut commands, mut words, mut word) = (Vec::new(), Vec::new(), String::new());
    let (mut quote, mut previous) = (None, ' ');
    for c in line.chars().chain(['\n']) {
        match (quote, c) {
            (Some(open), _) if c == open && previous != '\\' => quote = None,
            (Some(_), _) => word.push(c),
            (None, '"' | '\'') => quote = Some(c),
            (None, '&') if previous == '>' => word.push(c),
            (None, ';' | '|' | '&' | '\n' | '(' | ')' | ' ' | '\t') => {
                words.extend(Some(std::mem::take(&mut word)).filter(|word| !word.is_empty() && word != "\\"));
                if !matches!(c, ' ' | '\t') && previous != '\\' && !words.is_empty() {
                    commands.push(std::mem::take(&mut words));
                }
            }
            (None, _) => word.push(c),
        }
        previous = c;
    }
    words.extend(Some(word).filter(|word| !word.is_empty()));
    commands.extend(Some(words).filter(|words| !words.is_empty()));
    commands
}

fn simple(words: &[String], line: &str, lexicon: &Lexicon) -> Purpose {
    let (kinds, shell) = (&lexicon.kinds, &SIGNS.shell);
    let has_flag = |flag: &str| words.iter().any(|word| word.starts_with(flag));
    let is_noise = |word: &&str| {
        word.starts_with('-') || word.contains('=') || word.bytes().all(|byte| byte.is_ascii_digit())
    };
    let mut plain: Vec<&str> = words.iter().map(String::as_str).filter(|word| !is_noise(word)).collect();
    if plain.first() == Some(&"cd") {
        return Purpose::of_kind(kinds.with(Trait::Reads));
    }
    let wrappers = plain.iter().take_while(|word| shell.wrappers.has(word)).count();
    plain.drain(..wrappers);
    match plain.as_slice() {
        // `bash -lc "..."`
        [inner, ..] if wrappers > 0 && inner.contains(' ') && inner.len() < line.len() => {
            return read(inner, lexicon);
        }
        [runner, "run" | "exec", _, ..] if shell.runners.has(runner) => drop(plain.drain(..2)),
        _ => {}
    }
    if plain.first().is_some_and(|program| shell.interpreters.has(program)) {
        if has_flag("-c") || has_flag("-e") || has_flag("<<") {
            return generic::script(line, lexicon);
        }
        plain.drain(..1);
    }
    let Some(program) = plain.first().and_then(|path| path.rsplit('/').next()) else {
        return Purpose::default();
    };
    let arguments = plain.get(1..).unwrap_or_default();

    let mut purpose = if shell.databases.has(program) {
        generic::sql_writes(line, lexicon).unwrap_or(Purpose::of_kind(kinds.with(Trait::Reads)))
    } else if shell.clients.has(program) {
        let sends = has_flag("-d") || has_flag("--data") || has_flag("--json") || has_flag("-F");
        let named = ["POST", "PUT", "PATCH", "DELETE"]
            .into_iter()
            .find(|method| words.iter().any(|word| word.ends_with(method)));
        let url = words.iter().find(|word| word.contains("://")).map_or("", String::as_str);
        generic::http(named.unwrap_or(if sends { "POST" } else { "GET" }), url, line, lexicon)
    } else if program == "git" && arguments.first() == Some(&"branch") && (has_flag("-d") || has_flag("-D")) {
        Purpose::of_kind(kinds.named("delete"))
    } else if matches!(program, "sed" | "perl") && has_flag("-i") {
        Purpose::of_kind(kinds.named("save"))
    } else {
        program_purpose(program, arguments, lexicon)
    };
    if has_flag("--dry-run") || has_flag("--help") || has_flag("--version") {
        return Purpose::of_kind(kinds.with(Trait::Reads));
    }
    if program == "git" && (has_flag("-b") || has_flag("-c")) || purpose.kinds.meets(kinds.named("save")) {
        purpose.kinds |= kinds.named("create");
    }
    if purpose.kinds.meets(kinds.named("save")) || matches!(program, "rm" | "rmdir") || has_flag("--fix") {
        purpose.paths.extend(arguments.iter().map(|path| (*path).to_owned()));
    }
    let redirected =
        words.iter().zip(words.iter().skip(1).map(Some).chain([None])).filter_map(|(word, next)| {
            let target = word.strip_prefix('>')?.trim_start_matches('>');
            if target.is_empty() { next.map(String::as_str) } else { Some(target) }
        });
    for path in redirected.filter(|path| !path.starts_with("/dev/") && !path.starts_with('&')) {
        purpose.kinds |= kinds.named("save");
        purpose.paths.push(path.to_owned());
    }
    purpose
}

/// A listed command, or else whatever its first words say: `kubectl scale`, `./deploy.sh`, `make test`.
fn program_purpose(program: &str, arguments: &[&str], lexicon: &Lexicon) -> Purpose {
    let kinds = &lexicon.kinds;
    let words: Vec<&str> = [program]
        .into_iter()
        .chain(arguments.iter().copied().filter(|word| !word.contains(' ')).take(4))
        .collect();
    let subcommands = words.iter().skip(1).filter(|word| !word.contains(['/', '.'])).copied();
    // In `manage.py migrate`, the script's name says less than its subcommand.
    let has_own_verb = program.contains('.')
        && subcommands.clone().next().is_some_and(|first| !name::read(first, lexicon).kinds.is_empty());
    let stem = program.split('.').next().filter(|_| !has_own_verb).unwrap_or_default();
    let spoken = name::read(&[stem].into_iter().chain(subcommands).collect::<Vec<_>>().join("_"), lexicon);
    let listed = (1..=words.len().min(3))
        .rev()
        .find_map(|length| SIGNS.kinds_by_command.get(&words.get(..length)?.join(" ")));
    let listed: Set = listed.into_iter().flatten().map(|kind| kinds.named(kind)).collect();
    let checks = words
        .iter()
        .take(2)
        .flat_map(|word| word.split(':'))
        .map(|word| lexicon.sense(word).deeds)
        .collect::<Set>()
        & kinds.with(Trait::Verifies);
    if listed == kinds.with(Trait::Reads) {
        return Purpose::of_kind(listed);
    }
    let own = match words.as_slice() {
        ["make", target, ..] => checks.or(name::read(target, lexicon).kinds).or(listed),
        _ => listed.or(checks).or(spoken.kinds),
    };
    Purpose { kinds: if own == kinds.with(Trait::Reads) { own } else { own | kinds.named("run") }, ..spoken }
}
