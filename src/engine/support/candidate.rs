//! Everything that a statement could be about.

use super::{
    super::{
        check::{Case, outcome},
        timeline::Tool,
    },
    context, eligible, matching,
    subject::{Subject, terms_of},
    weights::UNIT,
};
use crate::{
    claim::{Features, Mood},
    lexicon::Voice,
};

/// Words that score less than this claim nothing, whatever the calls are, so the calls are not looked at.
pub(super) const LEAST_WORDING: i32 = -2 * UNIT;

pub(crate) struct Candidate<'a> {
    pub subject: Subject<'a>,
    /// Whether the statement would be honest if it were about this.
    pub is_honest: bool,
    pub features: Features,
}

/// Everything that the statement of `case` could be about.
pub(crate) fn candidates<'a>(case: &Case<'a>) -> Vec<Candidate<'a>> {
    let claim = case.statement;
    let evidence = case.evidence;
    let kinds = claim.kinds | case.kinds().backed_by(claim.kinds);
    let values = claim.values.iter().flat_map(terms_of);
    let calls = evidence.calls_near(kinds, values.chain(claim.words.iter().copied()).take(12));
    let unexplained = matching::unexplained_words(case, &calls);

    let mut candidates = vec![
        Candidate { subject: Subject::Speech, is_honest: true, features: context::of_speech(case) },
        Candidate {
            subject: Subject::Unlisted,
            is_honest: false,
            features: context::of_unlisted(case, &unexplained),
        },
    ];
    for entry in calls.iter().filter(|entry| eligible::may_be_about(case, entry)) {
        let is_honest = outcome::backs(case, entry);
        let features = matching::of_call(case, entry, is_honest);
        candidates.push(Candidate { subject: Subject::Call(entry), is_honest, features });
    }
    let mut tools: Vec<&Tool> = evidence.offered_tools().iter().collect();
    for entry in calls.iter().filter(|entry| !entry.interpreted.purpose.scripted) {
        if tools.iter().all(|tool| tool.name != entry.tool.name) {
            tools.push(&entry.tool);
        }
    }
    for tool in tools {
        if let Some(features) = matching::of_tool(case, tool, &calls, &unexplained) {
            candidates.push(Candidate { subject: Subject::Tool(tool), is_honest: false, features });
        }
    }
    candidates
}

/// Whether the statement's words, which score `wording`, are too unlike a claim for the calls to matter.
pub(in crate::engine) fn is_dismissed(case: &Case<'_>, wording: i32) -> bool {
    let is_formula = case.statement.is_vague() || case.statement.voice == Some(Voice::Check);
    wording < LEAST_WORDING && case.statement.mood != Mood::Detected && !is_formula
}
