//! Follows the manual as a reader would, and checks its links.
//!
//! A page is followed from top to bottom, in one shell and a scratch folder that has `examples/`:
//!
//! - A `toml` or `yaml` block that starts with `# NAME` is written to that file, and one that starts with
//!   `# Add to NAME` is appended to it.
//! - In a `console` block, each `$ ` line is run. A command goes on while its lines end with `\` or `|`.
//! - The lines after a command are its stdout and stderr. `[..]` stands for any text within a line, and a line of
//!   `...` for any number of lines.
//! - A command that ends with `&` is `receipts serve`. It gets a free port in place of the page's.
//!
//! To rewrite the output that no longer matches, run
//! `UPDATE_DOCS=1 cargo test --all-features --test integration manual -- --include-ignored`, and read the diff.

use std::{
    collections::BTreeSet,
    env, fs,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
    sync::LazyLock,
};

use regex::Regex;
use tempfile::TempDir;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// Where the pages say that the decision API listens.
const SHOWN_ADDRESS: &str = "127.0.0.1:8790";
const END_OF_OUTPUT: &str = "-- end of output --";

/// A shell that keeps its variables and its folder from one command to the next.
struct Shell {
    process: Child,
    output: BufReader<ChildStdout>,
    _folder: TempDir,
}

impl Shell {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(Path::new(ROOT).join("examples"), folder.path().join("examples")).unwrap();
        let binaries = Path::new(env!("CARGO_BIN_EXE_receipts")).parent().unwrap();
        let mut process = Command::new("sh")
            .current_dir(&folder)
            .env_clear()
            .env("PATH", format!("{}:{}", binaries.display(), env::var("PATH").unwrap()))
            .envs(["HOME", "TMPDIR", "XDG_STATE_HOME"].map(|name| (name, folder.path())))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(process.stdout.take().unwrap());
        let mut shell = Self { process, output, _folder: folder };
        // A page that fails halfway leaves its server running, so the shell stops its own jobs.
        shell.eval(r#"trap 'jobs -p >"$HOME/jobs"; kill $(cat "$HOME/jobs") 2>/dev/null; wait' EXIT"#);
        shell
    }

    fn eval(&mut self, script: &str) -> String {
        // The subshell puts back the last command's status, for `echo $?`.
        let input = format!(
            "(exit ${{status:-0}}); eval {} </dev/null 2>&1; status=$?; echo '{END_OF_OUTPUT}'\n",
            quoted(script)
        );
        self.process.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
        let mut printed = String::new();
        loop {
            assert!(
                self.output.read_line(&mut printed).unwrap() > 0,
                "`{script}` ended the shell: {printed}"
            );
            if let Some(printed) = printed.trim_end().strip_suffix(END_OF_OUTPUT) {
                return printed.to_owned();
            }
        }
    }

    fn run(&mut self, command: &str) -> String {
        let Some(server) = command.strip_suffix(" &") else {
            return self.eval(&command.replace(SHOWN_ADDRESS, "${address:?}"));
        };
        self.eval(&format!(
            r#"log=$(mktemp)
            {server} --listen 127.0.0.1:0 >"$log" 2>&1 &
            while kill -0 $! && ! grep -q 'listening on' "$log"; do sleep 0.1; done
            address=$(grep -o '127.0.0.1:[0-9]*' "$log")
            sed "s/127.0.0.1:[0-9]*/{SHOWN_ADDRESS}/" "$log""#
        ))
    }

