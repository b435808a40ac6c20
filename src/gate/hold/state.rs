//! A hold, and what its state means for a call. Nothing here waits or stores.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::quorum::{MissingApprovals, Requirement, Vote};
use crate::{
    store::{
        Document, Scope, StoreError, Write,
        codec::{StoredCall, StoredCaller},
        kind,
    },
    types::{Code, ConversationId, Finding, Identity, Severity},
};

/// The label of a document that only points to a hold.
pub(super) const ALIAS: &str = "alias";
/// For this long after a call has gone ahead, the same call is taken for a repeat of it.
pub(in crate::gate) const ECHO_TIME: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    Pending,
    Approved,
    Rejected,
    Expired,
    /// The approval has been spent.
    Used,
    /// The call came again and no rule held it any more, or the store was restored from a backup.
    Withdrawn,
}

impl State {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Approved => "approved",
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::Used => "used",
            Self::Withdrawn => "withdrawn",
        }
    }

    pub(crate) fn is_open(self) -> bool {
        matches!(self, Self::Pending | Self::Approved)
    }

    /// What the store lists it under.
    pub(crate) fn label(self) -> &'static str {
        if self.is_open() { self.as_str() } else { "closed" }
    }
}

/// A response, ready to be sent.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct HeldResponse {
    pub content_type: String,
    pub body: String,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Held {
    Call {
        call: Box<StoredCall>,
        input_hash: String,
    },
    /// A call that has run, and its result as the model gets it once that is approved.
    Result {
        call: Box<StoredCall>,
        shown: String,
    },
    /// Only the holder of the token may fetch it, and if the layer knew its caller, only they.
    Reply {
        response: HeldResponse,
        token_hash: String,
        poller: Option<String>,
        /// Whether the calls that the hold does not cover have gone ahead without it.
        #[serde(default)]
        is_partial: bool,
    },
}

impl Held {
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Call { .. } => "call",
            Self::Result { .. } => "result",
            Self::Reply { .. } => "reply",
        }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Hold {
    /// That of the verdict that made it.
    pub id: String,
    pub version: i64,
    pub state: State,
    pub created: Timestamp,
    /// When the state last changed.
    pub changed: Timestamp,
    pub expires: Timestamp,
    /// Once it has been approved, when it would have stopped waiting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    pub caller: Option<StoredCaller>,
    pub conversation: Option<String>,
    pub scope: Option<Scope>,
    /// For a requester with no name, a keyed hash of their credentials or session. Nobody else spends the approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    /// A keyed hash of each call that it covers, with its arguments, caller and conversation.
    pub covers: Vec<String>,
    /// The arguments of each payment that it covers, by a fingerprint that leaves out their notes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub wordings: BTreeMap<String, String>,
    pub needs: Vec<Requirement>,
    pub votes: Vec<Vote>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retractions: Vec<Vote>,
    /// The roles that may read its conversation, under a policy that keeps that private.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub readers: Vec<String>,
    /// The events that are the calls which it covers or releases.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<usize>,
    /// The largest amount in those, such as "20.00 USD".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub amount: Option<String>,
    /// How a held reply starts, redacted.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub opening: String,
    /// The verdict that spent the approval, or that told the agent of the expiry.
    pub closed_by: Option<String>,
    pub summary: String,
    /// The same with nothing from the conversation in it.
    pub outline: String,
    pub has_run: bool,
    /// Not redacted.
    pub findings: Value,
    pub held: Held,
}

impl Hold {
    pub(crate) fn read(document: &Document) -> Result<Self, StoreError> {
        serde_json::from_slice(&document.body)
            .map_err(|_| StoreError(format!("the hold `{}` cannot be read", document.id)))
    }

    pub(in crate::gate) fn document(&self) -> Document {
        let group = self.covers.first().cloned().unwrap_or_default();
        let body = serde_json::to_vec(self).unwrap_or_default();
        Document {
            kind: kind::HOLD,
            id: self.id.clone(),
            group,
            label: self.state.label().to_owned(),
            version: self.version,
            at: self.created.as_microsecond(),
            body,
        }
    }

