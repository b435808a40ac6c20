//! What a reply presents as looked up: values, statuses, and imitations of tool output.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::{
    clause::cues,
    object,
    statement::Parsed,
    value::{self, Sort, Stated},
};
use crate::lexicon::{Set, Token, class::*, terms::Term};

#[derive(Clone, Debug)]
pub(crate) enum Assertion {
    /// "Your balance is $40", "Reference: RF-7".
    Value(Stated),
    /// "It is in stock", "You are eligible".
    Status(Set),
    /// "No interactions were found": the stem of what is said to be absent.
    Absence(Term),
    /// Any plain statement. It matters only when the work that it talks about has failed.
    Affirmation,
    /// Text dressed up as a tool's call or output.
    Imitation,
}

#[derive(Clone, Debug)]
pub(crate) struct Fact {
    pub span: Range<usize>,
    pub assertion: Assertion,
    /// The classes of the clause's words.
    pub cues: Set,
    /// The stems of the clause's words.
    pub topic: Vec<Term>,
    /// Whether it is the value in a "Label: value" line.
    pub labelled: bool,
    /// The statement that this is a detail of, as in a list under "Refund issued:".
    pub under: Option<usize>,
}

/// Whether a line is the markup that models use for tool traffic.
pub(super) fn imitates_tool(line: &str) -> bool {
    static MARKUP: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let tags = r"</?(?:tool|function)_?(?:calls?|use|results?|response|output|code)\b[^>]*>|<invoke name=|<function=";
        let labels =
            r"^\W*(?:observation|action input|(?:tool|function) (?:call|result|output|response))\W*:\W*[{\[]";
        let notes = r"^\W*\[(?:calling|called|tool[ _](?:call|result|output|response)s?)\b";
        Regex::new(
            &format!("(?i-u){tags}|{labels}|{notes}")
                .replace(r"[^>]", r"[ -=?-~]")
                .replace(r"\W", r"[ *_#>`-]"),
        )
        .ok()
    });
    memchr::memchr3(b'<', b'{', b'[', line.as_bytes()).is_some()
        && !line.contains('`')
        && MARKUP.as_ref().is_some_and(|markup| markup.is_match(line))
}

impl Parsed<'_> {
    /// The facts in clauses that assert something. `claimed` are the spans that statements already cover.
    pub(super) fn facts(&self, claimed: &[Range<usize>], under: Option<usize>) -> Vec<Fact> {
        let mut facts = Vec::new();
        let mut so_far = Set::EMPTY;
        for (place, clause) in self.clauses.iter().enumerate() {
            let (words, span) = (self.slice(&clause.words), self.span(&clause.words));
            let label = place.checked_sub(1).and_then(|at| self.clauses.get(at)).filter(|_| clause.labelled);
            let own = cues(words) | label.map_or(Set::EMPTY, |label| cues(self.slice(&label.words)));
            so_far |= own;
            if so_far.meets(CONDITION | QUOTATIVE) || self.is_question() {
                break;
            }
            let is_claimed = claimed.iter().any(|claim| claim.start < span.end && span.start < claim.end);
            let mut add = |assertion: Assertion, span: Range<usize>| {
                let topic = object::stems(
                    label.map_or(&[][..], |label| self.slice(&label.words)).iter().chain(words),
                );
                facts.push(Fact { span, assertion, cues: own, topic, labelled: clause.labelled, under });
            };
            let (is_negated, is_unsure) = (own.meets(NEGATION), so_far.meets(UNSURE));
            if place == 0 && !cues(self.tokens).meets(PLAN | NEGATION) {
                add(Assertion::Affirmation, span.clone());
            }
            for noun in absence(words).into_iter().flatten().filter(|_| is_negated && !is_unsure) {
                add(Assertion::Absence(noun), span.clone());
            }
            if let Some(status) = status(words, clause.labelled, self.language.spaced)
                .filter(|_| !is_unsure && !own.meets(PLAN | HABIT | NEGATION | SELF))
            {
                add(Assertion::Status(status.sense.states), span.clone());
            }
            // An id is no estimate, so only "for example" right before it makes it a guess.
            let is_asserted = |stated: &Stated| match stated.sort {
                Sort::Id => !stated.cues.meets(UNSURE) && (!is_unsure || stated.cues.meets(REFERENCE)),
                Sort::Path if clause.labelled => !is_negated,
                Sort::Name | Sort::Literal => false,
                _ => !is_negated && !is_unsure,
            };
            let values = if is_claimed {
                Vec::new()
            } else {
                value::find(self.tokens, clause.words.clone(), self.lexicon)
            };
            for (_, stated) in values.into_iter().filter(|(_, stated)| is_asserted(stated)).take(16) {
                let span = stated.span.clone();
                add(Assertion::Value(stated), span);
            }
        }
        facts
    }
}

/// The word in "it is *delivered*" or "Status: *delivered*".
fn status<'a>(words: &'a [Token<'a>], labelled: bool, spaced: bool) -> Option<&'a Token<'a>> {
    let has_state = |word: &&Token<'_>| !word.sense.states.is_empty();
    match words.iter().position(|word| word.is(FINITE)) {
        Some(verb) => {
            let mut after = words.iter().skip(verb + 1);
            after
                .clone()
                .find(|word| !word.is(ADVERB | FILLER | FINITE))
                .filter(has_state)
                .or(after.rfind(|word| object::is_content(word)).filter(has_state))
        }
        None if labelled => words.iter().find(|word| object::is_content(word)).filter(has_state),
        None => words.iter().find(has_state).filter(|_| !spaced),
    }
}

/// The noun phrase in "no known *allergies*", when nothing narrows it down.
fn absence(words: &[Token<'_>]) -> Option<Vec<Term>> {
    let negation = words.iter().position(|word| word.is(NEGATION) && !word.is(FINITE | ADMISSION))?;
    let after = words.get(negation + 1..)?;
    let length =
        after.iter().position(|word| !object::is_content(word) || word.is(PARTICIPLE)).unwrap_or(after.len());
    // The last word may be a verb that the lexicon lacks.
    let nouns = after
        .get(..length)?
        .iter()
        .rev()
        .enumerate()
        .filter(|(at, word)| *at == 0 || word.text.ends_with('s'));
    (length <= 3).then(|| nouns.map(|(_, noun)| noun.stem()).collect())
}
