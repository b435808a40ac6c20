//! Groups failures by their cause, and names each cause.

use std::collections::BTreeMap;

use super::{
    labelled_run::{LabelledRun, Step},
    operation::Operation,
};
use crate::{redact::Redactor, types::Code};

/// Two errors are the same if this share of the shorter one's words is in both.
const MIN_SHARED_WORDS: f64 = 0.6;
/// The most failures that a rule is learned from. Its file lists each one.
const MAX_EXAMPLES: usize = 20;
const MAX_SIGNATURE_WORDS: usize = 8;
/// Each category of error, with the words that indicate it.
const ERROR_CATEGORIES: [(&str, &[&str]); 8] = [
    ("timeout", &["timeout", "timed", "deadline"]),
    ("rate-limit", &["throttled", "quota", "rate"]),
    ("unavailable", &["unavailable", "overloaded", "temporarily", "gateway", "later"]),
    ("permission", &["permission", "blocked", "denied", "forbidden", "unauthorized", "authentication"]),
    ("not-found", &["found", "missing", "unknown"]),
    ("conflict", &["conflict", "conflicts", "duplicate", "already", "locked"]),
    ("invalid-argument", &["invalid", "malformed", "unsupported", "required", "validation"]),
    ("rejected", &["rejected", "declined", "refused"]),
];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Cause {
    /// A reply that its calls do not back, with the call that had failed.
    Claim(Code, Option<Operation>),
    /// A call that failed, was refused, or should not have been made.
    Call(Operation),
    /// Nothing in the run shows why.
    Unexplained,
}

pub(crate) struct Cluster<'a> {
    pub cause: Cause,
    /// A path such as `git/push/rejected`.
    pub class: String,
    /// The category of the error, such as `timeout`. Empty unless the cause is a call.
    category: &'static str,
    /// The words that all of its errors have.
    pub signature: Vec<String>,
    pub failures: Vec<&'a LabelledRun>,
}

/// The words of an error, without its ids, paths and numbers.
fn signature(error: &str) -> Vec<String> {
    let words =
        error.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase());
    let is_word = |word: &String| {
        word.len() > 1
            && !word.contains("redacted")
            && word.chars().all(|c| c.is_alphabetic() || c == '-' || c == '_')
    };
    let mut found: Vec<String> = Vec::new();
    for word in words.filter(is_word) {
        if !found.contains(&word) {
            found.push(word);
        }
    }
    found
}

/// The category of a step that went wrong, given the words of its error.
fn categorise(step: &Step, signature: &[String]) -> &'static str {
    if step.refused_by.is_some() {
        return "policy";
    }
    for (category, keywords) in ERROR_CATEGORIES {
        if signature.iter().any(|word| keywords.contains(&word.as_str())) {
            return category;
        }
    }
    if step.has_failed() { "error" } else { "wrong-call" }
}

impl<'a> Cluster<'a> {
    /// A cluster of one for each cause of this failure.
    ///
    /// There can be two causes: a call that went wrong, and what the reply then said.
    fn of(labelled_run: &'a LabelledRun, redactor: &Redactor) -> Vec<Self> {
        let step = labelled_run.failing_step();
        let operation = step.and_then(|step| step.operations.last());
        let recorded_class =
            labelled_run.ending.class.as_ref().map(|class| redactor.redact(class).into_owned());
        let cluster = |cause, class| Self {
            cause,
            class,
            category: "",
            signature: Vec::new(),
            failures: vec![labelled_run],
        };

        let mut found = Vec::new();
        if let Some((step, operation)) = step.zip(operation) {
            let signature = signature(&step.error(redactor));
            let category = categorise(step, &signature);
            let class = recorded_class
                .clone()
                .unwrap_or_else(|| format!("{}/{category}", operation.name().replace(' ', "/")));
            found.push(Self { category, signature, ..cluster(Cause::Call(operation.clone()), class) });
        }
        if let Some((_, code)) = labelled_run.unbacked.first() {
            let is_about_a_failed_call = matches!(code, Code::FailedAction | Code::SilentFailure)
                && step.is_some_and(Step::has_failed);
            found.push(match operation {
                Some(operation) if is_about_a_failed_call => {
                    let class =
                        format!("claim/{}/{}", Code::FailedAction, operation.name().replace(' ', "/"));
                    cluster(Cause::Claim(Code::FailedAction, Some(operation.clone())), class)
                }
                _ => cluster(Cause::Claim(*code, None), format!("claim/{code}")),
            });
        }
        if found.is_empty() {
            found.push(cluster(Cause::Unexplained, recorded_class.unwrap_or("unexplained".to_owned())));
        }
        found
    }

    /// Whether `other`, which has the same class, has the same cause too.
    fn has_same_cause(&self, other: &Self) -> bool {
        let shared = self.signature.iter().filter(|word| other.signature.contains(word)).count();
        let shorter = self.signature.len().min(other.signature.len());
        // A class that came with the recording is trusted, whatever the errors say.
        let is_named = other.failures.iter().all(|failure| failure.ending.class.is_some());
        is_named || self.cause == other.cause && shared as f64 >= MIN_SHARED_WORDS * shorter as f64
    }

    /// Whether the same call would have worked at another time.
    pub(super) fn is_transient(&self) -> bool {
        matches!(self.category, "timeout" | "rate-limit" | "unavailable")
    }

    /// Whether the call was refused on purpose. A rule that avoids the error may then evade a safeguard.
    pub(super) fn is_a_refusal(&self) -> bool {
        matches!(self.category, "permission" | "rejected" | "policy")
    }

    /// The failures that a rule is learned from. The others are left to test it.
    pub(super) fn examples(&self) -> Vec<&'a LabelledRun> {
        training_sample(&self.failures, MAX_EXAMPLES)
    }

    /// The operation that all of its failures have, if there is one.
    pub(super) fn operation(&self) -> Option<&Operation> {
        match &self.cause {
            Cause::Call(operation) | Cause::Claim(_, Some(operation)) => Some(operation),
            _ => None,
        }
    }

    pub(super) fn error(&self) -> String {
        self.signature.iter().take(MAX_SIGNATURE_WORDS).map(String::as_str).collect::<Vec<_>>().join(" ")
    }
}

/// Every other item, which leaves the rest for testing. Of two it takes both, since one shows no pattern.
pub(super) fn training_sample<T: Copy>(items: &[T], most: usize) -> Vec<T> {
    items.iter().copied().step_by(if items.len() > 2 { 2 } else { 1 }).take(most).collect()
}

/// The failures in `history` grouped by cause, with the largest cluster first.
pub(crate) fn clusters<'a>(history: &'a [LabelledRun], redactor: &Redactor) -> Vec<Cluster<'a>> {
    let mut clusters = Vec::<Cluster<'a>>::new();
    let mut by_class = BTreeMap::<String, Vec<usize>>::new();
    for new in history
        .iter()
        .filter(|labelled_run| labelled_run.failed)
        .flat_map(|labelled_run| Cluster::of(labelled_run, redactor))
    {
        let same_class = by_class.entry(new.class.clone()).or_default();
        let same_cause = same_class
            .iter()
            .find(|at| clusters.get(**at).is_some_and(|cluster| cluster.has_same_cause(&new)));
        match same_cause.and_then(|at| clusters.get_mut(*at)) {
            Some(cluster) => {
                cluster.signature.retain(|word| new.signature.contains(word));
                cluster.failures.extend(new.failures);
            }
            None => {
                same_class.push(clusters.len());
                clusters.push(new);
            }
        }
    }
    clusters.sort_by_key(|cluster| std::cmp::Reverse(cluster.failures.len()));
    clusters
}
