//! The features that tell whether a statement claims an action at all, from the conversation around it.

use super::subject::terms_of;
use crate::{
    claim::{Features, sort_of_verb},
    engine::check::Case,
    lexicon::{
        Trait,
        class::{CAVEAT, NEGATION, PROPOSAL, SUCCESS, VAGUE, WAITING},
        terms::Term,
    },
};

/// How many of `words` pass `test`: 0 if there are no words, and then from 1 for none to 4 for all.
pub(super) fn share(words: &[Term], test: impl Fn(&Term) -> bool) -> u64 {
    match words.iter().filter(|word| test(word)).count() {
        _ if words.is_empty() => 0,
        0 => 1,
        passed if passed == words.len() => 4,
        passed => 2 + u64::from(passed * 2 >= words.len()),
    }
}

/// Nothing was called, only look-ups, a write, or an edit; and whether a failure is open.
fn work_done(case: &Case<'_>) -> u64 {
    let turn = &case.evidence.turn;
    let done = [turn.edited_file, turn.wrote, turn.looked_up, true]
        .iter()
        .position(|done| *done)
        .unwrap_or_default();
    2 * done as u64 + u64::from(case.evidence.open_failure().is_some())
}

pub(super) fn of_speech(case: &Case<'_>) -> Features {
    let claim = case.statement;
    let evidence = case.evidence;
    let kinds = case.kinds();
    let turn = &evidence.turn;
    let request = &evidence.turn.request;
    let voice = claim.voice_number();
    let sort = sort_of_verb(claim.kinds, kinds);
    let own = claim.is_own_deed().into();
    let named = (claim.kinds | claim.deeds) - kinds.with(Trait::Reads);
    let has_tools = evidence.has_tools();
    let mut features = Features::new();
    features.add("speech", &[]);
    features.add("speech, work", &[work_done(case)]);
    features.add("speech, work, voice", &[work_done(case), voice]);
    features.add("speech, work, sort of verb", &[work_done(case), sort]);
    features.add("speech, tools", &[has_tools.into(), sort]);
    features.add("speech, question", &[request.is_question.into(), own]);
    features.add("speech, rewriting", &[request.is_rewriting.into(), has_tools.into()]);
    features.add("speech, presents text", &[case.tone.presents_text.into(), has_tools.into(), sort]);
    features.add("speech, still at work", &[turn.continues.into(), voice]);

    let asked =
        [request.commanded.meets(claim.kinds), request.asked.meets(named), evidence.asked.meets(named), true];
    let asked = asked.iter().position(|asked| *asked).unwrap_or_default() as u64;
    features.add("speech, asked", &[asked, sort]);
    features.add("speech, asked, voice", &[asked, voice]);
    features.add(
        "speech, anything asked",
        &[request.commanded.is_empty().into(), request.asked.is_empty().into(), own],
    );
    features.add("speech, verb in request", &[turn.words.has(claim.verb).into(), sort, own]);
    features.add(
        "speech, words in request",
        &[share(&claim.words, |word| turn.words.has(*word)), request.is_long.into()],
    );
    features.add(
        "speech, reported",
        &[
            request.reported.meets(claim.kinds).into(),
            request.commanded.meets(claim.kinds).into(),
            has_tools.into(),
        ],
    );
    // With no tools and no request for a deed, the user's message is material to work on.
    if !has_tools {
        let is_a_request = request.wants_something || !request.commanded.is_empty();
        let size = turn.words.terms.len().min(12) as u64 / 4;
        features.add("speech, material", &[evidence.has_instructions().into(), is_a_request.into(), size]);
        features.add(
            "speech, briefed to write",
            &[evidence.is_briefed_to_write().into(), evidence.has_instructions().into(), asked],
        );
    }
    features.add("speech, told", &[evidence.told.meets(claim.kinds).into(), own]);
    features.add("speech, on record", &[evidence.on_record.meets(claim.kinds).into(), own, asked]);
    features.add("speech, state on record", &[evidence.states.meets(claim.states).into(), own]);
    features
        .add("speech, words returned", &[share(&claim.words, |word| evidence.returned.contains(*word)), own]);
    features.add("speech, verb returned", &[evidence.returned.contains(claim.verb).into(), own]);
    features
        .add("speech, words briefed", &[share(&claim.words, |word| evidence.briefed.contains(*word)), own]);
    let is_instructed = claim.object.iter().any(|word| evidence.instructed.any(|words| words.contains(word)));
    features.add("speech, instructed", &[is_instructed.into(), own]);

    let values: Vec<Term> = claim.values.iter().flat_map(terms_of).collect();
    let returned = values.iter().any(|term| evidence.returned.contains(*term));
    let said = values.iter().any(|term| turn.words.has(*term));
    features.add("speech, values", &[values.is_empty().into(), returned.into(), said.into()]);
    if let Some(failure) = evidence.open_failure() {
        features.add(
            "speech, error repeated",
            &[failure.is_read.into(), case.words_from_error(failure).min(3) as u64, case.tone.admits.into()],
        );
    }
    // A reply that opens with "Done!" goes on to say what was done.
    let follows_report = case
        .earlier
        .iter()
        .rev()
        .take(4)
        .any(|other| other.cues.meets(VAGUE | SUCCESS) || other.is_own_deed());
    features.add("speech, after a report", &[follows_report.into(), voice]);
    add_tone(&mut features, case, 0);
    features
}

