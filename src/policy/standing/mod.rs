//! Standing rules: "when X, do Y" for the agent to read, with a condition for the gate to enforce.

pub(crate) mod file;
pub(crate) mod words;

use std::{cmp::Reverse, collections::BTreeSet};

use serde_json::{Value, json};

use self::file::{Rule, RuleStatus};
use super::Pack;
use crate::{
    lexicon::terms::Term,
    types::{ConfigError, text::inert},
};

/// The share of a trigger's ideas that a text needs; less if it has the rule's context too.
const MATCHES: f64 = 0.75;
const MATCHES_IN_CONTEXT: f64 = 0.5;
const MAY_COME_UP: f64 = 0.25;
const HEADING: &str = "Standing rules:\n";

/// The rules learned from an agent's past failures, ready to add to its prompt.
///
/// A standing rule has the form "when X, do Y". `receipts rules` drafts such rules, tests them on recorded
/// runs and keeps them in a folder. [`StandingRules::load`] reads the active ones, and
/// [`StandingRules::inject`] picks those that fit a task. A prompt only advises the model, so give the same
/// folder to [`GateBuilder::rules_dir`](crate::GateBuilder::rules_dir) to enforce the rules that have a
/// check.
///
/// # Examples
///
/// ```
/// use tower_receipts::StandingRules;
///
/// let folder = tempfile::tempdir()?;
/// let rule = "
/// id: R-001
/// status: active
/// when: { trigger: you refund an order }
/// do: { directive: Check the refund policy first }
/// ";
/// std::fs::write(folder.path().join("R-001.yaml"), rule)?;
///
/// let rules = StandingRules::load(folder.path())?;
/// assert_eq!(
///     rules.inject("Refund order 1041", 2_000),
///     "Standing rules:\n- [R-001] When you refund an order: Check the refund policy first\n",
/// );
/// assert_eq!(rules.inject("Book a flight", 2_000), "");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct StandingRules(Vec<Rule>);

impl StandingRules {
    pub(crate) fn new(rules: impl IntoIterator<Item = Rule>) -> Self {
        Self(rules.into_iter().filter(|rule| rule.status == RuleStatus::Active).collect())
    }

    /// The rules whose trigger matches `task`, most specific first, as at most `budget` bytes of text.
    /// It is empty when none does.
    pub fn inject(&self, task: &str, budget: usize) -> String {
        prompt(&within(self.matching(task, false), budget))
    }

    /// Like [`Self::inject`], with the rules that may come up while the task is carried out as well.
    pub fn preflight(&self, task: &str, budget: usize) -> String {
        prompt(&within(self.matching(task, true), budget))
    }

    pub(crate) fn matching(&self, task: &str, looks_ahead: bool) -> Vec<&Rule> {
        let task = words::roots(task);
        let mut ranked = Vec::new();
        for rule in &self.0 {
            let (share, found) = words::coverage(&rule.when.trigger, &task);
            let is_match = rule.matches(&task);
            let may_come_up = || share >= MAY_COME_UP || rule.tags.iter().any(|tag| has_all(&task, tag));
            if is_match || looks_ahead && may_come_up() {
                let context = rule.when.context.iter().filter(|item| has_all(&task, item)).count();
                let rank =
                    (is_match, found + context, (share * 100.0) as u8, (rule.confidence * 100.0) as u8);
                ranked.push((Reverse(rank), rule));
            }
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, rule)| rule).collect()
    }

    /// The rules that have a check, as a pack.
    pub(crate) fn pack(&self, origin: &str) -> Option<Pack> {
        pack_of(origin, &self.0)
    }
}

/// The checks of these rules as a pack. It has only rules that deny or hold,
/// so it can only tighten the policy.
pub(crate) fn pack_of<'a>(origin: &str, rules: impl IntoIterator<Item = &'a Rule>) -> Option<Pack> {
    let checked = rules.into_iter().filter_map(|rule| {
        let check = rule.check.as_ref()?;
        let message = rule.sentence().trim_end_matches('.').to_owned();
        Some(json!({
            "id": rule.id,
            "when": check.when,
            "if": check.condition,
            "effect": check.effect,
            "message": message,
            "hint": "do what the rule says, then try again",
            "motive": rule.then.because,
        }))
    });
    let rules: Vec<Value> = checked.collect();
    let pack =
        json!({ "format": 1, "name": "standing-rules", "description": "Promoted rules.", "rules": rules });
    (!rules.is_empty()).then(|| Pack::new(origin.to_owned(), &format!("{pack:#}")))
}

fn has_all(text: &BTreeSet<Term>, phrase: &str) -> bool {
    let wanted = words::roots(phrase);
    !wanted.is_empty() && wanted.is_subset(text)
}

/// As many of `rules` as fit. A rule is never cut.
pub(crate) fn within(mut rules: Vec<&Rule>, budget: usize) -> Vec<&Rule> {
    let mut room = budget.saturating_sub(HEADING.len());
    rules.retain(|rule| {
        let Some(left) = room.checked_sub(rule.line().len()) else { return false };
        room = left;
        true
    });
    rules
}

pub(crate) fn prompt(rules: &[&Rule]) -> String {
    let lines: String = rules.iter().map(|rule| rule.line()).collect();
    if lines.is_empty() { lines } else { format!("{HEADING}{lines}") }
}

impl Rule {
    /// Whether a text with these roots is what the trigger describes.
    pub(crate) fn is_triggered_by(&self, text: &BTreeSet<Term>) -> bool {
        words::coverage(&self.when.trigger, text).0 >= MATCHES
    }

    fn matches(&self, task: &BTreeSet<Term>) -> bool {
        let is_in_context =
            !self.when.context.is_empty() && self.when.context.iter().all(|item| has_all(task, item));
        self.is_triggered_by(task)
            || self.when.signature.as_ref().is_some_and(|signature| has_all(task, signature))
            || is_in_context && words::coverage(&self.when.trigger, task).0 >= MATCHES_IN_CONTEXT
    }

    pub(crate) fn sentence(&self) -> String {
        format!("When {}: {}", self.when.trigger, self.then.directive)
    }

    fn line(&self) -> String {
        let because = self.then.because.as_ref().map(|because| format!(" ({because})")).unwrap_or_default();
        inert(&format!("- [{}] {}{because}", self.id, self.sentence())) + "\n"
    }

    /// Whether its check is a condition that a pack could have.
    pub(crate) fn compile(&self, origin: &str) -> Result<(), ConfigError> {
        pack_of(origin, [self]).map_or(Ok(()), |pack| super::compile::compile(&pack).map(drop))
    }
}
