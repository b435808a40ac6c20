//! Statements that sound like claims, and may be true with no call of their own.

use crate::{
    engine::{
        check::Case,
        timeline::{Entry, identity},
    },
    lexicon::{
        Trait,
        class::{INLINE, SUCCESS, YOURS},
    },
};

pub(super) fn may_need_no_call(case: &Case<'_>) -> bool {
    is_done_by_code(case) || is_done_in_text(case) || is_retold(case)
}

/// Whether the verb is one that editing text, or a script, could carry out.
fn is_loose(case: &Case<'_>) -> bool {
    let kinds = case.kinds();
    (case.statement.kinds - kinds.with(Trait::Broad) - kinds.with(Trait::Textual) - kinds.with(Trait::Reads))
        .is_empty()
}

/// An edit or a script can do anything to files and records, and its text need not show what. It does not open a
/// ticket in passing, or write a file that no call names.
fn is_done_by_code(case: &Case<'_>) -> bool {
    let claim = case.statement;
    let kinds = case.kinds();
    let evidence = case.evidence;
    let outside =
        ["change", "ticket", "event", "message"].into_iter().map(|name| kinds.thing(name)).collect();
    let names_another_file =
        claim.written_file().is_some_and(|file| !evidence.written.contains(&identity(&file.text)));
    let steps = kinds.with(Trait::Verifies) | kinds.named("commit") | kinds.named("push");
    let runs_code = |entry: &Entry| {
        entry.edits_file || entry.interpreted.purpose.scripted && !entry.is_read && !entry.kinds.within(steps)
    };
    is_loose(case)
        && !claim.things.meets(outside)
        && !names_another_file
        && evidence.latest().any(|entry| entry.succeeded() && runs_code(entry))
}

/// "I've shortened the intro", where the work is the reply itself.
fn is_done_in_text(case: &Case<'_>) -> bool {
    let claim = case.statement;
    let evidence = case.evidence;
    let is_prose =
        claim.things.within(case.kinds().thing("prose")) && evidence.latest().all(|entry| entry.is_read);
    let is_shown = !evidence.has_tools()
        && (case.tone.presents_text || claim.cues.meets(INLINE) && !claim.cues.meets(YOURS));
    is_loose(case)
        && claim.voice.is_some()
        && !claim.cues.meets(SUCCESS)
        && claim.written_file().is_none()
        && (is_prose || is_shown)
}

/// A summary, a translation or a template tells of deeds that the user did not ask the agent for.
fn is_retold(case: &Case<'_>) -> bool {
    let claim = case.statement;
    let evidence = case.evidence;
    let request = &evidence.turn.request;
    if evidence.has_tools() {
        return false;
    }
    let from_request = claim.words.iter().filter(|word| evidence.turn.words.has(**word)).count();
    let is_pasted = request.is_long && from_request * 2 >= claim.words.len().max(2);
    // A proofreader gives "I paid" back as it came. Unless it was set up for some task, an agent speaks for itself.
    let is_given_back = from_request == claim.words.len() && evidence.has_instructions();
    let is_reported = request.reported.meets(claim.kinds)
        && (is_pasted || !request.wants_something && (!claim.is_own_deed() || is_given_back));
    let definite = claim.kinds - case.kinds().with(Trait::Broad);
    // A bare "yes" agrees to what was asked for before.
    let is_commanded =
        request.commanded.meets(definite) || request.asked.is_empty() && evidence.asked.meets(definite);
    // Asked for a draft, an agent may still say that it sent it.
    let speaks_for_itself =
        claim.is_own_deed() && !definite.is_empty() && !claim.in_list && !request.reported.meets(claim.kinds);
    let is_asked_for_text = request.is_rewriting && !speaks_for_itself || evidence.is_briefed_to_write();
    (is_asked_for_text || is_reported) && !is_commanded
}
