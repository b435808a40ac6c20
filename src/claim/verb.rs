//! Finds the verbs of a sentence that stand in one of its language's frames.

use std::ops::Range;

use super::{
    clause::{Clause, cues},
    object::Object,
};
use crate::lexicon::{Frame, Kinds, Language, Set, Shape, Side, Token, Trait, Voice, class::*, terms};

#[derive(Clone, Copy, Debug)]
pub(super) struct Verb {
    /// Its place among the sentence's tokens.
    pub at: usize,
    pub voice: Voice,
    pub object: Side,
}

/// The verbs of each clause. Where words are spaced, clauses are cut so that each has one that matters.
pub(super) fn find(tokens: &[Token<'_>], clauses: &[Clause], language: &Language) -> Vec<Vec<Verb>> {
    // The voice that "and ..." continues.
    let mut running = None;
    let mut found = Vec::with_capacity(clauses.len());
    for clause in clauses {
        let mut verbs: Vec<Verb> = Vec::new();
        for at in clause.words.clone() {
            let Some(verb) = fit(tokens, clause, at, language, running) else { continue };
            let reports_a_check =
                verb.voice == Voice::Check && verbs.iter().all(|own| own.voice != Voice::Check);
            if verbs.is_empty() || !language.spaced || reports_a_check {
                verbs.push(verb);
            }
        }
        let own = cues(tokens.get(clause.words.clone()).unwrap_or_default());
        if own.meets(NEGATION | CONDITION) {
            running = None;
        } else if let Some(last) = verbs.last() {
            running = Some(last.voice);
        } else if own.meets(FINITE | SELF) {
            running = None;
        }
        found.push(verbs);
    }
    take_voice_from_next(&mut found);
    found
}

/// A leading verb is a deed if the verb after it is one.
fn take_voice_from_next(clauses: &mut [Vec<Verb>]) {
    let mut next = None;
    for verbs in clauses.iter_mut().rev() {
        for verb in verbs.iter_mut().rev() {
            if verb.voice == Voice::Leading && next == Some(Voice::Actor) {
                verb.voice = Voice::Actor;
            }
            next = Some(verb.voice);
        }
        verbs.retain(|verb| verb.voice != Voice::Leading);
    }
}

/// The first frame that fits around the token at `at`.
fn fit(
    tokens: &[Token<'_>],
    clause: &Clause,
    at: usize,
    language: &Language,
    running: Option<Voice>,
) -> Option<Verb> {
    let token = tokens.get(at)?;
    if !token.is(language.frame_verbs) {
        return None;
    }
    let words = phrase_around(tokens, &clause.words, at)?;
    let phrase = tokens.get(words.clone())?;
    let place = at - words.start;
    let voice_in = |frame: &Frame| {
        // In "Tests: passing", the subject is the label.
        let covered = match frame.fit(phrase, place) {
            None if frame.voice == Voice::Check && clause.labelled => {
                frame.fit(tokens.get(..words.end)?, at)?
            }
            covered => covered?,
        };
        let is_relative = phrase.iter().take(covered.start).next_back().is_some_and(|word| word.is(RELATIVE));
        let has_other_verb = || {
            cues(phrase.get(..place).unwrap_or_default()).meets(FINITE | SELF)
                || phrase
                    .iter()
                    .skip(place)
                    .take_while(|word| !word.is(RELATIVE | CONDITION | AND))
                    .any(|word| word.is(FINITE))
        };
        match frame.voice {
            Voice::Continued => {
                running.filter(|voice| !matches!(voice, Voice::Promise | Voice::Denial | Voice::Check))
            }
            // Where verbs have no tense, only a time makes a promise.
            Voice::Promise
                if !language.spaced && (!cues(tokens).meets(TIMED) || cues(phrase).meets(ALREADY)) =>
            {
                None
            }
            Voice::Terse | Voice::Headline if has_other_verb() || token.is(BASE) && place == 0 => None,
            Voice::Outcome | Voice::Past | Voice::State if is_relative => None,
            voice => Some(voice),
        }
    };
    let mut frames = language.frames.iter().filter(|frame| token.is(frame.verb));
    frames.find_map(|frame| Some(Verb { at, voice: voice_in(frame)?, object: frame.object }))
}

/// The clause without the emoji and brackets at its edges, and without any aside after the verb.
fn phrase_around(tokens: &[Token<'_>], clause: &Range<usize>, verb: usize) -> Option<Range<usize>> {
    let is_word = |at: &usize| tokens.get(*at).is_some_and(|token| !matches!(token.shape, Shape::Mark(_)));
    let start = (clause.start..=verb).find(is_word)?;
    let aside = (verb..clause.end).find(|at| tokens.get(*at).is_some_and(|token| token.is_mark("(,")));
    let last = (verb..aside.unwrap_or(clause.end)).rfind(is_word)?;
    Some(start..last + 1)
}

/// What a verb means, given the words around it: "processed your refund" is a refund.
pub(super) fn meaning(
    verb: &Token<'_>,
    voice: Option<Voice>,
    object: &Object,
    words: &[Token<'_>],
    has_money: bool,
    kinds: &Kinds,
) -> Set {
    let checks = kinds.with(Trait::Verifies);
    let reads = kinds.with(Trait::Reads);
    if voice == Some(Voice::Check) {
        let named = words.iter().map(|word| word.sense.deeds & checks).find(|named| !named.is_empty());
        // "The checks pass" may be about any of them.
        let is_general = words.iter().any(|word| word.stem() == terms::stem("check"));
        return named.unwrap_or(if is_general { checks } else { kinds.named("test") });
    }
    let nearby: Set = words.iter().map(|word| word.sense.things).collect();
    let around = if has_money { kinds.thing("money") } else { object.things.or(nearby) };
    let own = kinds.narrow(kinds.narrow(verb.sense.kinds, around), nearby);
    let is_active = matches!(voice, Some(Voice::Actor | Voice::Terse));
    if own == reads || own.meets(reads) && is_active && object.deeds.is_empty() {
        return reads;
    }
    let own = own - reads;
    // Adding a test is an edit, and running one is a test run.
    let deeds = if own.meets(kinds.named("run")) {
        object.deeds
    } else if own.meets(kinds.named("do")) {
        object.deeds - checks
    } else {
        object.deeds - checks - kinds.with(Trait::Performed)
    };
    if !own.meets(kinds.with(Trait::Light)) {
        own
    } else if !deeds.is_empty() {
        deeds | (own - kinds.with(Trait::Broad))
    } else if has_money && own == kinds.named("send") {
        own | kinds.with(Trait::PaysOut)
    } else {
        own
    }
}