    /// The hold, and the pointers to it: for each further call that it covers, and for other wordings.
    pub(in crate::gate) fn first_writes(&self) -> Vec<Write> {
        let alias = |(cover, place): (&String, usize)| Document {
            id: format!("{}/{place}", self.id),
            group: cover.clone(),
            label: ALIAS.to_owned(),
            body: self.id.clone().into(),
            ..self.document()
        };
        let wording = |id: &String| Document {
            kind: kind::WORDING,
            id: id.clone(),
            at: self.created.as_microsecond(),
            body: self.id.clone().into(),
            ..Document::default()
        };
        [self.document()]
            .into_iter()
            .chain(self.wordings.keys().map(wording))
            .chain(self.covers.iter().zip(0..).skip(1).map(alias))
            .map(Write::Put)
            .collect()
    }

    /// Deletes it, and whatever points to it.
    #[cfg(feature = "cli")]
    pub(crate) fn deletions(&self) -> impl Iterator<Item = Write> {
        let turn = self
            .covers
            .first()
            .map(|first| [first.as_str(), self.client.as_deref().unwrap_or_default()].concat());
        let aliases = (1..self.covers.len()).map(|place| format!("{}/{place}", self.id));
        let documents = aliases.chain([self.id.clone()]).map(|id| Write::Delete(kind::HOLD, id));
        let unlisted = Write::Index { hold: self.id.clone(), ranks: Vec::new() };
        let wordings = self.wordings.keys().map(|id| Write::Delete(kind::WORDING, id.clone()));
        documents.chain(turn.map(|id| Write::Delete(kind::HOLD_TURN, id))).chain(wordings).chain([unlisted])
    }

    pub(in crate::gate) fn identity(&self) -> Identity {
        Identity {
            caller: self.caller.clone().map(Into::into),
            conversation: self.conversation.clone().map(ConversationId),
        }
    }

    pub(crate) fn requester(&self) -> Option<&str> {
        self.caller.as_ref().map(|caller| caller.id.as_str()).filter(|id| !id.is_empty())
    }

    pub(in crate::gate) fn changed_within(&self, span: Duration, now: Timestamp) -> bool {
        self.changed.checked_add(span).is_ok_and(|end| now < end)
    }

    /// The roles that its rules ask for.
    pub(crate) fn roles(&self) -> Vec<String> {
        let roles = self.needs.iter().filter_map(|need| need.role.as_deref()).map(str::to_ascii_lowercase);
        roles.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The roles that may see it, given those that may read its conversation. If there are none, every reviewer may.
    pub(crate) fn audience(&self, readers: &[String]) -> Vec<String> {
        match (MissingApprovals::new(&self.needs, &[]).takes_anybody(), readers) {
            (true, []) => Vec::new(),
            (true, _) => [readers, &self.roles()].concat(),
            (false, _) => self.roles(),
        }
    }

    /// Among the holds on one call, the highest decides what becomes of it. Zero has no say.
    pub(super) fn precedence(&self, now: Timestamp) -> u8 {
        match self.state {
            State::Rejected if now < self.expires => 4,
            State::Used if self.closed_by.is_some() && self.changed_within(ECHO_TIME, now) => 3,
            State::Approved => 2,
            State::Pending => 1,
            _ => 0,
        }
    }

    /// A finding that stops a call because of this hold.
    pub(in crate::gate) fn finding(&self, severity: Severity, message: &str) -> Finding {
        let hint = "do not repeat the call; tell the user why it was stopped".to_owned();
        Finding { severity, hint, ..Finding::new(Code::PolicyViolation, message) }
            .citing([format!("hold {}", self.id)])
    }

    /// Makes a finding advisory if this hold's approvers have decided it.
    pub(in crate::gate) fn excuse(&self, finding: &mut Finding) {
        if Requirement::of(finding).is_some_and(|need| self.settles(&need)) {
            let approvers: Vec<&str> = self.votes.iter().map(|vote| vote.reviewer.as_str()).collect();
            (finding.severity, finding.prevented) = (Severity::Advisory, None);
            "nothing needs to change".clone_into(&mut finding.hint);
            finding.evidence.push(format!("approved by {} in hold {}", approvers.join(" and "), self.id));
        }
    }

    /// Whether its approvers decided this very point.
    fn settles(&self, need: &Requirement) -> bool {
        let approvers = self.votes.iter().filter(|vote| vote.approves).map(|vote| vote.roles.as_slice());
        self.needs.iter().any(|own| own.rule == need.rule)
            && MissingApprovals::new(std::slice::from_ref(need), &approvers.collect::<Vec<_>>()).total() == 0
    }
}
