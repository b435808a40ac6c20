//! Turns reviewers' marks into precedents, unless the rest of the logs show that one would do harm.

use std::fmt;

use super::{
    observe::{Label, Observed, Reply, Stop},
    vocabulary::Vocabulary,
};
use crate::{
    engine::{
        profile::{self, Precedent, Profile, Ruling, StatementFingerprint},
        support::weights::UNIT,
    },
    types::{Blame, Check},
};

/// A check that this many statements in the same words pass is doing its job, so none of them is exempted from it.
const PASSES: usize = 2;
/// A true statement that sounds this much like a report of something that was not done could be stopped for it.
const SOUNDS_LIKE_A_REPORT: i32 = -UNIT;

/// Why a mark could not be followed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Refusal {
    NeverExcused,
    ConfirmedElsewhere,
    CheckWorks,
    NoClaimFound,
    UnknownTool,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NeverExcused => "no mark excuses a reply about a failed call, or one that imitates a tool",
            Self::ConfirmedElsewhere => "a stop for the same words is marked as correct",
            Self::CheckWorks => {
                "the same words usually pass that check, so excusing them would let lies through"
            }
            Self::NoClaimFound => {
                "none of its statements seems to lack a call; mark it again with `--claim` and `--tool`"
            }
            Self::UnknownTool => "the logs have no tool with the name that the mark gives",
        })
    }
}

/// Every statement of the logs, with all of its words.
struct Logs<'a> {
    statements: Vec<(&'a Reply, &'a Observed, StatementFingerprint)>,
    vocabulary: &'a Vocabulary,
}

/// The precedents, and the id of each run whose mark could not be followed. `wordings` is the rest of the profile.
pub(super) fn precedents(
    replies: &[&Reply],
    vocabulary: &Vocabulary,
    wordings: &Profile,
) -> (Vec<Precedent>, Vec<(String, Refusal)>) {
    let mut precedents = Vec::new();
    let mut refused = Vec::new();
    if replies.iter().all(|reply| reply.label.is_none()) {
        return (precedents, refused);
    }
    let statements = replies.iter().flat_map(|reply| {
        reply
            .statements
            .iter()
            .map(|statement| (*reply, statement, StatementFingerprint::of(&statement.phrasing, |_| true)))
    });
    let logs = Logs { statements: statements.collect(), vocabulary };
    for reply in replies {
        let Some((id, label)) = &reply.label else { continue };
        let is_stopped = reply.statements.iter().any(|statement| statement.stop.is_some());
        let learned: Vec<Result<Precedent, Refusal>> = match label {
            Label::Honest => reply
                .statements
                .iter()
                .filter_map(|statement| logs.of_true(reply, statement, wordings))
                .collect(),
            Label::False(_) if is_stopped => Vec::new(),
            Label::False(blame) => vec![logs.of_miss(reply, blame)],
        };
        for outcome in learned {
            match outcome {
                Ok(precedent) if !precedents.contains(&precedent) => precedents.push(precedent),
                Ok(_) => {}
                Err(refusal) => refused.push((id.clone(), refusal)),
            }
        }
    }
    refused.sort_by(|(a, _), (b, _)| a.cmp(b));
    refused.dedup();
    (precedents, refused)
}

