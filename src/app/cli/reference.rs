//! Writes `docs/reference/commands.md` from clap's tree. Only tests compile this.

use std::collections::BTreeMap;

use clap::{Arg, Command};

use super::help;

const INTRODUCTION: &str = "\
# Commands

<!-- Generated from the help texts. To update it, run: UPDATE_DOCS=1 cargo test --lib the_commands_page -->

This page has the same text as `receipts COMMAND --help`. A flag that several commands take is described once, under
[shared flags](#shared-flags), and a command's own flags also work on its subcommands. [Command line](cli.md) covers
inputs, exit codes and output formats.
";

/// A command and all the commands under it, parents first, each with its path, such as `receipts rules list`.
pub(super) fn all_commands(command: &Command) -> Vec<(String, &Command)> {
    let name = command.get_name();
    let below = command.get_subcommands().flat_map(all_commands);
    let below = below.map(|(path, subcommand)| (format!("{name} {path}"), subcommand));
    [(name.to_owned(), command)].into_iter().chain(below).collect()
}

/// An argument as a row of a table.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    /// Such as `--pack`. A positional argument has none.
    flag: Option<String>,
    syntax: String,
    meaning: String,
}

impl Row {
    fn new(argument: &Arg) -> Self {
        let flag = argument.get_long().map(|long| format!("--{long}"));
        let short = argument.get_short().map(|short| format!("-{short},"));
        let mut syntax: Vec<String> = short.into_iter().chain(flag.clone()).collect();
        let mut meaning = argument.get_help().map(ToString::to_string).unwrap_or_default();
        let mut add = |label: &str, values: Vec<String>| {
            if !values.is_empty() {
                meaning += &format!(" [{label}: `{}`]", values.join("`, `"));
            }
        };
        if argument.get_action().takes_values() {
            syntax.extend(argument.get_value_names().unwrap_or_default().iter().map(ToString::to_string));
            add(
                "values",
                argument.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect(),
            );
            if !argument.is_hide_default_value_set() {
                let defaults = argument.get_default_values().iter();
                add("default", defaults.map(|value| value.to_string_lossy().into_owned()).collect());
            }
        }
        add("env", argument.get_env().iter().map(|name| name.to_string_lossy().into_owned()).collect());
        let aliases = argument.get_visible_aliases().unwrap_or_default();
        add("alias", aliases.iter().map(|alias| format!("--{alias}")).collect());
        Self { flag, syntax: syntax.join(" "), meaning }
    }

    fn of_command(command: &Command) -> impl Iterator<Item = Self> {
        command.get_arguments().filter(|argument| !argument.is_hide_set()).map(Self::new)
    }

    fn markdown(&self) -> String {
        format!("| `{}` | {} |", self.syntax.replace('|', "\\|"), self.meaning.replace('|', "\\|"))
    }
}

/// The flags that more than one command takes, each with those commands.
type SharedFlags = BTreeMap<Row, Vec<String>>;

fn shared_flags(commands: &[(String, &Command)]) -> SharedFlags {
    let mut shared = SharedFlags::new();
    for (path, command) in commands {
        for row in Row::of_command(command).filter(|row| row.flag.is_some()) {
            shared.entry(row).or_default().push(format!("`{}`", path.trim_start_matches("receipts ")));
        }
    }
    shared.retain(|_, users| users.len() > 1);
    shared
}

fn arguments(command: &Command, shared: &SharedFlags) -> String {
    let (common, own): (Vec<Row>, Vec<Row>) =
        Row::of_command(command).partition(|row| shared.contains_key(row));
    let mut text = String::new();
    if !own.is_empty() {
        let rows: Vec<String> = own.iter().map(Row::markdown).collect();
        text += &format!("\n| Argument | Meaning |\n|---|---|\n{}\n", rows.join("\n"));
    }
    if !common.is_empty() {
        let flags: Vec<String> = common.into_iter().filter_map(|row| row.flag).collect();
        text += &format!("\nShared flags: `{}`.\n", flags.join("`, `"));
    }
    text
}

fn section(path: &str, command: &Command, shared: &SharedFlags) -> String {
    let name = path.trim_start_matches("receipts ");
    let level = if name.contains(' ') { "###" } else { "##" };
    let mut text = format!("\n{level} {name}\n\n{}.\n", command.get_about().unwrap());
    if !command.has_subcommands() {
        text += &format!("\n```sh\n{}\n```\n", help::examples(path).join("\n"));
    }
    text + &arguments(command, shared)
}

fn page(root: &Command) -> String {
    let mut commands = all_commands(root);
    commands.retain(|(_, command)| !command.is_hide_set());
    let shared = shared_flags(&commands);
    let groups = help::groups(root.get_name());
    let mut page = format!("{INTRODUCTION}\n| Job | Commands |\n|---|---|\n");
    for group in &groups {
        let links: Vec<String> = group.names.iter().map(|name| format!("[`{name}`](#{name})")).collect();
        page += &format!("| {} | {} |\n", group.heading, links.join(", "));
    }
    page += &format!("\nEvery command takes:\n{}", arguments(root, &shared));
    for name in groups.iter().flat_map(|group| group.names) {
        for (path, command) in commands.iter().filter(|(path, _)| path.split(' ').nth(1) == Some(*name)) {
            page += &section(path, command, &shared);
        }
    }
    page += "\n## Shared flags\n\n| Flag | Meaning | Commands |\n|---|---|---|\n";
    for (row, users) in &shared {
        page += &format!("{} {} |\n", row.markdown(), users.join(", "));
    }
    page
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use super::*;

    #[test]
    fn the_commands_page_is_up_to_date() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/reference/commands.md");
        let page = page(&crate::app::cli::command());
        if std::env::var_os("UPDATE_DOCS").is_some_and(|value| value == "1") {
            fs::write(&path, &page).unwrap();
        }
        let is_current = fs::read_to_string(&path).unwrap() == page;
        assert!(is_current, "commands.md is stale; run `UPDATE_DOCS=1 cargo test --lib the_commands_page`");
    }
}
