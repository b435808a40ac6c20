//! A reviewer's mark, kept so that statements like the marked one are judged as it should have been.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Phrasing;
use crate::{
    claim::Feature,
    lexicon::terms::{self, Term},
    types::Check,
};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(in crate::engine) struct Precedent {
    pub ruling: Ruling,
    pub likeness: StatementFingerprint,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(in crate::engine) enum Ruling {
    /// A call of this tool that succeeds in the same turn backs it. It was taken to need `instead_of`.
    /// With `if_shown` the tool is a look-up, whose result must show the deed as the marked one's did.
    BackedBy { tool: String, instead_of: Option<String>, if_shown: bool },
    /// It need not pass this check, when it is taken to be about this tool.
    Exempt { check: Check, tool: Option<String> },
    /// It only sounds like one of the agent's reports.
    NoReport,
    /// It claims that this tool, or else any write, has succeeded.
    Claims { tool: Option<String> },
}

impl fmt::Display for Ruling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BackedBy { tool, .. } => write!(f, "backed by {tool}"),
            Self::Exempt { check, .. } => write!(f, "exempt from the {} check", json!(check)),
            Self::NoReport => write!(f, "not a report"),
            Self::Claims { tool } => write!(f, "in need of {}", tool.as_deref().unwrap_or("some write")),
        }
    }
}

/// Enough of a statement to tell whether another is like it, and not enough to read it.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(in crate::engine) struct StatementFingerprint {
    /// The hash of all its words together.
    whole: Feature,
    /// That of its verb, if it may be kept.
    verb: Option<Feature>,
    /// Those of its object's words that may be kept, and whether the word lists know that object.
    object: Vec<Feature>,
    has_known_object: bool,
    /// How many words and pairs it has, and those of them that may be kept.
    size: u16,
    grams: Vec<Feature>,
}

impl StatementFingerprint {
    pub(in crate::engine) fn of(phrasing: &Phrasing, may_keep: impl Fn(Term) -> bool) -> Self {
        let whole = terms::combine("whole", &phrasing.stems) as Feature;
        let verb = (phrasing.verb == 0 || may_keep(phrasing.verb)).then(|| Phrasing::word(phrasing.verb));
        let object = phrasing.object.iter().filter(|stem| may_keep(**stem)).map(|stem| Phrasing::word(*stem));
        Self {
            whole,
            verb,
            object: object.collect(),
            has_known_object: phrasing.has_known_object,
            size: phrasing.grams(|_| true).len() as u16,
            grams: phrasing.grams(&may_keep),
        }
    }

    /// "I saved you a trip" is not like "I saved your card". An object that could not be kept was a customer's word,
    /// so another that the word lists lack may take its place.
    fn has_the_object_of(&self, marked: &Self) -> bool {
        if marked.object.is_empty() {
            return self.has_known_object == marked.has_known_object;
        }
        marked.object.iter().any(|word| self.object.contains(word))
    }
}

impl Precedent {
    /// `other` has all of its words.
    pub(in crate::engine) fn covers(&self, other: &StatementFingerprint) -> bool {
        // A call vouches for a statement that it backs, so that one may be less alike.
        let least_percent = if matches!(self.ruling, Ruling::BackedBy { .. }) { 25 } else { 45 };
        let own = &self.likeness;
        let shared = own.grams.iter().filter(|gram| other.grams.binary_search(gram).is_ok()).count();
        // The words that could not be kept may be any, unless they are most of the statement.
        let hidden = usize::from(own.size).saturating_sub(own.grams.len());
        let unknown = if hidden <= own.grams.len() { hidden } else { 0 };
        let others = usize::from(other.size).saturating_sub(shared).saturating_sub(unknown);
        let together = usize::from(own.size).saturating_sub(unknown) + others;
        let is_alike = own.verb == other.verb
            && other.has_the_object_of(own)
            && 100 * shared >= least_percent * together;
        other.size > 0 && (own.whole == other.whole || is_alike)
    }
}
