//! From repeated failures to tested rules. `docs/guides/rules.md` describes the loop.
//!
//! [`episode`] says how each run ended, [`cluster`] groups the failures, [`contrast`] and [`drafter`] propose
//! rules, [`replay`] tests them, and [`promote`] decides with [`lint`] and [`conflict`]. [`store`] keeps them.

pub(crate) mod cluster;
pub(crate) mod conflict;
mod contrast;
pub(crate) mod corrections;
mod directive;
pub(crate) mod drafter;
pub(crate) mod episode;
pub(crate) mod exchange;
pub(crate) mod extract;
pub(crate) mod ledger;
pub(crate) mod lint;
mod operation;
pub(crate) mod packs;
pub(crate) mod promote;
pub(crate) mod replay;
pub(crate) mod server;
pub(crate) mod store;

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

/// "1 run", "2 runs".
pub(crate) fn count(number: usize, noun: &str) -> String {
    let ending = if number == 1 {
        ""
    } else if noun.ends_with('s') {
        "es"
    } else {
        "s"
    };
    format!("{number} {noun}{ending}")
}

/// A rule on one line.
pub(crate) fn wording(rule: &Rule) -> String {
    crate::types::text::inert(&rule.sentence())
}
