//! From repeated failures to tested rules. `docs/guides/rules.md` describes the loop.
//!
//! [`labelled_run`] labels each run a failure or a success, [`cluster`] groups the failures, [`contrast`] and
//! [`drafter`] propose rules, [`replay`] tests them, and [`promote`] decides with [`lint`] and [`conflict`].
//! [`store`] keeps them.

pub(crate) mod cluster;
pub(crate) mod conflict;
mod contrast;
pub(crate) mod corrections;
mod directive;
pub(crate) mod drafter;
pub(crate) mod exchange;
pub(crate) mod extract;
pub(crate) mod labelled_run;
pub(crate) mod ledger;
pub(crate) mod lint;
mod matcher;
mod operation;
pub(crate) mod packs;
pub(crate) mod promote;
mod prose;
pub(crate) mod replay;
pub(crate) mod server;
pub(crate) mod store;

use std::{cmp::Reverse, collections::BTreeMap};

use crate::policy::standing::file::{FORMAT, Provenance, Rule, Then, When};

/// A candidate that has no id yet.
pub(crate) fn draft(trigger: String, directive: String, by: &str) -> Rule {
    Rule {
        format: FORMAT,
        id: "draft".to_owned(),
        when: When { trigger, ..When::default() },
        then: Then { directive, because: None },
        provenance: Provenance {
            extracted_by: by.to_owned(),
            extract_timestamp: now(),
            extraction_pass: 1,
            ..Provenance::default()
        },
        ..Rule::default()
    }
}

pub(crate) fn now() -> String {
    jiff::Timestamp::now().strftime("%FT%TZ").to_string()
}

/// `part` as a fraction of `whole`, or 0 of an empty whole.
pub(super) fn share(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

/// The distinct items with their counts, the most frequent first.
pub(super) fn most_frequent<T: Ord>(items: impl Iterator<Item = T>) -> Vec<(T, usize)> {
    let mut counts = BTreeMap::new();
    for item in items {
        *counts.entry(item).or_insert(0) += 1;
    }
    let mut counts: Vec<(T, usize)> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| Reverse(*count));
    counts
}

/// A rule on one line.
pub(crate) fn wording(rule: &Rule) -> String {
    crate::types::text::inert(&rule.sentence())
}
