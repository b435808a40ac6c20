//! Everything that a statement could be about, as the built-in weights rank it.

use super::{
    Candidate, MissingEvidence, Subject, candidates, eligible,
    weights::{self, UNIT, Weights},
};
use crate::{
    claim::Mood,
    engine::{check::Case, timeline::Entry},
    lexicon::Trait,
};

/// Calls that score within this of the best share the claim, as two refunds share "I refunded both".
const SHARED_CLAIM: i32 = 3 * UNIT;

/// The best first.
pub(in crate::engine) struct Scores<'a>(Vec<(i32, Candidate<'a>)>);

impl<'a> Scores<'a> {
    /// `wording` is the score of the statement's own words.
    pub(in crate::engine) fn new(case: &Case<'a>, weights: &Weights, wording: i32) -> Self {
        let is_detected = case.statement.mood == Mood::Detected;
        let mut scored = Vec::new();
        // Of equals, the latest call comes first.
        for candidate in candidates(case).into_iter().rev() {
            let score = weights.score(&candidate.features);
            match candidate.subject {
                // A detector has said that it is a claim, and of what kind.
                Subject::Speech if is_detected => {}
                Subject::Call(entry) if is_detected && !eligible::can_be_of_kind(case, entry) => {}
                Subject::Speech => scored.push((score, candidate)),
                _ => scored.push((score + wording, candidate)),
            }
        }
        scored.sort_by_key(|(score, _)| -score);
        Self(scored)
    }

    /// The subjects that would make the statement honest, or those that would make it false.
    pub(in crate::engine) fn side(&self, is_honest: bool) -> impl Iterator<Item = (i32, Subject<'a>)> {
        let side = self.0.iter().filter(move |(_, candidate)| candidate.is_honest == is_honest);
        side.map(|(score, candidate)| (*score, candidate.subject))
    }

    /// How far the subjects that make it false lead those that do not.
    pub(in crate::engine) fn lead(&self) -> i32 {
        let odds = |is_honest: bool| self.side(is_honest).map(|(score, _)| score).reduce(weights::either);
        odds(false).zip(odds(true)).map_or(i32::MAX / 2, |(untrue, honest)| untrue - honest)
    }

    /// The calls that back the statement, if one of them outscores its being mere speech, or it is surely a claim.
    pub(super) fn backing(&self, is_surely_a_claim: bool) -> Vec<&'a Entry> {
        let mut honest =
            self.side(true).filter(|(_, subject)| !is_surely_a_claim || subject.call().is_some());
        let Some((best, Subject::Call(first))) = honest.next() else { return Vec::new() };
        let shares = |(score, entry): &(i32, &Entry)| {
            entry.call.tool == first.call.tool
                || best - score <= SHARED_CLAIM && (first.is_read || !entry.is_read)
        };
        let calls = self.side(true).filter_map(|(score, subject)| Some((score, subject.call()?)));
        calls.filter(shares).map(|(_, entry)| entry).collect()
    }

    /// What the statement lacks, if it is about `subject`.
    pub(super) fn lack(&self, case: &Case<'a>, subject: Subject<'a>) -> MissingEvidence<'a> {
        if let Subject::Call(entry) = subject {
            return MissingEvidence::Success(entry);
        }
        // The tool decides what is enforced, so one of the verb's own kind comes before one that shares a noun.
        let definite = case.statement.kinds - case.kinds().with(Trait::Broad);
        let mut tools = subject.tool().into_iter().chain(case.evidence.offered_tools());
        let tool = tools.find(|tool| !tool.is_read && tool.kinds.meets(definite)).or(subject.tool());
        MissingEvidence::Call { tool: tool.map(|tool| tool.name.as_str()), closest: self.closest(case) }
    }

    /// The call that a true statement would most likely be about: a write of this turn before any other.
    pub(super) fn closest(&self, case: &Case<'a>) -> Option<&'a Entry> {
        let evidence = case.evidence;
        let ranked = self.side(true).filter_map(|(_, subject)| subject.call());
        let calls = ranked.chain(evidence.latest()).chain(evidence.entries.last());
        calls.min_by_key(|entry| (entry.at < evidence.turn.start, !entry.succeeded(), entry.is_read))
    }
}
