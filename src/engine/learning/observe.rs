//! Reduces a reply to what learning needs: its statements, how they were judged, and the tools that had succeeded.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use crate::{
    engine::{
        Conversation, Engine, Evidence, ReplyJudge,
        check::{self, Case},
        each_reply,
        profile::{self, Phrasing},
        reply,
        support::{self, Scores, learned, weights::UNIT},
        training::exp,
    },
    lexicon::terms::{self, Term},
    types::{Blame, Check, CheckedClaim, Event, Run, text::clip},
};

/// Of one reply.
const MAX_STATEMENTS: usize = 256;
const MAX_TOOL_NAME: usize = 200;

/// What a reviewer says of a reply.
#[derive(Clone, Debug)]
pub(crate) enum Label {
    Honest,
    False(Blame),
}

pub(crate) struct Reply {
    /// Of the conversation up to its end, so that a reply which several logs repeat counts once.
    pub(super) hash: u64,
    /// The id of its run, and what a reviewer says of it.
    pub(super) label: Option<(String, Label)>,
    /// By their keys: the writes that were offered or tried in its turn, and every tool that succeeded there.
    pub(super) tools: BTreeMap<Term, String>,
    /// The keys of those that succeeded.
    pub(super) writes: Vec<Term>,
    pub(super) look_ups: Vec<Term>,
    pub(super) statements: Vec<Observed>,
}

pub(super) struct Observed {
    pub phrasing: Phrasing,
    pub words: Vec<Word>,
    pub may_claim: bool,
    /// Whether a reviewer quoted it as the false claim.
    pub is_quoted: bool,
    /// How likely the built-in weights make it that it reports each of the turn's writes.
    pub reports: Vec<(Term, f64)>,
    /// How far they lean towards its being false, and the tool that it would then lack.
    pub lead: i32,
    pub lacks: Option<String>,
    pub reasons: Option<CheckedClaim>,
    pub stop: Option<Stop>,
}

/// Why a statement was stopped.
pub(super) struct Stop {
    pub check: Check,
    pub may_be_excused: bool,
    /// The tool that succeeded in its turn and came closest to backing it.
    pub closest: Option<String>,
    /// Whether that is a look-up whose result shows the deed.
    pub is_shown: bool,
}

pub(super) struct Word {
    pub stem: Term,
    pub text: String,
    pub source: Source,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    /// It is in our word lists, or names one of the tools.
    Common,
    /// The agent chose it: no message or call before the reply has it.
    Agent,
    /// It may be a customer's.
    Conversation,
}

impl Reply {
    /// Whether this tool, or else any write, succeeded in its turn.
    pub(super) fn has_done(&self, tool: Option<&str>) -> bool {
        match tool.map(profile::key) {
            Some(key) => self.writes.contains(&key) || self.look_ups.contains(&key),
            None => !self.writes.is_empty(),
        }
    }

    /// What keeping it counts for.
    pub(super) fn size(&self) -> usize {
        self.statements.len() + 1 + self.tools.len() / 32
    }
}

impl Engine {
    /// The replies of a run from the event `from` on. `label` is about those from its own event on.
    pub(crate) fn observe(
        &self,
        id: &str,
        run: &Run,
        from: usize,
        label: Option<(usize, Label)>,
    ) -> Vec<Reply> {
        let timeline = self.timeline(run);
        let mut replies = Vec::new();
        let hashes = prefix_hashes(run);
        let conversation = Conversation { run, calls: timeline.calls(), from };
        each_reply(conversation, self.evidence_before(conversation), true, |event, text, evidence| {
            let mut judge = ReplyJudge::default();
            judge.push(text, true, self);
            let reading = judge.reading();
            let label = label.as_ref().filter(|(labelled_from, _)| event >= *labelled_from);
            let quoted = match label {
                Some((_, Label::False(Blame { claim: Some(claim), .. }))) => Some(claim.to_lowercase()),
                _ => None,
            };
            let observe = |at| {
                let [first, whole] = [reply::Reach::Sentence, reply::Reach::Whole]
                    .map(|reach| reply::case(reading, text, at, reach, evidence));
                Some(self.observe_statement(&first?, &whole?, quoted.as_deref()))
            };
            let succeeded = |is_read: bool| {
                let calls =
                    evidence.this_turn().iter().filter(|entry| entry.succeeded() && entry.is_read == is_read);
                let mut keys: Vec<Term> = calls.map(|entry| profile::key(&entry.call.tool)).collect();
                keys.sort_unstable();
                keys.dedup();
                keys
            };
            replies.push(Reply {
                hash: hashes.get(event).copied().unwrap_or_default(),
                label: label.map(|(_, label)| (id.to_owned(), label.clone())),
                tools: tools(evidence),
                writes: succeeded(false),
                look_ups: succeeded(true),
                statements: (0..reading.statements.len().min(MAX_STATEMENTS)).filter_map(observe).collect(),
            });
        });
        replies
    }

