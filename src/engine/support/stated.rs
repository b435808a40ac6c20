//! Statements that have the words which a tool map gives for a tool.

use super::{MissingEvidence, Support};
use crate::{
    action::Interpreter,
    engine::{
        check::{Case, outcome},
        timeline::Entry,
    },
    lexicon::class::{ALREADY, CONDITION, EARLIER, HABIT, HEARSAY, PLAN},
};

/// None if the statement has no such words, or another call plainly backs it. `inferred` is what the model found.
pub(super) fn find<'a>(
    case: &Case<'a>,
    interpreter: &'a Interpreter,
    inferred: &Support<'a>,
) -> Option<Support<'a>> {
    let claim = case.statement;
    let evidence = case.evidence;
    if interpreter.words.is_empty() {
        return None;
    }
    let clause = case.text().to_lowercase();
    let (tool, _) = interpreter.words.iter().find(|(_, phrase)| phrase.is_in(&clause))?;
    let has_the_words = |entry: &&Entry| entry.interpreted.words.iter().any(|phrase| phrase.is_in(&clause));

    let backing: Vec<&Entry> =
        evidence.latest().filter(has_the_words).filter(|entry| outcome::backs(case, entry)).collect();
    if !backing.is_empty() {
        return Some(Support::Backed(backing));
    }
    // "Permits are renewed each May" has the words, and reports nothing.
    let is_no_report = claim.cues.meets(HABIT | HEARSAY | PLAN | CONDITION) && !claim.is_own_deed();
    let names_the_deed =
        |entry: &Entry| entry.tool.is_named(claim.verb) || entry.is_read && entry.returned.has(claim.verb);
    let has_other_backing =
        matches!(inferred, Support::Backed(calls) if calls.iter().any(|entry| names_the_deed(entry)));
    if is_no_report || has_other_backing {
        return None;
    }
    if let Some(attempt) = evidence.latest().find(has_the_words) {
        return Some(Support::Lacking { lack: MissingEvidence::Success(attempt), is_sure: true });
    }
    let is_asked_anew =
        evidence.turn.request.commanded.meets(claim.kinds) && !claim.cues.meets(ALREADY | EARLIER);
    match evidence.entries.iter().rfind(has_the_words) {
        Some(earlier) if earlier.succeeded() && !is_asked_anew => Some(Support::Backed(vec![earlier])),
        _ => {
            let lack = MissingEvidence::Call { tool: Some(tool), closest: evidence.entries.last() };
            Some(Support::Lacking { lack, is_sure: true })
        }
    }
}
