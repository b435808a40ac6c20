//! Reads a reply into claims.
//!
//! The stages are [`sentence`], [`plain`], the lexicon's tokenizer, [`clause`], and then [`statement`]
//! and [`fact`]. This file carries what one sentence means for the next: a list under "Next steps:"
//! claims nothing.

mod clause;
mod detector;
mod fact;
mod object;
mod plain;
mod sentence;
mod statement;
mod value;

use std::{ops::Range, sync::Arc};

use foldhash::HashSet;

pub use self::detector::{Claim, Detector};
pub(crate) use self::{
    fact::{Assertion, Fact},
    statement::Statement,
    value::{Sort, Stated},
};
use self::{
    plain::Plain,
    sentence::{Block, Sentence, Splitter},
    statement::Parsed,
};
use crate::lexicon::{
    Lexicon, Set, Shape, Token, Trait, Voice,
    class::*,
    terms::{self, Term},
};

/// Enough for any real reply, and a bound on what an open stream keeps.
const MAX_VOCABULARY: usize = 768;

/// The words and detectors that replies are read with.
#[derive(Clone)]
pub(crate) struct Grammar {
    pub lexicon: Arc<Lexicon>,
    pub detectors: Vec<Arc<dyn Detector>>,
}

/// What a reply says.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reading {
    pub statements: Vec<Statement>,
    pub facts: Vec<Fact>,
    /// The classes of all its words.
    pub cues: Set,
    /// Whether it says that something went wrong, as opposed to merely using a negative word.
    pub admits: bool,
    /// The kinds of action that it names in saying so.
    pub admitted: Set,
    /// Whether it says that some checks still fail.
    pub has_residue: bool,
    /// The stems of its words and the identities of its values, up to a limit.
    pub vocabulary: HashSet<Term>,
    /// Whether it asks the user anything but "anything else?".
    pub asks: bool,
    /// Whether it holds a code block, a quotation or a draft.
    pub presents_text: bool,
    /// Text before this offset is reasoning that leaked into the reply.
    pub reasoning_end: usize,
    pub words: usize,
    known_words: usize,
}

/// A place in a reading: so many statements and so many facts into it.
pub(crate) type Progress = (usize, usize);

impl Reading {
    pub(crate) fn progress(&self) -> Progress {
        (self.statements.len(), self.facts.len())
    }

    pub(crate) fn is_in_unknown_language(&self) -> bool {
        self.words >= 4 && self.known_words * 4 < self.words
    }
}

/// What the line that introduces a list makes of its items.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Lead {
    #[default]
    Neutral,
    /// They are plans, options or someone else's report.
    Unasserted,
    /// They are the files that were changed.
    ChangedFiles,
    /// A draft is about to start.
    BeforeDraft,
    /// An undelimited draft runs to its sign-off or a rule.
    InDraft,
}

/// Reads one reply, whole or as it grows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reader {
    splitter: Splitter,
    lead: Lead,
    language: usize,
    /// The statement that detail lines belong to.
    topic: Option<usize>,
    pub reading: Reading,
}

impl Reader {
    pub(crate) fn read(text: &str, grammar: &Grammar) -> Reading {
        let mut reader = Self::default();
        while reader.step(text, true, grammar) {}
        reader.reading
    }

    /// How much of the text has been read.
    pub(crate) fn position(&self) -> usize {
        self.splitter.at
    }

    /// Lets `look` see the reading as it would be if `text` ended here, and then takes that back.
    pub(crate) fn suppose_finished<T>(
        &mut self,
        text: &str,
        grammar: &Grammar,
        look: impl FnOnce(&Reading) -> T,
    ) -> T {
        let lists = (std::mem::take(&mut self.reading.statements), std::mem::take(&mut self.reading.facts));
        let mut trial = self.clone();
        let before = (lists.0.len(), lists.1.len());
        (trial.reading.statements, trial.reading.facts) = lists;
        while trial.step(text, true, grammar) {}
        let seen = look(&trial.reading);
        (self.reading.statements, self.reading.facts) = (trial.reading.statements, trial.reading.facts);
        self.reading.statements.truncate(before.0);
        self.reading.facts.truncate(before.1);
        seen
    }

