//! Reading the ledger in pages, so that its size does not matter.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{erasure, quotes};
use crate::{
    store::{Entry, Place, Scan, Store, StoreError},
    types::{Outcome, Verdict, json::Fields},
};

pub(crate) const PAGE: usize = 1000;
/// Each look at a record adds an entry with its id.
const MAX_WITH_ONE_ID: usize = 100_000;

/// An entry's fields, with its quotes.
pub(crate) async fn whole(store: &(dyn Store + 'static), entry: &Entry) -> Value {
    let mut fields = erasure::fields(&entry.body);
    quotes::restore(store, &mut fields).await;
    fields
}

/// The entries with this id, oldest first.
pub(crate) async fn with_id(store: &(dyn Store + 'static), id: &str) -> Result<Vec<Value>, StoreError> {
    let mut found = Vec::new();
    for entry in store.entries(Scan::Id(id.to_owned()), MAX_WITH_ONE_ID).await? {
        found.push(whole(store, &entry).await);
    }
    Ok(found)
}

/// The verdict in an entry, as it was published. None for any other sort of entry.
pub(crate) fn verdict(entry: &Value) -> Option<Verdict> {
    (entry.text("kind") == "decision").then(|| Verdict::deserialize(entry).ok()).flatten()
}

/// The verdict with this id, and its entry.
pub(crate) async fn decision(
    store: &(dyn Store + 'static),
    id: &str,
) -> Result<Option<(Verdict, Value)>, StoreError> {
    // An allow whose commit was never confirmed is followed by the refusal that the client got.
    Ok(with_id(store, id).await?.into_iter().rev().find_map(|entry| Some((verdict(&entry)?, entry))))
}

/// How a call ended, by its latest entry. With none, that is unknown.
pub(crate) async fn outcome(store: &(dyn Store + 'static), call: &str) -> Result<Outcome, StoreError> {
    let entries = with_id(store, call).await?;
    let latest = entries.iter().max_by_key(|entry| entry.at("revision").as_u64());
    Ok(latest.and_then(|entry| Outcome::deserialize(entry.at("outcome")).ok()).unwrap_or(Outcome::Unknown))
}

/// The entries of a period, from its start or from its end.
pub(crate) struct Cursor<'a> {
    store: &'a (dyn Store + 'static),
    /// In microseconds.
    period: std::ops::Range<i64>,
    is_backwards: bool,
    place: Option<Place>,
    page: std::vec::IntoIter<Entry>,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(
        store: &'a (dyn Store + 'static),
        since: Option<Timestamp>,
        until: Option<Timestamp>,
        is_backwards: bool,
    ) -> Self {
        let period = since.map_or(i64::MIN, Timestamp::as_microsecond)
            ..until.map_or(i64::MAX, Timestamp::as_microsecond);
        let place = Some((if is_backwards { period.end } else { period.start }, String::new(), 0));
        Self { store, period, is_backwards, place, page: Vec::new().into_iter() }
    }

    /// Goes on from an entry that was read before.
    pub(crate) fn beyond(self, place: Place) -> Self {
        Self { place: Some(place), ..self }
    }

    #[cfg(feature = "cli")]
    pub(crate) async fn next(&mut self) -> Result<Option<Value>, StoreError> {
        let Some(entry) = self.next_as_stored().await? else { return Ok(None) };
        Ok(Some(whole(self.store, &entry).await))
    }

    pub(crate) async fn next_as_stored(&mut self) -> Result<Option<Entry>, StoreError> {
        if let Some(place) = self.place.take_if(|_| self.page.len() == 0) {
            let page = self
                .store
                .entries(if self.is_backwards { Scan::Before(place) } else { Scan::After(place) }, PAGE)
                .await?;
            self.place = page.get(PAGE - 1).map(|last| (last.at, last.chain.clone(), last.seq));
            self.page = page.into_iter();
        }
        Ok(self.page.next().filter(|entry| self.period.contains(&entry.at)))
    }
}
