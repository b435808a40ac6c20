//! Reading the ledger in pages, so that its size does not matter.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    store::{Entry, Place, Scan, Store, StoreError},
    types::{Verdict, json::Fields},
};

pub(crate) const PAGE: usize = 1000;

/// An entry's fields. One that has been tampered with has none, and `verify` says so.
pub(crate) fn fields(entry: &Entry) -> Value {
    serde_json::from_str(&entry.body).unwrap_or_default()
}

/// The verdict in an entry, as it was published. None for any other sort of entry.
pub(crate) fn verdict(entry: &Value) -> Option<Verdict> {
    (entry.text("kind") == "decision").then(|| Verdict::deserialize(entry).ok()).flatten()
}

/// The verdict with this id, and its entry.
pub(crate) async fn decision(store: &dyn Store, id: &str) -> Result<Option<(Verdict, Value)>, StoreError> {
    let entries = store.entries(Scan::Id(id.to_owned()), PAGE).await?;
    Ok(entries.iter().map(fields).find_map(|entry| Some((verdict(&entry)?, entry))))
}

/// The entries of a period, from its start or from its end.
pub(crate) struct Cursor<'a> {
    store: &'a dyn Store,
    /// In microseconds.
    period: std::ops::Range<i64>,
    is_backwards: bool,
    place: Option<Place>,
    page: std::vec::IntoIter<Entry>,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(
        store: &'a dyn Store,
        since: Option<Timestamp>,
        until: Option<Timestamp>,
        is_backwards: bool,
    ) -> Self {
        let period = since.map_or(i64::MIN, Timestamp::as_microsecond)
            ..until.map_or(i64::MAX, Timestamp::as_microsecond);
        let place = Some((if is_backwards { period.end } else { period.start }, String::new(), 0));
        Self { store, period, is_backwards, place, page: Vec::new().into_iter() }
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Value>, StoreError> {
        if let Some(place) = self.place.take_if(|_| self.page.len() == 0) {
            let page = self
                .store
                .entries(if self.is_backwards { Scan::Before(place) } else { Scan::After(place) }, PAGE)
                .await?;
            self.place = page.get(PAGE - 1).map(|last| (last.at, last.chain.clone(), last.seq));
            self.page = page.into_iter();
        }
        Ok(self.page.next().filter(|entry| self.period.contains(&entry.at)).as_ref().map(fields))
    }
}
