//! Records, by conversation and by id.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use crate::{
    store::{Record, Scope},
    types::json::weight,
};

/// A receipt, the maps inside it and its call, and those that point to it.
const RECORD_OVERHEAD: usize = 6 << 10;

#[derive(Debug, Default)]
pub(super) struct Evidence {
    next: u64,
    bytes: usize,
    /// By order of arrival, each with its size. Those without a scope are only there to be settled, and go first.
    records: BTreeMap<(bool, u64), (Arc<Record>, usize)>,
    by_id: HashMap<String, (bool, u64)>,
    by_scope: HashMap<Scope, BTreeSet<u64>>,
}

impl Evidence {
    pub(super) fn insert(&mut self, record: Arc<Record>) {
        let result = record.call.result.as_ref().map_or(0, |result| weight(&result.content));
        let size = RECORD_OVERHEAD + weight(&record.call.arguments) + result;
        let fresh = (record.scope.is_some(), self.next);
        self.next += 1;
        let place = *self.by_id.entry(record.receipt.id().to_owned()).or_insert(fresh);
        match (self.records.get(&place), &record.scope) {
            (Some((kept, _)), scope)
                if kept.receipt.revision() > record.receipt.revision() || kept.scope != *scope =>
            {
                return;
            }
            (Some((_, size)), _) => self.bytes -= size,
            (None, Some(scope)) => drop(self.by_scope.entry(scope.clone()).or_default().insert(place.1)),
            (None, None) => {}
        }
        self.bytes += size;
        self.records.insert(place, (record, size));
    }

    pub(super) fn evict(&mut self, capacity: usize) {
        while self.bytes > capacity {
            // Scoped records may not crowd out every receipt that is waiting to be settled.
            let has_few_unscoped = self.records.range(..(true, 0)).nth(1024).is_none();
            let oldest_scoped = self.records.range((true, 0)..).next().filter(|_| has_few_unscoped);
            let Some(place) = oldest_scoped.or(self.records.first_key_value()).map(|(place, _)| *place)
            else {
                return;
            };
            self.remove_at(place);
        }
    }

    pub(super) fn remove(&mut self, id: &str) {
        self.by_id.get(id).copied().into_iter().for_each(|place| self.remove_at(place));
    }

    fn remove_at(&mut self, place: (bool, u64)) {
        let Some((record, size)) = self.records.remove(&place) else { return };
        self.bytes -= size;
        self.by_id.remove(record.receipt.id());
        if let Some((scope, places)) =
            record.scope.as_ref().and_then(|scope| Some((scope, self.by_scope.get_mut(scope)?)))
        {
            places.remove(&place.1);
            if places.is_empty() {
                self.by_scope.remove(scope);
            }
        }
    }

    pub(super) fn conversation(&self, scope: &Scope) -> Vec<Arc<Record>> {
        let places = self.by_scope.get(scope).into_iter().flatten();
        places
            .filter_map(|place| self.records.get(&(true, *place)))
            .map(|(record, _)| Arc::clone(record))
            .collect()
    }

    pub(super) fn find(&self, id: &str) -> Option<Arc<Record>> {
        self.records.get(self.by_id.get(id)?).map(|(record, _)| Arc::clone(record))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::tests::record;

    #[test]
    fn the_oldest_records_go_when_it_is_full() {
        let mut evidence = Evidence::default();
        for n in 0..100 {
            evidence.insert(record(&n.to_string(), &n.to_string(), 0));
            evidence.evict(RECORD_OVERHEAD * 4);
        }
        assert!(evidence.find("0").is_none() && evidence.find("99").is_some());
        assert_eq!((evidence.records.len(), evidence.by_id.len(), evidence.by_scope.len()), (3, 3, 3));
    }
}
