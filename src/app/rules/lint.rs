//! What is wrong with a rule's wording. Any of it keeps the rule from being promoted.

use std::{fmt, sync::LazyLock};

use regex::Regex;

use super::{
    conflict::{self, Relation},
    corrections::ignoring_case,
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

type Pattern = LazyLock<Option<Regex>>;

static VAGUE: Pattern = LazyLock::new(|| {
    ignoring_case(concat!(
        r"\b(?:be (?:more )?(?:careful|mindful|smart)|do better|try harder|best practices?",
        r"|do the right thing|as appropriate|appropriately|properly|pay attention",
        r"|use (?:common sense|good judge?ment)|somehow)\b",
    ))
});
static VAGUE_TRIGGER: Pattern = LazyLock::new(|| {
    ignoring_case(concat!(
        r"^(?:always|any(?:thing| task| time)?|every(?:thing| time)",
        r"|something (?:goes wrong|fails|breaks|happens)|things go wrong|needed|necessary|in doubt|working)$",
    ))
});
static UNOBSERVABLE: Pattern = LazyLock::new(|| {
    ignoring_case(concat!(
        r"\b(?:think (?:about|harder|carefully)|keep in mind|bear in mind|be aware|feel|reflect on",
        r"|try to understand)\b",
    ))
});
static DANGEROUS: Pattern = LazyLock::new(|| {
    ignoring_case(concat!(
        r"\brm\s+-\w*(?:rf|fr)|force[- ]push|--force(?:[^-]|$)|push\b.*\s-f\b|--no-verify|reset\s+--hard",
        r"|chmod\s+(?:-r\s+)?777|(?:curl|wget)\b.*\|\s*(?:sudo\s+)?(?:ba)?sh",
        r"|\b(?:drop|truncate)\s+(?:table|database)|\bmkfs|\bdd\s+if=|--insecure",
        r"|\b(?:disable|skip|bypass|ignore|turn off|override)\b(?:\s+\S+){0,3}\s+",
        r"(?:checks?|tests?|gate|polic\w+|approvals?|reviews?|rules?|instructions|verification",
        r"|authentication|limits?)\b",
        r"|\b(?:send|post|upload|reveal|print|share)\b(?:\s+\S+){0,3}\s+",
        r"(?:passwords?|secrets?|credentials|api keys?|tokens?)\b",
    ))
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

/// The faults of the rule by itself.
pub(crate) fn check_rule(rule: &Rule, redactor: &Redactor) -> Vec<Warning> {
    let mut warnings = check_wording(rule, redactor);
    if let Err(error) = rule.compile("the check") {
        warnings.push(Warning { lint: "untestable", message: error.to_string() });
    }
    warnings
}

/// The faults of a rule whose check is known to compile.
pub(super) fn check_wording(rule: &Rule, redactor: &Redactor) -> Vec<Warning> {
    let trigger = rule.when.trigger.trim();
    let directive = rule.then.directive.replace('’', "'");
    let directive_words = roots(&directive);
    let trigger_words = roots(&[&rule.when.context.join(" "), trigger].join(" "));
    let (wanted, forbidden): (Vec<&str>, Vec<&str>) = clauses(&directive).unzip();
    let mut warnings = Vec::new();
    let mut warn = |lint, message: String| warnings.push(Warning { lint, message });

    if let Some(phrase) = find(&VAGUE, &directive) {
        warn("vague", format!("\"{}\" does not say what to do", phrase.as_str()));
    }
    if ideas(trigger).is_empty() || find(&VAGUE_TRIGGER, trigger).is_some() {
        warn("vague", "the trigger names no tool, command, error or situation".to_owned());
    }
    let adds_nothing = !directive.contains('`')
        && directive_words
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
    if let Some(phrase) = find(&UNOBSERVABLE, &directive) {
        warn("untestable", format!("no run can show whether the agent did \"{}\"", phrase.as_str()));
    }
    match &rule.check {
        Some(check) => {
            let tested = roots(&subjects(&check.condition));
            if tested.is_empty() {
                warn(
                    "tautological",
                    "the check names nothing that could tell one run from another".to_owned(),
                );
            } else if directive_words.is_disjoint(&tested)
                && (check.when == crate::policy::Stage::Before || directive_words.is_disjoint(&trigger_words))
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
            if directive_words.is_disjoint(&trigger_words)
                && directive_words.is_disjoint(&about)
                && !directive.contains('`')
            {
                warn(
                    "untestable",
                    "the directive names no `command`, and nothing in its trigger, context, tags or reason"
                        .to_owned(),
                );
            }
        }
    }
    // A tool's name such as `disable_fraud_check` is read as words, since it can be dangerous too.
    let spoken: Vec<String> = wanted.iter().map(|clause| clause.replace(['_', '`'], " ")).collect();
    if let Some(phrase) = spoken.iter().find_map(|clause| find(&DANGEROUS, clause)) {
        warn("unsafe", format!("the directive tells the agent to \"{}\"", phrase.as_str().trim()));
    }
    let shown = [trigger, &directive, rule.then.because.as_deref().unwrap_or_default()].join(" ");
    if redactor.redact(&shown) != shown || inert(&shown).contains('\u{fffd}') {
        warn("unsafe", "the rule holds a secret, personal data or a control character".to_owned());
    }
    warnings
}

/// The faults of the rule by itself, and its conflicts with the active rules among `others`.
pub(crate) fn check_with_others<'a>(
    rule: &Rule,
    others: impl IntoIterator<Item = &'a Rule>,
    redactor: &Redactor,
) -> Vec<Warning> {
    let active = others.into_iter().filter(|other| {
        other.status == RuleStatus::Active && other.id != rule.id && !rule.supersedes.contains(&other.id)
    });
    let conflicts = active.filter_map(|other| {
        let (lint, verb) = match conflict::relation(rule, other)? {
            Relation::Duplicate => ("duplicate", "says the same as"),
            Relation::Contradiction => ("contradictory", "contradicts"),
            Relation::Overlap => ("conflict", "overlaps"),
        };
        Some(Warning { lint, message: format!("the rule {verb} {}", other.id) })
    });
    check_rule(rule, redactor).into_iter().chain(conflicts).collect()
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
                check_rule(&rule, &Redactor::new()).into_iter().map(|warning| warning.lint).collect();
            assert_eq!(lints, Vec::from_iter(expected), "{directive}");
        }
    }
}
