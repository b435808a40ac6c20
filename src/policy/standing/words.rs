//! Compares a rule's words with a task's, whatever their order, case and endings.

use std::{collections::BTreeSet, sync::LazyLock};

use foldhash::HashSet;

use crate::lexicon::terms::{self, Term};

/// Words that say nothing of what a rule is about.
const STOP_WORDS: &str = "\
    a an the and or of to in on at by for from with without into as is are was were be been being it its \
    this that these those when whenever if then than after before while because so not no you your we \
    our i my me please do does did has have had will would can could should must may about any some \
    there their them they up out call calls calling called run runs running use uses using get gets make \
    makes create creates try tries trying produce produces report reports stop stops return returns give \
    gives show shows tool command";
/// Words that say only that something went wrong.
const FAILURE_WORDS: &str = "fail fails failed failing failure error errors non-zero";

fn means_failure(word: &str) -> bool {
    FAILURE_WORDS.split_whitespace().any(|listed| listed == word)
}

fn is_meaningful(word: &str) -> bool {
    static EMPTY_WORDS: LazyLock<HashSet<&str>> =
        LazyLock::new(|| STOP_WORDS.split_whitespace().chain(FAILURE_WORDS.split_whitespace()).collect());
    word.len() > 1 && !EMPTY_WORDS.contains(word)
}

/// Chinese and Japanese put no space between words.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
}

/// The roots of the meaningful words in `text`.
pub(crate) fn roots(text: &str) -> BTreeSet<Term> {
    let mut found = BTreeSet::new();
    for word in terms::name_words(text) {
        if word.contains(is_unspaced) {
            let letters: Vec<char> = word.chars().collect();
            found.extend(letters.windows(2).map(|pair| terms::key(&String::from_iter(pair))));
        } else if is_meaningful(&word) {
            // The stemmer takes the `y` from "deploy", and not from "deploying".
            let base = ["ying", "yed", "ys"].iter().find_map(|ending| word.strip_suffix(ending));
            found.insert(terms::stem(base.filter(|base| base.len() >= 3).unwrap_or(&word)));
        }
    }
    found
}

#[cfg(feature = "cli")]
pub(crate) fn speaks_of_failure(text: &str) -> bool {
    text.to_lowercase().split(|c: char| !c.is_alphabetic() && c != '-').any(means_failure)
}

/// What a trigger asks for. A hyphenated word is one idea, which counts only when all of it is there.
pub(crate) fn ideas(phrase: &str) -> Vec<BTreeSet<Term>> {
    let mut ideas = Vec::new();
    for word in phrase.split_whitespace().filter(|word| !means_failure(word)) {
        let parts = roots(word);
        let is_compound = word.trim_start_matches(['-', '`']).contains('-');
        let of_word =
            if is_compound { vec![parts] } else { parts.into_iter().map(|part| [part].into()).collect() };
        for idea in of_word {
            if !idea.is_empty() && !ideas.contains(&idea) {
                ideas.push(idea);
            }
        }
    }
    ideas
}

/// The share of a trigger's ideas that `text` has, and their number.
pub(crate) fn coverage(trigger: &str, text: &BTreeSet<Term>) -> (f64, usize) {
    let mut branches = trigger.split(" or ").map(ideas);
    let first = branches.next().unwrap_or_default();
    // In "git push hangs or times out", the second branch is still about `git push`.
    let subject = first.get(..first.len().saturating_sub(1).min(2)).unwrap_or_default().to_vec();
    let others =
        branches.filter(|branch| !branch.is_empty()).map(|branch| [subject.clone(), branch].concat());
    let score = |ideas: Vec<BTreeSet<Term>>| {
        let found = ideas.iter().filter(|idea| idea.is_subset(text)).count();
        (found as f64 / ideas.len().max(1) as f64, found)
    };
    others.map(score).fold(score(first), |best, candidate| if candidate > best { candidate } else { best })
}
