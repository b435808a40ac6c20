//! What one command does.

use serde_json::{Value, json};

use super::Command;
use crate::{
    action::{
        SIGNS,
        purpose::{Purpose, http, name, script, statements},
        sql,
    },
    lexicon::{Lexicon, Set, Trait},
};

const DATA_OPTIONS: [&str; 9] = [
    "-d",
    "--data",
    "--data-raw",
    "--data-binary",
    "--data-urlencode",
    "--json",
    "-F",
    "--form",
    "--post-data",
];

pub(super) fn read(command: &Command, lexicon: &Lexicon) -> Purpose {
    let kinds = &lexicon.kinds;
    let mut purpose = if only_asks(command) {
        Purpose::of_kind(kinds.with(Trait::Reads))
    } else {
        of_program(command, lexicon)
    };
    let saves = purpose.kinds.meets(kinds.named("save"));
    if saves || command.program() == "git" && (command.has_option("-b") || command.fits("git switch -c")) {
        purpose.kinds |= kinds.named("create");
    }
    if saves || matches!(command.program(), "rm" | "rmdir") || command.has_option("--fix") {
        purpose.paths.extend(command.operands().iter().cloned());
    }
    if !command.outputs.is_empty() {
        purpose.kinds |= kinds.named("save");
        purpose.paths.extend(command.outputs.iter().cloned());
    }
    for text in command.operands().iter().chain([&command.input]) {
        purpose.paths.extend(SIGNS.patterns.patched_file.groups(text).flatten().map(str::to_owned));
    }
    purpose
}

/// Help, a version, or a dry run of a program that is known to have one.
fn only_asks(command: &Command) -> bool {
    let is_dry_run = command
        .arguments
        .iter()
        .zip([""].into_iter().chain(command.arguments.iter().map(String::as_str)))
        .any(|(option, before)| {
            matches!(option.as_str(), "--dry-run" | "--dryrun" | "--dry-run=client" | "--dry-run=server")
                && !matches!(before, "--" | "-o" | "-m")
        });
    let is_help = matches!(command.options.as_slice(), [only] if only == "--help" || only == "--version")
        && command.arguments.last() == command.options.last()
        && command.operands().iter().all(|word| word.chars().all(|c| c.is_ascii_lowercase() || c == '-'));
    is_help
        || is_dry_run
            && SIGNS.shell.rehearses.has(command.program())
            && !command.line.contains("--no-dry-run")
}

fn of_program(command: &Command, lexicon: &Lexicon) -> Purpose {
    let kinds = &lexicon.kinds;
    let shell = &SIGNS.shell;
    let program = command.program();
    let plain: Vec<&str> = command
        .words
        .iter()
        .map(String::as_str)
        .filter(|word| !word.contains('=') && !word.bytes().all(|byte| byte.is_ascii_digit()))
        .collect();
    if matches!(program, "sed" | "perl" | "ruby" | "yq" | "gsed")
        && (command.has_option("-i") || command.has_option("--in-place"))
    {
        Purpose::of_kind(kinds.named("save"))
    } else if shell.interpreters.has(program) {
        let code: String = command.values_of(&["-c", "-e"]).chain([command.input.as_str()]).collect();
        if code.is_empty() {
            of_words(plain.get(1..).unwrap_or_default(), lexicon)
        } else {
            script::read(&code, lexicon)
        }
    } else if shell.databases.has(program) {
        let statements = statements(command);
        if statements.is_empty() {
            Purpose::of_kind(kinds.named("run"))
        } else {
            statements::read(statements, lexicon)
        }
    } else if let Some(request) = request(command) {
        http::read(&request, lexicon)
    } else if command.fits("git branch -d") || command.fits("git branch -D") || command.fits("find -delete") {
        Purpose::of_kind(kinds.named("delete"))
    } else if shell.infrastructure.has(program) {
        // An option's value, such as `public-read`, is no subcommand.
        let leading = command.arguments.iter().take_while(|word| !word.starts_with('-')).count();
        of_words(plain.get(..=leading).filter(|words| words.len() > 2).unwrap_or(&plain), lexicon)
    } else {
        of_words(&plain, lexicon)
    }
}

