//! What the client is told. It names codes and kinds, and quotes nothing from the reply.

use std::collections::BTreeMap;

use super::{Mode, session::Session, waiting::Ticket};
use crate::{
    types::{Code, Decision, Verdict},
    wire::{Notes, Refusal},
};

pub(super) struct Wording {
    pub message: String,
    /// For a reply that is held.
    pub ticket: Option<Ticket>,
    pub replacement: Option<String>,
}

impl Wording {
    pub(super) fn new(
        session: &Session,
        verdict: &Verdict,
        has_calls: bool,
        ticket: Option<Ticket>,
        waits_for: Option<String>,
    ) -> Self {
        let settings = &session.gate.0.settings;
        let (id, code, completed) = (&verdict.id, verdict.leading_code(), verdict.completed.join(", "));
        let why = match code {
            _ if verdict.decision == Decision::Escalate => "it needs a person's review",
            Some(Code::PolicyViolation) => "a policy rule forbids it",
            Some(Code::UnreadableResponse) => "it could not be read",
            Some(Code::EvidenceUnavailable) => "its evidence could not be loaded or stored",
            _ => "something that it says could not be verified",
        };
        let done = if completed.is_empty() {
            String::new()
        } else {
            format!(" These actions did complete, so do not ask for them again: {completed}.")
        };
        // A rule's message is the pack's own text. The model's client needs it in order to try something else.
        let mut rules = verdict.clone().disclosed();
        rules.findings.retain(|finding| finding.code == Code::PolicyViolation);
        let reasons = Some(rules.reasons()).filter(|reasons| !reasons.is_empty());
        let reasons = reasons
            .map(|reasons| format!(": {}", session.gate.0.redactor.redact(&reasons)))
            .unwrap_or_default();
        let lacks_evidence = code == Some(Code::UnreceiptedClaim) && !has_calls;
        let hint = settings
            .connection_hint
            .filter(|_| lacks_evidence)
            .map(|hint| format!(" {hint}"))
            .unwrap_or_default();
        let message = format!(
            "The reply was withheld because {why}{reasons} ({}).{done} Reference: {id}.{hint}",
            code.map_or("", Code::as_str)
        );

        let replacement = (session.mode == Mode::Replace).then(|| match &settings.replacement {
            Some(text) => text.replace("{id}", id).replace("{completed}", if completed.is_empty() { "none" } else { &completed }),
            None if verdict.decision == Decision::Escalate => format!("This needs a person's review before I can confirm it.{done} Reference: {id}."),
            None => format!("I could not verify what I was about to tell you, so please do not rely on it yet.{done} Reference: {id}."),
        });
        let waiting = ticket.as_ref().map(|Ticket { url, .. }| {
            format!("This is waiting for a person's review{reasons}.{done} Once it is approved, it can be fetched from {url}")
        });
        let waiting = waiting.or(waits_for.map(|hold| {
            format!("This is still waiting for a person's review{reasons}.{done} Reference: {hold}.")
        }));
        Self { message: waiting.clone().unwrap_or(message), replacement: waiting.or(replacement), ticket }
    }

    /// For a client that has seen nothing but what `notes` say.
    pub(super) fn refusal<'a>(&'a self, verdict: &'a Verdict, notes: &'a Notes) -> Refusal<'a> {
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
