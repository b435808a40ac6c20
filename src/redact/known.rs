//! Finds the sensitive values of one run in any text.

use std::collections::BTreeMap;

use aho_corasick::{AhoCorasick, MatchKind};

use super::hit::Hit;
use crate::types::text::head;

/// A shorter secret is hidden only where it was found, since its letters will occur in other words.
pub(super) const MIN_SPREAD: usize = 4;
/// A finding may quote only the start of a long secret. This many bytes of one are hidden too.
const TELLING_START: usize = 16;

pub(super) struct Known {
    searcher: AhoCorasick,
    /// For each pattern, its label, and whether it is only the start of a secret.
    patterns: Vec<(&'static str, bool)>,
}

impl Known {
    /// Each secret comes with its label. None if there is nothing to look for.
    pub(super) fn new(secrets: Vec<(String, &'static str)>) -> Option<Self> {
        let mut patterns = BTreeMap::new();
        for (secret, label) in secrets.into_iter().filter(|(secret, _)| secret.len() >= MIN_SPREAD) {
            // Every PEM block starts alike.
            if label == "secret" && secret.len() > TELLING_START && !secret.starts_with("-----") {
                patterns.insert(head(&secret, TELLING_START).to_owned(), (label, true));
            }
            patterns.entry(secret).or_insert((label, false));
        }
        if patterns.is_empty() {
            return None;
        }
        let mut builder = AhoCorasick::builder();
        builder.match_kind(MatchKind::LeftmostLongest).ascii_case_insensitive(true);
        Some(Self {
            searcher: builder.build(patterns.keys()).ok()?,
            patterns: patterns.into_values().collect(),
        })
    }

    pub(super) fn has(&self, value: &str) -> bool {
        self.searcher.find(value).is_some_and(|found| found.len() == value.len())
    }

    pub(super) fn find(&self, text: &str, hits: &mut Vec<Hit>) {
        let is_in_a_token = |c: char| c.is_ascii_alphanumeric() || "-_+/=".contains(c);
        let mut hidden_to = 0;
        for found in self.searcher.find_iter(text) {
            if found.end() <= hidden_to {
                continue;
            }
            let Some(&(label, is_a_start)) = self.patterns.get(found.pattern().as_usize()) else { continue };
            let before = text.get(..found.start()).unwrap_or_default();
            let mut after = text.get(found.end()..).unwrap_or_default();
            if is_a_start {
                after = after.trim_start_matches(is_in_a_token);
            }
            let is_in_a_word = before.ends_with(|c: char| c.is_ascii_alphanumeric())
                || after.starts_with(|c: char| c.is_ascii_alphanumeric());
            if !is_in_a_word || found.len() >= TELLING_START {
                hidden_to = text.len() - after.len();
                hits.push(Hit { range: found.start()..hidden_to, label, last_four: None });
            }
        }
    }
}