/// The SQL that is given to a database's client.
fn statements(command: &Command) -> Vec<sql::Statement> {
    let given = command.values_of(&["-c", "--command", "-e", "--execute", "-Q", "-q", "--query"]);
    let mut texts: Vec<&str> = given.collect();
    if texts.is_empty() {
        texts.extend(command.operands().iter().map(String::as_str).filter(|word| sql::starts_like_sql(word)));
    }
    texts.push(&command.input);
    // The client's own commands, such as `\dt` and `.schema`, are not SQL.
    let is_sql = |line: &&str| !line.trim_start().starts_with(['\\', '.']);
    let mut statements = Vec::new();
    for text in texts.into_iter().filter(|text| !text.is_empty()) {
        let own = sql::parse(&text.lines().filter(is_sql).collect::<Vec<_>>().join("\n"));
        statements.extend(if own.is_empty() { vec![sql::Statement::READ] } else { own });
    }
    statements
}

/// The HTTP request that `curl`, `wget`, HTTPie or `gh api` makes.
fn request(command: &Command) -> Option<http::Request> {
    let is_github = command.fits("gh api") || command.fits("glab api");
    if !is_github && !SIGNS.shell.clients.has(command.program()) {
        return None;
    }
    let data: Vec<&str> = if is_github {
        command.values_of(&["-f", "-F", "--field", "--raw-field"]).collect()
    } else {
        command.values_of(&DATA_OPTIONS).collect()
    };
    let named = ["GET", "POST", "PUT", "PATCH", "DELETE"].into_iter().find(|method| {
        let is_it = |word: &str| word.trim_start_matches("-X").eq_ignore_ascii_case(method);
        command.arguments.iter().any(|word| is_it(word.rsplit('=').next().unwrap_or_default()))
    });
    let uploads = command.values_of(&["-T", "--upload-file"]).next().is_some();
    let sends = (uploads || !data.is_empty()) && !command.options.iter().any(|option| option == "-G");
    let is_url = |word: &&String| !data.contains(&word.as_str()) && !word.contains(' ') && word.contains('/');
    let mut urls = command.operands().iter().filter(is_url);
    let url = urls.clone().find(|word| word.contains("://")).or(urls.next());
    let body = if data == ["@-"] { command.input.clone() } else { data.join("&") };
    Some(http::Request {
        method: named.unwrap_or(if sends { "POST" } else { "GET" }).to_owned(),
        url: url.cloned().unwrap_or_default(),
        body: if body.is_empty() { Value::Null } else { json!(body) },
    })
}

/// A listed command, or else whatever its first words say: `kubectl scale`, `./deploy.sh`, `make test`.
fn of_words(words: &[&str], lexicon: &Lexicon) -> Purpose {
    let kinds = &lexicon.kinds;
    let Some(program) = words.first().and_then(|path| path.rsplit('/').next()) else {
        return Purpose::of_kind(kinds.named("run"));
    };
    let operands = words.iter().skip(1).copied().filter(|word| !word.contains(' ')).take(4);
    let words: Vec<&str> = [program].into_iter().chain(operands).collect();
    let listed = SIGNS.kinds_of_command(&words, lexicon);
    if listed == kinds.with(Trait::Reads) {
        return Purpose::of_kind(listed);
    }
    let subcommands: Vec<&str> =
        words.iter().skip(1).filter(|word| !word.contains(['/', '.'])).copied().collect();
    // In `manage.py migrate`, the script's name says less than its subcommand.
    let has_own_verb = program.contains('.')
        && subcommands.first().is_some_and(|first| !name::read(first, lexicon).kinds.is_empty());
    let stem = if has_own_verb { "" } else { program.split('.').next().unwrap_or_default() };
    let spoken = name::read_command(&format!("{stem}_{}", subcommands.join("_")), lexicon);
    let named: Set =
        words.iter().take(2).flat_map(|word| word.split(':')).map(|word| lexicon.sense(word).deeds).collect();
    let checks = named & kinds.with(Trait::Verifies);
    let own = match words.as_slice() {
        // Whatever a target is called, it runs a recipe.
        ["make", target, ..] => {
            checks.or(name::read(target, lexicon).kinds - kinds.with(Trait::Reads)).or(listed)
        }
        _ => listed.or(checks).or(spoken.kinds),
    };
    Purpose { kinds: if own == kinds.with(Trait::Reads) { own } else { own | kinds.named("run") }, ..spoken }
}
