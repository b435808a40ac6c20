//! The holds in the store: finding them, deciding them, and letting them expire.

use serde_json::{Value, json};

use super::{
    ballot::Ballot,
    reviewer::{ReviewError, Reviewer},
    state::{ALIAS, Hold, State},
};
use crate::{
    gate::services::Services,
    ledger::{Draft, Urgency},
    store::{Document, Postings, StoreResult, Which, Write, kind},
};

/// The most holds that one listing gives.
pub(crate) const MAX_LISTED: usize = 1000;
/// How many of the latest holds on one call are looked at.
const MAX_ON_ONE_CALL: usize = 256;

/// What makes two calls the same call.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::gate) struct CallKey {
    /// A keyed hash of the tool, the arguments, the caller and the conversation.
    pub fingerprint: String,
    /// What tells requesters apart who have no name.
    pub client: Option<String>,
}

impl CallKey {
    pub(in crate::gate) fn id(&self) -> String {
        [self.fingerprint.as_str(), self.client.as_deref().unwrap_or_default()].concat()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Holds<'a>(pub(in crate::gate) &'a Services);

impl Holds<'_> {
    pub(crate) async fn get(self, id: &str) -> StoreResult<Option<Hold>> {
        match self.0.store.document(kind::HOLD, id).await? {
            Some(document) if document.label != ALIAS => self.as_of_now(document).await.map(Some),
            _ => Ok(None),
        }
    }

    /// The latest holds that are listed with those in `state`.
    pub(crate) async fn list(self, state: State, limit: usize) -> StoreResult<Vec<Hold>> {
        let mut holds = Vec::new();
        for document in self.0.store.documents(kind::HOLD, Which::Label(state.label()), limit).await? {
            let hold = self.as_of_now(document).await?;
            if hold.state.label() == state.label() {
                holds.push(hold);
            }
        }
        Ok(holds)
    }

    async fn on_call(self, key: &CallKey) -> StoreResult<Vec<Hold>> {
        let group = Which::Group(key.fingerprint.clone());
        let mut holds = Vec::new();
        for document in self.0.store.documents(kind::HOLD, group, MAX_ON_ONE_CALL).await? {
            if document.label == ALIAS {
                holds.extend(self.get(&String::from_utf8_lossy(&document.body)).await?);
            } else {
                holds.push(self.as_of_now(document).await?);
            }
        }
        // The group is not encrypted, so a hold could have been moved into it.
        holds.retain(|hold| hold.covers.contains(&key.fingerprint));
        holds.retain(|hold| hold.client.is_none() || hold.client == key.client);
        Ok(holds)
    }

    /// The hold on this call that counts.
    pub(in crate::gate) async fn deciding(self, key: &CallKey) -> StoreResult<Option<Hold>> {
        let holds = self.on_call(key).await?;
        let now = self.0.now();
        Ok(holds.into_iter().max_by_key(|hold| (hold.precedence(now), hold.changed)))
    }

    /// The writes that open a hold, or else the hold that a racing copy of its call has just opened.
    ///
    /// If a copy gets in between this and the commit, the commit loses.
    pub(in crate::gate) async fn open(self, hold: &Hold) -> StoreResult<Result<Vec<Write>, Box<Hold>>> {
        let mut writes = Vec::new();
        if let Some(fingerprint) = hold.covers.first()
            && !hold.has_run
        {
            let key = CallKey { fingerprint: fingerprint.clone(), client: hold.client.clone() };
            let turn = self.0.store.document(kind::HOLD_TURN, &key.id()).await?;
            if let Some(other) = self.deciding(&key).await?
                && other.precedence(self.0.now()) > 0
                && other.covers == hold.covers
            {
                return Ok(Err(Box::new(other)));
            }
            let id = key.id();
            let version = self.0.ids.version();
            let at = hold.created.as_microsecond();
            let document = Document { kind: kind::HOLD_TURN, id, version, at, ..Document::default() };
            writes.push(match turn {
                Some(turn) => Write::Swap { document, replaces: turn.version },
                None => Write::Create(document),
            });
        }
        writes.extend(hold.first_writes());
        writes.push(hold.listing(&*self.0.store));
        writes.extend(self.announcements(hold));
        Ok(Ok(writes))
    }

    pub(crate) async fn vote(
        self,
        id: &str,
        reviewer: &Reviewer,
        ballot: Ballot,
        reason: &str,
    ) -> Result<Hold, ReviewError> {
        // Each lost race is somebody else's vote, and a hold takes only so many.
        loop {
            let mut hold = self.get(id).await?.ok_or(ReviewError::NotFound)?;
            let state = hold.cast(ballot, reviewer, reason.trim(), self.0.now())?;
            let fields = json!({
                "action": ballot.as_str(),
                "reviewer": reviewer.id,
                "roles": reviewer.roles,
                "reason": self.0.engine().policy.allows_free_text().then(|| reason.trim()),
                "held_since": hold.created,
                "hold_expires": hold.expires,
                "outline": self.0.redactor.redact(&hold.outline),
                "amount": hold.amount,
            });
            if self.change(&mut hold, state, fields).await? {
                return Ok(hold);
            }
        }
    }