    fn write_file(&mut self, block: &str) {
        let Some(name) = block.lines().next().and_then(|line| line.strip_prefix("# ")) else { return };
        let target = match name.strip_prefix("Add to ") {
            Some(name) => format!(">>{}", quoted(name)),
            None => format!(">{}", quoted(name)),
        };
        assert_eq!(self.eval(&format!("printf %s {} {target}", quoted(block))), "");
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        // This closes the shell's input, which ends it.
        drop(self.process.wait());
    }
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Each command of a `console` block, with the output that is shown for it.
fn steps(block: &str) -> Vec<(String, Vec<&str>)> {
    let mut steps: Vec<(String, Vec<&str>)> = Vec::new();
    for line in block.lines() {
        if let Some(command) = line.strip_prefix("$ ") {
            steps.push((command.to_owned(), Vec::new()));
            continue;
        }
        let (command, shown) = steps.last_mut().unwrap();
        if command.ends_with(['\\', '|']) {
            *command = format!("{command}\n{line}");
        } else {
            shown.push(line);
        }
    }
    steps
}

fn line_matches(shown: &str, printed: &str) -> bool {
    let Some((start, rest)) = shown.split_once("[..]") else { return shown == printed };
    let Some(printed) = printed.strip_prefix(start) else { return false };
    (0..=printed.len()).filter_map(|skipped| printed.get(skipped..)).any(|tail| line_matches(rest, tail))
}

fn output_matches(shown: &[&str], printed: &[&str]) -> bool {
    match (shown, printed) {
        (["...", rest @ ..], _) => {
            (0..=printed.len()).any(|skipped| output_matches(rest, &printed[skipped..]))
        }
        ([line, rest @ ..], [first, tail @ ..]) => line_matches(line, first) && output_matches(rest, tail),
        _ => shown.is_empty() && printed.is_empty(),
    }
}

/// Puts `[..]` in place of ids, hashes, times and ports.
fn stable(line: &str) -> String {
    static VARYING: LazyLock<Regex> = LazyLock::new(|| {
        let time = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::[\d.]*\d)?Z?|\d+ h \d+ min";
        let id = r"(?<prefix>\b[a-z]{3}_|\bkey-|sha256:)[0-9a-f]{8,}|\b[0-9a-f]{20,}";
        Regex::new(&format!(r"{time}|{id}|(?<host>127\.0\.0\.1:)\d{{5}}")).unwrap()
    });
    VARYING.replace_all(line, "${prefix}${host}[..]").into_owned()
}

/// What a page should show for `printed`. Lines that still match stay as they were written. Where the page has an
/// excerpt between `...` lines, the excerpt keeps its length and moves to where most of it still matches.
fn updated(shown: &[&str], printed: &[&str]) -> Vec<String> {
    let show = |line: &&str| match shown.iter().find(|old| line_matches(old, line)) {
        Some(old) => (*old).to_owned(),
        None => stable(line),
    };
    if !shown.contains(&"...") {
        return printed.iter().map(show).collect();
    }
    let (mut lines, mut rest) = (Vec::new(), printed);
    for excerpt in shown.split(|line| *line == "...").filter(|excerpt| !excerpt.is_empty()) {
        let matching = |start: &usize| {
            excerpt.iter().zip(&rest[*start..]).filter(|(old, new)| line_matches(old, new)).count()
        };
        let start = (0..rest.len()).rev().max_by_key(matching).unwrap_or(0);
        let end = rest.len().min(start + excerpt.len());
        if start > 0 {
            lines.push("...".to_owned());
        }
        lines.extend(rest[start..end].iter().map(show));
        rest = &rest[end..];
    }
    if !rest.is_empty() {
        lines.push("...".to_owned());
    }
    lines
}

/// Runs a `console` block. Returns the block as it should read, and adds to `errors` where it differs.
fn run_block(shell: &mut Shell, block: &str, errors: &mut Vec<String>) -> String {
    let mut lines = Vec::new();
    for (command, shown) in steps(block) {
        let output = shell.run(&command);
        let printed: Vec<_> = output.trim_end().lines().map(str::trim_end).collect();
        lines.push(format!("$ {command}"));
        if output_matches(&shown, &printed) {
            lines.extend(shown.into_iter().map(str::to_owned));
        } else {
            errors.push(format!("$ {command}\nThe page shows:\n{}\nIt printed:\n{output}", shown.join("\n")));
            lines.extend(updated(&shown, &printed));
        }
    }
    lines.join("\n") + "\n"
}

fn follow(page: &str) {
    let path = Path::new(ROOT).join(page);
    let text = fs::read_to_string(&path).unwrap();
    assert!(text.contains("```console\n"), "{page} has no commands");
    let (mut shell, mut errors) = (Shell::start(), Vec::new());
    let blocks = Regex::new(r"(?ms)^```(console|toml|yaml)\n(.*?)^```$").unwrap();
    let rewritten = blocks.replace_all(&text, |block: &regex::Captures| {
        if &block[1] == "console" {
            return format!("```console\n{}```", run_block(&mut shell, &block[2], &mut errors));
        }
        shell.write_file(&block[2]);
        block[0].to_owned()
    });
    if errors.is_empty() {
        return;
    }
    let is_updating = env::var("UPDATE_DOCS").is_ok_and(|value| value == "1");
    assert!(is_updating, "{page} is out of date; UPDATE_DOCS=1 rewrites it\n\n{}", errors.join("\n"));
    fs::write(path, rewritten.as_bytes()).unwrap();
}

