//! Finds what a verb acts on.

use std::ops::Range;

use crate::lexicon::{
    Set, Shape, Side, Token,
    class::*,
    terms::{self, Term},
};

/// The most words of one clause that are compared with a call.
const MAX_TOPIC: usize = 32;

#[derive(Debug, Default)]
pub(super) struct Object {
    pub words: Range<usize>,
    /// What its main noun is.
    pub things: Set,
    /// The action that its main noun names, as in "your refund".
    pub deeds: Set,
}

pub(super) fn is_content(token: &Token<'_>) -> bool {
    let grammar = SELF
        | YOURS
        | FINITE
        | AND
        | PREPOSITION
        | FILLER
        | ADVERB
        | SUCCESS
        | ALL
        | NEGATION
        | RELATIVE
        | PRONOUN;
    // A lone character that the dictionary lacks is a fragment of a word, not a word.
    token.shape == Shape::Word
        && !token.is(grammar)
        && (token.text.chars().nth(1).is_some() || token.sense.is_noun())
}

/// The stems of the words in `tokens` that carry meaning, quoted ones included.
pub(super) fn stems<'a>(tokens: impl IntoIterator<Item = &'a Token<'a>>) -> Vec<Term> {
    let mut stems = Vec::with_capacity(MAX_TOPIC / 2);
    for token in tokens.into_iter().filter(|token| is_telling(token)) {
        stems.extend(stems_of(token));
    }
    stems.truncate(MAX_TOPIC);
    stems
}

/// The noun phrase on `side` of the verb at `verb`, or failing that on its other side.
pub(super) fn find(
    tokens: &[Token<'_>],
    clause: &Range<usize>,
    verb: usize,
    side: Side,
    head_first: bool,
) -> Object {
    let before = clause.start..verb;
    let after = verb + 1..clause.end;
    let (first, second) = if side == Side::Before { (before, after) } else { (after, before) };
    let near = phrase(tokens, first, head_first);
    let beyond = tokens
        .get(second.clone())
        .unwrap_or_default()
        .iter()
        .find(|word| !matches!(word.shape, Shape::Mark(_)));
    if side == Side::Before && beyond.is_some_and(|word| word.is(PREPOSITION)) {
        return near;
    }
    let is_bare = tokens
        .get(near.words.clone())
        .unwrap_or_default()
        .iter()
        .all(|word| !is_content(word) && !word.is(VALUE | PRONOUN));
    if is_bare {
        Some(phrase(tokens, second, head_first))
            .filter(|far| !(far.things | far.deeds).is_empty())
            .unwrap_or(near)
    } else {
        near
    }
}

/// The first noun phrase in `tokens[words]`: it ends at a preposition once it has a noun.
pub(super) fn phrase(tokens: &[Token<'_>], words: Range<usize>, head_first: bool) -> Object {
    let region = tokens.get(words.clone()).unwrap_or_default();
    let start =
        region.iter().position(|word| is_content(word) || word.is(VALUE | PRONOUN)).unwrap_or(region.len());
    let rest = region.get(start..).unwrap_or_default();
    let mut length = rest
        .iter()
        .position(|word| word.is(PREPOSITION | RELATIVE | FINITE) || word.is_mark("("))
        .unwrap_or(rest.len());
    // In "$50 to your card" and "a request for a refund", what matters comes after the preposition.
    if rest.iter().take(length).all(|word| word.is(TRANSPARENT | ALL) || !is_content(word))
        && rest.iter().take(length).any(|word| word.is(TRANSPARENT))
    {
        length += rest
            .iter()
            .skip(length + 1)
            .position(|word| word.is(PREPOSITION | FINITE))
            .map_or(rest.len() - length, |more| more + 1);
    }
    let mut nouns = rest.iter().take(length).filter(|word| word.sense.is_noun() && !word.is(TRANSPARENT));
    let head = if head_first {
        nouns.next()
    } else {
        last_of_first_conjunct(rest.get(..length).unwrap_or_default())
    };
    // In "added you to the list", the list is only where.
    let is_the_user = matches!(region, [you, preposition, ..] if you.is(YOU) && preposition.is(PREPOSITION));
    let head = if is_the_user { None } else { head };
    let words = words.start + start..words.start + start + length;
    head.map_or(Object { words: words.clone(), ..Object::default() }, |head| Object {
        words,
        things: head.sense.things,
        deeds: head.sense.deeds,
    })
}

fn last_of_first_conjunct<'a>(phrase: &'a [Token<'a>]) -> Option<&'a Token<'a>> {
    let conjuncts = phrase.split(|word| word.is(AND) || word.is_mark(","));
    conjuncts
        .into_iter()
        .find_map(|words| words.iter().rfind(|word| word.sense.is_noun() && !word.is(TRANSPARENT)))
}

fn is_telling(token: &Token<'_>) -> bool {
    token.is(VALUE) || is_content(token) && !token.is(TRANSPARENT)
}

/// The stems of a token's words. A value's shortest words are left out.
pub(super) fn stems_of<'a>(token: &Token<'a>) -> impl Iterator<Item = Term> + use<'a> {
    let is_value = token.is(VALUE);
    terms::words(token.text).filter(move |word| word.len() > 2 || !is_value).map(terms::stem)
}
