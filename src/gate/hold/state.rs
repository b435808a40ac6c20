//! A hold, and the steps from one of its states to the next. Nothing here waits or stores.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::reviewer::{ReviewError, Reviewer};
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
const MAX_REASON: usize = 2000;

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

/// What one rule asks for.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Need {
    pub rule: String,
    pub approvers: u32,
    pub role: Option<String>,
}

impl Need {
    pub(in crate::gate) fn of(finding: &Finding) -> Option<Self> {
        let rule = || finding.rule.clone().unwrap_or_else(|| finding.code.to_string());
        (finding.severity == Severity::Review).then(|| Self {
            rule: rule(),
            approvers: finding.approvers.unwrap_or(1),
            role: finding.role.clone(),
        })
    }

    fn accepts(&self, roles: &[String]) -> bool {
        self.role.as_ref().is_none_or(|role| roles.iter().any(|own| own.eq_ignore_ascii_case(role)))
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Vote {
    pub reviewer: String,
    pub roles: Vec<String>,
    pub approves: bool,
    pub reason: String,
    pub time: Timestamp,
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
    pub needs: Vec<Need>,
    pub votes: Vec<Vote>,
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
        let (group, body) =
            (self.covers.first().cloned().unwrap_or_default(), serde_json::to_vec(self).unwrap_or_default());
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
        let wordings = self.wordings.keys().map(|id| Write::Delete(kind::WORDING, id.clone()));
        documents.chain(turn.map(|id| Write::Delete(kind::HOLD_TURN, id))).chain(wordings)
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

    /// How long it was given when it was made, which is also how long its approval lasts.
    fn lifetime(&self) -> jiff::SignedDuration {
        self.expires.duration_since(self.created)
    }

    /// Adds a vote, and returns the state that the hold has with it.
    pub(super) fn vote(
        &mut self,
        reviewer: &Reviewer,
        approves: bool,
        reason: &str,
        now: Timestamp,
    ) -> Result<State, ReviewError> {
        if !(1..=MAX_REASON).contains(&reason.len()) {
            return Err(ReviewError::NoReason);
        }
        self.admits(reviewer)?;
        let (roles, reason) = (reviewer.roles.clone(), reason.to_owned());
        self.votes.push(Vote { reviewer: reviewer.id.clone(), roles, approves, reason, time: now });
        if !approves {
            return Ok(State::Rejected);
        }
        if self.needs.iter().any(|need| self.lacks(need) > 0) {
            return Ok(State::Pending);
        }
        self.expires = now.checked_add(self.lifetime()).unwrap_or(Timestamp::MAX);
        Ok(State::Approved)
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
        let hint = "do not repeat it; tell the user".to_owned();
        Finding { severity, hint, ..Finding::new(Code::PolicyViolation, message) }
            .citing([format!("hold {}", self.id)])
    }

    /// Makes a finding advisory if this hold's approvers have decided it.
    pub(in crate::gate) fn excuse(&self, finding: &mut Finding) {
        if Need::of(finding).is_some_and(|need| self.settles(&need)) {
            let approvers: Vec<&str> = self.votes.iter().map(|vote| vote.reviewer.as_str()).collect();
            (finding.severity, finding.prevented) = (Severity::Advisory, None);
            finding.evidence.push(format!("approved by {} in hold {}", approvers.join(" and "), self.id));
        }
    }

    /// How many more approvals `need` takes.
    pub(crate) fn lacks(&self, need: &Need) -> u32 {
        let given = self.votes.iter().filter(|vote| vote.approves && need.accepts(&vote.roles)).count();
        need.approvers.saturating_sub(given.try_into().unwrap_or(u32::MAX))
    }

    /// Whether its approvers decided this very point.
    fn settles(&self, need: &Need) -> bool {
        self.needs.iter().any(|own| own.rule == need.rule) && self.lacks(need) == 0
    }

    #[cfg(feature = "review")]
    pub(crate) fn concerns(&self, reviewer: &Reviewer) -> bool {
        self.needs.iter().any(|need| need.accepts(&reviewer.roles))
    }

    pub(crate) fn admits(&self, reviewer: &Reviewer) -> Result<(), ReviewError> {
        let is_them = |id: &str| id.trim().eq_ignore_ascii_case(reviewer.id.trim());
        if self.state != State::Pending {
            return Err(ReviewError::Closed(self.state.as_str()));
        }
        let cause = if reviewer.id.trim().is_empty() {
            "a reviewer needs an id".to_owned()
        } else if self.requester().is_some_and(is_them) {
            "nobody may review their own request".to_owned()
        } else if self.votes.iter().any(|vote| is_them(&vote.reviewer)) {
            "you have approved it already, and it needs someone else".to_owned()
        } else if !self.needs.iter().any(|need| self.lacks(need) > 0 && need.accepts(&reviewer.roles)) {
            format!("it needs {}", self.still_needs())
        } else {
            return Ok(());
        };
        Err(ReviewError::Forbidden(cause))
    }

    /// Such as "2 with the role finance".
    pub(crate) fn still_needs(&self) -> String {
        let mut most = BTreeMap::new();
        for need in self.needs.iter().filter(|need| self.lacks(need) > 0) {
            let count = most.entry(need.role.as_deref()).or_default();
            *count = self.lacks(need).max(*count);
        }
        let describe = |(role, count): (Option<&str>, u32)| {
            format!(
                "{count} approval{}{}",
                if count == 1 { "" } else { "s" },
                role.map(|role| format!(" from the role {role}")).unwrap_or_default()
            )
        };
        most.into_iter().map(describe).collect::<Vec<_>>().join(" and ")
    }
}