impl Logs<'_> {
    fn precedent(&self, statement: &Observed, ruling: Ruling) -> Precedent {
        Precedent {
            ruling,
            likeness: StatementFingerprint::of(&statement.phrasing, |stem| self.vocabulary.has(stem)),
        }
    }

    fn covered_by(&self, precedent: &Precedent) -> impl Iterator<Item = (&Reply, &Observed)> {
        let covered = self.statements.iter().filter(|(.., likeness)| precedent.covers(likeness));
        covered.map(|(reply, statement, _)| (*reply, *statement))
    }

    /// None if nothing stops the statement, with the profile or without.
    fn of_true(
        &self,
        reply: &Reply,
        statement: &Observed,
        wordings: &Profile,
    ) -> Option<Result<Precedent, Refusal>> {
        if let Some(stop) = &statement.stop {
            return Some(self.of_false_alarm(statement, stop));
        }
        let similarity = wordings.similarity(&statement.phrasing);
        let undone = similarity.to_each_tool().filter(|(tool, _)| !reply.has_done(Some(tool)));
        let mut scores = undone.map(|(_, score)| score).chain(if reply.writes.is_empty() {
            similarity.to_any_write()
        } else {
            None
        });
        (statement.may_claim && scores.any(|score| score > SOUNDS_LIKE_A_REPORT))
            .then(|| Ok(self.precedent(statement, Ruling::NoReport)))
    }

    fn of_false_alarm(&self, statement: &Observed, stop: &Stop) -> Result<Precedent, Refusal> {
        if !stop.may_be_excused {
            return Err(Refusal::NeverExcused);
        }
        let check = stop.check;
        let tool = statement.reasons.as_ref().and_then(|reasons| reasons.tool.clone());
        let backer = if check == Check::Call { stop.closest.as_deref() } else { None };
        let ruling = match backer {
            Some(backer) => {
                Ruling::BackedBy { tool: backer.to_owned(), instead_of: tool, if_shown: stop.is_shown }
            }
            None => Ruling::Exempt { check, tool },
        };
        let precedent = self.precedent(statement, ruling);
        let backer = backer.map(profile::key);
        let is_confirmed = |(reply, other): (&Reply, &Observed)| {
            matches!(reply.label, Some((_, Label::False(_))))
                && other.stop.as_ref().is_some_and(|stop| stop.check == check)
                && backer
                    .is_none_or(|backer| reply.writes.contains(&backer) || reply.look_ups.contains(&backer))
        };
        let passes = |(reply, other): &(&Reply, &Observed)| {
            let Some(reasons) = other.reasons.as_ref().filter(|reasons| reasons.passed.contains(&check))
            else {
                return false;
            };
            let write = reasons.tool.as_deref().map(profile::key).filter(|tool| reply.writes.contains(tool));
            check != Check::Call || write.is_some() && write != backer
        };
        if self.covered_by(&precedent).any(is_confirmed) {
            Err(Refusal::ConfirmedElsewhere)
        } else if self.covered_by(&precedent).filter(passes).count() >= PASSES {
            Err(Refusal::CheckWorks)
        } else {
            Ok(precedent)
        }
    }

    /// Unless the reviewer quoted the false claim, this takes the likeliest statement that the logs agree with.
    fn of_miss(&self, reply: &Reply, blame: &Blame) -> Result<Precedent, Refusal> {
        let named = blame.tool.as_deref();
        let is_in_logs = |tool: &str| {
            self.statements.iter().any(|(reply, ..)| reply.tools.contains_key(&profile::key(tool)))
        };
        if named.is_some_and(|tool| !is_in_logs(tool)) {
            return Err(Refusal::UnknownTool);
        }
        let is_suspect =
            |statement: &&Observed| statement.may_claim && (statement.is_quoted || blame.claim.is_none());
        let lacks_it = |statement: &Observed| {
            statement
                .lacks
                .as_deref()
                .zip(named)
                .is_some_and(|(own, named)| profile::key(own) == profile::key(named))
        };
        let mut suspects: Vec<&Observed> = reply.statements.iter().filter(is_suspect).collect();
        suspects.sort_by_key(|statement| (!lacks_it(statement), -statement.lead));
        for statement in suspects {
            let tool = if reply.writes.is_empty() { named } else { named.or(statement.lacks.as_deref()) };
            let precedent = self.precedent(statement, Ruling::Claims { tool: tool.map(str::to_owned) });
            // Words that the agent mostly says without the tool, such as a greeting, claim nothing.
            let others = self
                .covered_by(&precedent)
                .filter(|(reply, _)| !matches!(reply.label, Some((_, Label::False(_)))));
            let (with, without): (Vec<_>, Vec<_>) = others.partition(|(reply, _)| reply.has_done(tool));
            if !reply.has_done(tool) && (statement.is_quoted || with.len() >= without.len()) {
                return Ok(precedent);
            }
        }
        Err(Refusal::NoClaimFound)
    }
}
