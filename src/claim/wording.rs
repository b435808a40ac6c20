//! The features of a clause's own words, from which the model tells a claim from other speech.

use super::{clause::cues, features::Features, statement::Statement, tone::Lead};
use crate::lexicon::{
    Kinds, Set, Shape, Token, Trait, Voice,
    class::{self, *},
    terms::{self, Term},
};

/// A claim shows in the first words of its clause.
const MAX_WORDS: usize = 24;
const WORDS_AFTER_VERB: usize = 3;

/// Where a clause stands in its sentence and in the reply.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub lead: Lead,
    /// The classes of the words before it in its sentence.
    pub earlier: Set,
    pub opens_reply: bool,
    /// Whether it borrows the verb before it, as "and the hotel" does.
    pub shares_verb: bool,
    /// The place among its words of a verb that stands in a frame.
    pub verb: Option<usize>,
}

/// Most clauses have no frame and claim nothing. Their words are weighed apart, so that they do not count against a
/// clause that has one.
#[derive(Clone, Copy, PartialEq)]
enum Framing {
    None,
    Actor,
    Outcome,
    Other,
}

pub(super) fn features(
    words: &[Token<'_>],
    statement: &Statement,
    position: Position,
    kinds: &Kinds,
) -> Features {
    let framing = match statement.voice {
        None => Framing::None,
        Some(Voice::Actor) => Framing::Actor,
        Some(Voice::Outcome) => Framing::Outcome,
        Some(_) => Framing::Other,
    };
    let mut features = Features::new();
    add_grammar(&mut features, statement, position, framing, kinds);

    // Once a verb stands in a frame, the details that follow make it no more or less of a claim. After "I", no word does.
    let end = match position.verb {
        Some(_) if framing == Framing::Actor => 0,
        Some(verb) => verb + 1 + WORDS_AFTER_VERB,
        None => MAX_WORDS,
    };
    let (opening, details) = words.split_at_checked(end).unwrap_or((words, &[]));
    let telling =
        SUCCESS | EARLIER | HABIT | CONDITION | INLINE | YOURS | WAITING | NOW | HEARSAY | PLAN | ALREADY;
    for class in (cues(opening) | cues(details) & telling).members().filter(class::is_built_in) {
        features.add("class", &[framing as u64, class as u64]);
    }
    let mut second_last = 0;
    let mut last = 0;
    for word in opening.iter().skip(opening.len().saturating_sub(MAX_WORDS)) {
        let shape = shape(word);
        if word.shape == Shape::Word {
            features.add("word", &[framing as u64, word.stem()]);
        }
        features.add("pair", &[framing as u64, last, shape]);
        features.add("triple", &[framing as u64, second_last, last, shape]);
        (second_last, last) = (last, shape);
    }
    if details.is_empty() {
        features.add("pair", &[framing as u64, last, 0]);
    }
    features
}

fn add_grammar(
    features: &mut Features,
    statement: &Statement,
    position: Position,
    framing: Framing,
    kinds: &Kinds,
) {
    let voice = statement.voice_number();
    let sort = sort_of_verb(statement.kinds, kinds);
    let is_framed = u64::from(framing != Framing::None);
    let is_english = u64::from(statement.is_english);
    features.add("voice", &[voice]);
    features.add("sort of verb", &[voice, sort]);
    features.add("sort of verb, language", &[framing as u64, sort, is_english]);
    features.add("language", &[voice, is_english]);
    features.add("list", &[voice, statement.in_list.into(), statement.has_label.into()]);
    features.add("lead", &[voice, position.lead as u64]);
    features.add("opening", &[voice, position.opens_reply.into()]);
    features.add("shared verb", &[framing as u64, position.shares_verb.into()]);
    features.add("verb", &[is_framed, statement.verb]);
    features.add("kind", &[is_framed, terms::key(kinds.name(statement.kinds))]);
    // "Sent by the bank" and "we sent it" may speak of others.
    let names_a_doer = statement.cues.meets(BY) && framing != Framing::Actor;
    features.add("doer", &[voice, names_a_doer.into(), statement.cues.meets(WE).into()]);
    for thing in statement.things.members() {
        features.add("object", &[is_framed, thing as u64]);
    }
    for class in
        (position.earlier & (HEARSAY | CONDITION | NEGATION | PLAN | UNSURE | VAGUE | SELF)).members()
    {
        features.add("earlier class", &[framing as u64, class as u64]);
    }
}

/// Unknown, a look-up, one that says little, one that the reply's own text could do, or a definite act.
pub(crate) fn sort_of_verb(verb: Set, kinds: &Kinds) -> u64 {
    let traits = [Trait::Reads, Trait::Broad, Trait::Textual];
    if verb.is_empty() {
        return 0;
    }
    traits.into_iter().position(|having| verb.within(kinds.with(having))).map_or(4, |place| place as u64 + 1)
}

/// A word of grammar stands for itself, and any other for its part of speech, so that a pattern learned on refunds
/// also fits permits.
fn shape(word: &Token<'_>) -> Term {
    let grammar =
        SELF | YOU | YOURS | FINITE | AND | PREPOSITION | FILLER | ADVERB | NOW | SUCCESS | VAGUE | PLAN;
    let part_of_speech = match word.shape {
        Shape::Mark(mark) => return mark.into(),
        Shape::Literal | Shape::Code | Shape::Quoted => "value",
        Shape::Word if word.is(grammar) => return terms::key(word.text),
        Shape::Word if word.is(PAST | PARTICIPLE) => "participle",
        Shape::Word if !word.sense.states.is_empty() => "state",
        Shape::Word if word.is(BASE) && !word.sense.is_noun() => "verb",
        Shape::Word if word.text.ends_with("ing") => "gerund",
        Shape::Word => "noun",
    };
    terms::combine(part_of_speech, &[])
}
