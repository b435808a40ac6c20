//! Rules out the calls that could not be behind a statement, whatever words they share with it.

use super::{
    matching::{KindMatch, kind_match},
    subject::terms_of,
};
use crate::{
    engine::{check::Case, timeline::Entry},
    lexicon::{
        Set, Trait,
        class::{ALREADY, EARLIER, WE},
        terms,
    },
};

pub(super) fn may_be_about(case: &Case<'_>, entry: &Entry) -> bool {
    if entry.is_made_up_for && !entry.succeeded() {
        return false;
    }
    if entry.is_read { look_up_may_show(case, entry) } else { write_may_do(case, entry) }
}

/// For a detector's claim, whose kind is not in doubt.
pub(super) fn can_be_of_kind(case: &Case<'_>, entry: &Entry) -> bool {
    let claim = case.statement;
    let is_alike = kind_match(claim, &entry.tool, case.kinds()) >= KindMatch::Related;
    !entry.is_read && (is_alike || claim.kinds.is_empty() || entry.shown.kinds.meets(claim.kinds))
}

/// A look-up changes nothing. It can back a statement of a change only by showing that change on record.
fn look_up_may_show(case: &Case<'_>, entry: &Entry) -> bool {
    let claim = case.statement;
    let kinds = case.kinds();
    let changes = claim.kinds - kinds.with(Trait::Reads) - kinds.named("run");
    // A command can convert or generate what it prints.
    let may_print_it = entry.interpreted.purpose.scripted
        && changes.within(kinds.with(Trait::Broad))
        && claim.written_file().is_none();
    if changes.is_empty() || entry.tool.is_named(claim.verb) || may_print_it {
        return true;
    }
    let is_on_record = entry.shown.kinds.meets(changes)
        || entry.shown.states.meets(claim.states)
        || entry.returned.has(claim.verb);
    entry.succeeded() && is_on_record && (!claim.is_own_deed() || claim.cues.meets(WE | ALREADY | EARLIER))
}

fn write_may_do(case: &Case<'_>, entry: &Entry) -> bool {
    let claim = case.statement;
    let kinds = case.kinds();
    // "I tried" and "I checked" do not say that a write worked.
    if claim.kinds == kinds.with(Trait::Reads) && claim.is_own_deed() && claim.is_english {
        return entry.succeeded() || entry.kinds.is_empty();
    }
    let definite = claim.kinds - kinds.with(Trait::Broad) - kinds.with(Trait::Reads);
    if claim.voice.is_none() || definite.is_empty() || !entry.succeeded() {
        return true;
    }
    if entry.edits_file || entry.interpreted.purpose.scripted {
        return code_may_do(case, entry);
    }
    // Saving a draft is the usual stand-in for sending.
    let is_named_draft =
        entry.tool.nouns.contains(&terms::stem("draft")) && entry.kinds.within(kinds.with(Trait::Broad));
    if (is_named_draft || entry.kinds == kinds.named("draft"))
        && claim.kinds.meets(kinds.named("send") | kinds.named("message"))
    {
        return false;
    }
    shows_the_deed(case, entry) || is_linked(case, entry)
}

/// A command line shows a commit, a push or a migration reliably, and an edit performs none.
fn code_may_do(case: &Case<'_>, entry: &Entry) -> bool {
    let claim = case.statement;
    let kinds = case.kinds();
    let purpose = &entry.interpreted.purpose;
    let steps: Set =
        ["commit", "push", "deploy", "migrate"].into_iter().map(|name| kinds.named(name)).collect();
    let is_opaque = |own: Set| (own - kinds.named("run")).is_empty();
    let may_do_anything = purpose.scripted
        && (purpose.commands.is_empty() || purpose.commands.iter().any(|command| is_opaque(command.kinds)));
    let backers = claim.kinds | (kinds.backed_by(claim.kinds) - kinds.with(Trait::Broad));
    !claim.kinds.within(steps)
        || entry.kinds.meets(backers)
        || may_do_anything
        || purpose.scripted && entry.given.has(claim.verb)
}

/// Whether the call has the claim's verb, or shows its deed as a side effect.
fn shows_the_deed(case: &Case<'_>, entry: &Entry) -> bool {
    let verb = case.statement.verb;
    let effects = case.kinds().shown_by(case.statement.kinds);
    (entry.shown.kinds | entry.asked.kinds).meets(effects)
        || entry.has(verb)
        || entry.tool.is_named(verb)
        || entry.tool.summary.contains(&verb)
}

/// The less alike their kinds are, the more a claim and a call need to have in common.
fn is_linked(case: &Case<'_>, entry: &Entry) -> bool {
    let claim = case.statement;
    let kinds = case.kinds();
    let tool = &entry.tool;
    let is_named = claim.words.iter().any(|word| tool.is_named(*word) || tool.summary.contains(word))
        || claim.nearby.meets(tool.things);
    let has_its_details = || {
        let mut terms = claim.words.iter().copied().chain(claim.values.iter().flat_map(terms_of));
        terms.any(|term| entry.has(term)) || claim.words.is_empty() || !claim.is_english
    };
    // Money and messages do not leave as an unmentioned side effect.
    let is_outward = claim.kinds.within(kinds.with(Trait::PaysOut) | kinds.named("message"));
    match kind_match(claim, tool, kinds) {
        KindMatch::Different => is_named && !is_outward && entry.at >= case.evidence.turn.start,
        KindMatch::ToolIsBroad if is_outward => is_named,
        KindMatch::ToolIsUnknown | KindMatch::ToolIsBroad | KindMatch::Related => {
            is_named || has_its_details()
        }
        _ => true,
    }
}
