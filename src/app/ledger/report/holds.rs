//! The account of one hold: what it was, who decided it, and how it ended.

use jiff::Timestamp;
use pollster::block_on;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    app::failure::Failure,
    gate::{
        Gate,
        hold::{Ballot, Hold, State},
    },
    ledger::read,
    review::{ending::Ending, queue::shown_id},
    store::kind,
    types::json::{Fields, as_text},
};

#[derive(Serialize)]
pub(super) struct HoldAccount {
    pub id: String,
    pub opened: String,
    pub requester: Option<String>,
    pub what: String,
    pub rules: Vec<String>,
    pub votes: Vec<RecordedVote>,
    pub expires: Option<Timestamp>,
    pub ending: Ending,
}

#[derive(Serialize)]
pub(super) struct RecordedVote {
    pub time: String,
    pub action: String,
    pub reviewer: String,
    pub roles: Vec<String>,
    pub reason: String,
}

/// What a decision is about, from its entry alone.
pub(super) fn subject(decision: &Value) -> String {
    let requested: Vec<_> = decision.list("requested").iter().map(as_text).collect();
    match decision.text("stage") {
        "call" => format!("A call of {}", decision.text("tool")),
        "result" => format!("The result of {}", decision.text("tool")),
        _ if requested.is_empty() => "A reply".to_owned(),
        _ => format!("A reply that asks for {}", requested.join(", ")),
    }
}

/// Whether the decision was made under a private policy. For an entry of format 1, only its packs show that.
fn is_private(gate: &Gate, decision: &Value) -> Result<bool, Failure> {
    if decision.at("format") != 1 {
        return Ok(decision.has("private"));
    }
    let policies = block_on(read::with_id(&**gate.store(), decision.text("policy_digest")))?;
    let mut packs = policies.iter().flat_map(|policy| policy.list("packs"));
    Ok(!gate.engine().policy.allows_free_text()
        || packs.any(|pack| matches!(pack.text("name"), "healthcare" | "legal")))
}

impl HoldAccount {
    /// None if the ledger has no such hold.
    pub(super) fn new(gate: &Gate, id: &str) -> Result<Option<Self>, Failure> {
        let store = &**gate.store();
        let entries = block_on(read::with_id(store, id))?;
        let Some(decision) = entries.iter().find(|entry| entry.text("kind") == "decision") else {
            return Ok(None);
        };
        let latest = |name: &str| {
            entries.iter().rfind(|entry| entry.has(name)).map_or(&Value::Null, |entry| entry.at(name))
        };
        // The hold itself is encrypted, and may have been erased. The entries do without it.
        let document = if store.is_locked() { None } else { block_on(store.document(kind::HOLD, id))? };
        let hold = document.as_ref().map(Hold::read).transpose()?;
        let expires =
            hold.as_ref().map(|hold| hold.expires).or_else(|| latest("hold_expires").as_str()?.parse().ok());
        let mut state = State::deserialize(latest("state")).unwrap_or(State::Pending);
        if state.is_open() && expires.is_some_and(|expires| expires <= gate.now()) {
            state = State::Expired;
        }
        let what = match (&hold, latest("outline").as_str(), latest("amount").as_str()) {
            (Some(hold), ..) if !is_private(gate, decision)? => {
                gate.redactor().redact(&hold.summary).into_owned()
            }
            (_, Some(outline), Some(amount)) if outline.contains(';') => {
                format!("{outline} (the largest is {amount})")
            }
            (_, Some(outline), Some(amount)) => format!("{outline} ({amount})"),
            (_, Some(outline), None) => outline.to_owned(),
            (Some(hold), None, _) => hold.outline.clone(),
            (None, None, _) => subject(decision),
        };
        let to_vote = |entry: &Value| RecordedVote {
            time: entry.text("time").to_owned(),
            action: entry.text("action").to_owned(),
            reviewer: entry.text("reviewer").to_owned(),
            roles: entry.list("roles").iter().map(|role| as_text(role).into_owned()).collect(),
            reason: entry.text("reason").to_owned(),
        };
        let findings = read::verdict(decision).map(|verdict| verdict.findings).unwrap_or_default();
        let held_by = findings.iter().filter(|finding| finding.stops());
        Ok(Some(Self {
            id: id.to_owned(),
            opened: decision.text("time").to_owned(),
            requester: decision.at("caller").as_str().map(|caller| shown_id(gate, caller)),
            what,
            rules: held_by.map(|finding| finding.name().to_owned()).collect(),
            votes: entries
                .iter()
                .filter(|entry| Ballot::named(entry.text("action")).is_some())
                .map(to_vote)
                .collect(),
            expires,
            ending: block_on(Ending::of(store, id, state))?,
        }))
    }

    pub(super) fn is_open(&self) -> bool {
        matches!(self.ending, Ending::Waiting | Ending::Approved)
    }
}
