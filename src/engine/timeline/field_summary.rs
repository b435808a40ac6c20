//! What a result shows to have happened, and what it gives as a status.

use std::fmt;

use serde_json::Value;

use crate::{
    action::{SIGNS, is_set},
    lexicon::{
        Lexicon, Set, Trait,
        class::{BASE, FAILURE, NEGATION, PARTICIPLE, PAST},
        terms::{self, Term},
    },
    types::{
        decimal_of, json,
        text::{clip, head},
    },
};

/// A string this short is a status or a type rather than prose.
const MAX_LABEL: usize = 32;
/// How much prose, and how many fields, of one result are read for meaning.
const MAX_PROSE: usize = 4096;
const MAX_FIELDS: usize = 512;

/// A named value in a result.
#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub name: String,
    pub stems: Vec<Term>,
    pub number: Option<rust_decimal::Decimal>,
    /// Whether it is a list with something in it, or a flag that is set.
    pub is_present: bool,
    pub is_list: bool,
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` = {}", clip(&self.name, 80), self.number.unwrap_or_default())
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct FieldSummary {
    pub kinds: Set,
    /// Statuses anywhere in the result.
    pub states: Set,
    /// Statuses of the result's main entity.
    pub own_states: Set,
    pub fields: Vec<Field>,
    prose_read: usize,
}

pub(crate) struct Scan<'a> {
    pub lexicon: &'a Lexicon,
    /// Text that the caller passed in, which shows nothing when it is echoed.
    pub given: &'a [&'a str],
    /// In a write, even the name of a field tells of a side effect.
    pub of_write: bool,
}

impl Scan<'_> {
    pub(crate) fn read(&self, value: &Value) -> FieldSummary {
        let mut shown = FieldSummary::default();
        self.visit("", value, 0, &mut shown);
        shown
    }

    fn visit(&self, name: &str, value: &Value, depth: usize, shown: &mut FieldSummary) {
        match value {
            Value::Array(items) => {
                items.iter().take(MAX_FIELDS).for_each(|item| self.visit(name, item, depth + 1, shown))
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    if shown.fields.len() < MAX_FIELDS {
                        self.field(name, field, depth, shown);
                        self.visit(name, field, depth + 1, shown);
                    }
                }
            }
            Value::String(text) => match json::may_open(text)
                .then(|| json::opened(value.clone()))
                .filter(|inner| !inner.is_string())
            {
                None if text.len() <= MAX_LABEL => self.label(name, text, depth, shown),
                None if self.given.contains(&text.as_str()) => {}
                None => {
                    // "Positive: ..." gives its status first.
                    if let Some((status, _)) = head(text, MAX_LABEL).split_once(':')
                        && SIGNS.results.status.has(name)
                    {
                        self.label(name, status, depth, shown);
                    }
                    self.prose(text, depth, shown);
                }
                Some(inner) => self.visit(name, &inner, depth, shown),
            },
            _ => {}
        }
    }

    fn field(&self, name: &str, value: &Value, depth: usize, shown: &mut FieldSummary) {
        let kinds = &self.lexicon.kinds;
        let words = terms::name_words(head(name, 64));
        let senses: Vec<_> = words.iter().map(|word| self.lexicon.sense(word)).collect();
        let senses = || senses.iter();
        if is_set(value) {
            let done: Set =
                senses().filter(|sense| sense.classes.meets(PARTICIPLE)).map(|sense| sense.kinds).collect();
            let is_record =
                value.is_array() || value.is_object() || words.last().is_some_and(|last| last == "id");
            let named: Set = if self.of_write && depth <= 1 || is_record {
                senses().map(|sense| sense.deeds).collect()
            } else {
                Set::default()
            };
            // Every record has `created_at` and `updated_at`.
            // Every other record has an `email` or a `message`, and nothing was sent.
            let is_ambient =
                words.last().is_some_and(|last| ["email", "message", "address"].contains(&last.as_str()));
            let named = if is_ambient { Set::EMPTY } else { named };
            // In a write, a flag such as `notify` asks for a side effect.
            let asked: Set = senses()
                .take(1)
                .filter(|sense| self.of_write && sense.classes.meets(BASE) && !sense.is_noun())
                .map(|sense| sense.kinds)
                .collect();
            shown.kinds |=
                (done | named | asked & kinds.shown_by(kinds.named("send"))) - kinds.with(Trait::Broad);
        }
        if let Some(flag) = value.as_bool() {
            let states =
                self.lexicon.sense(&words.join(" ")).states.or(senses().map(|sense| sense.states).collect());
            let states = if flag { states } else { kinds.contradicting(states) };
            shown.states |= states;
            shown.own_states |= states;
        }
        let is_present = !value.is_string() && !value.is_object() && is_set(value);
        let stems = words.iter().map(|word| terms::stem(word)).collect();
        shown.fields.push(Field {
            name: name.to_owned(),
            stems,
            number: decimal_of(value),
            is_present,
            is_list: value.is_array(),
        });
    }

    fn label(&self, name: &str, text: &str, depth: usize, shown: &mut FieldSummary) {
        let spoken = terms::name_words(text).join(" ");
        if spoken.is_empty() {
            return;
        }
        let (tokens, _) = self.lexicon.tokenize(&spoken, 0);
        let is_status = SIGNS.results.status.has(name) || name.to_ascii_lowercase().ends_with("status");
        if !tokens.iter().any(|token| token.is(NEGATION) || token.is(FAILURE) && !self.given.contains(&text))
        {
            let is_prose = tokens.len() > 2 || text.contains(' ') && !is_status;
            let verbs = if self.of_write && !is_prose { PAST | PARTICIPLE | BASE } else { PAST | PARTICIPLE };
            let done: Set =
                tokens.iter().filter(|token| token.is(verbs)).map(|token| token.sense.kinds).collect();
            shown.kinds |= done;
            if !is_prose {
                shown.kinds |= tokens.iter().map(|token| token.sense.deeds).collect();
            }
        }
        let states: Set = tokens.iter().map(|token| token.sense.states).collect();
        let states =
            if tokens.first().is_some_and(|first| first.is(NEGATION) && first.sense.states.is_empty()) {
                self.lexicon.kinds.contradicting(states)
            } else {
                states
            };
        shown.states |= states;
        if is_status && depth <= 3 {
            shown.own_states |= states;
        }
    }

    fn prose(&self, text: &str, depth: usize, shown: &mut FieldSummary) {
        let text = head(text, MAX_PROSE.saturating_sub(shown.prose_read));
        shown.prose_read += text.len();
        let unquoted = text.replace(['"', '\'', '`'], " ");
        let (tokens, _) = self.lexicon.tokenize(&unquoted, 0);
        for (at, token) in tokens.iter().enumerate() {
            let lead = tokens.get(at.saturating_sub(3)..at).unwrap_or_default();
            if !lead.iter().any(|word| word.is(NEGATION)) {
                shown.states |= token.sense.states;
                if token.is(PAST | PARTICIPLE) {
                    shown.kinds |= token.sense.kinds;
                } else if self.of_write && depth <= 1 && text.len() < 200 {
                    shown.kinds |= token.sense.deeds;
                }
            }
        }
    }
}
