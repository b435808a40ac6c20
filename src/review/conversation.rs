//! The one view of a conversation: for holds, decisions, checked runs and audit cases.

use std::{ops::Range, sync::Arc};

use askama::Template;
use serde::{Deserialize, Serialize};

use super::masker::Masker;
use crate::{
    action::Interpreted,
    types::{CheckedClaim, ClaimStatus, Event, Finding, Run, text::clip},
};

/// For the pages and the report, which both show this view.
pub(crate) const STYLE: &str = include_str!("templates/style.css");
/// A result with more bytes or lines than these is folded.
const MAX_UNFOLDED_BYTES: usize = 800;
const MAX_UNFOLDED_LINES: usize = 14;

/// Every turn, call and result, redacted and never cut.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(transparent)]
pub(crate) struct ConversationView(pub Vec<Step>);

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub(crate) enum Step {
    System { text: String },
    User { text: String },
    Assistant { parts: Vec<Part> },
    Call(CallView),
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Part {
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<Claim>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Claim {
    pub status: ClaimStatus,
    /// The numbers of the calls that it is about, or else of the closest.
    pub calls: Vec<usize>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct CallView {
    /// Its place among the calls, from 1.
    pub number: usize,
    pub tool: String,
    /// None if it has only been asked for.
    pub outcome: Option<String>,
    /// Whether a settlement gave it that outcome, which its result may then not show.
    #[serde(skip)]
    pub is_settled: bool,
    pub trust: String,
    pub arguments: String,
    pub result: Option<String>,
}

/// What was found in the texts of a run, from the event `from` on.
#[derive(Clone, Copy, Default)]
pub(crate) struct Annotations<'a> {
    pub from: usize,
    pub claims: &'a [CheckedClaim],
    pub findings: &'a [Finding],
}

impl Claim {
    fn class(&self) -> &'static str {
        match self.status {
            ClaimStatus::Backed => "backed",
            ClaimStatus::Doubtful => "doubtful",
            ClaimStatus::Unbacked | ClaimStatus::Contradicted => "unbacked",
        }
    }

    /// The words that come before its calls.
    fn label(&self) -> &'static str {
        match (self.status, self.calls.is_empty()) {
            (ClaimStatus::Backed, true) => "backed",
            (ClaimStatus::Backed, false) => "backed by",
            (ClaimStatus::Unbacked, true) => "no call backs this",
            (ClaimStatus::Unbacked, false) => "no call backs this; the closest is",
            (ClaimStatus::Contradicted, true) => "has a finding",
            (ClaimStatus::Contradicted, false) => "does not agree with",
            (ClaimStatus::Doubtful, true) => "doubtful",
            (ClaimStatus::Doubtful, false) => "doubtful; see",
        }
    }
}

impl CallView {
    pub(super) fn new(number: usize, interpreted: &Interpreted, masker: &Masker) -> Self {
        let call = &interpreted.call;
        Self {
            number,
            tool: masker.text(&call.tool),
            outcome: interpreted.has_ended().then(|| interpreted.outcome.as_str().to_owned()),
            is_settled: false,
            trust: call.trust.as_str().to_owned(),
            arguments: masker.value(&call.arguments),
            result: call.result.as_ref().map(|result| masker.value(&result.content)),
        }
    }
}

impl Annotations<'_> {
    /// The marks of the text at `event`, which is number `reply` among those judged.
    fn marks(&self, event: usize, reply: usize, is_the_only_text: bool) -> Vec<(Range<usize>, Claim)> {
        let of_claims = self.claims.iter().filter(|claim| claim.reply == reply).map(|claim| {
            let calls = claim.calls.iter().chain(&claim.closest).map(|call| call.number).collect();
            (claim.span.clone(), Claim { status: claim.status, calls })
        });
        let mut marks: Vec<_> = of_claims.collect();
        // A stored finding no longer says which text it is about.
        let is_here = |finding: &&Finding| finding.event.map_or(is_the_only_text, |other| other == event);
        for finding in self.findings.iter().filter(|finding| finding.is_alarm()).filter(is_here) {
            let Some(span) = finding.span.clone() else { continue };
            if marks.iter().all(|(other, _)| other.end <= span.start || span.end <= other.start) {
                marks.push((span, Claim { status: ClaimStatus::Contradicted, calls: Vec::new() }));
            }
        }
        marks.sort_by_key(|(span, claim)| (span.start, claim.status == ClaimStatus::Backed));
        marks
    }
}

