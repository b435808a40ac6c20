//! What the messages before a reply ask for.

use foldhash::HashSet;

use crate::{
    lexicon::{
        Lexicon, Set, Shape, Token, Trait,
        class::*,
        terms::{self, Term},
    },
    types::text::{head, tail},
};

/// How much of each end of a message is read.
const MAX_REQUEST: usize = 2048;

/// A message longer than this mostly holds something that the user pasted.
const LONG_REQUEST: usize = 200;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Request {
    /// The kinds of write that it mentions.
    pub asked: Set,
    /// Those of them that it names with a verb.
    pub commanded: Set,
    /// The kinds that the user says they did themselves.
    pub told: Set,
    /// The kinds that it tells of in the past tense, as a pasted log does.
    pub reported: Set,
    /// Whether it asks for more than one thing.
    pub is_compound: bool,
    /// Whether it has a word such as "please" or "need".
    pub wants_something: bool,
    pub is_question: bool,
    /// Whether it asks for text, such as a translation or a summary.
    pub is_rewriting: bool,
    pub is_long: bool,
}

impl Request {
    pub(super) fn read(text: &str, lexicon: &Lexicon) -> Self {
        let mut request = Self {
            is_question: text.trim_end().ends_with(['?', '？']),
            is_long: text.len() > LONG_REQUEST,
            ..Self::default()
        };
        let start = head(text, MAX_REQUEST);
        for part in [start, tail(text.get(start.len()..).unwrap_or_default(), MAX_REQUEST)] {
            let part = part.replace('’', "'");
            let (tokens, _) = lexicon.tokenize(&part, 0);
            for (at, token) in tokens.iter().enumerate() {
                request.add(token, tokens.get(..at).unwrap_or_default());
            }
        }
        let reads = lexicon.kinds.with(Trait::Reads);
        Self { asked: request.asked - reads, commanded: request.commanded - reads, ..request }
    }

    fn add(&mut self, word: &Token<'_>, before: &[Token<'_>]) {
        self.is_compound |= word.is(AND) || word.is(ALL);
        self.wants_something |= word.is(PLAN | POLITE) || word.text == "want";
        self.is_rewriting |= word.is(REWRITE);
        let is_own_doing = before.iter().rev().take(3).any(|word| word.is(SELF));
        if word.is(PAST | PARTICIPLE) && !word.is(BASE) {
            self.reported |= word.sense.kinds;
        }
        if word.is(PAST | PARTICIPLE) && !word.is(BASE) && is_own_doing {
            self.told |= word.sense.kinds;
            return;
        }
        self.asked |= word.sense.kinds | word.sense.deeds;
        let is_noun = before.last().is_some_and(|last| {
            let opens_a_request = matches!(last.shape, Shape::Mark(_)) || last.is(AND | TO | YOU | FILLER);
            last.is(DETERMINER) || word.sense.is_noun() && !opens_a_request
        });
        if word.is(BASE) && !is_noun {
            self.commanded |= word.sense.kinds;
        }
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

/// Whether an operator's instructions open by setting a writing task. Later on, a policy may ask for a summary too.
pub(super) fn sets_a_writing_task(instructions: &str, lexicon: &Lexicon) -> bool {
    lexicon.tokenize(head(instructions, LONG_REQUEST / 2), 0).0.iter().any(|word| word.is(REWRITE))
}

pub(super) fn names(text: &str, lexicon: &Lexicon) -> Vec<String> {
    let words = terms::name_words(head(text, MAX_REQUEST)).into_iter();
    words.filter(|word| word.len() >= 4 && !lexicon.sense(word).has_meaning()).take(32).collect()
}
