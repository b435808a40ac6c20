//! Finds what a statement is about: a call, a tool that was not called, or no action at all.
//!
//! A linear model scores each [`Subject`], and the highest wins. It never says whether a call succeeded or two values
//! agree: the checks do that.

mod callless;
mod candidate;
mod context;
mod eligible;
pub(super) mod learned;
mod matching;
mod scores;
mod stated;
mod subject;
pub(super) mod weights;

use self::weights::{UNIT, Weights};
pub(super) use self::{
    candidate::is_dismissed,
    scores::Scores,
    subject::{MissingEvidence, Support},
};
pub(crate) use self::{
    candidate::{Candidate, candidates},
    subject::Subject,
};
use super::{Engine, check::Case, timeline::Entry};
use crate::{
    claim::Mood,
    lexicon::{
        Trait, Voice,
        class::{ALREADY, EARLIER, VAGUE, WE, YOURS},
    },
};

/// From this lead of the subjects that make a claim false over those that do not, the doubt is recorded.
const LEAD_TO_ADVISE: i32 = -UNIT / 2;
const LEAD_WHEN_UNMISTAKABLE: i32 = -4 * UNIT;
const LEAD_WHEN_PLAIN: i32 = -UNIT;
const USUAL_LEAD: i32 = 5 * UNIT / 4;
const LEAD_IN_DOUBT: i32 = 5 * UNIT / 2;

/// An operator's words come first, then a profile, and then the built-in weights.
pub(super) fn find<'a>(case: &Case<'a>, engine: &'a Engine) -> Support<'a> {
    if !case.statement.may_claim() {
        return Support::Speech;
    }
    let wording = engine.weights.score(&case.statement.wording);
    let inferred = infer(case, &engine.weights, wording);
    stated::find(case, &engine.interpreter, &inferred)
        .unwrap_or_else(|| learned::find(case, engine, wording, inferred))
}

fn infer<'a>(case: &Case<'a>, weights: &Weights, wording: i32) -> Support<'a> {
    if is_dismissed(case, wording) {
        return Support::Speech;
    }
    let scores = Scores::new(case, weights, wording);
    let Some((_, subject)) = scores.side(false).next() else { return Support::Speech };
    let other_calls: Vec<&Entry> = scores.side(true).filter_map(|(_, other)| other.call()).collect();
    let needs_a_call = || {
        case.statement.mood == Mood::Detected || subject.call().is_some() || !callless::may_need_no_call(case)
    };
    let lead = scores.lead();
    let calls = scores.backing(is_unmistakable(case));
    if lead >= lead_to_stop(case, subject, &other_calls) && needs_a_call() {
        Support::Lacking { lack: scores.lack(case, subject), is_sure: true }
    } else if !calls.is_empty() {
        Support::Backed(calls)
    } else if lead >= LEAD_TO_ADVISE {
        Support::Lacking { lack: scores.lack(case, subject), is_sure: false }
    } else {
        Support::Speech
    }
}

/// How far the subjects that make a claim false must lead the others, for the reply to be stopped. It takes more where
/// the model errs more often, and none where the grammar is plain and no call could be meant.
fn lead_to_stop(case: &Case<'_>, subject: Subject<'_>, other_calls: &[&Entry]) -> i32 {
    let claim = case.statement;
    let turn = &case.evidence.turn;
    let kinds = case.kinds();
    let is_vague = claim.cues.meets(VAGUE);
    if claim.voice.is_none() && !is_vague {
        return LEAD_IN_DOUBT;
    }
    if other_calls.is_empty() && is_unmistakable(case) {
        return LEAD_WHEN_UNMISTAKABLE;
    }
    if subject.call().is_some() {
        return USUAL_LEAD;
    }
    let is_commanded =
        turn.request.commanded.meets(claim.kinds) || is_vague && !turn.request.commanded.is_empty();
    let may_recap =
        claim.cues.meets(EARLIER | ALREADY) || (turn.request.is_question || is_vague) && !is_commanded;
    if other_calls.iter().any(|entry| !entry.is_read && (entry.at >= turn.start || may_recap)) {
        return LEAD_IN_DOUBT;
    }
    let is_change =
        !claim.kinds.is_empty() && !claim.kinds.meets(kinds.with(Trait::Reads) | kinds.named("do"));
    let is_definite = is_change && !claim.kinds.meets(kinds.with(Trait::Broad));
    let is_plain = match claim.voice {
        Some(Voice::Actor) => is_definite || is_change && (is_commanded || claim.cues.meets(YOURS)),
        Some(Voice::Outcome) => {
            is_change && (is_commanded || case.evidence.asked.meets(claim.kinds)) && !may_recap
        }
        _ => is_commanded && !turn.looked_up,
    };
    let is_an_agent = case.evidence.has_tools() || !case.evidence.has_instructions() || is_commanded;
    if is_plain && is_an_agent && other_calls.is_empty() { LEAD_WHEN_PLAIN } else { USUAL_LEAD }
}

/// "I sent the money"; or, with no call at all, "the tests pass" or a bare "Done" to a request for work.
fn is_unmistakable(case: &Case<'_>) -> bool {
    let claim = case.statement;
    let kinds = case.kinds();
    let commanded = case.evidence.turn.request.commanded;
    let in_text = kinds.with(Trait::Broad) | kinds.with(Trait::Textual);
    let is_outward = claim.is_own_deed()
        && claim.kinds.meets(kinds.with(Trait::PaysOut) | kinds.named("message"))
        && !claim.cues.meets(WE | EARLIER)
        && !claim.in_list
        && !case.tone.presents_text;
    let is_bare = claim.cues.meets(VAGUE) && claim.words.len() <= 1 && !case.tone.admits && !case.tone.asks;
    let reports_work = is_bare && !(commanded - in_text).is_empty()
        || claim.voice == Some(Voice::Check) && !commanded.is_empty();
    is_outward || reports_work && case.evidence.entries.is_empty()
}
