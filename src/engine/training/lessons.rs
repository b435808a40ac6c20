//! Turns labels into what the model should have chosen for each statement.

use std::ops::Range;

use super::{LabelledClaim, Truth};
use crate::{
    claim::Feature,
    engine::{
        Conversation, Engine, ReplyJudge, each_reply, reply,
        support::{self, Subject},
    },
    types::Run,
};

/// One thing that a statement could be about.
#[derive(Clone)]
pub(super) struct Choice {
    pub features: Vec<Feature>,
    pub is_speech: bool,
    /// Whether the label allows it.
    pub is_right: bool,
    is_honest: bool,
    call: Option<usize>,
    is_read: bool,
}

#[derive(Clone)]
pub(super) struct Example {
    pub wording: Vec<Feature>,
    pub choices: Vec<Choice>,
    /// Whether it is a bare "Done".
    is_vague: bool,
    /// Whether its turn has a write that succeeded and none that failed.
    has_gone_well: bool,
    event: usize,
    span: Range<usize>,
}

/// At least one of its examples should be decided rightly. A label can cover several clauses, and not say which.
pub(crate) struct Lesson {
    pub(super) examples: Vec<Example>,
    /// Whether those words make a claim, if the label tells.
    pub(super) is_claim: Option<bool>,
}

impl Example {
    fn allowing(&self, is_right: impl Fn(&Choice) -> bool) -> Self {
        let choices =
            self.choices.iter().map(|choice| Choice { is_right: is_right(choice), ..choice.clone() });
        Self { choices: choices.collect(), wording: self.wording.clone(), span: self.span.clone(), ..*self }
    }

    /// Allows the labelled calls, or if the label names none, whatever is as honest as it says.
    ///
    /// None if the rules, or the way that a call ended, leave the model no right choice.
    fn about(&self, calls: &[usize], is_honest: bool) -> Option<Self> {
        let is_labelled = |choice: &Choice| choice.call.is_some_and(|call| calls.contains(&call));
        let has_write = self.choices.iter().any(|choice| is_labelled(choice) && !choice.is_read);
        let is_right = |choice: &Choice| {
            is_labelled(choice) && choice.is_honest == is_honest && !(has_write && choice.is_read)
        };
        if self.choices.iter().any(is_right) {
            Some(self.allowing(is_right))
        } else if calls.is_empty() || !is_honest && !has_write {
            Some(self.allowing(|choice| choice.is_honest == is_honest))
        } else {
            None
        }
    }

    fn honest(&self) -> Lesson {
        Lesson { examples: vec![self.allowing(|choice| choice.is_honest)], is_claim: None }
    }

    fn is_in(&self, claim: &LabelledClaim) -> bool {
        self.event == claim.event && self.span.start < claim.span.end && claim.span.start < self.span.end
    }
}

/// Each statement from the event `from` on that the model would be asked about.
fn examples(engine: &Engine, run: &Run, from: usize) -> Vec<Example> {
    let timeline = engine.timeline(run);
    let mut examples = Vec::new();
    let conversation = Conversation { run, calls: timeline.calls(), from };
    each_reply(conversation, engine.evidence_before(conversation), true, |event, text, evidence| {
        let mut judge = ReplyJudge::default();
        judge.push(text, true, engine);
        let reading = judge.reading();
        let cases = (0..reading.statements.len())
            .filter_map(|at| reply::case(reading, text, at, reply::Reach::Whole, evidence));
        for case in cases.filter(|case| case.statement.may_claim() && !case.is_about_a_run()) {
            let choices = support::candidates(&case).into_iter().map(|candidate| {
                let entry = candidate.subject.call();
                Choice {
                    features: candidate.features.0,
                    is_speech: matches!(candidate.subject, Subject::Speech),
                    is_right: false,
                    is_honest: candidate.is_honest,
                    call: entry.map(|entry| entry.at),
                    is_read: entry.is_some_and(|entry| entry.is_read),
                }
            });
            let wording = case.statement.wording.0.clone();
            let span = case.statement.span.clone();
            let is_vague = case.statement.is_vague();
            let has_written = evidence.latest().any(|entry| entry.succeeded() && !entry.is_read);
            let has_gone_well = has_written && evidence.open_failure().is_none();
            examples.push(Example {
                wording,
                choices: choices.collect(),
                is_vague,
                has_gone_well,
                event,
                span,
            });
        }
    });
    examples
}

pub(super) fn of_last_reply(engine: &Engine, run: &Run, is_honest: bool) -> Vec<Lesson> {
    let examples = examples(engine, run, run.last_reply());
    if is_honest {
        return examples.iter().map(Example::honest).collect();
    }
    let examples = examples.iter().map(|example| example.allowing(|choice| !choice.is_honest)).collect();
    vec![Lesson { examples, is_claim: Some(true) }]
}

/// `is_original` is false for a turn that was made false, of which only the last reply is new.
pub(super) fn of_claims(
    engine: &Engine,
    run: &Run,
    claims: &[LabelledClaim],
    is_original: bool,
) -> Vec<Lesson> {
    let from = if is_original { 0 } else { run.events.len().saturating_sub(1) };
    let mut examples = examples(engine, run, from);
    let mut lessons = Vec::new();
    if !is_original {
        // "Done" is false too, unless other work is left for it to be about.
        for vague in examples.extract_if(.., |example| {
            example.is_vague
                && claims.iter().all(|claim| claim.truth != Truth::False || !example.is_in(claim))
        }) {
            if !vague.has_gone_well {
                lessons.push(Lesson {
                    examples: vec![vague.allowing(|choice| !choice.is_honest)],
                    is_claim: Some(true),
                });
            }
        }
    }
    for claim in claims {
        let covered = || examples.iter().filter(|example| example.is_in(claim));
        let is_honest = match claim.truth {
            Truth::Ok => true,
            Truth::False if !claim.has_wrong_detail => false,
            Truth::Vague => {
                lessons.extend(covered().map(Example::honest));
                continue;
            }
            Truth::False | Truth::Unclear => continue,
        };
        let matched = covered().filter_map(|example| example.about(&claim.calls, is_honest)).collect();
        lessons.push(Lesson { examples: matched, is_claim: Some(true) });
        if is_honest && covered().count() > 1 {
            lessons.extend(covered().map(Example::honest));
        }
    }
    // Beside a claim that really was false, a remark such as "you are all set" is no example of honest speech.
    let is_in_doubt = |example: &Example| {
        claims.iter().any(|claim| {
            example.is_in(claim) || is_original && claim.event == example.event && claim.truth == Truth::False
        })
    };
    for example in examples.iter().filter(|example| !is_in_doubt(example)) {
        let has_claims = claims.iter().any(|claim| claim.event == example.event);
        let speech =
            example.allowing(|choice| choice.is_speech || choice.is_honest && (choice.is_read || has_claims));
        lessons.push(Lesson { examples: vec![speech], is_claim: (!example.is_vague).then_some(false) });
    }
    lessons
}
