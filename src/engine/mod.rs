//! A run goes in and findings come out. No I/O, clock or randomness.
//!
//! [`timeline`] indexes the conversation. For each statement of a [`reply`], [`support`] finds the call or the tool
//! that it is about, and [`check`] decides whether it is true. [`apply_policy`] then shows the run to the packs.

mod apply_policy;
mod check;
mod history;
#[cfg(feature = "cli")]
pub(crate) mod learning;
mod profile;
#[cfg(feature = "review")]
mod replay;
mod reply;
mod support;
mod timeline;
#[cfg(feature = "cli")]
pub(crate) mod training;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, LazyLock},
};

use sha2::{Digest, Sha256};

pub use self::profile::Profile;
use self::support::weights::{self, Weights};
pub(crate) use self::{
    apply_policy::{Conversation, EvalContext, EvalMode},
    history::IndexedHistory,
    reply::ReplyJudge,
    timeline::Evidence,
};
use crate::{
    action::Interpreter,
    claim::Grammar,
    lexicon::Trait,
    policy::Policy,
    redact::Redactor,
    types::{CheckedClaim, Code, ConfigError, Event, Finding, Outcome, Verdict},
};

/// A verdict lists at most this many findings of each severity for one reply.
const MAX_FINDINGS: usize = 32;
/// And the reasons of at most this many claims that passed. Every claim is checked all the same.
const MAX_PASSED_CLAIMS: usize = 128;

pub(crate) struct Engine {
    pub grammar: Grammar,
    weights: Arc<Weights>,
    profile: Option<Profile>,
    pub interpreter: Interpreter,
    pub policy: Policy,
    /// SHA-256 over what decides a verdict besides the policy: the release, the weights, the profile, the words and the detectors.
    pub digest: String,
}

#[derive(Debug, Default)]
pub(crate) struct Assessment {
    pub findings: Vec<Finding>,
    pub claims: Vec<CheckedClaim>,
    /// The kinds of write that completed in the last turn judged.
    pub completed: Vec<String>,
    /// What the packs want hidden in the reply.
    pub hiding: Option<Redactor>,
}

impl Assessment {
    /// The verdict that these findings call for.
    pub(crate) fn verdict(self, id: String, policy: &Policy) -> Verdict {
        let Self { findings, claims, completed, .. } = self;
        Verdict { claims, completed, ..Verdict::new(id, findings, policy.digest.clone()) }
    }
}

impl Engine {
    pub(crate) fn new(
        grammar: Grammar,
        interpreter: Interpreter,
        policy: Policy,
        profile: Option<Profile>,
    ) -> Result<Self, ConfigError> {
        static BUILT_IN: LazyLock<Sha256> = LazyLock::new(|| {
            Sha256::new_with_prefix(env!("CARGO_PKG_VERSION")).chain_update(weights::BUILT_IN)
        });
        let weights = Weights::built_in().map_err(|cause| ConfigError::new("the built-in weights", cause))?;
        let mut digest = BUILT_IN
            .clone()
            .chain_update(grammar.lexicon.digest)
            .chain_update(grammar.detectors.len().to_string());
        profile.iter().for_each(|profile| digest.update(profile.digest()));
        Ok(Self {
            digest: format!("sha256:{}", hex::encode(digest.finalize())),
            grammar,
            weights,
            profile,
            interpreter,
            policy,
        })
    }

    /// Judges the assistant's texts from the start of the reply on. `earlier` is the evidence before that.
    pub(crate) fn judge(
        &self,
        conversation: Conversation<'_>,
        earlier: Arc<Evidence>,
        eval_context: EvalContext<'_>,
        mode: EvalMode<'_>,
    ) -> Assessment {
        let mut assessment = Assessment::default();
        let mut replies = 0;
        let evidence =
            each_reply(conversation, earlier, matches!(mode, EvalMode::Recorded), |event, text, evidence| {
                self.judge_text(text, (event, replies), evidence, eval_context, &mut assessment);
                replies += 1;
            });
        assessment.completed = self.completed(&evidence);
        if replies > 0 && assessment.claims.is_empty() && !assessment.completed.is_empty() {
            let message =
                format!("the reply does not mention a completed action: {}", assessment.completed.join(", "));
            assessment.findings.push(Finding::new(Code::IgnoredResult, message).advisory_if(true));
        }
        let ruling = self.apply_policy(conversation, &assessment.findings, eval_context, mode);
        assessment.findings.extend(ruling.findings);
        Assessment { hiding: ruling.hiding, ..assessment }
    }

    /// `place` is the text's event, and its number among the texts judged.
    fn judge_text(
        &self,
        text: &str,
        (event, reply): (usize, usize),
        evidence: &Evidence,
        eval_context: EvalContext<'_>,
        assessment: &mut Assessment,
    ) {
        let mut judge = ReplyJudge::default();
        judge.push(text, true, self);
        let mut findings = Vec::new();
        let mut stops = 0;
        for judgement in judge.finish(text, self, evidence, eval_context) {
            let has_room = match &judgement.finding {
                Some(finding) if finding.stops() => stops < MAX_FINDINGS,
                Some(_) => findings.len() < MAX_FINDINGS,
                None => assessment.claims.len() < MAX_PASSED_CLAIMS,
            };
            stops += usize::from(judgement.stops());
            if has_room && let Some(reasons) = judgement.reasons {
                assessment.claims.push(CheckedClaim {
                    reply,
                    span: whole_characters(text, &reasons.span),
                    ..reasons
                });
            }
            findings.extend(judgement.finding);
        }
        assessment.findings.extend(quote(findings, text, event));
    }

