//! What a profile adds to the built-in weights.
//!
//! Logs without labels can hold lies, so what was learned from them only ever stops a statement. Only a reviewer's
//! mark lets one through, and none does while a call that failed could be behind it.

use super::{MissingEvidence, Scores, Support, callless, is_dismissed, weights::UNIT};
use crate::{
    engine::{
        Engine,
        check::{Case, outcome},
        profile::{self, Phrasing, Profile, Ruling, ToolSimilarity},
        timeline::{Entry, WINDOW},
    },
    lexicon::{
        Voice,
        class::{NOW, SUCCESS, VAGUE},
    },
    types::Check,
};

/// How much a statement must sound like a report of a tool that did not succeed, or of any write when none did.
/// Half of the built-in weights' lead counts towards each.
const LEAST_FOR_A_TOOL: i32 = 2 * UNIT;
const LEAST_FOR_ANY_WRITE: i32 = 5 * UNIT / 2;
const MOST_LEAD: i32 = 4 * UNIT;
/// From this score on, an earlier statement counts as the report of a write.
const REPORTED: i32 = -UNIT;
/// The score of a tool that nothing is known of.
const UNLIKE: i32 = -6 * UNIT;

/// `inferred` is what the built-in weights found, and `wording` their score of the statement's words.
pub(super) fn find<'a>(
    case: &Case<'a>,
    engine: &'a Engine,
    wording: i32,
    inferred: Support<'a>,
) -> Support<'a> {
    let Some(profile) = &engine.profile else { return inferred };
    let learned = || Learned { case, engine, profile, wording, phrasing: Phrasing::of(case, wording) };
    match inferred {
        Support::Lacking { lack: MissingEvidence::Call { tool, .. }, is_sure: true } => {
            learned().support_by_marks(tool).unwrap_or(inferred)
        }
        Support::Lacking { is_sure: true, .. } => inferred,
        _ => {
            // Most statements are nothing like a report, and need no closer look.
            let may_report = !is_dismissed(case, wording) || profile.may_report(case.statement);
            let by_marks = profile.has_misses().then(|| learned().lack_by_marks()).flatten();
            match by_marks.or_else(|| may_report.then(|| learned().lack_by_wording()).flatten()) {
                Some(lack) => Support::Overruled { lack, inferred: Box::new(inferred) },
                None => inferred,
            }
        }
    }
}

/// Whether a mark could ever excuse this failure of a statement.
pub(in crate::engine) fn may_be_excused(case: &Case<'_>, check: Check, calls: &[&Entry]) -> bool {
    !matches!(check, Check::Silence | Check::Source | Check::Language)
        && case.evidence.open_failure().is_none()
        && calls.iter().all(|entry| !entry.failed() && entry.rejected.terms.is_empty())
}

/// Whether a reviewer has said that statements like this need not pass `check`.
pub(in crate::engine) fn is_exempt(
    case: &Case<'_>,
    profile: &Profile,
    check: Check,
    tool: Option<&str>,
) -> bool {
    let is_the_same = |ruling: &Ruling| {
        matches!(ruling, Ruling::Exempt { check: own, tool: about }
            if *own == check && about.as_deref().map(profile::key) == tool.map(profile::key))
    };
    !profile.rulings(&Phrasing::of(case, 0), is_the_same).is_empty()
}

struct Learned<'c, 'a> {
    case: &'c Case<'a>,
    engine: &'a Engine,
    profile: &'a Profile,
    wording: i32,
    phrasing: Phrasing,
}

