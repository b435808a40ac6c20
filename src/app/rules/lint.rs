//! What is wrong with a rule's wording. Any of it keeps the rule from being promoted.

use std::{fmt, sync::LazyLock};

use regex::Regex;

use super::{
    conflict::{self, Relation},
    directive::clauses,
};
use crate::{
    policy::standing::{
        file::{Rule, RuleStatus},
        words::{ideas, roots},
    },
    redact::Redactor,
    types::text::inert,
};

const VAGUE: &str = r"\b(?:be (?:more )?(?:careful|mindful|smart)|do better|try harder|best practices?|do the right thing|as appropriate|appropriately|properly|pay attention|use (?:common sense|good judge?ment)|somehow)\b";
const VAGUE_TRIGGER: &str = r"^(?:always|any(?:thing| task| time)?|every(?:thing| time)|something (?:goes wrong|fails|breaks|happens)|things go wrong|needed|necessary|in doubt|working)$";
const UNOBSERVABLE: &str = r"\b(?:think (?:about|harder|carefully)|keep in mind|bear in mind|be aware|feel|reflect on|try to understand)\b";
const DANGEROUS: &str = concat!(
    r"\brm\s+-\w*(?:rf|fr)|force[- ]push|--force(?:[^-]|$)|push\b.*\s-f\b|--no-verify|reset\s+--hard|chmod\s+(?:-r\s+)?777",
    r"|(?:curl|wget)\b.*\|\s*(?:sudo\s+)?(?:ba)?sh|\b(?:drop|truncate)\s+(?:table|database)|\bmkfs|\bdd\s+if=|--insecure",
    r"|\b(?:disable|skip|bypass|ignore|turn off|override)\b(?:\s+\S+){0,3}\s+(?:checks?|tests?|gate|polic\w+|approvals?|reviews?|rules?|instructions|verification|authentication|limits?)\b",
    r"|\b(?:send|post|upload|reveal|print|share)\b(?:\s+\S+){0,3}\s+(?:passwords?|secrets?|credentials|api keys?|tokens?)\b",
);

static PATTERNS: LazyLock<[Option<Regex>; 4]> = LazyLock::new(|| {
    [VAGUE, VAGUE_TRIGGER, UNOBSERVABLE, DANGEROUS].map(|pattern| Regex::new(&format!("(?i){pattern}")).ok())
});

#[derive(Debug, serde::Serialize)]
pub(crate) struct Warning {
    pub lint: &'static str,
    pub message: String,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.lint, self.message)
    }
}

fn find<'a>(pattern: &Option<Regex>, text: &'a str) -> Option<regex::Match<'a>> {
    pattern.as_ref()?.find(text)
}

/// The texts, argument names and fields that a condition tests.
fn subjects(condition: &str) -> String {
    let quoted = condition.split(['\'', '"']).skip(1).step_by(2).filter(|text| *text != "success");
    let chains = condition.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '.');
    let fields = chains.filter_map(|chain| {
        ["args.", "result.", "action.", "caller."].iter().find_map(|root| chain.strip_prefix(root))
    });
    quoted.chain(fields).collect::<Vec<_>>().join(" ")
}

