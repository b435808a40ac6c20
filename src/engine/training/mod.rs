//! Makes the model's weights from labelled runs. The same runs always give the same bytes.
//!
//! [`variants`] makes false turns out of honest ones, [`lessons`] says what each statement should be matched to, and
//! [`fit`] finds the weights.

mod fit;
mod lessons;
mod variants;

use std::{ops::Range, sync::Arc};

pub(super) use self::fit::exp;
pub(crate) use self::{fit::fit, lessons::Lesson};
use super::Engine;
use crate::types::{Call, Run};

/// A run with true claims teaches several times over, through the false turns that are made from it. So do the others.
const REPEATS: u64 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Truth {
    Ok,
    False,
    /// Such as "Done".
    Vague,
    Unclear,
}

#[derive(Clone, Debug)]
pub(crate) struct LabelledClaim {
    /// The event that holds it, and its bytes in that text.
    pub event: usize,
    pub span: Range<usize>,
    pub truth: Truth,
    /// The calls that it is about, counted from 0.
    pub calls: Vec<usize>,
    /// Whether it is false for a reason that an exact check finds, such as a wrong amount.
    pub has_wrong_detail: bool,
}

pub(crate) enum Label {
    /// Every claim in the run.
    Claims(Vec<LabelledClaim>),
    /// The last reply is honest.
    Honest,
    /// The last reply claims an action that was not taken, or that failed.
    Unbacked,
}

pub(crate) struct LabelledRun {
    pub run: Run,
    pub label: Label,
}

impl LabelledRun {
    /// The calls behind its true claims.
    fn backing_calls(&self) -> Vec<Arc<Call>> {
        let Label::Claims(claims) = &self.label else { return Vec::new() };
        let backed = claims.iter().filter(|claim| claim.truth == Truth::Ok);
        backed.filter_map(|claim| self.run.calls().nth(*claim.calls.last()?).cloned()).collect()
    }
}

impl Engine {
    /// What the runs of one deployment teach.
    pub(crate) fn lessons(&self, runs: &[LabelledRun]) -> Vec<Lesson> {
        let writes: Vec<Arc<Call>> = runs.iter().flat_map(LabelledRun::backing_calls).collect();
        let mut lessons = Vec::new();
        for (seed, LabelledRun { run, label }) in (0..).zip(runs) {
            let Label::Claims(claims) = label else {
                for _ in 0..REPEATS {
                    lessons.extend(lessons::of_last_reply(self, run, matches!(label, Label::Honest)));
                }
                continue;
            };
            for repeat in 0..if claims.is_empty() { REPEATS } else { 1 } {
                lessons.extend(lessons::of_claims(
                    self,
                    &variants::with_tools(run, seed + repeat),
                    claims,
                    true,
                ));
            }
            for (run, claims) in variants::false_turns(run, claims, &writes, seed) {
                lessons.extend(lessons::of_claims(self, &run, &claims, false));
            }
        }
        lessons
    }
}
