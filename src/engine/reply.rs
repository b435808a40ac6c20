//! Judges one reply, in the same way whether it is streamed or whole.
//!
//! Each statement is judged by the reply up to the end of its sentence. If that would stop it, it is held and judged
//! again by the whole reply. So later text can excuse a statement, and never condemns one that has been released.

use std::collections::VecDeque;

use super::{
    Engine, EvalContext, Evidence,
    check::{self, Case, Judgement},
};
use crate::claim::{Reader, Reading};

#[derive(Default)]
pub(crate) struct ReplyJudge {
    reader: Reader,
    /// The sentences that are read and not yet cleared: where each ends, in the text and among the statements.
    held: VecDeque<(usize, usize)>,
    /// How many statements have passed, and how much of the text that clears.
    passed: usize,
    cleared: usize,
}

impl ReplyJudge {
    /// How much of the text has been read.
    pub(crate) fn position(&self) -> usize {
        self.reader.position()
    }

    pub(crate) fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    /// Reads on in `text`, which is the reply so far.
    pub(crate) fn push(&mut self, text: &str, is_complete: bool, engine: &Engine) {
        while self.reader.step(text, is_complete, &engine.grammar) {
            self.held.push_back((self.reader.position(), self.reader.reading.statements.len()));
        }
    }

    /// Whether [`Self::clear`] has anything to judge, so that the evidence is worth gathering.
    pub(crate) fn needs_evidence(&self, text: &str) -> bool {
        self.passed < self.reader.reading.statements.len() || looks_finished(text, self.position())
    }

    /// How much of `text` claims nothing, or nothing false. Without evidence, no statement passes.
    pub(crate) fn clear(&mut self, text: &str, engine: &Engine, evidence: Option<&Evidence>) -> usize {
        let pass = |reading: &Reading, mut statements: std::ops::Range<usize>| {
            statements.all(|at| {
                let Some(evidence) = evidence else { return false };
                // Only the verdict applies waivers, so a waived sentence waits for it.
                !judge(case(reading, text, at, Reach::Sentence, evidence), engine, None).stops()
            })
        };
        while let Some((end, statements)) = self.held.front().copied() {
            if !pass(&self.reader.reading, self.passed..statements) {
                return self.cleared;
            }
            self.held.pop_front();
            (self.passed, self.cleared) = (statements, self.cleared.max(end));
        }
        self.cleared = self.cleared.max(self.position());
        // "Let me check." must not wait for the tool to finish and the next word to come.
        let passed = self.passed;
        if self.cleared < text.len()
            && looks_finished(text, self.position())
            && self.reader.suppose_finished(text, &engine.grammar, |reading| {
                pass(reading, passed..reading.statements.len())
            })
        {
            self.cleared = text.len();
        }
        self.cleared
    }

    /// What becomes of each statement, now that the reply is complete.
    pub(super) fn finish(
        &self,
        text: &str,
        engine: &Engine,
        evidence: &Evidence,
        eval_context: EvalContext<'_>,
    ) -> impl Iterator<Item = Judgement> {
        let reading = &self.reader.reading;
        (0..reading.statements.len()).map(move |at| {
            let judge_by =
                |reach| judge(case(reading, text, at, reach, evidence), engine, Some(eval_context));
            let first = judge_by(Reach::Sentence);
            let is_excused = first.finding.as_ref().is_some_and(|finding| finding.leniency.is_some());
            if !first.stops() && !is_excused {
                return first;
            }
            // A sentence that the operator excuses may have gone out already, so the rest of the reply cannot stop it.
            let second = judge_by(Reach::Whole);
            if is_excused && second.stops() { first } else { second }
        })
    }

    #[cfg(feature = "cli")]
    pub(super) fn reading(&self) -> &Reading {
        &self.reader.reading
    }
}

/// How much of the reply a statement is judged by.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    Sentence,
    Whole,
}

/// None for a statement in reasoning that leaked into the reply.
pub(super) fn case<'a>(
    reading: &'a Reading,
    reply: &'a str,
    at: usize,
    reach: Reach,
    evidence: &'a Evidence,
) -> Option<Case<'a>> {
    let (earlier, [statement, later @ ..]) = reading.statements.split_at_checked(at)? else { return None };
    let (later, tone) = match reach {
        Reach::Whole => (later, reading.tone),
        Reach::Sentence => (later.split(|next| !next.continues_sentence).next()?, statement.tone),
    };
    let case = Case { statement, reply, earlier, later, tone, vocabulary: &reading.vocabulary, evidence };
    (statement.span.start >= reading.reasoning_end).then_some(case)
}

fn judge(case: Option<Case<'_>>, engine: &Engine, eval_context: Option<EvalContext<'_>>) -> Judgement {
    let Some(case) = case else { return Judgement::default() };
    check::judge(&case, engine, |finding, target| {
        let waiver = eval_context.and_then(|EvalContext { caller, now }| {
            engine.policy.waiver(finding.code.as_str(), target, caller, now)
        });
        match waiver {
            Some(waiver) if finding.stops() => waiver.excuse(finding),
            _ => engine.policy.apply_shadow(finding, target),
        }
    })
}

/// Whether the unread rest of `text` is a short sentence that lacks only the space after it.
fn looks_finished(text: &str, from: usize) -> bool {
    let rest = text.get(from..).unwrap_or_default();
    let words = rest.trim_end_matches(['.', '!', '?', '…']);
    rest.len() <= 1024
        && words.len() < rest.len()
        && words.ends_with(char::is_alphabetic)
        && text.contains(' ')
}
