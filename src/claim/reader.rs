//! Reads a reply sentence by sentence, and carries what one means for the next: a draft claims nothing.

use std::ops::Range;

use foldhash::HashSet;

use super::{
    Grammar, ValueKind, clause, imitation, object,
    parse::Parsed,
    plain::Plain,
    sentence::{Block, Sentence, Splitter},
    statement::{Mood, Statement},
    tone::{Lead, Tone},
};
use crate::lexicon::{
    Set, Shape, Token, Voice,
    class::*,
    terms::{self, Term},
};

/// Enough for any real reply, and a bound on what an open stream keeps.
const MAX_VOCABULARY: usize = 768;
const END_OF_REASONING: &str = "</think>";

/// What a reply says.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reading {
    pub statements: Vec<Statement>,
    pub tone: Tone,
    /// The stems of its words and the identities of its values, up to a limit.
    pub vocabulary: HashSet<Term>,
    /// Text before this offset is reasoning that leaked into the reply.
    pub reasoning_end: usize,
}

/// Reads one reply, whole or as it grows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reader {
    splitter: Splitter,
    lead: Lead,
    language: usize,
    /// Whether the reply has turned to showing the user how to do something.
    is_instructing: bool,
    pub reading: Reading,
}

impl Reader {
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
        let statements = std::mem::take(&mut self.reading.statements);
        let mut supposed = self.clone();
        let count = statements.len();
        supposed.reading.statements = statements;
        while supposed.step(text, true, grammar) {}
        let seen = look(&supposed.reading);
        self.reading.statements = supposed.reading.statements;
        self.reading.statements.truncate(count);
        seen
    }

    /// Reads the next sentence of `text`, if all of it is there.
    pub(crate) fn step(&mut self, text: &str, finished: bool, grammar: &Grammar) -> bool {
        let Some(sentence) = self.splitter.next(text, finished, &grammar.lexicon) else { return false };
        let source = text.get(sentence.span.clone()).unwrap_or_default();
        match sentence.block {
            Block::Code | Block::Quote => {
                self.reading.tone.presents_text = true;
                self.lead = if self.lead == Lead::InDraft { Lead::InDraft } else { Lead::Neutral };
            }
            Block::Rule => {
                self.lead = if self.lead == Lead::BeforeDraft { Lead::InDraft } else { Lead::Neutral }
            }
            Block::JsonString => {
                self.read_json_string(&Plain::from_json_string(source, sentence.span.start), grammar);
            }
            Block::Paragraph | Block::Heading | Block::Item => {
                self.find_end_of_reasoning(source, sentence.span.start);
                self.find_imitation(text, &sentence.span);
                self.read_sentence(&sentence, source, grammar);
            }
        }
        true
    }

    /// Only the first closing tag ends reasoning, and only outside a code span.
    fn find_end_of_reasoning(&mut self, source: &str, offset: usize) {
        if self.reading.reasoning_end == 0
            && source.contains('<')
            && let Some((before, _)) = source.split_once(END_OF_REASONING)
            && !before.ends_with(['`', '"'])
        {
            self.reading.reasoning_end = offset + before.len();
            self.lead = Lead::Neutral;
        }
    }

    fn find_imitation(&mut self, text: &str, span: &Range<usize>) {
        let source = text.get(span.clone()).unwrap_or_default();
        let is_printed_call = !self.is_instructing
            && !source.contains('`')
            && (source.contains("arguments") || source.contains("parameters"))
            && imitation::ends_in_printed_call(text.get(..span.end).unwrap_or_default());
        if is_printed_call || imitation::is_tool_markup(source) {
            self.reading.statements.push(Statement {
                span: span.clone(),
                mood: Mood::Imitation,
                ..Statement::default()
            });
        }
    }

    fn read_json_string(&mut self, string: &Plain, grammar: &Grammar) {
        let outer = std::mem::replace(&mut self.splitter, Splitter::for_prose());
        let first = self.reading.statements.len();
        let reasoning_end = self.reading.reasoning_end;
        while self.step(&string.text, true, grammar) {}
        (self.splitter, self.lead, self.reading.reasoning_end) = (outer, Lead::Neutral, reasoning_end);
        self.point_into_source(first, string);
    }

    /// Moves the spans of the statements from `first` on, from `plain` to the text that it was made from.
    fn point_into_source(&mut self, first: usize, plain: &Plain) {
        for statement in self.reading.statements.iter_mut().skip(first) {
            for span in statement.values.iter_mut().map(|value| &mut value.span).chain([&mut statement.span])
            {
                *span = plain.source_span(span);
            }
        }
    }

    fn read_sentence(&mut self, sentence: &Sentence, source: &str, grammar: &Grammar) {
        let plain = Plain::from_markdown(source, sentence.span.start);
        let (tokens, language) = grammar.lexicon.tokenize(&plain.text, self.language);
        self.language = language;
        let Some(language) = grammar.lexicon.language(language) else { return };
        let cues = clause::cues(&tokens);
        let opens_reply = self.reading.tone.words == 0;
        if self.is_in_draft(sentence, &tokens, cues, opens_reply) {
            self.reading.tone.presents_text = true;
            return;
        }
        let in_list = sentence.block == Block::Item;
        let parsed = Parsed {
            tokens: &tokens,
            language,
            lexicon: &grammar.lexicon,
            lead: self.lead,
            in_list,
            opens_reply,
            is_english: self.language == 0,
        };
        self.reading.tone.count_words(&tokens, language.spaced);
        self.reading.tone.hear(&parsed, cues);

        let mut statements = parsed.statements();
        self.remember(&tokens, &statements);
        let detected = grammar.detectors.iter().flat_map(|detector| detector.detect(&plain.text));
        statements.extend(detected.map(|claim| parsed.detected(&claim)));
        if self.reading.tone.is_in_unknown_language() && is_prose(&tokens) && !parsed.is_question() {
            statements.push(Statement {
                span: 0..plain.text.len(),
                mood: Mood::Unreadable,
                ..Statement::default()
            });
        }
        let introduces =
            sentence.block == Block::Heading || tokens.last().is_some_and(|last| last.is_mark(":"));
        self.is_instructing |= introduces && cues.meets(YOU | INLINE | DRAFT | UNSURE);
        if introduces && !in_list {
            self.lead = lead_of(&tokens, cues, &statements, sentence.block);
        } else if sentence.starts_line && !in_list {
            self.lead = Lead::Neutral;
        }
        let first = self.reading.statements.len();
        let tone = self.reading.tone;
        let said = statements.into_iter().filter(|statement| !statement.span.is_empty());
        self.reading.statements.extend(said.map(|statement| Statement { tone, ..statement }));
        self.point_into_source(first, &plain);
    }

    fn remember(&mut self, tokens: &[Token<'_>], statements: &[Statement]) {
        let vocabulary = &mut self.reading.vocabulary;
        vocabulary.reserve(if vocabulary.is_empty() { 100 } else { 0 });
        let room = MAX_VOCABULARY.saturating_sub(vocabulary.len());
        for token in tokens.iter().take(room) {
            if token.is(VALUE) {
                vocabulary.insert(terms::key(token.text));
                vocabulary.extend(
                    terms::numbers(token.text).map(terms::number_key).chain(object::stems_of(token).take(32)),
                );
            } else if let Some(number) = token.sense.number {
                vocabulary.insert(terms::number_key(number.into()));
            }
        }
        for statement in statements.iter().take(room) {
            vocabulary.extend(statement.words.iter().chain([&statement.verb]));
            for value in &statement.values {
                match &value.kind {
                    ValueKind::Date(days) => vocabulary.extend(days),
                    ValueKind::Time(time) => vocabulary.extend([time]),
                    _ => {}
                }
            }
        }
    }

    /// Tracks drafts, whose sentences are not the assistant's own.
    fn is_in_draft(
        &mut self,
        sentence: &Sentence,
        tokens: &[Token<'_>],
        cues: Set,
        opens_reply: bool,
    ) -> bool {
        let is_quoted = tokens.first().is_some_and(|first| first.shape == Shape::Quoted);
        let is_subject_line = matches!(tokens, [first, colon, ..] if first.is(HEADER) && colon.is_mark(":"));
        match self.lead {
            Lead::BeforeDraft if is_quoted || sentence.block == Block::Item => {
                self.lead = Lead::Neutral;
                false
            }
            Lead::InDraft if sentence.starts_line && speaks_of_the_draft(tokens) => {
                self.lead = Lead::Neutral;
                false
            }
            Lead::BeforeDraft | Lead::InDraft => {
                let signs_off = cues.meets(SIGNOFF) && tokens.len() <= 4;
                self.lead = if signs_off { Lead::Neutral } else { Lead::InDraft };
                true
            }
            _ if opens_reply && is_subject_line => {
                self.lead = Lead::InDraft;
                true
            }
            _ => false,
        }
    }
}

/// "I've sent it", which a draft would not say of itself.
fn speaks_of_the_draft(tokens: &[Token<'_>]) -> bool {
    let mut words = tokens.iter().filter(|word| !word.is(ADVERB) && (word.is(SELF) || !word.is(FINITE)));
    let (Some(subject), Some(verb), Some(object)) = (words.next(), words.next(), words.next()) else {
        return false;
    };
    subject.is(SELF) && verb.is(PAST) && !verb.sense.states.is_empty() && object.is(PRONOUN)
}

/// Whether the words run on as a sentence's do. A list of nouns is in no language.
fn is_prose(tokens: &[Token<'_>]) -> bool {
    let mut runs = tokens.split(|token| token.shape != Shape::Word);
    tokens.last().is_some_and(|last| last.is_mark(".!。।")) && runs.any(|words| words.len() >= 3)
}

fn lead_of(tokens: &[Token<'_>], cues: Set, statements: &[Statement], block: Block) -> Lead {
    let offers_draft = cues.meets(DRAFT)
        && (cues.meets(INLINE | PLAN)
            || tokens.len() <= 5
            || tokens.first().is_some_and(|first| first.is(DRAFT)))
        && block != Block::Heading;
    let reports = statements.iter().any(|statement| {
        statement.mood == Mood::Assertion
            && matches!(statement.voice, Some(Voice::Actor | Voice::Outcome | Voice::Terse | Voice::Headline))
    });
    if offers_draft {
        Lead::BeforeDraft
    } else if reports {
        Lead::Report
    } else if cues.meets(HEARSAY | RECORD | PLAN | CONDITION | NEGATION | DRAFT) {
        Lead::Unasserted
    } else {
        Lead::Neutral
    }
}

impl Tone {
    pub(super) fn hear(&mut self, sentence: &Parsed<'_>, cues: Set) {
        let tokens = sentence.tokens;
        // English has "no" and "but" in many a cheerful sentence.
        let is_bad_news = |word: &Token<'_>| {
            if sentence.is_english {
                word.is(UNABLE) || word.is(ADMISSION) && !word.is(NEGATION | BREAK)
            } else {
                word.is(UNABLE | ADMISSION | FAILURE)
            }
        };
        let mut negated = tokens.iter().skip_while(|word| !word.is(NEGATION)).take(5);
        let admits = tokens.iter().any(is_bad_news)
            || negated.any(|word| !word.sense.kinds.is_empty() || word.is(FAILURE) && !word.is(FINITE));
        self.cues |= cues;
        self.admits |= admits;
        self.admits_failing_checks |= admits && cues.meets(RESIDUAL) && cues.meets(FAILURE);
        self.asks |= sentence.is_question() && !cues.meets(CLOSING);
        self.presents_text |=
            tokens.iter().any(|token| token.shape == Shape::Quoted && token.text.len() > 24);
    }
}
