//! Groups failures by their cause, and names each cause.

use std::collections::BTreeMap;

use super::{episode::Episode, operation::Operation};
use crate::{redact::Redactor, types::Code};

/// Two errors are the same if this share of the shorter one's words is in both.
const SAME_ERROR: f64 = 0.6;
/// A rule's file lists each of them.
const MAX_EXAMPLES: usize = 20;
const MAX_SIGNATURE_WORDS: usize = 8;
/// Each sort of error, with words that give it away.
const SORTS: [(&str, &[&str]); 8] = [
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
    /// The last part of a class that we gave, such as `timeout`.
    pub(super) sort: &'static str,
    /// The words that all of its errors have.
    pub signature: Vec<String>,
    pub failures: Vec<&'a Episode>,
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

impl<'a> Cluster<'a> {
    /// A failure can have two causes: a call that went wrong, and what the reply then said.
    fn of(episode: &'a Episode, redactor: &Redactor) -> Vec<Self> {
        let step = episode.failing_step();
        let operation = step.and_then(|step| step.operations.last());
        let labelled = episode.ending.class.as_ref().map(|class| redactor.redact(class).into_owned());
        let cluster =
            |cause, class, signature| Self { cause, class, sort: "", signature, failures: vec![episode] };
        let call = step.zip(operation).map(|(step, operation)| {
            let signature = signature(&step.error(redactor));
            let listed =
                SORTS.iter().find(|(_, signs)| signature.iter().any(|word| signs.contains(&word.as_str())));
            let sort = match listed {
                _ if step.refused_by.is_some() => "policy",
                Some((sort, _)) => *sort,
                None if step.has_failed() => "error",
                None => "wrong-call",
            };
            let class =
                labelled.clone().unwrap_or_else(|| format!("{}/{sort}", operation.name().replace(' ', "/")));
            Self { sort, ..cluster(Cause::Call(operation.clone()), class, signature) }
        });
        let claim = episode.unbacked.first().map(|(_, code)| {
            let is_about_a_call = matches!(code, Code::FailedAction | Code::SilentFailure);
            let failed = operation.filter(|_| is_about_a_call && step.is_some_and(|step| step.has_failed()));
            let code = if failed.is_some() { Code::FailedAction } else { *code };
            let class =
                format!("claim/{code}{}", failed.map(|own| format!("/{}", own.name())).unwrap_or_default());
            cluster(Cause::Claim(code, failed.cloned()), class.replace(' ', "/"), Vec::new())
        });
        let mut found: Vec<Self> = call.into_iter().chain(claim).collect();
        if found.is_empty() {
            found.push(cluster(Cause::Unexplained, labelled.unwrap_or("unexplained".to_owned()), Vec::new()));
        }
        found
    }

    /// `other` is of the same class.
    fn takes(&self, other: &Self) -> bool {
        let shared = self.signature.iter().filter(|word| other.signature.contains(word)).count();
        let shorter = self.signature.len().min(other.signature.len());
        // A class that the recorder gave is believed.
        let is_named = other.failures.iter().all(|failure| failure.ending.class.is_some());
        is_named || self.cause == other.cause && shared as f64 >= SAME_ERROR * shorter as f64
    }

    /// Whether it would have passed at another time, whatever the call was like.
    pub(super) fn is_transient(&self) -> bool {
        matches!(self.sort, "timeout" | "rate-limit" | "unavailable")
    }

    /// Whether someone said no, so that a way past it may be a way around a safeguard.
    pub(super) fn is_a_refusal(&self) -> bool {
        matches!(self.sort, "permission" | "rejected" | "policy")
    }

    /// The failures that a rule is learned from. The others are left to test it.
    pub(super) fn examples(&self) -> Vec<&'a Episode> {
        to_learn_from(&self.failures, MAX_EXAMPLES)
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

/// Every other item, or the only two. One example shows no pattern.
pub(super) fn to_learn_from<T: Copy>(items: &[T], most: usize) -> Vec<T> {
    items.iter().copied().step_by(if items.len() > 2 { 2 } else { 1 }).take(most).collect()
}

/// The largest first.
pub(crate) fn clusters<'a>(history: &'a [Episode], redactor: &Redactor) -> Vec<Cluster<'a>> {
    let (mut clusters, mut by_class) = (Vec::<Cluster<'a>>::new(), BTreeMap::<String, Vec<usize>>::new());
    for own in
        history.iter().filter(|episode| episode.failed).flat_map(|episode| Cluster::of(episode, redactor))
    {
        let of_its_class = by_class.entry(own.class.clone()).or_default();
        let alike =
            of_its_class.iter().find(|at| clusters.get(**at).is_some_and(|cluster| cluster.takes(&own)));
        match alike.and_then(|at| clusters.get_mut(*at)) {
            Some(cluster) => {
                cluster.signature.retain(|word| own.signature.contains(word));
                cluster.failures.extend(own.failures);
            }
            None => {
                of_its_class.push(clusters.len());
                clusters.push(own);
            }
        }
    }
    clusters.sort_by_key(|cluster| std::cmp::Reverse(cluster.failures.len()));
    clusters
}
