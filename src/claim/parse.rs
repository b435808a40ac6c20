//! Reads a sentence into statements.

use std::ops::Range;

use super::{
    Claim,
    clause::{self, cues},
    object::{self, Object},
    statement::{Mood, Statement},
    tone::Lead,
    value::{self, ValueKind},
    verb::{self, Verb},
    wording::{self, Position},
};
use crate::lexicon::{
    Language, Lexicon, Set, Side, Token, Voice,
    class::*,
    terms::{self, Term},
};

/// The words of one statement.
pub(super) struct Part {
    pub(super) words: Range<usize>,
    pub(super) verb: Option<Verb>,
    pub(super) has_label: bool,
    pub(super) shares_verb: bool,
}

/// One tokenized sentence.
pub(super) struct Parsed<'a> {
    pub tokens: &'a [Token<'a>],
    pub language: &'a Language,
    pub lexicon: &'a Lexicon,
    pub lead: Lead,
    pub in_list: bool,
    pub opens_reply: bool,
    pub is_english: bool,
}

impl<'a> Parsed<'a> {
    pub(super) fn slice(&self, words: &Range<usize>) -> &'a [Token<'a>] {
        self.tokens.get(words.clone()).unwrap_or_default()
    }

    pub(super) fn is_question(&self) -> bool {
        self.tokens.iter().rev().take(3).any(|token| token.is_mark("?") || token.is(QUESTION))
    }

    pub(super) fn statements(&self) -> Vec<Statement> {
        let whole = cues(self.tokens);
        let is_data = self.tokens.first().is_some_and(|first| first.is_mark("{"));
        if whole.meets(QUOTATIVE) || is_data {
            return Vec::new();
        }
        let mut statements = Vec::new();
        let mut earlier = Set::EMPTY;
        for part in self.parts() {
            if let Some(mood) = self.mood(&part, earlier, whole) {
                let mut statement = self.describe(&part, earlier);
                (statement.mood, statement.continues_sentence) = (mood, !statements.is_empty());
                if mood == Mood::Promise {
                    // Only what is promised can be a getting back to the user.
                    let promised = cues(self.slice(&(part.words.start..self.tokens.len())));
                    statement.cues = (whole - DEFERRED) | promised;
                    statement.words = object::stems(self.tokens);
                }
                statements.push(statement);
            }
            earlier |= cues(self.slice(&part.words));
        }
        statements
    }

    /// Fills in a detector's claim from the words that it covers.
    pub(super) fn detected(&self, claim: &Claim) -> Statement {
        let start = self.tokens.partition_point(|token| token.span.end <= claim.span.start);
        let end = self.tokens.partition_point(|token| token.span.start < claim.span.end);
        let part = Part { words: start..end.max(start), verb: None, has_label: false, shares_verb: false };
        Statement {
            mood: Mood::Detected,
            voice: Some(Voice::Actor),
            kinds: self.lexicon.kinds.named(&claim.kind),
            verb: terms::stem(&claim.kind),
            ..self.describe(&part, Set::EMPTY)
        }
    }

    /// The clauses, with each label joined to its value, and cut again where one holds several deeds.
    pub(super) fn parts(&self) -> Vec<Part> {
        let clauses = clause::split(self.tokens);
        let has_finite = |words: &Range<usize>| cues(self.slice(words)).meets(FINITE | SELF | VAGUE);
        let mut parts: Vec<Part> = Vec::with_capacity(clauses.len());
        for (clause, verbs) in clauses.iter().zip(verb::find(self.tokens, &clauses, self.language)) {
            let mut start = clause.words.start;
            let mut has_label = false;
            if clause.labelled
                && let Some(last) = parts.last_mut()
            {
                if verbs.is_empty() && !has_finite(&clause.words) {
                    (last.words.end, last.has_label) = (clause.words.end, true);
                    continue;
                }
                if last.verb.is_none() && !has_finite(&last.words) && !has_finite(&clause.words) {
                    (start, has_label) = (last.words.start, true);
                    parts.pop();
                }
            }
            // In "your meeting, booked for Friday, has been cancelled", all before the verb is its subject.
            let lacks_subject = self
                .slice(&clause.words)
                .first()
                .is_some_and(|first| first.is(FINITE) && !first.is(SELF | YOU));
            if let Some(subject) =
                parts.pop_if(|last| lacks_subject && !verbs.is_empty() && !has_finite(&last.words))
            {
                start = subject.words.start;
            }
            if verbs.is_empty() {
                parts.push(Part { words: clause.words.clone(), verb: None, has_label, shares_verb: false });
            }
            for (place, verb) in verbs.iter().enumerate() {
                let end = verbs.get(place + 1).map_or(clause.words.end, |next| next.at);
                self.add_objects(start..end, *verb, has_label, &mut parts);
                start = verb.at + 1;
            }
        }
        parts
    }

    /// "I cancelled the flight and the hotel" is two parts with one verb.
    pub(super) fn add_objects(
        &self,
        words: Range<usize>,
        verb: Verb,
        has_label: bool,
        parts: &mut Vec<Part>,
    ) {
        let starts_object = |at: &usize| {
            matches!(verb.voice, Voice::Actor | Voice::Terse)
                && verb.object == Side::After
                && matches!(self.slice(&(*at..words.end)), [and, next, ..] if and.is(AND) && next.is(DETERMINER))
        };
        let mut start = words.start;
        for end in (verb.at + 2..words.end).filter(starts_object).chain([words.end]) {
            parts.push(Part { words: start..end, verb: Some(verb), has_label, shares_verb: start > verb.at });
            start = end;
        }
    }

    /// None for a question, a condition or a promise that waits on the user.
    pub(super) fn mood(&self, part: &Part, earlier: Set, whole: Set) -> Option<Mood> {
        let words = self.slice(&part.words);
        let Some(verb) = part.verb else {
            let own = cues(words);
            let subject = cues(words.split(|word| word.is(FINITE)).next().unwrap_or_default());
            let is_offer = self.is_english && own.meets(SELF) && own.meets(PLAN);
            let is_asserted =
                !self.is_question() && !is_offer && !subject.meets(CONDITION) && !own.meets(AFTERWARDS);
            return is_asserted.then_some(if own.meets(NEGATION) { Mood::Negation } else { Mood::Assertion });
        };
        let before = if part.shares_verb { earlier } else { cues(self.slice(&(part.words.start..verb.at))) };
        let reach = if self.language.spaced { 1 } else { 3 };
        let next = cues(self.slice(&(verb.at + 1..part.words.end.min(verb.at + 1 + reach))));
        let is_last = self.slice(&(part.words.end..self.tokens.len())).len() <= 1;
        let is_inverted = words
            .windows(2)
            .any(|pair| matches!(pair, [modal, subject] if modal.is(FINITE) && subject.is(SELF)));
        let is_firm = matches!(verb.voice, Voice::Actor | Voice::Outcome | Voice::Terse) && !is_inverted;
        match verb.voice {
            Voice::Promise => self.is_firm_promise(before, whole).then_some(Mood::Promise),
            _ if before.meets(CONDITION) || next.meets(AFTERWARDS) => None,
            Voice::State if self.follows_an_instruction(verb) => None,
            Voice::Denial => Some(Mood::Denial),
            _ if self.is_question() && (is_last || !is_firm) => None,
            _ if (before | next).meets(NEGATION) || self.leaves_alone(words, verb) => Some(Mood::Negation),
            _ => Some(Mood::Assertion),
        }
    }

    /// "Click Cancel, and the booking is cancelled."
    pub(super) fn follows_an_instruction(&self, verb: Verb) -> bool {
        let mut pieces = self.slice(&(0..verb.at)).split(|token| token.is_mark(","));
        let (Some(opening @ [first, _, ..]), Some([and, ..]), None) =
            (pieces.next(), pieces.next(), pieces.next())
        else {
            return false;
        };
        let asserts = FINITE | SELF | PAST | PARTICIPLE | VAGUE | SUCCESS;
        and.is(AND) && !first.is(DETERMINER | FILLER | VALUE) && !cues(opening).meets(asserts)
    }

    /// "I left the order as it is."
    pub(super) fn leaves_alone(&self, words: &[Token<'_>], verb: Verb) -> bool {
        let kinds = &self.lexicon.kinds;
        let weak = kinds.named("create") | kinds.named("read");
        cues(words).meets(UNCHANGED)
            && self.tokens.get(verb.at).is_some_and(|verb| (verb.sense.kinds - weak).is_empty())
    }

    pub(super) fn is_firm_promise(&self, before: Set, whole: Set) -> bool {
        let is_conditional =
            self.tokens.iter().any(|word| word.is(CONDITION) && !word.is(TRIGGER | RELATIVE));
        let awaits_user =
            self.tokens.windows(2).any(|pair| matches!(pair, [when, you] if when.is(TRIGGER) && you.is(YOU)));
        whole.meets(TIMED | TRIGGER)
            && !is_conditional
            && !awaits_user
            && !before.meets(NEGATION | HEARSAY)
            && !self.is_question()
    }

    pub(super) fn describe(&self, part: &Part, earlier: Set) -> Statement {
        let words = self.slice(&part.words);
        let kinds = &self.lexicon.kinds;
        let verb_at = part.verb.map(|verb| verb.at).or_else(|| self.unframed_verb(&part.words));
        let object = self.object(part, verb_at);
        let mut values = value::find(self.tokens, part.words.clone(), self.lexicon);
        for value in &mut values {
            value.is_object = object.words.contains(&value.at)
                || (value.at + 1..=value.at + 3).contains(&object.words.start);
        }
        let verb = verb_at.and_then(|at| self.tokens.get(at));
        let mut statement = Statement {
            span: span(words),
            voice: part.verb.map(|verb| verb.voice),
            states: asserted_state(words, verb, part.has_label),
            absent: absent_noun(words),
            things: object.things,
            nearby: words.iter().map(|word| word.sense.things).collect(),
            deeds: words.iter().map(|word| word.sense.deeds).collect(),
            object: object::stems(self.slice(&object.words)),
            words: object::stems(words.iter().filter(|word| verb.is_none_or(|verb| verb.span != word.span))),
            values,
            cues: cues(words),
            has_label: part.has_label,
            in_list: self.in_list,
            is_plan: self.in_list && self.lead == Lead::Unasserted,
            is_english: self.is_english,
            ..Statement::default()
        };
        if let Some(verb) = verb {
            let has_money = statement.values.iter().any(|value| matches!(value.kind, ValueKind::Money(_)));
            statement.verb = if verb.sense.lemma == 0 { verb.stem() } else { verb.sense.lemma };
            statement.kinds = verb::meaning(verb, statement.voice, &object, words, has_money, kinds);
        }
        let position = Position {
            lead: if self.in_list { self.lead } else { Lead::Neutral },
            earlier,
            opens_reply: self.opens_reply,
            shares_verb: part.shares_verb,
            verb: part.verb.map(|verb| verb.at.saturating_sub(part.words.start)),
        };
        statement.wording = wording::features(words, &statement, position, kinds);
        statement
    }

    /// The likeliest verb of a clause that fits no frame: a participle, or else any other form.
    pub(super) fn unframed_verb(&self, words: &Range<usize>) -> Option<usize> {
        let tokens = self.slice(words);
        let participle = tokens.iter().position(|word| word.is(PAST | PARTICIPLE));
        let is_verb = |at: &usize| {
            let follows_determiner =
                tokens.iter().take(*at).rev().take(2).any(|before| before.is(DETERMINER));
            tokens.get(*at).is_some_and(|word| word.is(BASE) && !word.sense.is_noun()) && !follows_determiner
        };
        let other = || (0..tokens.len()).find(is_verb);
        participle.or_else(other).map(|place| words.start + place)
    }

    pub(super) fn object(&self, part: &Part, verb_at: Option<usize>) -> Object {
        let head_first = self.language.head_first;
        match (part.verb, verb_at) {
            (Some(verb), _) if !part.shares_verb => {
                object::find(self.tokens, &part.words, verb.at, verb.object, head_first)
            }
            (None, Some(at)) => object::find(self.tokens, &part.words, at, Side::Before, head_first),
            _ => object::phrase(self.tokens, part.words.clone(), head_first),
        }
    }
}