    /// Closes the open holds on a call that goes ahead, so that it cannot run again when one of them is approved.
    pub(in crate::gate) async fn withdraw(self, key: &CallKey, verdict: &str) -> StoreResult<bool> {
        let mut has_all = true;
        for mut hold in self.on_call(key).await?.into_iter().filter(|hold| hold.state.is_open()) {
            let fields = json!({ "action": "withdraw", "verdict": verdict });
            has_all &= self.change(&mut hold, State::Withdrawn, fields).await?;
        }
        Ok(has_all)
    }

    /// Lists the holds of a store whose index is new: after a migration, or after a restore.
    pub(in crate::gate) async fn fill_the_index(self) -> StoreResult<()> {
        const BATCH: usize = 256;
        let store = &*self.0.store;
        let mut since = i64::MIN;
        // No hold has this term. The row under it says that every hold is listed.
        let is_filled = Postings { term: -1, beyond: -1, is_descending: false };
        if !store.is_durable() || !store.postings(is_filled, 1).await?.is_empty() {
            return Ok(());
        }
        loop {
            let documents = store.documents(kind::HOLD, Which::Since(since), BATCH).await?;
            let mut writes = Vec::new();
            let next = documents.get(BATCH - 1).map(|last| last.at.max(since + 1));
            for document in documents.into_iter().filter(|document| document.label != ALIAS) {
                // The swap changes nothing, and loses to a replica that has changed the hold since it was read.
                writes.push(Hold::read(&document)?.listing(store));
                writes.push(Write::Swap { replaces: document.version, document });
            }
            if next.is_none() {
                writes.push(Write::Index { hold: String::new(), ranks: vec![(is_filled.term, 0)] });
            }
            match (store.commit(writes).await?, next) {
                (true, None) => return Ok(()),
                (true, Some(next)) => since = next,
                (false, _) => {}
            }
        }
    }

    /// Closes every open hold of a store that has been put back to an earlier state. Any of them may have been
    /// approved and used since.
    pub(in crate::gate) async fn close_after_a_restore(self) -> StoreResult<()> {
        if self.0.store.document(kind::RESTORED, "").await?.is_none() {
            return Ok(());
        }
        let mut closed = 0;
        for state in [State::Pending, State::Approved] {
            while !self.0.store.documents(kind::HOLD, Which::Label(state.label()), 1).await?.is_empty() {
                for mut hold in self.list(state, MAX_LISTED).await? {
                    closed += u64::from(
                        self.change(&mut hold, State::Withdrawn, json!({ "action": "withdraw" })).await?,
                    );
                }
            }
        }
        tracing::warn!(target: "tower_receipts", closed, "the store is a restored copy, so its open holds have been closed");
        let entry =
            Draft::new("restore", self.0.ids.next("rst"), self.0.now(), json!({ "holds_closed": closed }));
        let writes = vec![Write::Delete(kind::RESTORED, String::new())];
        self.0.ledger.append(Draft { writes, ..entry }, Urgency::Essential).await.map(drop)
    }

    /// Stores a hold's next version with an entry that says why, unless somebody else changed it first.
    pub(in crate::gate) async fn change(
        self,
        hold: &mut Hold,
        state: State,
        fields: Value,
    ) -> StoreResult<bool> {
        self.0.ledger.append(self.next_version(hold, state, fields), Urgency::Essential).await
    }

    /// Changes `hold`, and returns the entry that stores the change.
    pub(in crate::gate) fn next_version(self, hold: &mut Hold, state: State, mut fields: Value) -> Draft {
        let now = self.0.now();
        let replaces = hold.version;
        // Spending an approval and giving it back are no news to a reviewer.
        let is_news = hold.state != state && hold.state != State::Used && state != State::Used;
        if hold.state != state {
            hold.changed = now;
        }
        (hold.version, hold.state) = (self.0.ids.version(), state);
        if let Some(fields) = fields.as_object_mut() {
            fields.insert("state".to_owned(), json!(state));
            fields.insert("rules".to_owned(), hold.needs.iter().map(|need| need.rule.as_str()).collect());
        }
        let mut writes =
            vec![Write::Swap { document: hold.document(), replaces }, hold.listing(&*self.0.store)];
        if is_news {
            writes.extend(self.announcements(hold));
        }
        Draft { identity: hold.identity(), writes, ..Draft::new("review", &hold.id, now, fields) }
    }

    /// A stored hold, expired if its time is up.
    async fn as_of_now(self, mut document: Document) -> StoreResult<Hold> {
        loop {
            let mut hold = Hold::read(&document)?;
            let is_due = hold.state.is_open() && hold.expires <= self.0.now();
            if !is_due || self.change(&mut hold, State::Expired, json!({ "action": "expire" })).await? {
                return Ok(hold);
            }
            let Some(newer) = self.0.store.document(kind::HOLD, &hold.id).await? else { return Ok(hold) };
            document = newer;
        }
    }

    #[cfg(feature = "review")]
    fn announcements(self, hold: &Hold) -> Vec<Write> {
        super::outbox::announcements(self.0, hold)
    }

    #[cfg(not(feature = "review"))]
    fn announcements(self, _: &Hold) -> Vec<Write> {
        Vec::new()
    }
}