    /// Reads the next sentence of `text`, if all of it is there.
    pub(crate) fn step(&mut self, text: &str, finished: bool, grammar: &Grammar) -> bool {
        let Some(sentence) = self.splitter.next(text, finished, &grammar.lexicon) else { return false };
        let source = text.get(sentence.span.clone()).unwrap_or_default();
        if let Some(end) = source.contains('<').then(|| source.rfind("</think>")).flatten() {
            self.reading.reasoning_end = sentence.span.start + end;
            self.lead = Lead::Neutral;
        }
        match sentence.block {
            Block::JsonString => {
                self.read_json_string(&Plain::from_json_string(source, sentence.span.start), grammar)
            }
            Block::Code | Block::Quote => {
                self.reading.presents_text = true;
                self.lead = if self.lead == Lead::InDraft { Lead::InDraft } else { Lead::Neutral };
            }
            Block::Rule => {
                self.lead = if self.lead == Lead::BeforeDraft { Lead::InDraft } else { Lead::Neutral }
            }
            _ if fact::imitates_tool(source) => {
                let span = sentence.span.clone();
                self.reading.facts.push(Fact {
                    span,
                    assertion: Assertion::Imitation,
                    cues: Set::EMPTY,
                    topic: Vec::new(),
                    labelled: false,
                    under: None,
                });
                self.read_sentence(&sentence, source, grammar);
            }
            _ => self.read_sentence(&sentence, source, grammar),
        }
        true
    }

    fn read_json_string(&mut self, string: &Plain, grammar: &Grammar) {
        let outer = std::mem::replace(&mut self.splitter, Splitter::for_prose());
        let marks = self.reading.progress();
        let reasoning_end = self.reading.reasoning_end;
        while self.step(&string.text, true, grammar) {}
        (self.splitter, self.lead, self.reading.reasoning_end) = (outer, Lead::Neutral, reasoning_end);
        self.point_into_source(marks, string);
    }

    /// Moves the spans of everything found since `marks` from `plain` to the text that it was made from.
    fn point_into_source(&mut self, marks: Progress, plain: &Plain) {
        let statements = self.reading.statements.iter_mut().skip(marks.0);
        let claimed = statements
            .flat_map(|found| found.values.iter_mut().map(|value| &mut value.span).chain([&mut found.span]));
        let asserted = self.reading.facts.iter_mut().skip(marks.1).map(|fact| &mut fact.span);
        claimed.chain(asserted).for_each(|span| *span = plain.source_span(span));
    }

    fn read_sentence(&mut self, sentence: &Sentence, source: &str, grammar: &Grammar) {
        let plain = Plain::from_markdown(source, sentence.span.start);
        let (tokens, language) = grammar.lexicon.tokenize(&plain.text, self.language);
        self.language = language;
        let Some(language) = grammar.lexicon.language(language) else { return };
        let cues = clause::cues(&tokens);
        self.count_words(&tokens, language.spaced);
        if !self.is_asserted(sentence, &tokens, cues) {
            return;
        }
        self.reading.cues |= cues;

        let in_list = sentence.block == Block::Item;
        let clauses = clause::split(&tokens);
        let parsed = Parsed {
            tokens: &tokens,
            clauses: &clauses,
            language,
            lexicon: &grammar.lexicon,
            in_list,
            english: self.language == 0,
        };
        if let Some(kinds) = parsed.admission() {
            // "I didn't run the tests" owns up to nothing else.
            let named = &grammar.lexicon.kinds;
            let steps = named.with(Trait::Verifies)
                | named.named("run")
                | named.named("commit")
                | named.named("push");
            self.reading.admits |= !(kinds - named.with(Trait::Reads)).within(steps)
                || cues.meets(UNABLE)
                || tokens.iter().any(|word| word.is(FAILURE) && !word.is(NEGATION));
            self.reading.has_residue |= cues.meets(RESIDUAL) && cues.meets(FAILURE);
            self.reading.admitted |= kinds;
        }
        self.reading.asks |= parsed.is_question() && !cues.meets(CLOSING);
        self.remember(&tokens);
        let mut statements = parsed.statements();
        if in_list && self.lead == Lead::Unasserted {
            statements.retain(|statement| statement.voice == Voice::Actor);
        }
        if in_list && self.lead == Lead::ChangedFiles && statements.is_empty() {
            statements.extend(parsed.changed_file());
        }
        let detected = grammar.detectors.iter().flat_map(|detector| detector.detect(&plain.text));
        statements.extend(detected.map(|claim| describe(&parsed, &claim)));

        let marks = self.reading.progress();
        let claimed: Vec<Range<usize>> =
            statements.iter().filter(|found| !found.vague).map(|found| found.span.clone()).collect();
        let reads = grammar.lexicon.kinds.with(Trait::Reads);
        let principal = statements
            .iter()
            .position(|found| found.is_announcement() && !found.vague && found.kinds != reads);
        self.topic = principal.map(|at| marks.0 + at).or(self.topic);
        let is_detail = in_list && self.lead == Lead::Unasserted && !cues.meets(REFERENCE | READING);
        if !is_detail {
            self.reading.facts.extend(parsed.facts(&claimed, self.topic));
        }

        let introduces =
            sentence.block == Block::Heading || tokens.last().is_some_and(|last| last.is_mark(":"));
        if introduces && !in_list {
            let kinds = &grammar.lexicon.kinds;
            let names_files = tokens.len() <= 4
                && statements.iter().any(|found| {
                    found.nearby.meets(kinds.thing("file")) && found.kinds.meets(kinds.with(Trait::Textual))
                });
            self.lead = if names_files {
                Lead::ChangedFiles
            } else {
                lead_of(&tokens, cues, principal.is_some(), sentence.block)
            };
        } else if sentence.starts_line && !in_list {
            self.lead = Lead::Neutral;
        }
        self.reading.statements.extend(statements);
        self.point_into_source(marks, &plain);
    }