pub(super) fn span(words: &[Token<'_>]) -> Range<usize> {
    let is_word = |token: &&Token<'_>| !token.is_mark(".,;:!|。、") && !token.is(AND);
    let ends = words.iter().find(is_word).zip(words.iter().rfind(is_word));
    ends.map_or(0..0, |(first, last)| first.span.start..last.span.end)
}

/// The status in "it has been *delivered*", "it is *in stock*" or "Status: *active*".
pub(super) fn asserted_state(words: &[Token<'_>], verb: Option<&Token<'_>>, has_label: bool) -> Set {
    let after_subject = words.iter().skip_while(|word| !(word.is(FINITE) || has_label && word.is_mark(":|")));
    let last = if verb.is_none() {
        after_subject.clone().filter(|word| object::is_content(word)).last()
    } else {
        None
    };
    let predicate = after_subject.skip(1).find(|word| !word.is(ADVERB | FILLER | FINITE));
    let states = |word: Option<&Token<'_>>| word.map_or(Set::EMPTY, |word| word.sense.states);
    states(predicate).or(states(verb)).or(states(last))
}

/// The noun in "no interactions were found", when nothing narrows it down. "No toll roads" does not deny all roads.
pub(super) fn absent_noun(words: &[Token<'_>]) -> Option<Term> {
    let negation = words.iter().position(|word| word.is(NEGATION) && !word.is(FINITE | ADMISSION))?;
    let mut after = words.iter().skip(negation + 1).skip_while(|word| word.text == "known");
    let noun = after.next().filter(|noun| object::is_content(noun) && noun.text.ends_with('s'))?;
    after.all(|word| !word.is(RELATIVE | VALUE | LOCATIVE | TIMED)).then(|| noun.stem())
}