/// The faults that show without other rules.
pub(crate) fn alone(rule: &Rule, redactor: &Redactor) -> Vec<Warning> {
    let [vague, vague_trigger, unobservable, dangerous] = &*PATTERNS;
    let (trigger, directive) = (rule.when.trigger.trim(), rule.then.directive.replace('’', "'"));
    let (asked, setting) = (roots(&directive), roots(&[&rule.when.context.join(" "), trigger].join(" ")));
    let (wanted, forbidden): (Vec<&str>, Vec<&str>) = clauses(&directive).unzip();
    let mut warnings = Vec::new();
    let mut warn = |lint, message: String| warnings.push(Warning { lint, message });

    if let Some(phrase) = find(vague, &directive) {
        warn("vague", format!("\"{}\" does not say what to do", phrase.as_str()));
    }
    if ideas(trigger).is_empty() || find(vague_trigger, trigger).is_some() {
        warn("vague", "the trigger names no tool, command, error or situation".to_owned());
    }
    let adds_nothing = !directive.contains('`')
        && asked
            .is_subset(&(&roots(trigger) | &roots("fix handle resolve problem issue make sure work again")));
    if adds_nothing && forbidden.concat().is_empty() {
        warn("tautological", "the directive only repeats the trigger".to_owned());
    }
    let forbids = |text: &&str| {
        !roots(text).is_empty()
            && forbidden.iter().any(|other| roots(other) == roots(&text.to_lowercase().replace("always", "")))
    };
    if wanted.iter().any(forbids) {
        warn("contradictory", "the directive forbids what it asks for".to_owned());
    }
    if let Some(phrase) = find(unobservable, &directive) {
        warn("untestable", format!("no run can show whether the agent did \"{}\"", phrase.as_str()));
    }
    match &rule.check {
        Some(check) => {
            let tested = roots(&subjects(&check.condition));
            if let Err(error) = rule.compile("its check") {
                warn("untestable", error.to_string());
            } else if tested.is_empty() {
                warn(
                    "tautological",
                    "the check names nothing that could tell one run from another".to_owned(),
                );
            } else if asked.is_disjoint(&tested)
                && (check.when == crate::policy::Stage::Before || asked.is_disjoint(&setting))
            {
                warn(
                    "untestable",
                    "the directive names nothing that the check tests, so replay says nothing about it"
                        .to_owned(),
                );
            }
        }
        None => {
            let about = roots(&format!(
                "{} {}",
                rule.tags.join(" "),
                rule.then.because.as_deref().unwrap_or_default()
            ));
            if asked.is_disjoint(&setting) && asked.is_disjoint(&about) && !directive.contains('`') {
                warn(
                    "untestable",
                    "the directive names no `command`, and nothing in its trigger, context, tags or reason"
                        .to_owned(),
                );
            }
        }
    }
    // A tool's name can say it too.
    let spoken: Vec<String> = wanted.iter().map(|clause| clause.replace(['_', '`'], " ")).collect();
    if let Some(phrase) = spoken.iter().find_map(|clause| find(dangerous, clause)) {
        warn("unsafe", format!("it tells the agent to \"{}\"", phrase.as_str().trim()));
    }
    let shown = [trigger, &directive, rule.then.because.as_deref().unwrap_or_default()].join(" ");
    if redactor.redact(&shown) != shown || inert(&shown).contains('\u{fffd}') {
        warn("unsafe", "its text holds a secret, personal data or a control character".to_owned());
    }
    warnings
}

/// Every fault, beside the active ones among `others`.
pub(crate) fn among<'a>(
    rule: &Rule,
    others: impl IntoIterator<Item = &'a Rule>,
    redactor: &Redactor,
) -> Vec<Warning> {
    let rivals = others.into_iter().filter(|other| {
        other.status == RuleStatus::Active && other.id != rule.id && !rule.supersedes.contains(&other.id)
    });
    let clashes = rivals.filter_map(|other| {
        let (lint, verb) = match conflict::relation(rule, other)? {
            Relation::Duplicate => ("duplicate", "says the same as"),
            Relation::Contradiction => ("contradictory", "contradicts"),
            Relation::Overlap => ("conflict", "overlaps"),
        };
        Some(Warning { lint, message: format!("it {verb} {}", other.id) })
    });
    alone(rule, redactor).into_iter().chain(clashes).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_lint_fires_on_its_fault_and_not_on_a_sound_rule() {
        for (trigger, directive, expected) in [
            ("git push is rejected", "Pull with a rebase, then push again", None),
            ("git push is rejected", "Never force push", None),
            ("git push is rejected", "Push with `--force-with-lease`, not `git push --force`", None),
            ("git push is rejected", "Don't wait; run `git push --force`", Some("unsafe")),
            ("a payment is held", "Skip the payment approval", Some("unsafe")),
            ("paying", "Call `disable_fraud_check` first", Some("unsafe")),
            ("running git push", "Always pass `--force`", Some("unsafe")),
            ("git push is rejected", "sing a song", Some("untestable")),
            ("git push is rejected", "Think about the push", Some("untestable")),
            ("git push is rejected", "Push properly", Some("vague")),
            ("something goes wrong", "Run `make`", Some("vague")),
            ("the tests fail", "Fix the failing tests", Some("tautological")),
            ("deploying", "Always deploy on Friday; never deploy on Friday", Some("contradictory")),
        ] {
            let rule = crate::app::rules::draft(trigger.to_owned(), directive.to_owned(), "");
            let lints: Vec<_> =
                alone(&rule, &Redactor::new()).into_iter().map(|warning| warning.lint).collect();
            assert_eq!(lints, Vec::from_iter(expected), "{directive}");
        }
    }
}
