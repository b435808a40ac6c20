//! Words and their senses. Nearly every word is short enough to be its own key, which spares a look-up the
//! copying and comparing of text.

use foldhash::HashMap;

use super::Sense;

/// About how many words the built-in languages have.
const ROOM: usize = 28_000;

#[derive(Debug)]
pub(super) struct Dictionary {
    short: HashMap<u128, Vec<Sense>>,
    long: HashMap<Box<str>, Vec<Sense>>,
}

/// The leading 1 tells a word from the same one with a NUL before it.
fn packed(letters: impl ExactSizeIterator<Item = u8>) -> Option<u128> {
    (letters.len() < 16).then(|| letters.fold(1, |key, letter| key << 8 | u128::from(letter)))
}

impl Dictionary {
    pub(super) fn new() -> Self {
        Self { short: HashMap::with_capacity_and_hasher(ROOM, Default::default()), long: HashMap::default() }
    }

    pub(super) fn entry(&mut self, word: &str) -> &mut Vec<Sense> {
        let room = || Vec::with_capacity(1);
        match packed(word.bytes()) {
            Some(key) => self.short.entry(key).or_insert_with(room),
            None => self.long.entry(word.into()).or_insert_with(room),
        }
    }

    pub(super) fn get(&self, word: &str) -> &[Sense] {
        let found = packed(word.bytes()).map_or_else(|| self.long.get(word), |key| self.short.get(&key));
        found.map_or(&[], Vec::as_slice)
    }

    pub(super) fn in_any_case(&self, word: &str) -> &[Sense] {
        match packed(word.bytes().map(|letter| letter.to_ascii_lowercase())) {
            Some(key) if word.is_ascii() => self.short.get(&key).map_or(&[], Vec::as_slice),
            _ => self.get(&super::terms::lower(word)),
        }
    }
}
