//! The built-in rules of `rules.toml`.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{LazyLock, OnceLock},
};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;

use super::{checks::Check, hit::Hit};

/// How far past a harmless match the search resumes at most; beyond this it skips the whole match.
const RESCAN_LIMIT: usize = 256;

#[derive(Default, Deserialize)]
struct RuleFile {
    secret_name: String,
    value: String,
    separator: String,
    rule: Vec<Rule>,
}

#[derive(Deserialize)]
struct Rule {
    label: String,
    #[serde(default)]
    needs: Vec<String>,
    #[serde(default)]
    digits: usize,
    #[serde(default)]
    check: Check,
    pattern: String,
    #[serde(skip)]
    compiled: OnceLock<Option<Regex>>,
}

/// A set of rules, with a bit for each by its place in the file.
type RuleSet = u64;

/// Finds the words that the rules need, all in one pass.
struct NeededWords {
    searcher: AhoCorasick,
    /// For each word, the rules that need it.
    needed_by: Vec<RuleSet>,
}

// A test compiles every rule, so the fallbacks in this file are never taken.
static BUILT_IN: LazyLock<RuleFile> =
    LazyLock::new(|| toml::from_str(include_str!("rules.toml")).unwrap_or_default());

static NEEDED_WORDS: LazyLock<Option<NeededWords>> = LazyLock::new(|| {
    let mut words: BTreeMap<&str, RuleSet> = BTreeMap::new();
    for (place, rule) in BUILT_IN.rule.iter().enumerate() {
        for word in &rule.needs {
            *words.entry(word).or_default() |= 1 << place;
        }
    }
    let mut builder = AhoCorasick::builder();
    builder.ascii_case_insensitive(true).kind(Some(AhoCorasickKind::DFA));
    Some(NeededWords {
        searcher: builder.build(words.keys()).ok()?,
        needed_by: words.into_values().collect(),
    })
});

impl NeededWords {
    fn rules_for(&self, text: &str) -> RuleSet {
        let found = self.searcher.find_overlapping_iter(text);
        found
            .filter_map(|word| self.needed_by.get(word.pattern().as_usize()))
            .fold(0, |all, rules| all | rules)
    }
}

pub(super) fn labels() -> BTreeSet<&'static str> {
    BUILT_IN.rule.iter().map(|rule| rule.label.as_str()).collect()
}

/// What the rules find in `text`: all of them, or only those with one of `labels`.
pub(super) fn find(text: &str, labels: Option<&[String]>) -> Vec<Hit> {
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    let mut with_their_word = None;
    let mut hits = Vec::new();
    for (place, rule) in BUILT_IN.rule.iter().enumerate() {
        if digits < rule.digits || labels.is_some_and(|labels| !labels.contains(&rule.label)) {
            continue;
        }
        let search = || NEEDED_WORDS.as_ref().map_or(RuleSet::MAX, |words| words.rules_for(text));
        if rule.needs.is_empty() || *with_their_word.get_or_insert_with(search) & 1 << place != 0 {
            rule.find(text, &mut hits);
        }
    }
    hits
}

impl Rule {
    fn regex(&self) -> Option<&Regex> {
        let compile = || {
            let pattern =
                self.pattern.replace("NAME", &BUILT_IN.secret_name).replace("VALUE", &BUILT_IN.value);
            RegexBuilder::new(&pattern.replace("IS", &BUILT_IN.separator)).unicode(false).build().ok()
        };
        self.compiled.get_or_init(compile).as_ref()
    }

    fn find(&'static self, text: &str, hits: &mut Vec<Hit>) {
        // Most texts have no match, and asking for groups allocates.
        let Some(regex) = self.regex().filter(|regex| regex.is_match(text.as_bytes())) else { return };
        let mut from = 0;
        while let Some(groups) = regex.captures_at(text.as_bytes(), from) {
            let whole = groups.get_match();
            let part = groups.iter().skip(1).flatten().next().unwrap_or(whole);
            let range = text.floor_char_boundary(part.start())..text.ceil_char_boundary(part.end());
            let hidden = self.check.apply(text, range).filter(|range| !range.is_empty());
            // What a check leaves over can hold the next secret, as in `a=1&token=2&password=3`.
            let resume = hidden.as_ref().map_or(part.start(), |range| range.end);
            let rescan = resume > whole.start() && whole.end() - resume.min(whole.end()) <= RESCAN_LIMIT;
            from = if rescan || hidden.is_some() { resume } else { whole.end() }.max(from + 1);
            hits.extend(hidden.map(|range| Hit { range, label: &self.label, last_four: None }));
            if from >= text.len() {
                break;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_compiles_and_has_a_bit() {
        assert!((20..=RuleSet::BITS as usize).contains(&BUILT_IN.rule.len()));
        assert!(BUILT_IN.rule.iter().all(|rule| rule.regex().is_some()));
        assert!(NEEDED_WORDS.is_some());
    }
}