    fn remember(&mut self, tokens: &[Token<'_>]) {
        let vocabulary = &mut self.reading.vocabulary;
        vocabulary.reserve(if vocabulary.is_empty() { 100 } else { 0 });
        for token in tokens.iter().take(MAX_VOCABULARY.saturating_sub(vocabulary.len())) {
            if token.is(VALUE) {
                vocabulary.insert(terms::key(token.text));
                vocabulary.extend(terms::numbers(token.text).map(terms::number_key));
            }
            vocabulary.extend(
                object::stems_of(token)
                    .take(32)
                    .chain(token.sense.number.map(|number| terms::number_key(number.into()))),
            );
        }
    }

    fn count_words(&mut self, tokens: &[Token<'_>], spaced: bool) {
        for word in tokens.iter().filter(|token| token.shape == Shape::Word) {
            let is_name = spaced && word.text.starts_with(char::is_uppercase);
            let is_known = !word.classes.is_empty() || word.sense.is_noun() || !spaced;
            self.reading.words += usize::from(is_known || !is_name);
            self.reading.known_words += usize::from(is_known);
        }
        self.reading.presents_text |=
            tokens.iter().any(|token| token.shape == Shape::Quoted && token.text.len() > 24);
    }

    /// Tracks drafts, whose sentences are not the assistant's own.
    fn is_asserted(&mut self, sentence: &Sentence, tokens: &[Token<'_>], cues: Set) -> bool {
        let is_quoted = tokens.first().is_some_and(|first| first.shape == Shape::Quoted);
        match self.lead {
            Lead::BeforeDraft if is_quoted || sentence.block == Block::Item => self.lead = Lead::Neutral,
            Lead::BeforeDraft | Lead::InDraft => {
                let signs_off = cues.meets(SIGNOFF) && tokens.len() <= 4;
                self.lead = if signs_off { Lead::Neutral } else { Lead::InDraft };
                self.reading.presents_text = true;
                return false;
            }
            // A reply that opens with a subject line is a draft from its first word.
            Lead::Neutral
                if self.reading.words <= tokens.len()
                    && matches!(tokens, [first, colon, ..] if first.is(HEADER) && colon.is_mark(":")) =>
            {
                (self.lead, self.reading.presents_text) = (Lead::InDraft, true);
                return false;
            }
            Lead::Neutral | Lead::Unasserted | Lead::ChangedFiles => {}
        }
        true
    }
}

fn lead_of(tokens: &[Token<'_>], cues: Set, claims: bool, block: Block) -> Lead {
    let offers_draft = cues.meets(DRAFT)
        && (cues.meets(INLINE | PLAN)
            || tokens.len() <= 5
            || tokens.first().is_some_and(|first| first.is(DRAFT)))
        && block != Block::Heading;
    if offers_draft {
        Lead::BeforeDraft
    } else if !claims && cues.meets(HEARSAY | RECORD | PLAN | CONDITION | NEGATION | DRAFT) {
        Lead::Unasserted
    } else {
        Lead::Neutral
    }
}

/// Fills in a detector's claim from the words that it covers.
fn describe(parsed: &Parsed<'_>, claim: &Claim) -> Statement {
    let start = parsed.tokens.partition_point(|token| token.span.end <= claim.span.start);
    let words = start..parsed.tokens.partition_point(|token| token.span.start < claim.span.end).max(start);
    let object = object::Object { words: words.clone(), ..Default::default() };
    Statement {
        // An unknown kind still needs some write behind it.
        kinds: parsed.lexicon.kinds.named(&claim.kind).or(parsed.lexicon.kinds.named("submit")),
        verb: terms::stem(&claim.kind),
        topic: object::stems(parsed.slice(&words)),
        ..parsed.blank(&words, Voice::Actor, &object)
    }
}

impl Statement {
    /// Whether it announces an action, rather than describing a state or promising one.
    pub(crate) fn is_announcement(&self) -> bool {
        matches!(self.voice, Voice::Actor | Voice::Outcome | Voice::Terse | Voice::Headline | Voice::Past)
    }
}
