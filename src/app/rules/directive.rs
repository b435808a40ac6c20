//! The wording of a rule's directive.

use std::sync::LazyLock;

use regex::Regex;

static NEGATION: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(?:never|not|don't|dont|avoid|no|without|instead of|rather than)\b").ok()
});

/// Each clause of a directive, cut where it starts to forbid: what it asks for, and what it forbids.
pub(super) fn clauses(directive: &str) -> impl Iterator<Item = (&str, &str)> {
    let parts = directive
        .split([';', '\n', ','])
        .flat_map(|part| part.split(". "))
        .flat_map(|part| part.split(" but "));
    parts.map(|clause| match NEGATION.as_ref().and_then(|negation| negation.find(clause)) {
        Some(found) => {
            (clause.get(..found.start()).unwrap_or_default(), clause.get(found.end()..).unwrap_or_default())
        }
        None => (clause, ""),
    })
}
