//! The terms that a hold is listed under. The store has only keyed hashes of them.

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};

use super::state::{Hold, State};
use crate::store::{Store, Write};

/// How many of a hold's words can be searched for.
const MAX_WORDS: usize = 48;
/// Stands for every hold among the terms, and for a hold that anybody may see among the roles.
pub(super) const ANY: &str = "*";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum List {
    /// The pending holds, ranked by when they expire.
    Queue,
    /// All others, ranked by when they last changed.
    History,
}

/// A text's words in lower case. A number is one word with or without its commas.
pub(crate) fn words(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != ',');
    words.map(|word| word.replace(',', "").to_lowercase()).filter(|word| !word.is_empty())
}

pub(super) fn term(store: &dyn Store, list: List, name: &str) -> i64 {
    let hash = store.keyed_hash(&format!("index {list:?} {name}"));
    i64::from_str_radix(hash.get(..15).unwrap_or_default(), 16).unwrap_or_default()
}

pub(super) fn role_term(role: &str) -> String {
    format!("role:{}", role.to_ascii_lowercase())
}

pub(super) fn thread_term(requester: Option<&str>, subject: &str) -> String {
    format!("thread:{requester:?} {subject}")
}

pub(super) fn by_amount(name: &str) -> String {
    format!("amount {name}")
}

/// The lowest rank of a time, in microseconds.
pub(super) fn rank_of_time(microseconds: i64) -> i64 {
    microseconds.clamp(0, (1 << 53) - 2) << 10
}

impl Hold {
    pub(super) fn list(&self) -> List {
        if self.state == State::Pending { List::Queue } else { List::History }
    }

    /// The term that it shares with the holds of its conversation, or without one with the same request's.
    pub(crate) fn thread(&self) -> String {
        let subject =
            self.conversation.clone().unwrap_or_else(|| format!("{} {}", self.summary, self.opening));
        thread_term(self.requester().or(self.client.as_deref()), &subject)
    }

    /// The terms that say who sees it.
    pub(super) fn audience_terms(&self) -> Vec<String> {
        let mut terms: Vec<String> =
            self.audience(&self.readers).iter().map(|role| role_term(role)).collect();
        if terms.is_empty() {
            terms.push(role_term(ANY));
        }
        terms.push(ANY.to_owned());
        terms
    }

    pub(super) fn terms(&self) -> BTreeSet<String> {
        let rules = self.needs.iter().map(|need| need.rule.as_str());
        let names =
            [self.id.as_str()].into_iter().chain(self.requester()).chain(self.conversation.as_deref());
        let texts = names.chain(rules).chain([self.summary.as_str(), self.opening.as_str()]);
        let mut terms = BTreeSet::new();
        for word in texts.flat_map(words) {
            if terms.len() < MAX_WORDS {
                terms.insert(word);
            }
        }
        terms.extend([
            format!("kind:{}", self.held.kind()),
            format!("state:{}", self.state.as_str()),
            self.thread(),
        ]);
        terms.extend(self.audience_terms());
        terms
    }

    /// Lists it as it is now.
    pub(super) fn listing(&self, store: &dyn Store) -> Write {
        let list = self.list();
        let hash = Sha256::digest(&self.id);
        // A page ends at a rank, so some bits of the id keep equal times and amounts apart.
        let noise = i64::from(u32::from_le_bytes(hash.first_chunk().copied().unwrap_or_default()));
        let time = if list == List::Queue { self.expires } else { self.changed };
        let by_time = rank_of_time(time.as_microsecond()) | noise >> 22;
        // A hold of format 1 has its amount only in its summary, after the verb.
        let amount = words(self.amount.as_ref().unwrap_or(&self.summary));
        let whole_units = amount.take(2).find_map(|word| word.parse::<u64>().ok());
        let by_size = (whole_units.unwrap_or_default().min(1 << 40) as i64) << 20 | noise >> 12;

        let mut ranks: Vec<_> = self.terms().iter().map(|name| (term(store, list, name), by_time)).collect();
        ranks.extend(self.audience_terms().iter().map(|name| (term(store, list, &by_amount(name)), by_size)));
        Write::Index { hold: self.id.clone(), ranks }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_is_found_however_it_is_written() {
        assert_eq!(
            words("$9,200 to Acme_Ltd, now").collect::<Vec<_>>(),
            ["9200", "to", "acme", "ltd", "now"]
        );
    }
}
