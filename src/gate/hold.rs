//! A call or a reply that waits for people, and who may decide it.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    action::NO_CURRENCY,
    store::{
        Document, Scope, StoreError, Write,
        codec::{StoredCall, StoredCaller},
        kind,
    },
    types::{Action, ConversationId, Finding, Identity, Severity, text::clip},
};

/// The label of a document that only points to a hold.
pub(super) const ALIAS: &str = "alias";

/// A person who decides holds, as your authentication established them.
///
/// It is a different type from [`Caller`](crate::Caller), so that signing in to your product makes nobody a reviewer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reviewer {
    pub(crate) id: String,
    pub(crate) roles: Vec<String>,
}

impl Reviewer {
    /// A reviewer with no roles. Use the id that they have as a caller, so that they cannot approve their own request.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), roles: Vec::new() }
    }

    /// Adds a role, which a rule may ask for.
    #[must_use]
    pub fn role(mut self, role: impl Into<String>) -> Self {
        self.roles.push(role.into());
        self
    }
}

/// Why a hold could not be decided.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReviewError {
    /// There is no hold with this id.
    #[error("there is nothing with this id to review")]
    NotFound,
    /// It has been decided, or has expired.
    #[error("it is already {0}")]
    Closed(&'static str),
    /// This reviewer may not decide it.
    #[error("{0}")]
    Forbidden(String),
    /// No reason was given, or one of over 2,000 bytes.
    #[error("give a reason, of at most 2,000 bytes")]
    NoReason,
    /// The store failed.
    #[error("the store failed: {0}")]
    Unavailable(String),
}

impl From<StoreError> for ReviewError {
    fn from(error: StoreError) -> Self {
        Self::Unavailable(error.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    Pending,
    Approved,
    Rejected,
    Expired,
    /// The approval has been spent.
    Used,
    /// The call came again, and no rule held it any more.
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
    pub(super) fn of(finding: &Finding) -> Option<Self> {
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
pub(crate) struct Kept {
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
    /// Only the holder of the token may fetch it, and if the layer knew its caller, only they.
    Reply {
        response: Kept,
        token_hash: String,
        poller: Option<String>,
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
    /// A keyed hash of each call that it covers, with its arguments, caller and conversation.
    pub covers: Vec<String>,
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

    pub(super) fn document(&self) -> Document {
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

    /// The hold, and a pointer to it for each further call that it covers.
    pub(super) fn first_writes(&self) -> Vec<Write> {
        let alias = |(cover, place): (&String, usize)| Document {
            id: format!("{}/{place}", self.id),
            group: cover.clone(),
            label: ALIAS.to_owned(),
            body: self.id.clone().into(),
            ..self.document()
        };
        [self.document()]
            .into_iter()
            .chain(self.covers.iter().zip(0..).skip(1).map(alias))
            .map(Write::Put)
            .collect()
    }

    pub(super) fn identity(&self) -> Identity {
        Identity {
            caller: self.caller.clone().map(Into::into),
            conversation: self.conversation.clone().map(ConversationId),
        }
    }

    pub(crate) fn requester(&self) -> Option<&str> {
        self.caller.as_ref().map(|caller| caller.id.as_str()).filter(|id| !id.is_empty())
    }

    pub(super) fn changed_within(&self, span: Duration, now: Timestamp) -> bool {
        self.changed.checked_add(span).is_ok_and(|end| now < end)
    }

    /// How many more approvals `need` takes.
    pub(crate) fn lacks(&self, need: &Need) -> u32 {
        let given = self.votes.iter().filter(|vote| vote.approves && need.accepts(&vote.roles)).count();
        need.approvers.saturating_sub(given.try_into().unwrap_or(u32::MAX))
    }

    /// Whether its approvers decided this very point.
    pub(super) fn settles(&self, need: &Need) -> bool {
        self.needs.iter().any(|own| own.rule == need.rule) && self.lacks(need) == 0
    }

    #[cfg(feature = "review")]
    pub(crate) fn concerns(&self, reviewer: &Reviewer) -> bool {
        self.needs.iter().any(|need| need.accepts(&reviewer.roles))
    }

    pub(crate) fn admits(&self, reviewer: &Reviewer) -> Result<(), ReviewError> {
        let is_them = |id: &str| id.trim().eq_ignore_ascii_case(reviewer.id.trim());
        let cause = match () {
            () if self.state != State::Pending => return Err(ReviewError::Closed(self.state.as_str())),
            () if reviewer.id.trim().is_empty() => "a reviewer needs an id".to_owned(),
            () if self.requester().is_some_and(is_them) => "nobody may review their own request".to_owned(),
            () if self.votes.iter().any(|vote| is_them(&vote.reviewer)) => {
                "you have approved it already, and it needs someone else".to_owned()
            }
            () if !self.needs.iter().any(|need| self.lacks(need) > 0 && need.accepts(&reviewer.roles)) => {
                format!("it needs {}", self.still_needs())
            }
            () => return Ok(()),
        };
        Err(ReviewError::Forbidden(cause))
    }

    /// Such as "2 with the role finance".
    pub(crate) fn still_needs(&self) -> String {
        let mut most = std::collections::BTreeMap::new();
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

/// What a call does, built from its arguments and never from the model's account of it.
pub(super) fn sentence(tool: &str, action: &Action) -> String {
    let verb = if action.kind == "unknown" { "run" } else { &action.kind };
    let list = |word: &str, items: &[String]| {
        (!items.is_empty()).then(|| {
            format!("{word} {}", items.iter().map(|item| clip(item, 200)).collect::<Vec<_>>().join(", "))
        })
    };
    let parts = [
        Some(verb.chars().take(1).flat_map(char::to_uppercase).chain(verb.chars().skip(1)).collect()),
        action.amount.as_ref().map(|amount| amount.to_string().replace(NO_CURRENCY, "(no currency given)")),
        action.resource.clone(),
        list("to", &action.recipients),
        list("about", &action.subjects),
        list("for", &action.ids),
        list("in", &action.paths),
        Some(format!("with {}", clip(tool, 80))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
