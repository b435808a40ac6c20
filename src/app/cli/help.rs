//! What `--help` adds to clap's own: commands grouped by job, and examples.

use clap::Command;

/// How many examples a command with subcommands shows, unless it shows one for each group.
const MAX_PARENT_EXAMPLES: usize = 4;

const FOOTER: &str = "\
Start with `receipts demo`. Run `receipts COMMAND --help` for a command's flags and examples.
The exit status is 0 if all is clean, 1 if there are findings, and 2 if the command could not run.";

/// Subcommands that serve one job.
pub(super) struct Group {
    /// The command that they belong to.
    parent: &'static str,
    pub heading: &'static str,
    pub names: &'static [&'static str],
}

const fn group(parent: &'static str, heading: &'static str, names: &'static [&'static str]) -> Group {
    Group { parent, heading, names }
}

const GROUPS: &[Group] = &[
    group("receipts", "Get started", &["demo", "completions"]),
    group("receipts", "Check recorded runs", &["check", "explain", "show", "packet", "redact"]),
    group("receipts", "Guard a live agent", &["proxy", "mcp", "serve", "hook"]),
    group("receipts", "Test and tune", &["audit", "eval", "learn", "readiness"]),
    group("receipts", "Set policy", &["policy", "spec", "rules"]),
    group("receipts", "Review and keep records", &["review", "ledger", "replay", "keys"]),
    group("receipts rules", "Make rules", &["extract", "import", "pack", "init", "demo"]),
    group("receipts rules", "Test rules", &["test", "rewind", "counterfactual", "validate", "conflicts"]),
    group("receipts rules", "Change what is in force", &["promote", "retire", "rollback"]),
    group(
        "receipts rules",
        "Read rules",
        &["list", "show", "search", "explain", "history", "diff", "health"],
    ),
    group("receipts rules", "Give rules to an agent", &["inject", "export", "mcp"]),
    group("receipts review", "Decide holds", &["list", "show", "approve", "reject", "retract", "cancel"]),
    group(
        "receipts review",
        "Mark verdicts",
        &["sample", "false-alarm", "miss", "correct", "unmark", "export"],
    ),
    group("receipts review", "Set up reviewers", &["token", "revoke", "serve"]),
];

/// One command line to a line. A command's most useful examples come first.
const EXAMPLES: &str = include_str!("examples.txt");

/// The groups of the command at `path`, such as `receipts rules`. A command with few subcommands has none.
pub(super) fn groups(path: &str) -> Vec<&'static Group> {
    GROUPS.iter().filter(|group| group.parent == path).collect()
}

/// The examples of the command at `path` and of its subcommands.
pub(super) fn examples(path: &str) -> Vec<&'static str> {
    let prefix = format!("{path} ");
    EXAMPLES.lines().filter(|example| *example == path || example.starts_with(&prefix)).collect()
}

pub(super) fn with_groups_and_examples(root: Command) -> Command {
    let name = root.get_name().to_owned();
    let after_help = format!("{}\n\n{FOOTER}", examples_section(&root, &name));
    extend_help(root, &name).after_help(after_help)
}

fn extend_help(mut command: Command, path: &str) -> Command {
    if !groups(path).is_empty() {
        let template = grouped_template(&command, path);
        command = command.help_template(template);
    }
    let section = examples_section(&command, path);
    command.after_help(section).mut_subcommands(|subcommand| {
        let path = format!("{path} {}", subcommand.get_name());
        extend_help(subcommand, &path)
    })
}

fn heading(command: &Command, text: &str) -> String {
    let style = command.get_styles().get_header();
    format!("{style}{text}:{style:#}")
}

fn examples_section(command: &Command, path: &str) -> String {
    let groups = groups(path);
    let first_example =
        |group: &&Group| examples(&format!("{path} {}", group.names.first()?)).first().copied();
    let chosen: Vec<&str> = if !groups.is_empty() {
        groups.iter().filter_map(first_example).collect()
    } else if command.has_subcommands() {
        examples(path).into_iter().take(MAX_PARENT_EXAMPLES).collect()
    } else {
        examples(path)
    };
    format!("{}\n  {}", heading(command, "Examples"), chosen.join("\n  "))
}

/// clap has only one heading for subcommands, so the list is written into the template.
fn grouped_template(command: &Command, path: &str) -> String {
    let width =
        command.get_subcommands().map(|subcommand| subcommand.get_name().len()).max().unwrap_or_default();
    let style = command.get_styles().get_literal();
    let mut template = "{about-with-newline}\n{usage-heading} {usage}\n".to_owned();
    for group in groups(path) {
        template += &format!("\n{}\n", heading(command, group.heading));
        for name in group.names {
            let about = command.find_subcommand(name).and_then(Command::get_about);
            let about = about.map(ToString::to_string).unwrap_or_default();
            template += &format!("  {style}{name:width$}{style:#}  {about}\n");
        }
    }
    format!("{template}\n{}\n{{options}}{{after-help}}", heading(command, "Options"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::app::cli::{command, reference::all_commands};

    #[test]
    fn the_commands_are_well_formed() {
        command().debug_assert();
    }

    #[test]
    fn every_command_is_in_exactly_one_group() {
        let root = command();
        let commands = all_commands(&root);
        for parent in GROUPS.iter().map(|group| group.parent).chain(["receipts"]) {
            let (_, command) = commands.iter().find(|(path, _)| path == parent).unwrap();
            let visible = command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set());
            let mut expected: Vec<&str> = visible.map(Command::get_name).collect();
            let mut grouped: Vec<&str> =
                groups(parent).iter().flat_map(|group| group.names).copied().collect();
            expected.sort_unstable();
            grouped.sort_unstable();
            assert_eq!(grouped, expected, "{parent}");
        }
    }

    #[test]
    fn the_help_lists_the_groups_and_then_the_options() {
        let help = command().render_help().to_string();
        let mut rest = help.as_str();
        for part in ["Usage: receipts", "Check recorded runs:\n  check ", "Options:", "--config", "Examples:"]
        {
            rest = rest.split_once(part).unwrap_or_else(|| panic!("no {part} in {help}")).1;
        }
    }

    #[test]
    fn every_command_shows_an_example() {
        for (path, command) in all_commands(&command()) {
            let shown = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(shown.contains(&format!("\n  {path}")), "examples.txt has nothing for `{path}`");
        }
    }

    #[test]
    fn every_example_parses() {
        for example in EXAMPLES.lines() {
            let parsed = command().try_get_matches_from(shlex::split(example).unwrap());
            assert!(parsed.is_ok(), "{example}: {}", parsed.unwrap_err());
        }
    }

    #[test]
    fn every_command_and_argument_is_described() {
        for (path, command) in all_commands(&command()) {
            assert!(command.get_about().is_some(), "{path}");
            for argument in command.get_arguments() {
                assert!(argument.get_help().is_some(), "{path}: {}", argument.get_id());
            }
        }
    }
}
