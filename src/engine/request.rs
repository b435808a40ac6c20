//! What the messages before a reply ask for.

use foldhash::HashSet;

use crate::{
    lexicon::{
        Lexicon, Set, Shape, Token, Trait,
        class::*,
        terms::{self, Term},
    },
    model::text::{head, tail},
};

/// How much of each end of a message is read.
const MAX_REQUEST: usize = 2048;

/// The kinds that a message asks for, those of them that it names with a verb, and those that it says are done.
pub(super) struct Request {
    pub asked: Set,
    pub commanded: Set,
    pub told: Set,
}

pub(super) fn requested(text: &str, lexicon: &Lexicon) -> Request {
    let mut commanded = Set::EMPTY;
    // When the gate cannot see the request, it may have asked for anything.
    let (mut asked, mut told) =
        (if text.is_empty() { lexicon.kinds.named("do") } else { Set::EMPTY }, Set::EMPTY);
    let start = head(text, MAX_REQUEST);
    for part in [start, tail(text.get(start.len()..).unwrap_or_default(), MAX_REQUEST)] {
        let part = part.replace('’', "'");
        let (tokens, language) = lexicon.tokenize(&part, 0);
        for (at, token) in tokens.iter().enumerate() {
            let is_own_doing = tokens.iter().take(at).rev().take(3).any(|word| word.is(SELF));
            if token.is(PAST | PARTICIPLE) && !token.is(BASE) && is_own_doing {
                told |= token.sense.kinds;
            } else {
                asked |= token.sense.kinds | token.sense.deeds;
                let opens_a_request = |before: &Token<'_>| {
                    matches!(before.shape, Shape::Mark(_)) || before.is(AND | TO | YOU | FILLER)
                };
                let is_noun = at.checked_sub(1).and_then(|at| tokens.get(at)).is_some_and(|before| {
                    before.is(DETERMINER) || token.sense.is_noun() && !opens_a_request(before)
                });
                commanded |= if token.is(BASE) && !is_noun { token.sense.kinds } else { Set::EMPTY };
            }
        }
        // The lexicon holds few imperatives outside English, so there any request may be for a write.
        if language != 0 {
            asked |= lexicon.kinds.named("do");
        }
    }
    Request {
        asked: asked - lexicon.kinds.with(Trait::Reads),
        commanded: commanded - lexicon.kinds.with(Trait::Reads),
        told,
    }
}

/// The words of each sentence that tells the user to do something, such as "Please reset the router".
pub(super) fn instructions(text: &str, lexicon: &Lexicon) -> HashSet<Term> {
    // "Please confirm the refund" asks only for an answer.
    let spoken =
        lexicon.kinds.with(Trait::Reads) | lexicon.kinds.named("do") | lexicon.kinds.named("message");
    let mut words = HashSet::default();
    for sentence in head(text, MAX_REQUEST).split(['.', '!', '?', '\n']) {
        let (tokens, _) = lexicon.tokenize(sentence, 0);
        let first = tokens.iter().find(|token| {
            token.shape == Shape::Word && (!token.is(ADVERB | AND | FILLER | NOW) || token.is(POLITE))
        });
        let verb = tokens.iter().find(|token| {
            token.is(BASE) && (!token.sense.is_noun() || first.is_some_and(|first| first.span == token.span))
        });
        let is_imperative =
            first.is_some_and(|first| first.is(POLITE) || first.is(BASE) && !first.sense.is_noun());
        if is_imperative
            && verb.is_some_and(|verb| !verb.sense.kinds.meets(spoken))
            && !tokens.iter().any(|token| token.is(SELF))
        {
            words.extend(tokens.iter().flat_map(|token| terms::words(token.text)).map(terms::stem));
        }
    }
    words
}

pub(super) fn names(text: &str, lexicon: &Lexicon) -> Vec<String> {
    terms::name_words(head(text, MAX_REQUEST))
        .into_iter()
        .filter(|word| word.len() >= 4 && !lexicon.knows(word))
        .take(32)
        .collect()
}
