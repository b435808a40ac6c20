//! The review queue: listing holds, deciding them, and letting them expire.

use serde_json::{Value, json};

use super::{
    Gate,
    hold::{Hold, ReviewError, Reviewer, State, Vote},
};
use crate::{
    ledger::{Draft, Urgency},
    store::{Document, StoreError, Which, Write, kind},
};

const MAX_REASON: usize = 2000;
/// The most holds that one listing gives.
pub(crate) const MAX_LISTED: usize = 1000;

impl Gate {
    /// Adds `reviewer`'s approval to a hold, and returns whether it now has all that it needs.
    ///
    /// The id is that of the verdict in [`CallError::Held`](crate::CallError::Held), or in a held response's header.
    pub async fn approve(
        &self,
        hold_id: &str,
        reviewer: &Reviewer,
        reason: &str,
    ) -> Result<bool, ReviewError> {
        self.vote(hold_id, reviewer, true, reason).await.map(|hold| hold.state == State::Approved)
    }

    /// Rejects a hold. One rejection is final.
    pub async fn reject(&self, hold_id: &str, reviewer: &Reviewer, reason: &str) -> Result<(), ReviewError> {
        self.vote(hold_id, reviewer, false, reason).await.map(drop)
    }

    pub(crate) async fn vote(
        &self,
        id: &str,
        reviewer: &Reviewer,
        approves: bool,
        reason: &str,
    ) -> Result<Hold, ReviewError> {
        let reason = Some(reason.trim())
            .filter(|reason| (1..=MAX_REASON).contains(&reason.len()))
            .ok_or(ReviewError::NoReason)?;
        // Each lost race is somebody else's vote, and a hold takes only so many.
        loop {
            let mut hold = self.hold(id).await?.ok_or(ReviewError::NotFound)?;
            hold.admits(reviewer)?;
            hold.votes.push(Vote {
                reviewer: reviewer.id.clone(),
                roles: reviewer.roles.clone(),
                approves,
                reason: reason.to_owned(),
                time: self.now(),
            });
            let state = match approves {
                true if hold.needs.iter().any(|need| hold.lacks(need) > 0) => State::Pending,
                true => State::Approved,
                false => State::Rejected,
            };
            if state == State::Approved {
                hold.expires = self.hold_expiry();
            }
            let (action, reason) = (
                if approves { "approve" } else { "reject" },
                Some(reason).filter(|_| self.engine().policy.allows_free_text()),
            );
            let fields = json!({ "action": action, "reviewer": reviewer.id, "roles": reviewer.roles, "reason": reason, "held_since": hold.created });
            if self.change(&mut hold, state, fields).await? {
                return Ok(hold);
            }
        }
    }

    pub(super) fn hold_expiry(&self) -> jiff::Timestamp {
        self.now().checked_add(self.0.settings.hold_lifetime).unwrap_or(jiff::Timestamp::MAX)
    }

    /// Stores a hold's next version with an entry that says why, unless somebody else changed it first.
    pub(super) async fn change(
        &self,
        hold: &mut Hold,
        state: State,
        mut fields: Value,
    ) -> Result<bool, StoreError> {
        let is_news = hold.state != state;
        (hold.version, hold.state) = (hold.version + 1, state);
        if is_news {
            hold.changed = self.now();
        }
        let rules: Vec<&str> = hold.needs.iter().map(|need| need.rule.as_str()).collect();
        fields.as_object_mut().into_iter().for_each(|fields| {
            fields.extend([("state".to_owned(), json!(state)), ("rules".to_owned(), json!(rules))])
        });
        let mut writes = vec![Write::Swap(hold.document())];
        if is_news && state != State::Used && fields.get("action").is_some_and(|action| action != "restore") {
            writes.extend(self.announcements(hold));
        }
        self.append(
            Draft { identity: hold.identity(), writes, ..Draft::new("review", &hold.id, self.now(), fields) },
            Urgency::Essential,
        )
        .await
    }

    /// A stored hold as of now.
    pub(super) async fn current(&self, mut document: Document) -> Result<Hold, StoreError> {
        loop {
            let mut hold = Hold::read(&document)?;
            let is_due = hold.state.is_open() && hold.expires <= self.now();
            if !is_due || self.change(&mut hold, State::Expired, json!({ "action": "expire" })).await? {
                return Ok(hold);
            }
            let Some(newer) = self.0.store.document(kind::HOLD, &hold.id).await? else { return Ok(hold) };
            document = newer;
        }
    }

    pub(crate) async fn hold(&self, id: &str) -> Result<Option<Hold>, StoreError> {
        let Some(document) =
            self.0.store.document(kind::HOLD, id).await?.filter(|found| found.label != super::hold::ALIAS)
        else {
            return Ok(None);
        };
        self.current(document).await.map(Some)
    }

    /// The latest holds that are listed with those in `state`.
    pub(crate) async fn holds(&self, state: State, limit: usize) -> Result<Vec<Hold>, StoreError> {
        let mut holds = Vec::new();
        for document in self.0.store.documents(kind::HOLD, Which::Label(state.label()), limit).await? {
            holds.extend(
                Some(self.current(document).await?).filter(|hold| hold.state.label() == state.label()),
            );
        }
        Ok(holds)
    }

    #[cfg(not(feature = "review"))]
    pub(super) fn announcements(&self, _: &Hold) -> Vec<Write> {
        Vec::new()
    }
}
