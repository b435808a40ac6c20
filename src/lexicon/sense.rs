//! What a word means.

use super::{set::Set, terms::Term};

/// A set of first letters, in either case. Other characters share their bits, so it only ever rules a word out.
#[derive(Clone, Copy, Debug)]
pub(super) struct Initials(u32);

impl Initials {
    pub(super) fn of(word: &str) -> Self {
        match word.as_bytes().first() {
            Some(letter) if letter.is_ascii() => Self(1 << (letter % 32)),
            _ => Self(u32::MAX),
        }
    }

    pub(super) fn may_start(self, word: &str) -> bool {
        self.0 & Self::of(word).0 != 0
    }
}

/// Everything that one word means in one language.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sense {
    pub(super) language: usize,
    pub classes: Set,
    /// As a verb.
    pub kinds: Set,
    /// As a noun that names an action, such as "refund".
    pub deeds: Set,
    pub things: Set,
    pub states: Set,
    pub number: Option<u32>,
    pub month: Option<u8>,
    pub currency: Option<[u8; 3]>,
    /// The stem of the verb's base form.
    pub lemma: Term,
    /// How many more words the longest phrase that starts with this one has.
    pub(super) phrase: usize,
    /// The first letters of the words that follow this one in a phrase.
    pub(super) followers: Initials,
}

impl Sense {
    pub(crate) const BLANK: Self = Self {
        language: 0,
        classes: Set::EMPTY,
        kinds: Set::EMPTY,
        deeds: Set::EMPTY,
        things: Set::EMPTY,
        states: Set::EMPTY,
        number: None,
        month: None,
        currency: None,
        lemma: 0,
        phrase: 0,
        followers: Initials(0),
    };

    pub(crate) fn is_noun(&self) -> bool {
        !(self.deeds | self.things).is_empty()
    }

    /// False for a word that is listed only because a phrase starts with it.
    pub(crate) fn has_meaning(&self) -> bool {
        !(self.classes | self.states).is_empty()
            || self.is_noun()
            || self.number.is_some()
            || self.month.is_some()
            || self.currency.is_some()
    }

    pub(super) fn absorb(&mut self, other: &Self) {
        self.classes |= other.classes;
        self.kinds |= other.kinds;
        self.deeds |= other.deeds;
        self.things |= other.things;
        self.states |= other.states;
        self.number = self.number.or(other.number);
        self.month = self.month.or(other.month);
        self.currency = self.currency.or(other.currency);
        self.lemma = if self.lemma == 0 { other.lemma } else { self.lemma };
        self.phrase = self.phrase.max(other.phrase);
        self.followers.0 |= other.followers.0;
    }
}