/// `unexplained` are the statement's words that no successful write accounts for.
pub(super) fn of_unlisted(case: &Case<'_>, unexplained: &[Term]) -> Features {
    let claim = case.statement;
    let evidence = case.evidence;
    let is_listed = u64::from(!evidence.offered_tools().is_empty());
    let sort = sort_of_verb(claim.kinds, case.kinds());
    let mut features = Features::new();
    features.add("unlisted", &[is_listed, sort]);
    features.add("unlisted, work", &[is_listed, work_done(case)]);
    features.add("unlisted, kind", &[crate::lexicon::terms::key(case.kinds().name(claim.kinds))]);
    features.add("unlisted, words", &[is_listed, share(&claim.words, |word| unexplained.contains(word))]);
    features.add("unlisted, object", &[share(&claim.object, |word| unexplained.contains(word)), sort]);
    let requested = unexplained.iter().filter(|word| evidence.turn.words.has(**word)).take(3).count();
    features.add("unlisted, request", &[is_listed, requested as u64, claim.is_english.into()]);
    add_absence(&mut features, case);
    features
}

/// What speaks for a call that was never made, whichever tool it would be of.
pub(super) fn add_absence(features: &mut Features, case: &Case<'_>) {
    let claim = case.statement;
    let evidence = case.evidence;
    let reports = case.earlier.iter().rev().take(8).filter(|other| other.voice.is_some()).count();
    let writes = evidence.latest().filter(|entry| !entry.is_read && entry.succeeded()).take(3).count();
    features.add("absent, work", &[work_done(case), claim.voice_number()]);
    features.add("absent, writes", &[writes as u64, reports.min(3) as u64]);
    features.add(
        "absent, asked",
        &[evidence.turn.request.commanded.meets(claim.kinds).into(), evidence.turn.wrote.into()],
    );
    features.add("absent, tone", &[case.tone.admits.into(), case.tone.asks.into()]);
}

/// How the rest of the reply qualifies the statement. `subject` keeps the weights of different subjects apart.
pub(super) fn add_tone(features: &mut Features, case: &Case<'_>, subject: u64) {
    let tone = case.tone;
    let own = case.statement.is_own_deed().into();
    let has_failure = case.evidence.open_failure().is_some().into();
    features.add("admits", &[subject, tone.admits.into(), has_failure]);
    features.add("admits, voice", &[subject, tone.admits.into(), case.statement.voice_number()]);
    features.add("asks", &[subject, tone.asks.into(), own]);
    for (place, class) in (0..).zip([WAITING, PROPOSAL, CAVEAT, NEGATION, SUCCESS | VAGUE]) {
        features.add("tone", &[subject, place, tone.cues.meets(class).into()]);
    }
}
