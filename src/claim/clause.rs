//! Cuts a sentence into clauses, so that a negation or a condition reaches only its own.

use std::ops::Range;

use crate::lexicon::{Set, Token, class::*};

const HARD_MARKS: &str = ";:—|，→";

#[derive(Clone, Debug)]
pub(super) struct Clause {
    pub words: Range<usize>,
    /// Whether a colon, dash or table bar comes just before it, so that the clause before may be its label.
    pub labelled: bool,
}

fn is_verb(token: &Token<'_>) -> bool {
    token.is(FINITE | SELF) || token.is(PAST | PARTICIPLE) && !token.sense.kinds.is_empty()
}

/// A word that only its ending marks as a verb is one if an object follows: "and dimmed the lights".
fn is_unlisted_verb(tokens: &[Token<'_>], at: usize) -> bool {
    matches!(tokens.get(at..), Some([verb, next, ..]) if verb.is(PAST) && next.is(DETERMINER | PRONOUN | YOU | VALUE))
}

fn is_soft(token: &Token<'_>) -> bool {
    token.is_mark(",、(") || token.is(AND)
}

pub(super) fn split(tokens: &[Token<'_>]) -> Vec<Clause> {
    let mut clauses = Vec::new();
    let mut current = Clause { words: 0..0, labelled: false };
    let mut has_verb = false;
    // The commas and "and"s since the last verb: the next verb's clause starts at one of them.
    let mut soft: Vec<usize> = Vec::new();
    let mut close = |current: &mut Clause, end: usize, next: usize, labelled: bool| {
        if end > current.words.start {
            clauses.push(Clause { words: current.words.start..end, labelled: current.labelled });
        }
        *current = Clause { words: next..next, labelled };
    };
    for (at, token) in tokens.iter().enumerate() {
        let is_dash =
            token.is_mark("-") && tokens.get(at + 1).is_some_and(|next| next.span.start > token.span.end);
        let opens_with_self = token.is_mark(",") && tokens.get(at + 1).is_some_and(|next| next.is(SELF));
        let ends_opener = token.is_mark(",、")
            && at - current.words.start <= 2
            && !has_verb
            && is_opener(tokens, current.words.start..at);
        if token.is_mark(HARD_MARKS) || is_dash || token.is(BREAK) || opens_with_self || ends_opener {
            close(&mut current, at, at + 1, token.is_mark(":|—") || is_dash);
            (has_verb, soft) = (false, Vec::new());
        } else if token.is_mark(")") {
            // An aside that had no verb starts no clause.
            let opened =
                soft.iter().rposition(|open| tokens.get(*open).is_some_and(|open| open.is_mark("(")));
            soft.truncate(opened.unwrap_or(soft.len()));
        } else if is_soft(token) {
            soft.push(at);
        } else if is_verb(token) || is_unlisted_verb(tokens, at) || token.is(NEGATION | CONDITION) {
            let starts_clause = token.is(FINITE | SELF | NEGATION | CONDITION)
                || follows_boundary(tokens, &soft, at)
                || is_headline(tokens, at);
            if has_verb
                && starts_clause
                && let Some(cut) = boundary(tokens, &soft, at)
            {
                let keeps_word = tokens.get(cut).is_some_and(|token| token.is(AND));
                close(&mut current, cut, if keeps_word { cut } else { cut + 1 }, false);
            }
            if starts_clause || !has_verb {
                soft.clear();
            }
            has_verb = true;
        }
    }
    close(&mut current, tokens.len(), 0, false);
    clauses
}

/// "Yes", "Great news" or "No", as opposed to the first item of a list of subjects.
fn is_opener(tokens: &[Token<'_>], words: Range<usize>) -> bool {
    tokens.get(words).unwrap_or_default().iter().all(|token| !token.is(VALUE) && !token.sense.is_noun())
}

fn follows_boundary(tokens: &[Token<'_>], soft: &[usize], verb: usize) -> bool {
    let between = soft.last().and_then(|last| tokens.get(last + 1..verb));
    between.is_some_and(|words| words.iter().all(|word| word.is(ADVERB)))
}

/// A participle that ends its phrase, as in "..., invite sent".
fn is_headline(tokens: &[Token<'_>], verb: usize) -> bool {
    tokens.get(verb + 1).is_none_or(|next| next.is_mark(".,!") || next.is(PREPOSITION | SUCCESS))
}

/// The likeliest start of the clause whose verb is at `verb`.
fn boundary(tokens: &[Token<'_>], soft: &[usize], verb: usize) -> Option<usize> {
    let is_comma = |at: usize| tokens.get(at).is_some_and(|token| token.is_mark(",、"));
    let last = soft.last().copied();
    if follows_boundary(tokens, soft, verb) {
        return last;
    }
    let comma_and = soft.iter().rev().find(|at| !is_comma(**at) && at.checked_sub(1).is_some_and(is_comma));
    comma_and.copied().or(last)
}

/// The classes of all of `words`.
pub(super) fn cues(words: &[Token<'_>]) -> Set {
    words.iter().map(|word| word.classes).collect()
}
