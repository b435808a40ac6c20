//! What the client is told. It names codes and kinds, and quotes nothing from the reply.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    gate::{context::Context, hold::Hold, record::Judged},
    lexicon::terms::name_words,
    types::{Code, Decision, Outcome, Severity, Verdict},
    wire::{ModelApi, Notes, Refusal},
};

/// The query parameter that holds a hold's id and its token.
pub(in crate::gate) const POLL_PARAMETER: &str = "receipts-hold=";

/// Where a client can ask for its held reply.
#[derive(Clone, Debug)]
pub(in crate::gate) struct Ticket {
    pub id: String,
    pub url: String,
    expires: Timestamp,
}

impl Ticket {
    pub(in crate::gate) fn new(context: &Context, hold: &Hold, token: &str) -> Self {
        Self { id: hold.id.clone(), url: Self::url(context, &hold.id, token), expires: hold.expires }
    }

    /// The secret of the hold that this verdict may make. A stream's headers need it before there is one.
    pub(in crate::gate) fn token(context: &Context, verdict: &str) -> String {
        context.services.store.keyed_hash(&format!("poll {verdict}"))
    }

    pub(in crate::gate) fn url(context: &Context, hold: &str, token: &str) -> String {
        // A second slash would make the URL point to another host.
        let path = context.route.split_once(' ').map_or("", |(_, path)| path.trim_start_matches(['/', '\\']));
        format!("/{path}?{POLL_PARAMETER}{hold}.{token}")
    }

    pub(in crate::gate) fn body(&self, detail: &str) -> Value {
        json!({ "state": "pending", "detail": detail, "id": self.id, "url": self.url, "expires_at": self.expires })
    }
}

/// Whether people will look at a reply that does not go out.
pub(super) enum Review {
    None,
    Opened(Ticket),
    /// An earlier hold covers it, and has this id.
    Waiting(String),
}

pub(in crate::gate) struct Wording {
    /// For the client's developer.
    pub message: String,
    /// For its user, in place of the reply.
    pub safe_text: String,
    /// That in the shape that the client asked for, if it is to get no error.
    pub replacement: Option<String>,
    /// The id of the hold that the reply waits for, and for a new one where to fetch it.
    pub hold: Option<String>,
    pub ticket: Option<Ticket>,
}

impl Wording {
    pub(super) fn new(context: &Context, judged: &Judged, review: Review) -> Self {
        let (hold, ticket) = match review {
            Review::None => (None, None),
            Review::Opened(ticket) => (Some(ticket.id.clone()), Some(ticket)),
            Review::Waiting(hold) => (Some(hold), None),
        };
        let (message, safe_text) = match &hold {
            Some(hold) => (waiting(context, judged, hold), waiting(context, judged, hold)),
            None => (withheld(context, judged), apology(context, judged)),
        };
        let is_replaced = hold.is_some() || context.enforcement.replaces_replies();
        let shape = || ModelApi::of(judged.format).and_then(|_| context.history.shape(&context.services));
        let replacement = if !is_replaced {
            None
        } else if let Some(shape) = shape() {
            shape.saying(&safe_text, &judged.draft())
        } else {
            Some(safe_text.clone())
        };
        Self { message, safe_text, replacement, hold, ticket }
    }

    /// For a client that has seen nothing but what `notes` say.
    pub(in crate::gate) fn refusal<'a>(&'a self, verdict: &'a Verdict, notes: &'a Notes) -> Refusal<'a> {
        Refusal {
            id: &verdict.id,
            code: verdict.leading_code().map_or("", Code::as_str),
            decision: verdict.decision.as_str(),
            message: &self.message,
            completed: &verdict.completed,
            replacement: self.replacement.as_deref(),
            notes,
            sent: BTreeMap::new(),
            events_sent: 0,
        }
    }
}

/// A rule's message is the pack's own text. The model's client needs it in order to try something else.
fn reasons(context: &Context, verdict: &Verdict) -> String {
    let mut rules = verdict.clone().disclosed();
    rules.findings.retain(|finding| finding.code == Code::PolicyViolation);
    match rules.reasons() {
        reasons if reasons.is_empty() => reasons,
        reasons => format!(": {}", context.services.redactor.redact(&reasons)),
    }
}

fn withheld(context: &Context, judged: &Judged) -> String {
    let verdict = &judged.verdict;
    let code = judged.verdict.leading_code();
    let why = match code {
        _ if verdict.decision == Decision::Escalate => "it needs a person's review",
        Some(Code::PolicyViolation) => "a policy rule forbids it",
        Some(Code::UnreadableResponse) => "it could not be read",
        Some(Code::EvidenceUnavailable) => "its evidence could not be loaded or stored",
        _ => "something that it says could not be verified",
    };
    let mut message = format!(
        "The reply was withheld because {why}{} ({}).",
        reasons(context, verdict),
        code.map_or("", Code::as_str)
    );
    if !verdict.completed.is_empty() {
        message += &format!(
            " These actions did complete, so do not ask for them again: {}.",
            verdict.completed.join(", ")
        );
    }
    message += &format!(" Reference: {}.", verdict.id);
    // A model API's client may have had no reason to send a call.
    let has_evidence = judged.format != "plain" || !judged.calls.is_empty();
    if code == Some(Code::UnreceiptedClaim)
        && !has_evidence
        && let Some(hint) = context.services.settings.connection_hint
    {
        message.extend([" ", hint]);
    }
    message
}

/// The user reads this, and so does the model in its next turn.
fn waiting(context: &Context, judged: &Judged, hold: &str) -> String {
    let held = judged.verdict.findings.iter().filter(|finding| finding.severity == Severity::Review);
    let calls = held.filter_map(|finding| judged.basis.run.events.get(finding.event?)?.as_call());
    let tools = in_words(calls.filter(|call| call.result.is_none()).map(|call| call.tool.as_str()));
    let next = if tools.is_empty() {
        String::new()
    } else {
        format!(
            " Not done yet: {tools}. Once it is approved, ask me to go ahead, and I will make the same request again."
        )
    };
    let reasons = reasons(context, &judged.verdict);
    format!("This is waiting for a person's review{reasons}.{next}{} Reference: {hold}.", done(judged))
}

fn apology(context: &Context, judged: &Judged) -> String {
    let id = &judged.verdict.id;
    if let Some(text) = &context.services.settings.replacement {
        let completed = Some(completed(judged)).filter(|tools| !tools.is_empty());
        return text.replace("{id}", id).replace("{completed}", completed.as_deref().unwrap_or("none"));
    }
    let opening = match judged.verdict.decision {
        Decision::Escalate => "This needs a person's review before I can confirm it.",
        _ => "I could not verify what I was about to tell you, so please do not rely on it yet.",
    };
    format!("{opening}{} Reference: {id}.", done(judged))
}

fn done(judged: &Judged) -> String {
    match completed(judged) {
        tools if tools.is_empty() => tools,
        tools => format!(" These steps need no repeating: {tools}."),
    }
}

fn completed(judged: &Judged) -> String {
    let done = judged.writes_of_the_turn().filter(|call| {
        call.outcome == Outcome::Success && judged.verdict.completed.contains(&call.action.kind)
    });
    in_words(done.map(|call| call.call.tool.as_str()))
}

/// `mcp__bank__freeze_card` as "freeze card".
fn in_words<'a>(tools: impl Iterator<Item = &'a str>) -> String {
    let words = |tool: &str| name_words(tool.rsplit("__").next().unwrap_or(tool)).join(" ");
    tools.map(words).collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(", ")
}