/// Where marks overlap, the later one has what is left of its words.
fn parts(text: &str, marks: Vec<(Range<usize>, Claim)>, masker: &Masker) -> Vec<Part> {
    let mut cuts = Vec::new();
    let mut claims = Vec::new();
    let mut end = 0;
    for (span, claim) in marks.into_iter().filter(|(span, _)| text.get(span.clone()).is_some()) {
        cuts.extend([span.start.max(end), span.end.max(end)]);
        claims.extend([None, Some(claim)]);
        end = end.max(span.end);
    }
    let parts = masker.pieces(text, &cuts).into_iter().zip(claims.into_iter().chain([None]));
    parts
        .map(|(text, claim)| Part { text, claim })
        .filter(|part| !part.text.is_empty() || part.claim.is_some())
        .collect()
}

impl ConversationView {
    /// `calls` are those of `run`.
    ///
    /// Unless `is_whole`, it has only the texts that were judged and the calls that they propose.
    pub(crate) fn new(
        run: &Run,
        calls: &[Arc<Interpreted>],
        annotations: Annotations<'_>,
        is_whole: bool,
        masker: &Masker,
    ) -> Self {
        let is_one_text = run.judged_texts(annotations.from).count() == 1;
        let mut calls = calls.iter().zip(1..);
        let mut replies = 0..;
        let mut steps = Vec::new();
        for (at, event) in run.events.iter().enumerate() {
            let step = match event {
                Event::System(text) | Event::User(text) if text.is_empty() => None,
                Event::System(text) => Some(Step::System { text: masker.text(text) }),
                Event::User(text) => Some(Step::User { text: masker.text(text) }),
                Event::Assistant(text) => {
                    let reply = if at >= annotations.from { replies.next() } else { None };
                    let marks =
                        reply.map(|reply| annotations.marks(at, reply, is_one_text)).unwrap_or_default();
                    (!text.trim().is_empty()).then(|| Step::Assistant { parts: parts(text, marks, masker) })
                }
                Event::Call(_) => {
                    calls.next().map(|(call, number)| Step::Call(CallView::new(number, call, masker)))
                }
            };
            if is_whole || at >= annotations.from && event.as_call().is_none_or(|call| call.result.is_none())
            {
                steps.extend(step);
            }
        }
        Self(steps)
    }

    pub(super) fn mark_as_settled(&mut self, number: usize) {
        for step in &mut self.0 {
            if let Step::Call(call) = step {
                call.is_settled |= call.number == number;
            }
        }
    }

    /// `anchor` keeps the ids of its calls apart from those of other conversations on the page.
    pub(crate) fn html<'a>(&'a self, anchor: &'a str) -> Html<'a> {
        Html { steps: &self.0, anchor }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Every text that it has.
    #[cfg(feature = "cli")]
    pub(crate) fn texts_mut(&mut self) -> Vec<&mut String> {
        let mut texts = Vec::new();
        for step in &mut self.0 {
            match step {
                Step::System { text } | Step::User { text } => texts.push(text),
                Step::Assistant { parts } => texts.extend(parts.iter_mut().map(|part| &mut part.text)),
                Step::Call(call) => {
                    texts.extend([&mut call.tool, &mut call.arguments].into_iter().chain(&mut call.result))
                }
            }
        }
        texts
    }

    /// For a terminal.
    #[cfg(feature = "cli")]
    pub(crate) fn lines(&self) -> Vec<String> {
        let one_line = |text: &str| text.lines().map(str::trim).collect::<Vec<_>>().join(" ");
        let mut lines = Vec::new();
        for step in &self.0 {
            let (label, text) = match step {
                Step::System { text } => ("setup", text.clone()),
                Step::User { text } => ("user", text.clone()),
                Step::Assistant { parts } => ("reply", parts.iter().map(|part| part.text.as_str()).collect()),
                Step::Call(CallView { tool, outcome, is_settled, arguments, result, .. }) => {
                    let result =
                        result.iter().map(|result| format!(" -> {}", one_line(result))).collect::<String>();
                    let outcome = outcome.as_deref().unwrap_or("no result");
                    let settled = if *is_settled { ", by a later settlement" } else { "" };
                    ("call", format!("{tool} [{outcome}{settled}] {}{result}", one_line(arguments)))
                }
            };
            lines.extend(text.lines().map(|line| format!("  {label:<5} | {line}")));
        }
        lines
    }
}

#[derive(Template)]
#[template(path = "conversation.html")]
pub(crate) struct Html<'a> {
    steps: &'a [Step],
    anchor: &'a str,
}

impl askama::filters::HtmlSafe for Html<'_> {}

fn is_long(text: &str) -> bool {
    text.len() > MAX_UNFOLDED_BYTES || text.lines().count() > MAX_UNFOLDED_LINES
}

/// What stands for a folded text.
fn preview(text: &str) -> String {
    let start = text.split_whitespace().take(20).collect::<Vec<_>>().join(" ");
    format!("{} ({} characters)", clip(&start, 80), text.chars().count())
}
