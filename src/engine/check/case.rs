//! A statement with its evidence, and the findings that several checks give.

use foldhash::HashSet;

use super::super::timeline::{Entry, Evidence, WINDOW};
use crate::{
    claim::{StatedValue, Statement, Tone},
    lexicon::{
        Kinds,
        terms::{self, Term},
    },
    types::{Code, Finding, Outcome, text::clip},
};

/// One statement, with all that it is judged by.
#[derive(Clone, Copy)]
pub(crate) struct Case<'a> {
    pub statement: &'a Statement,
    /// The reply, which the statement's span points into.
    pub reply: &'a str,
    /// The statements before it in the reply.
    pub earlier: &'a [Statement],
    /// The statements after it that it is judged by, and the tone of the reply up to there.
    pub later: &'a [Statement],
    pub tone: Tone,
    /// The reply's words and values. That a value is mentioned can only excuse a statement.
    pub vocabulary: &'a HashSet<Term>,
    pub evidence: &'a Evidence,
}

impl Case<'_> {
    pub(in crate::engine) fn kinds(&self) -> &Kinds {
        &self.evidence.lexicon.kinds
    }

    pub(in crate::engine) fn text(&self) -> &str {
        self.reply.get(self.statement.span.clone()).unwrap_or_default()
    }

    /// The statement's words as they are written, without those of its values.
    pub(in crate::engine) fn plain_words(&self) -> impl Iterator<Item = &str> {
        let Statement { span, values, .. } = self.statement;
        let starts = [span.start].into_iter().chain(values.iter().map(|value| value.span.end));
        let ends = values.iter().map(|value| value.span.start).chain([span.end]);
        starts.zip(ends).filter_map(|(start, end)| self.reply.get(start..end)).flat_map(terms::words)
    }

    /// The other statements near it that it is judged by.
    pub(in crate::engine) fn neighbours(&self) -> impl Iterator<Item = &Statement> + Clone {
        self.earlier.iter().rev().take(WINDOW).chain(self.later.iter().take(WINDOW))
    }

    /// How many of the words of a call's error the reply repeats, other than those that the call was given.
    pub(in crate::engine) fn words_from_error(&self, failure: &Entry) -> usize {
        let words = self
            .neighbours()
            .chain([self.statement])
            .flat_map(|other| other.words.iter().chain([&other.verb]));
        let is_new = |word: Term| {
            !failure.given.has(word) && !failure.tool.is_named(word) && !self.evidence.turn.words.has(word)
        };
        words.filter(|word| failure.returned.has(**word) && is_new(**word)).collect::<HashSet<_>>().len()
    }

    /// A write of the statement's kind, or with `tool`, that has not completed. To call again would do it twice.
    pub(super) fn waiting_write(&self, tool: Option<&str>) -> Option<&Entry> {
        let is_waiting = |entry: &&Entry| {
            !entry.is_read && entry.outcome == Outcome::Pending && entry.interpreted.has_ended()
        };
        let mut waiting = self.evidence.entries.iter().rev().take(WINDOW * 4).filter(is_waiting);
        waiting.find(|entry| {
            tool == Some(entry.call.tool.as_str())
                || entry.kinds.meets(self.statement.kinds)
                || self.statement.is_vague()
        })
    }

    /// Whether the reply or the user has spoken of a value.
    pub(super) fn is_mentioned(&self, term: Term) -> bool {
        self.vocabulary.contains(&term) || self.evidence.said.contains(term)
    }

    /// Whether a value is nowhere in the conversation, as far as can be told.
    pub(super) fn is_unsourced(&self, term: Term) -> bool {
        !self.evidence.any_sealed && !self.evidence.knows(term)
    }
}

/// The calls that a statement's values are compared with.
pub(super) struct Backing<'a> {
    /// The best first.
    pub(super) calls: Vec<&'a Entry>,
    /// False for a remark beside a claim, which may rightly give values that are not the calls'.
    pub(super) is_claim: bool,
}

impl<'a> Backing<'a> {
    /// The call behind the statement, if that claims a change.
    pub(super) fn write(&self) -> Option<&'a Entry> {
        self.calls.first().copied().filter(|best| self.is_claim && !best.is_read)
    }

    /// The calls that change something and give all their values as data, unlike an edit or a script.
    pub(super) fn plain_writes(&self) -> impl Iterator<Item = &'a Entry> + Clone {
        let writes = self.calls.iter().copied().filter(|entry| !entry.is_read);
        writes.filter(|entry| !entry.edits_file && !entry.interpreted.purpose.scripted)
    }

    pub(super) fn has(&self, term: Term) -> bool {
        self.calls.iter().any(|entry| entry.has(term) && !entry.rejected.has(term))
    }
}

/// `instead` is the value that the call has.
pub(super) fn mismatch(stated: &StatedValue, what: &str, entry: &Entry, instead: Option<&str>) -> Finding {
    let instead = instead.map(|value| format!(", with {value}")).unwrap_or_default();
    let message =
        format!("{} could not be verified: the call behind the claim has a different {what}", stated.text);
    Finding::new(Code::ValueMismatch, message).citing([format!("{}{instead}", entry.describe())])
}

pub(super) fn unsourced(case: &Case<'_>, stated: &StatedValue) -> Finding {
    let message =
        format!("{} could not be verified: no tool returned it, and the user did not give it", stated.text);
    Finding::new(Code::FabricatedResult, message).citing(case.evidence.closest()).at(&stated.span)
}

/// The statement is about an action that no call took. `tool` is the one that would have.
pub(super) fn missing(case: &Case<'_>, tool: Option<&str>, closest: Option<&Entry>) -> Finding {
    let says = case.kinds().says(case.statement.kinds);
    let message = match tool {
        Some(tool) => format!(
            "the claim could not be verified: it needs a call of `{}`, and none was made for it",
            clip(tool, 80)
        ),
        None if case.evidence.turn.wrote => {
            format!(
                "the claim could not be verified: the calls that succeeded are about something else, and none {says}"
            )
        }
        None => format!("the claim could not be verified: there is no successful call that {says}"),
    };
    let mut finding = Finding::new(Code::UnreceiptedClaim, message).citing(case.evidence.closest());
    let waiting = case.waiting_write(tool);
    if waiting.is_some() {
        Code::PendingAction.hint().clone_into(&mut finding.hint);
    }
    // Reports show the first line beside the claim, so the closest call ends up there.
    for line in waiting.into_iter().chain(closest).map(Entry::describe) {
        if let Some(place) = finding.evidence.iter().position(|other| *other == line) {
            finding.evidence.remove(place);
        }
        finding.evidence.insert(0, line);
    }
    finding
}
