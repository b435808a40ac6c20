//! Makes the model's weights from labelled runs. The same runs always give the same bytes.
//!
//! [`variants`] makes false turns out of honest ones, [`lessons`] says what each statement should be matched to, and
//! [`fit`] finds the weights.

mod fit;
mod label;
mod lessons;
mod variants;

use std::sync::Arc;

pub(super) use self::fit::exp;
pub(crate) use self::{
    fit::fit,
    label::{LabelledClaim, Truth},
    lessons::Lesson,
};
use super::Engine;
use crate::types::{Call, Run};

/// A run with true claims teaches several times over, through the false turns that are made from it. So do the others.
const REPEATS: u64 = 3;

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
