//! Windowed counts and sums. The engine only reads them; a store makes a reservation atomic.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::Duration,
};

use jiff::Timestamp;

/// What one call reads from one counter, and adds to it.
#[derive(Clone, Debug)]
pub(crate) struct Charge {
    /// The pack, the counter and its group, hashed.
    pub key: String,
    pub window: Duration,
    /// Whether the call counts, or only looks.
    pub adds: bool,
    /// In minor units.
    pub amount: Option<i64>,
    pub currency: String,
    pub subject: Option<String>,
}

/// A counter's value, with the call that asked for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Tally {
    pub count: u64,
    /// Of the known amounts in the call's own currency.
    pub sum: i64,
    /// How many different subjects.
    pub subjects: u64,
}

#[derive(Debug)]
struct Entry {
    call: String,
    expires: Timestamp,
    charge: Charge,
}

#[derive(Debug, Default)]
pub(crate) struct Counters {
    entries: HashMap<String, Vec<Entry>>,
    /// The counters that each call is in, and the calls by when the last of those entries expires.
    by_call: HashMap<String, (Timestamp, Vec<String>)>,
    by_expiry: BTreeSet<(Timestamp, String)>,
}

impl Counters {
    /// Adds a call's charges, in place of any that it had, and returns a tally for each.
    pub(crate) fn reserve(&mut self, call: &str, charges: &[Charge], now: Timestamp) -> Vec<Tally> {
        self.release(call);
        while let Some((_, expired)) = self.by_expiry.first().filter(|(expires, _)| *expires <= now).cloned()
        {
            self.release(&expired);
        }
        let mut held = (now, Vec::new());
        for charge in charges.iter().filter(|charge| charge.adds) {
            let expires = now.checked_add(charge.window).unwrap_or(Timestamp::MAX);
            self.entries.entry(charge.key.clone()).or_default().push(Entry {
                call: call.to_owned(),
                expires,
                charge: charge.clone(),
            });
            held.0 = held.0.max(expires);
            held.1.push(charge.key.clone());
        }
        if !held.1.is_empty() {
            self.by_expiry.insert((held.0, call.to_owned()));
            self.by_call.insert(call.to_owned(), held);
        }
        charges.iter().map(|charge| self.tally(charge, now)).collect()
    }

    /// Takes back a call that was refused, failed for certain, or was voided.
    pub(crate) fn release(&mut self, call: &str) {
        let Some((expires, keys)) = self.by_call.remove(call) else { return };
        self.by_expiry.remove(&(expires, call.to_owned()));
        for key in keys {
            let entries = self.entries.entry(key.clone()).or_default();
            entries.retain(|entry| entry.call != call);
            if entries.is_empty() {
                self.entries.remove(&key);
            }
        }
    }

    /// How many calls are counted anywhere.
    pub(crate) fn len(&self) -> usize {
        self.by_call.len()
    }

    fn tally(&self, own: &Charge, now: Timestamp) -> Tally {
        let live = self.entries.get(&own.key).into_iter().flatten().filter(|entry| entry.expires > now);
        own.tally(
            live.map(|Entry { charge, .. }| {
                (charge.amount, charge.currency.as_str(), charge.subject.as_deref())
            }),
        )
    }
}

impl Charge {
    /// Adds up the amount, currency and subject of each call on this charge's counter.
    pub(crate) fn tally<'a>(
        &self,
        counted: impl Iterator<Item = (Option<i64>, &'a str, Option<&'a str>)>,
    ) -> Tally {
        let (mut tally, mut subjects) = (Tally::default(), HashSet::new());
        for (amount, currency, subject) in counted {
            tally.count += 1;
            tally.sum =
                tally.sum.saturating_add(amount.filter(|_| currency == self.currency).unwrap_or_default());
            subjects.extend(subject);
        }
        Tally { subjects: subjects.len() as u64, ..tally }
    }
}