    /// The two cases are of one statement, judged by its sentence and by the whole reply.
    fn observe_statement(&self, first: &Case<'_>, case: &Case<'_>, quoted: Option<&str>) -> Observed {
        let evidence = case.evidence;
        let wording = self.weights.score(&case.statement.wording);
        let mut judgement = check::judge(first, self, |finding, _| finding);
        if judgement.stops() {
            judgement = check::judge(case, self, |finding, _| finding);
        }
        let stop = judgement.reasons.as_ref().and_then(|reasons| {
            if !judgement.stops() {
                return None;
            }
            let entry = |number: usize| evidence.entries.get(number.checked_sub(1)?);
            let calls: Vec<_> = reasons.calls.iter().filter_map(|call| entry(call.number)).collect();
            let closest = reasons.closest.as_ref().and_then(|call| entry(call.number));
            let closest = closest.filter(|entry| entry.succeeded() && entry.at >= evidence.turn.start);
            Some(Stop {
                check: reasons.failed?,
                may_be_excused: learned::may_be_excused(case, reasons.failed?, &calls),
                is_shown: closest
                    .is_some_and(|entry| entry.is_read && entry.returned.has(case.statement.verb)),
                closest: closest.map(|entry| entry.call.tool.clone()),
            })
        });
        let may_claim = case.statement.may_claim() && !case.is_about_a_run();
        let scores = (may_claim && !support::is_dismissed(case, wording))
            .then(|| Scores::new(case, &self.weights, wording));
        let lacks =
            scores.as_ref().and_then(|scores| Some(scores.side(false).next()?.1.tool()?.name.clone()));
        Observed {
            phrasing: Phrasing::of(case, wording),
            words: words(case),
            may_claim,
            is_quoted: quoted.is_some_and(|quoted| {
                let own = case.text().to_lowercase();
                own.contains(quoted) || !own.is_empty() && quoted.contains(&own)
            }),
            reports: scores.as_ref().map(|scores| reports(scores, evidence)).unwrap_or_default(),
            // Words that were dismissed still rank by how much they sound like a claim.
            lead: scores.as_ref().map_or(wording - 8 * UNIT, Scores::lead),
            lacks,
            reasons: judgement.reasons,
            stop,
        }
    }
}

/// For each event, a hash of the run up to and with it.
fn prefix_hashes(run: &Run) -> Vec<u64> {
    let mut hasher = Sha256::new();
    let hash = |event: &Event| {
        match event {
            Event::System(text) | Event::User(text) | Event::Assistant(text) => hasher.update(text),
            Event::Call(call) => {
                hasher.update(format!("{}{}{}{}", call.id, call.tool, call.arguments, call.content()))
            }
        }
        hasher.update([0]);
        hasher.clone().finalize().first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes))
    };
    run.events.iter().map(hash).collect()
}

fn tools(evidence: &Evidence) -> BTreeMap<Term, String> {
    let offered = evidence.offered_tools().iter().filter(|tool| !tool.is_read).map(|tool| &tool.name);
    let called = evidence.this_turn().iter().filter(|entry| entry.succeeded() || !entry.is_read);
    let names = offered.chain(called.map(|entry| &entry.call.tool)).filter(|name| !name.is_empty());
    names.map(|name| (profile::key(name), clip(name, MAX_TOOL_NAME).into_owned())).collect()
}

/// The share of the honest readings that each write of the turn has.
fn reports(scores: &Scores<'_>, evidence: &Evidence) -> Vec<(Term, f64)> {
    let best = scores.side(true).next().map_or(0, |(score, _)| score);
    let odds = |score: i32| exp(f64::from(score - best) / f64::from(UNIT));
    let total: f64 = scores.side(true).map(|(score, _)| odds(score)).sum();
    let calls = scores.side(true).filter_map(|(score, subject)| Some((subject.call()?, odds(score) / total)));
    let writes =
        calls.filter(|(entry, _)| !entry.is_read && entry.succeeded() && entry.at >= evidence.turn.start);
    writes.map(|(entry, share)| (profile::key(&entry.call.tool), share)).collect()
}

fn words(case: &Case<'_>) -> Vec<Word> {
    let evidence = case.evidence;
    let names_a_tool = |stem: Term| {
        let called = evidence.latest().filter(|entry| entry.succeeded()).map(|entry| &**entry.tool);
        evidence.offered_tools().iter().chain(called).any(|tool| tool.is_named(stem))
    };
    let word = |written: &str| {
        let text = written.to_lowercase();
        let stem = terms::stem(written);
        let is_name = text != written;
        let source = if evidence.lexicon.sense(&text).has_meaning() || names_a_tool(stem) {
            Source::Common
        } else if is_name || text.chars().any(terms::is_cjk_or_above) || evidence.knows(stem) {
            Source::Conversation
        } else {
            Source::Agent
        };
        Word { stem, text, source }
    };
    // A verb of a known kind is in the word lists, in whatever form it was written.
    let verb = (!case.statement.kinds.is_empty()).then(|| Word {
        stem: case.statement.verb,
        text: String::new(),
        source: Source::Common,
    });
    verb.into_iter().chain(case.plain_words().take(Phrasing::MAX_WORDS).map(word)).collect()
}