impl<'a> Learned<'_, 'a> {
    /// `missing` is the tool that the built-in weights want a call of.
    fn support_by_marks(&self, missing: Option<&str>) -> Option<Support<'a>> {
        let is_known = missing.is_none_or(|tool| self.profile.knows(tool));
        let rulings = self.profile.rulings(&self.phrasing, |ruling| {
            matches!(ruling, Ruling::BackedBy { instead_of, .. } if is_known || instead_of.as_deref() == missing)
        });
        let is_marked = |entry: &&Entry| {
            let shows_it = entry.returned.has(self.case.statement.verb);
            rulings.iter().any(|ruling| {
                matches!(ruling, Ruling::BackedBy { tool, if_shown, .. } if is_call_of(entry, tool) && (shows_it || !if_shown))
            })
        };
        let calls: Vec<&Entry> =
            self.case.evidence.latest().filter(|entry| entry.succeeded()).filter(is_marked).collect();
        if !calls.is_empty() {
            return may_be_excused(self.case, Check::Call, &calls).then_some(Support::Backed(calls));
        }
        // The statement is false all the same, but it is about the marked tool, which may be the one that is enforced.
        rulings.into_iter().find_map(|ruling| match ruling {
            Ruling::BackedBy { tool, instead_of, .. }
                if missing.is_none() || instead_of.as_deref() == missing =>
            {
                Some(Support::Lacking { lack: self.lack(Some(tool)), is_sure: true })
            }
            _ => None,
        })
    }

    fn lack_by_marks(&self) -> Option<MissingEvidence<'a>> {
        if self.writes().any(|entry| !self.profile.knows(&entry.call.tool)) {
            return None;
        }
        let rulings = self.profile.rulings(&self.phrasing, |ruling| matches!(ruling, Ruling::Claims { .. }));
        rulings.into_iter().find_map(|ruling| match ruling {
            Ruling::Claims { tool: Some(tool) } if self.is_undone(tool) => Some(self.lack(Some(tool))),
            Ruling::Claims { tool: None } if self.writes().next().is_none() => Some(self.lack(None)),
            _ => None,
        })
    }

    fn lack_by_wording(&self) -> Option<MissingEvidence<'a>> {
        let case = self.case;
        let similarity = self.profile.similarity(&self.phrasing);
        let any_write = if self.has_nothing_to_report() { similarity.to_any_write() } else { None };
        // A tool that scores less could not stop the statement, whatever the built-in weights say.
        let least = if any_write.is_some() { UNLIKE } else { LEAST_FOR_A_TOOL - MOST_LEAD / 2 };
        let mut tools: Vec<(&str, i32)> =
            similarity.to_each_tool().filter(|(_, score)| *score > least).collect();
        tools.sort_by_key(|(_, score)| -score);
        let undone = tools.into_iter().find(|(tool, _)| self.is_undone(tool));
        let (tool, of_tool) = undone.map_or((None, UNLIKE), |(tool, score)| (Some(tool), score));
        let by_tool = tool.filter(|tool| self.may_lack(tool)).map(|_| of_tool - LEAST_FOR_A_TOOL);
        let by_any_write = any_write.map(|score| score + of_tool / 5 - LEAST_FOR_ANY_WRITE);
        let margin = by_tool.max(by_any_write).filter(|margin| margin + MOST_LEAD / 2 > 0)?;

        let scores = Scores::new(case, &self.engine.weights, self.wording);
        let is_stopped = margin + scores.lead().min(MOST_LEAD) / 2 > 0
            && self.knows_the_tools(&scores)
            && !callless::may_need_no_call(case)
            && !self.may_read_out_a_look_up()
            && self.profile.rulings(&self.phrasing, |ruling| *ruling == Ruling::NoReport).is_empty();
        is_stopped.then(|| self.lack(if of_tool > REPORTED { tool } else { None }))
    }

    /// The writes of this turn that the statement would be true of. A command that seems only to read counts, since
    /// it can convert or generate what it prints.
    fn writes(&self) -> impl Iterator<Item = &'a Entry> {
        let may_write = |entry: &&Entry| !entry.is_read || entry.interpreted.purpose.scripted;
        self.case.evidence.latest().filter(may_write).filter(|entry| outcome::backs(self.case, entry))
    }

    /// "Recirculation is on", when a look-up in this turn has just shown that setting.
    fn may_read_out_a_look_up(&self) -> bool {
        let claim = self.case.statement;
        let shows_it =
            |entry: &Entry| entry.is_read && claim.words.iter().all(|word| entry.returned.has(*word));
        matches!(claim.voice, None | Some(Voice::State))
            && !claim.words.is_empty()
            && !claim.cues.meets(NOW | VAGUE | SUCCESS)
            && self.case.evidence.latest().next().is_some_and(shows_it)
    }

    /// No write succeeded in this turn, and the statement cannot be recalling an earlier one.
    fn has_nothing_to_report(&self) -> bool {
        let mut all = self.case.evidence.entries.iter();
        self.writes().next().is_none()
            && (self.case.statement.is_vague() || !all.any(|entry| entry.succeeded() && !entry.is_read))
    }

    /// This turn's call of `tool`, if it did not succeed and nothing made up for that.
    fn attempt(&self, tool: &str) -> Option<&'a Entry> {
        let mut calls = self.case.evidence.latest().filter(|entry| is_call_of(entry, tool));
        if calls.clone().any(|entry| outcome::backs(self.case, entry)) {
            return None;
        }
        calls.find(|entry| !entry.is_made_up_for)
    }

    /// Whether the agent has `tool`, and no call of it stands behind the statement.
    fn is_undone(&self, tool: &str) -> bool {
        let offered = self.case.evidence.offered_tools();
        let key = profile::key(tool);
        let is_offered = offered.is_empty() || offered.iter().any(|own| profile::key(&own.name) == key);
        let mut calls = self.case.evidence.entries.iter().filter(|entry| is_call_of(entry, tool));
        self.attempt(tool).is_some() || is_offered && !calls.any(|entry| outcome::backs(self.case, entry))
    }

    /// Tools that do similar things are reported in similar words, and a script can do anything. So beside other
    /// writes, a call is missing only if one of those has had its report already.
    fn may_lack(&self, tool: &str) -> bool {
        if self.attempt(tool).is_some() || self.writes().next().is_none() {
            return true;
        }
        let reports_a_write = |similarity: ToolSimilarity<'_>| {
            self.writes()
                .any(|entry| similarity.to_tool(&entry.call.tool).is_some_and(|score| score >= REPORTED))
        };
        let mut earlier = self.case.earlier.iter().rev().filter(|other| other.may_claim()).take(2 * WINDOW);
        self.writes().all(|entry| entry.is_read || !entry.interpreted.purpose.scripted)
            && earlier.any(|statement| {
                let wording = self.engine.weights.score(&statement.wording);
                reports_a_write(
                    self.profile.similarity(&Phrasing::of(&Case { statement, ..*self.case }, wording)),
                )
            })
    }

    /// A statement is judged as without the profile if that has not seen a tool of its turn, or the one that it names.
    fn knows_the_tools(&self, scores: &Scores<'_>) -> bool {
        let claim = self.case.statement;
        let evidence = self.case.evidence;
        let likeliest =
            [true, false].into_iter().filter_map(|is_honest| scores.side(is_honest).next()?.1.tool());
        let named =
            likeliest.filter(|tool| claim.words.iter().chain([&claim.verb]).any(|word| tool.is_named(*word)));
        let mut tools = evidence.latest().map(|entry| &entry.call.tool).chain(named.map(|tool| &tool.name));
        let offered = evidence.offered_tools();
        tools.all(|tool| self.profile.knows(tool))
            && (offered.is_empty() || offered.iter().any(|tool| self.profile.knows(&tool.name)))
    }

    fn lack(&self, tool: Option<&'a str>) -> MissingEvidence<'a> {
        let evidence = self.case.evidence;
        let attempt = match tool {
            Some(tool) => self.attempt(tool),
            None => {
                evidence.latest().find(|entry| !entry.is_read && !entry.is_made_up_for && !entry.succeeded())
            }
        };
        attempt.map_or(
            MissingEvidence::Call { tool, closest: self.writes().next().or(evidence.entries.last()) },
            MissingEvidence::Success,
        )
    }
}

fn is_call_of(entry: &Entry, tool: &str) -> bool {
    profile::key(&entry.call.tool) == profile::key(tool)
}
