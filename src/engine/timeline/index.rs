//! Turns arguments, results and messages into sets that a claim's words and values are looked up in.

use foldhash::HashSet;
use rust_decimal::Decimal;
use serde_json::Value;

use crate::{
    lexicon::{
        calendar,
        terms::{self, Term},
    },
    types::{decimal_of, json},
};

/// How many numbers and ids of one text are kept for arithmetic and for messages. All can be looked up.
const MAX_LISTED: usize = 48;

#[derive(Clone, Debug, Default)]
pub(crate) struct Index {
    pub terms: HashSet<Term>,
    pub numbers: Vec<Decimal>,
    /// Each with its shape.
    pub ids: Vec<(Term, String)>,
    pub emails: Vec<String>,
    pub dates: Vec<Term>,
    pub times: Vec<Term>,
    /// Paths that have a directory.
    pub paths: Vec<String>,
}

fn remember<T: PartialEq>(list: &mut Vec<T>, item: impl FnOnce() -> T) {
    if list.len() < MAX_LISTED {
        let item = item();
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

fn is_plain_word(text: &str) -> bool {
    (1..=256).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_lowercase())
}

/// The term that a stated id, address or file is looked up by.
pub(crate) fn identity(value: &str) -> Term {
    let name = value
        .get(value.bytes().rposition(|byte| matches!(byte, b'/' | b'\\')).map_or(0, |at| at + 1)..)
        .unwrap_or(value);
    terms::key(if terms::is_hash(name) { name.get(..7).unwrap_or(name) } else { name })
}

impl Index {
    /// Room for the terms of about this many bytes, so that the set seldom grows.
    fn for_about(bytes: usize) -> Self {
        Self {
            terms: HashSet::with_capacity_and_hasher((bytes / 8).min(1024), Default::default()),
            ..Self::default()
        }
    }

    pub(crate) fn of_value(value: &Value) -> Self {
        let mut index = Self::for_about(json::weight(value) * 2);
        index.add_value(value);
        index
    }

    pub(crate) fn of_text(text: &str) -> Self {
        let mut index = Self::for_about(text.len());
        index.add_text(text);
        index
    }

    pub(crate) fn has(&self, term: Term) -> bool {
        self.terms.contains(&term)
    }

    pub(crate) fn add_value(&mut self, value: &Value) {
        self.add_unseen(value, &mut HashSet::default());
    }

    /// The records of a list repeat their names and many of their values, which are `seen` only once.
    fn add_unseen<'a>(&mut self, value: &'a Value, seen: &mut HashSet<&'a str>) {
        match value {
            Value::String(text) if seen.insert(text) => self.add_text(text),
            Value::Number(number) => {
                self.add_literal(number.to_string().trim_start_matches('-'));
                decimal_of(value).into_iter().for_each(|exact| self.add_number(exact));
            }
            Value::Array(items) => items.iter().for_each(|item| self.add_unseen(item, seen)),
            Value::Object(fields) => {
                for (name, field) in fields {
                    if seen.insert(name) {
                        self.add_text(name);
                    }
                    self.add_unseen(field, seen);
                }
            }
            Value::String(_) | Value::Null | Value::Bool(_) => {}
        }
    }

    pub(crate) fn add_text(&mut self, text: &str) {
        if is_plain_word(text) {
            self.terms.insert(terms::stem(text));
            return;
        }
        for (found, list) in
            [(calendar::dates(text), &mut self.dates), (calendar::times(text), &mut self.times)]
        {
            self.terms.extend(&found);
            found.into_iter().for_each(|moment| remember(list, || moment));
        }
        let is_part = |c: char| {
            c.is_alphanumeric() && !terms::is_cjk_or_above(c)
                || matches!(c, '-' | '_' | '.' | '@' | '/' | ',' | '+')
        };
        for (place, piece) in text.split('\\').enumerate() {
            // Output that was printed with its escapes still has `\n` between its words.
            let piece = if place > 0 { piece.strip_prefix(['n', 't', 'r']).unwrap_or(piece) } else { piece };
            for chunk in piece.split_ascii_whitespace() {
                if is_plain_word(chunk) {
                    self.terms.insert(terms::stem(chunk));
                } else {
                    chunk.split(|c| !is_part(c)).for_each(|atom| self.add_atom(atom));
                }
            }
        }
    }

    fn add_atom(&mut self, atom: &str) {
        let atom = atom.trim_matches(|c: char| !c.is_alphanumeric());
        match atom.len() {
            0 | 257.. => {}
            _ if atom.chars().all(char::is_alphabetic) => self.add_word(atom),
            _ => self.add_literal(atom),
        }
    }

    pub(crate) fn add_number(&mut self, number: Decimal) {
        self.terms.insert(terms::number_key(number));
        remember(&mut self.numbers, || number.abs());
    }

    fn add_word(&mut self, word: &str) {
        if !word.chars().any(char::is_uppercase) {
            self.terms.insert(terms::stem(word));
            return;
        }
        self.terms.extend(terms::words(word).map(terms::stem));
        if word.len() >= 5 && word.bytes().all(|byte| byte.is_ascii_uppercase()) {
            self.terms.insert(terms::key(word));
            remember(&mut self.ids, || (terms::shape(word), word.to_owned()));
        }
    }

    fn add_literal(&mut self, literal: &str) {
        // Most field names are like `order_id`, and need none of what follows.
        if literal.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_') {
            self.terms.insert(terms::key(literal));
            for part in literal.split('_') {
                self.terms.extend(
                    [identity(part)].into_iter().chain((!part.is_empty()).then(|| terms::stem(part))),
                );
            }
            return;
        }
        let mut readings = terms::numbers(literal).peekable();
        if readings.peek().is_some() {
            // The likelier reading is enough: a stated number is looked up by all of its own.
            readings.take(1).for_each(|number| self.add_number(number));
            return self.add_id(literal);
        }
        if literal.contains('/') && literal.contains('.') {
            remember(&mut self.paths, || literal.to_owned());
        }
        for segment in literal.split(['/', ',']).filter(|segment| !segment.is_empty()) {
            if segment.contains('@') {
                remember(&mut self.emails, || segment.to_owned());
                // Also a package with its version.
                self.terms.extend(segment.split('@').map(identity));
            }
            self.add_id(segment);
            let unit = segment.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
            if unit.chars().all(char::is_alphabetic) {
                terms::numbers(segment.strip_suffix(unit).unwrap_or_default())
                    .take(1)
                    .for_each(|number| self.add_number(number));
            }
            for part in segment.split(['-', '_', '.', '@', '+']).filter(|part| part.len() < segment.len()) {
                self.terms.insert(identity(part));
                // Each end of a range such as `19-21`.
                if segment.len() <= 7 {
                    self.terms.extend(terms::numbers(part).map(terms::number_key));
                }
            }
            self.terms.extend(terms::words(segment).map(terms::stem));
        }
    }

    fn add_id(&mut self, id: &str) {
        self.terms.insert(identity(id));
        let last_four = id.get(id.len().saturating_sub(4)..).filter(|end| terms::is_digits(end));
        self.terms.extend(last_four.map(terms::key));
        let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let is_new = || self.ids.len() < MAX_LISTED && self.ids.iter().all(|(_, known)| known != id);
        if is_plain && id.len() >= 2 && id.contains(|c: char| c.is_ascii_digit()) && is_new() {
            self.ids.push((terms::shape(id), id.to_owned()));
        }
    }
}