    /// Interprets each call of a run.
    #[cfg(feature = "review")]
    pub(crate) fn timeline(&self, run: &crate::types::Run) -> crate::action::Timeline {
        self.interpreter.timeline(run, Default::default())
    }

    fn completed(&self, evidence: &Evidence) -> Vec<String> {
        let checks = self.grammar.lexicon.kinds.with(Trait::Verifies);
        let writes =
            evidence.this_turn().iter().filter(|entry| !entry.kinds.is_empty() && !entry.kinds.meets(checks));
        let done = writes.filter(|entry| entry.outcome == Outcome::Success);
        done.map(|entry| entry.interpreted.action.kind.clone()).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

/// The evidence for a reply that is being streamed. `earlier` is the evidence before it.
pub(crate) fn evidence_so_far(conversation: Conversation<'_>, earlier: Arc<Evidence>) -> Arc<Evidence> {
    each_reply(conversation, earlier, false, |_, _, _| {})
}

/// Gives `visit` each text of the reply, with its event and its evidence, and returns the evidence at the end.
///
/// A text may rest on any call of its turn that had run when the user could first read it. That leaves out a call
/// that it asks the client to make, and all after that. A recording does not say who made a call, so there a text
/// rests on later calls only if it is the turn's last.
fn each_reply(
    Conversation { run, calls, from }: Conversation<'_>,
    mut evidence: Arc<Evidence>,
    is_recorded: bool,
    mut visit: impl FnMut(usize, &str, &Evidence),
) -> Arc<Evidence> {
    let mut judge = |texts: &mut Vec<(usize, &str)>, evidence: &mut Arc<Evidence>, last_call: usize| {
        let is_waiting = evidence.turn.continues;
        for (at, text) in texts.drain(..) {
            let continues = is_waiting || at < last_call;
            if evidence.turn.continues != continues {
                Arc::make_mut(evidence).turn.continues = continues;
            }
            visit(at, text, evidence);
        }
    };
    let mut unjudged = Vec::new();
    let mut last_call = 0;
    for (at, event) in run.events.iter().enumerate().skip(from) {
        match event {
            Event::Assistant(text) => {
                unjudged.push((at, text.as_str()));
                continue;
            }
            Event::User(_) => judge(&mut unjudged, &mut evidence, last_call),
            Event::Call(call) => {
                last_call = at;
                let mut rest =
                    run.events.iter().skip(at).take_while(|later| !matches!(later, Event::User(_)));
                let is_interim = is_recorded
                    && !unjudged.is_empty()
                    && rest.any(|later| matches!(later, Event::Assistant(_)));
                if call.left_to_client || is_interim {
                    judge(&mut unjudged, &mut evidence, last_call);
                }
            }
            Event::System(_) => {}
        }
        Arc::make_mut(&mut evidence).absorb(run, at, calls, false);
    }
    judge(&mut unjudged, &mut evidence, last_call);
    evidence
}

fn capped(findings: impl Iterator<Item = Finding>) -> impl Iterator<Item = Finding> {
    let mut counts = BTreeMap::new();
    findings.filter(move |finding| {
        let count = counts.entry(finding.severity).or_insert(0);
        *count += 1;
        *count <= MAX_FINDINGS
    })
}

fn whole_characters(text: &str, span: &std::ops::Range<usize>) -> std::ops::Range<usize> {
    text.floor_char_boundary(span.start)..text.ceil_char_boundary(span.end)
}

/// Puts the reply's own words into each finding, and the findings in the order of the text.
fn quote(mut findings: Vec<Finding>, text: &str, event: usize) -> Vec<Finding> {
    // A failure that goes unmentioned, or a language that is not loaded, is one finding however long the reply is.
    let mut is_named = findings.iter().any(|finding| finding.code == Code::FailedAction && finding.stops());
    let mut is_unreadable = false;
    findings.sort_by_key(|finding| !finding.stops());
    findings.retain(|finding| match finding.code {
        Code::SilentFailure => !std::mem::replace(&mut is_named, true),
        Code::UnreadableResponse => !std::mem::replace(&mut is_unreadable, true),
        _ => true,
    });
    let quoted = capped(findings.into_iter()).map(|finding| {
        let span = finding.span.as_ref().map(|span| whole_characters(text, span));
        let claim = span.clone().and_then(|span| text.get(span)).map(str::to_owned);
        Finding { span, claim, event: Some(event), ..finding }
    });
    let mut findings: Vec<Finding> = quoted.collect();
    findings.sort_by_key(|finding| finding.span.as_ref().map(|span| span.start));
    findings
}
