//! What a decision was made from, which is kept apart from its entry.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::history::{self, Shared, pack, unpack};
use crate::{
    policy::{CounterValue, Stage},
    store::{
        Document, Store, StoreError, StoreResult,
        codec::{StoredCaller, StoredRun},
        kind,
    },
    types::{Caller, Decision, Run, ToolDefinition},
};

/// Everything that the engine decided from, and so all that a replay needs.
#[derive(Clone, Debug)]
pub(crate) struct Basis {
    pub stage: Stage,
    /// For a call or a result, it ends with that call.
    pub run: Run,
    pub from: usize,
    pub caller: Option<Caller>,
    pub now: Timestamp,
    /// The counters of the call, or of each call that a reply asks for.
    pub tallies: Vec<Vec<CounterValue>>,
    /// The engine's own, before approvals and faults.
    pub decision: Decision,
}

#[derive(Deserialize, Serialize)]
pub(super) struct StoredBasis {
    stage: Stage,
    /// The piece of history that `run` follows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    after: Option<String>,
    run: StoredRun,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Arc<ToolDefinition>>,
    from: usize,
    caller: Option<StoredCaller>,
    now: Timestamp,
    tallies: Vec<Vec<CounterValue>>,
    decision: Decision,
}

impl StoredBasis {
    /// Leaves out the events that `shared` stands for.
    pub(super) fn new(basis: &Basis, shared: Option<&Shared>) -> Self {
        let own_events = basis.run.events.get(shared.map_or(0, |shared| shared.events)..);
        Self {
            stage: basis.stage,
            after: shared.map(|shared| shared.piece.clone()),
            run: own_events.unwrap_or_default().into(),
            tools: basis.run.stored_tools(),
            from: basis.from,
            caller: basis.caller.as_ref().map(Into::into),
            now: basis.now,
            tallies: basis.tallies.clone(),
            decision: basis.decision,
        }
    }
}

impl From<StoredBasis> for Basis {
    fn from(
        StoredBasis { stage, run, tools, from, caller, now, tallies, decision, .. }: StoredBasis,
    ) -> Self {
        let run = Run { tools, ..run.into() };
        let caller = caller.map(Into::into);
        Self { stage, run, from, caller, now, tallies, decision }
    }
}

impl Basis {
    /// The body of its content document, and the keyed hash that its entry has of that.
    pub(super) fn encode(&self, shared: Option<&Shared>, store: &dyn Store) -> (Vec<u8>, String) {
        let text = serde_json::to_string(&StoredBasis::new(self, shared)).unwrap_or_default();
        (pack(&text), store.keyed_hash(&text))
    }

    /// Its run as it was when it was judged. A proposed call is stored as an intent, with an outcome that it had not had.
    #[cfg(feature = "review")]
    pub(crate) fn into_judged_run(mut self) -> (Run, usize) {
        if self.stage == Stage::Before
            && let Some(crate::types::Event::Call(call)) = self.run.events.last_mut()
        {
            Arc::make_mut(call).outcome = None;
        }
        (self.run, self.from)
    }

    /// The basis of this verdict, unless it has been erased or was never kept.
    pub(crate) async fn load(store: &(dyn Store + 'static), verdict: &str) -> StoreResult<Option<Self>> {
        match store.document(kind::CONTENT, verdict).await? {
            Some(content) if !content.body.is_empty() => Ok(Some(Self::decode(store, &content).await?.0)),
            _ => Ok(None),
        }
    }

    /// Reads a content document, and also gives its keyed hash.
    pub(crate) async fn decode(
        store: &(dyn Store + 'static),
        content: &Document,
    ) -> StoreResult<(Self, String)> {
        let unreadable = || StoreError(format!("the content of `{}` cannot be read", content.id));
        let text = unpack(&content.body).ok_or_else(unreadable)?;
        let mut stored: StoredBasis = serde_json::from_str(&text).map_err(|_| unreadable())?;
        let mut events = history::load(store, stored.after.take()).await?;
        let mut basis = Self::from(stored);
        events.append(&mut basis.run.events);
        basis.run.events = events;
        Ok((basis, store.keyed_hash(&text)))
    }
}