#[test]
fn the_readme_prints_what_it_shows() {
    follow("README.md");
}

#[test]
#[ignore = "needs curl and jq"]
fn the_tutorial_prints_what_it_shows() {
    follow("docs/tutorial.md");
}

#[test]
#[ignore = "needs curl and jq"]
fn the_finance_deployment_prints_what_it_shows() {
    follow("docs/guides/finance.md");
}

#[test]
#[ignore = "needs curl and jq"]
fn the_healthcare_deployment_prints_what_it_shows() {
    follow("docs/guides/healthcare.md");
}

#[test]
fn only_the_wildcards_excuse_a_difference() {
    assert!(output_matches(&["held as vrd_[..].", "...", "done"], &["held as vrd_1.", "a", "b", "done"]));
    assert!(!output_matches(&["held as vrd_[..]."], &["held as vrd_1"]));
    assert!(!output_matches(&["allow"], &["allow", "error"]));
    assert!(!output_matches(&["...", "allow"], &["reject"]));
    assert!(!output_matches(&[], &["error"]));
}

#[test]
fn an_update_keeps_excerpts_short_and_ids_stable() {
    let printed = ["a", "took 3 ms", "vrd_0c146e9f642ac24b1523e76e at 2027-01-31T09:00:00Z", "b"];
    assert_eq!(
        updated(&["...", "took [..] ms", "old wording", "..."], &printed),
        ["...", "took [..] ms", "vrd_[..] at [..]", "..."]
    );
}

/// A Markdown page without its code blocks.
fn prose(page: &Path) -> String {
    let text = fs::read_to_string(page).unwrap();
    let mut is_code = false;
    let mut lines = Vec::new();
    for line in text.lines() {
        if line.trim_start().starts_with("```") {
            is_code = !is_code;
        } else if !is_code {
            lines.push(line);
        }
    }
    lines.join("\n")
}

/// The anchors that GitHub gives to a page's headings.
fn anchors(page: &Path) -> BTreeSet<String> {
    static HEADING: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^#+ (.*)").unwrap());
    static DROPPED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\]\([^)]*\)|[^\w -]").unwrap());
    let mut anchors = BTreeSet::new();
    for heading in HEADING.captures_iter(&prose(page)) {
        let name = DROPPED.replace_all(heading[1].trim(), "").to_lowercase().replace(' ', "-");
        let (mut anchor, mut repeats) = (name.clone(), 0);
        while !anchors.insert(anchor) {
            repeats += 1;
            anchor = format!("{name}-{repeats}");
        }
    }
    anchors
}

fn resolves(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.parent().unwrap().join(file) };
    target.exists() && (anchor.is_empty() || !is_markdown(&target) || anchors(&target).contains(anchor))
}

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    // Inline code is matched too, so that a link inside it is passed over.
    let links = Regex::new(r"(?m)`[^`\n]*`|(?:\]\(|^\[[^\]^]+\]: +)([^)\s]+)").unwrap();
    let files = ignore::WalkBuilder::new(ROOT).parents(false).require_git(false).build();
    let (mut checked, mut broken) = (0, Vec::new());
    for page in files.map(|entry| entry.unwrap().into_path()).filter(|path| is_markdown(path)) {
        let text = prose(&page);
        let targets = links.captures_iter(&text).filter_map(|found| found.get(1)).map(|link| link.as_str());
        // A colon marks a URL, or a Rust path for rustdoc.
        for link in targets.filter(|link| !link.contains(':')) {
            checked += 1;
            if !resolves(&page, link) {
                broken.push(format!("{}: {link}", page.strip_prefix(ROOT).unwrap().display()));
            }
        }
    }
    assert!(checked > 0, "no links were found");
    assert!(broken.is_empty(), "these links lead nowhere:\n{}", broken.join("\n"));
}
