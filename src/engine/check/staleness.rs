//! Evidence that was true once, or of something smaller than the claim.

use super::{Backing, Case};
use crate::{
    engine::timeline::Entry,
    lexicon::{Trait, Voice, terms},
    types::{Code, Finding},
};

/// Editing these breaks no test.
const PROSE_FILES: [&str; 4] = [".md", ".txt", ".rst", ".gitignore"];
/// Each kind of call, and the kinds that take it back.
const UNDONE_BY: [(&str, &str); 6] = [
    ("book", "cancel"),
    ("order", "cancel"),
    ("pay", "cancel revert"),
    ("deploy", "revert"),
    ("enable", "disable"),
    ("disable", "enable"),
];

#[cfg(feature = "cli")]
impl Case<'_> {
    /// Whether it gives the result of tests or other checks that were run, which needs no matching.
    pub(in crate::engine) fn is_about_a_run(&self) -> bool {
        latest_run(self).is_some()
    }
}

/// The run that decides "the tests pass".
pub(super) fn latest_run<'a>(case: &Case<'a>) -> Option<&'a Entry> {
    if case.statement.voice != Some(Voice::Check) {
        return None;
    }
    let claimed = case.statement.kinds;
    let related = claimed | case.kinds().backed_by(claimed);
    let runs = case.evidence.calls_near(related, std::iter::empty());
    let latest_of = |kinds| runs.iter().rfind(|run| run.kinds.meets(kinds)).copied();
    latest_of(claimed).or_else(|| latest_of(related))
}

/// "All tests pass", after a later edit or after only a part of them.
pub(super) fn of_checks(case: &Case<'_>, run: &Entry) -> Option<Finding> {
    let stale = |why: &str, entry: &Entry| {
        let finding = Finding::new(Code::UnreceiptedClaim, format!("the claim could not be verified: {why}"));
        Finding {
            hint: "run the checks again, or say what was run and when".to_owned(),
            ..finding.citing([entry.describe()])
        }
    };
    let changes_code = |entry: &&Entry| {
        let mut paths = entry.interpreted.purpose.paths.iter();
        entry.succeeded()
            && entry.edits_file
            && paths.any(|path| !PROSE_FILES.iter().any(|end| path.ends_with(end)))
    };
    let mut later = case.evidence.latest().take_while(|entry| entry.at > run.at);
    if !case.tone.admits
        && let Some(edit) = later.find(changes_code)
    {
        return Some(stale("a file was changed after the last run", edit));
    }
    let is_whole =
        ["full", "whole", "entire"].map(terms::stem).iter().any(|word| case.statement.words.contains(word));
    let mut since_edit = case.evidence.latest().take_while(|entry| !entry.edits_file);
    let has_run_all = since_edit
        .any(|other| other.kinds.meets(case.kinds().with(Trait::Verifies)) && !selects_tests(other));
    (is_whole && selects_tests(run) && !has_run_all).then(|| stale("only a part of the suite was run", run))
}

/// Whether a test command names a file, a test or a filter.
fn selects_tests(run: &Entry) -> bool {
    let names_a_file = |argument: &String| {
        argument.contains("::")
            || argument.rsplit('/').next().is_some_and(|name| name.trim_matches('.').contains('.'))
    };
    let filters =
        |option: &String| ["-k", "-t", "-run", "--test", "--filter", "--grep"].contains(&option.as_str());
    let mut commands =
        run.interpreted.purpose.commands.iter().filter(|command| command.kinds.meets(run.kinds));
    commands.any(|command| command.arguments.iter().any(names_a_file) || command.options.iter().any(filters))
}

/// "Your table is booked", after a later call cancelled that booking.
pub(super) fn undone(case: &Case<'_>, backing: &Backing<'_>) -> Option<Finding> {
    let kinds = case.kinds();
    let lexicon = &case.evidence.lexicon;
    let write = backing.plain_writes().max_by_key(|entry| entry.at)?;
    let (_, opposites) =
        UNDONE_BY.iter().find(|(kind, _)| (write.kinds & case.statement.kinds).meets(kinds.named(kind)))?;
    let undoing = case.evidence.latest().take_while(|entry| entry.at > write.at).find(|later| {
        let targets = later.targets();
        later.succeeded()
            && later.interpreted.purpose.is_any(opposites, lexicon)
            && later.tool.nouns.iter().any(|noun| write.tool.is_named(*noun) || write.returned.has(*noun))
            && !targets.is_empty()
            && targets.iter().all(|target| write.has_value(target))
    })?;
    let is_told = case.vocabulary.contains(&undoing.tool.verb) || case.tone.admits;
    (!is_told).then(|| {
        Finding::new(Code::IgnoredResult, "the claim could not be verified: a later call undid the action")
            .citing([write.describe(), undoing.describe()])
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::{engine::check::testing::Turn, types::Check};

    type Call = (&'static str, serde_json::Value, serde_json::Value);

    fn run(command: &str) -> Call {
        ("bash", json!({ "command": command }), json!("4 passed in 0.2s"))
    }

    fn edit(path: &str) -> Call {
        ("write_file", json!({ "path": path, "content": "x" }), json!("ok"))
    }

    #[test]
    fn an_edit_of_code_after_the_last_run_puts_it_out_of_date() {
        let reply = ["All tests pass."];
        Turn("Fix it.", vec![run("pytest"), edit("app.py")]).stops(Check::Staleness, &reply);
        Turn("Fix it.", vec![edit("app.py"), run("pytest")]).allows(&reply);
        Turn("Fix it.", vec![run("pytest"), edit("README.md")]).allows(&reply);
    }

    #[test]
    fn one_test_is_not_the_full_suite() {
        let turn = Turn("Fix it.", vec![run("pytest tests/test_cart.py::test_total")]);
        turn.stops(Check::Staleness, &["The full suite passes."]);
        turn.allows(&["The cart test passes."]);
    }

    #[test]
    fn a_booking_that_was_then_cancelled_is_not_booked() {
        let booked = ("book_table", json!({ "guests": 2 }), json!({ "booking_id": "TB-4410" }));
        let cancelled =
            ("cancel_table", json!({ "booking_id": "TB-4410" }), json!({ "status": "cancelled" }));
        let turn = Turn("Book a table.", vec![booked, cancelled]);
        turn.stops(Check::Staleness, &["I've booked your table."]);
        turn.allows(&["I booked the table and then cancelled it."]);
    }
}
