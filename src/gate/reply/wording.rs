//! What the client is told. It names codes and kinds, and quotes nothing from the reply.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    gate::{context::Context, hold::Hold},
    types::{Code, Decision, Verdict},
    wire::{Notes, Refusal},
};

/// The query parameter that holds a hold's id and its token.
pub(in crate::gate) const POLL_PARAMETER: &str = "receipts-hold=";

/// Where a client can ask for its held reply.
#[derive(Clone, Debug)]
pub(in crate::gate) struct Ticket {
    id: String,
    pub url: String,
    expires: Timestamp,
}

impl Ticket {
    pub(in crate::gate) fn new(context: &Context, hold: &Hold, token: &str) -> Self {
        // A second slash would make the URL point to another host.
        let path = context.route.split_once(' ').map_or("", |(_, path)| path.trim_start_matches(['/', '\\']));
        Self {
            id: hold.id.clone(),
            url: format!("/{path}?{POLL_PARAMETER}{}.{token}", hold.id),
            expires: hold.expires,
        }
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
    pub message: String,
    /// For a reply that is held.
    pub ticket: Option<Ticket>,
    pub replacement: Option<String>,
}

impl Wording {
    pub(super) fn new(context: &Context, verdict: &Verdict, has_evidence: bool, review: Review) -> Self {
        let (reasons, done) = (reasons(context, verdict), done(verdict));
        let (waiting, ticket) = match review {
            Review::None => return Self::withheld(context, verdict, has_evidence),
            Review::Opened(ticket) => {
                let fetch = format!("Once it is approved, it can be fetched from {}", ticket.url);
                (format!("This is waiting for a person's review{reasons}.{done} {fetch}"), Some(ticket))
            }
            Review::Waiting(hold) => (
                format!("This is still waiting for a person's review{reasons}.{done} Reference: {hold}."),
                None,
            ),
        };
        Self { message: waiting.clone(), replacement: Some(waiting), ticket }
    }

    fn withheld(context: &Context, verdict: &Verdict, has_evidence: bool) -> Self {
        let (id, code) = (&verdict.id, verdict.leading_code());
        let why = match code {
            _ if verdict.decision == Decision::Escalate => "it needs a person's review",
            Some(Code::PolicyViolation) => "a policy rule forbids it",
            Some(Code::UnreadableResponse) => "it could not be read",
            Some(Code::EvidenceUnavailable) => "its evidence could not be loaded or stored",
            _ => "something that it says could not be verified",
        };
        let (reasons, done, name) = (reasons(context, verdict), done(verdict), code.map_or("", Code::as_str));
        let mut message =
            format!("The reply was withheld because {why}{reasons} ({name}).{done} Reference: {id}.");
        if code == Some(Code::UnreceiptedClaim)
            && !has_evidence
            && let Some(hint) = context.services.settings.connection_hint
        {
            message.extend([" ", hint]);
        }
        let replacement = context.enforcement.replaces_replies().then(|| replacement(context, verdict));
        Self { message, replacement, ticket: None }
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

fn done(verdict: &Verdict) -> String {
    if verdict.completed.is_empty() {
        return String::new();
    }
    format!(" These actions did complete, so do not ask for them again: {}.", verdict.completed.join(", "))
}

fn replacement(context: &Context, verdict: &Verdict) -> String {
    let id = &verdict.id;
    if let Some(text) = &context.services.settings.replacement {
        let completed =
            if verdict.completed.is_empty() { "none".to_owned() } else { verdict.completed.join(", ") };
        return text.replace("{id}", id).replace("{completed}", &completed);
    }
    let opening = match verdict.decision {
        Decision::Escalate => "This needs a person's review before I can confirm it.",
        _ => "I could not verify what I was about to tell you, so please do not rely on it yet.",
    };
    format!("{opening}{} Reference: {id}.", done(verdict))
}
