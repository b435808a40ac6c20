//! Windowed counts and sums. The engine only reads them; a store makes a reservation atomic.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, hash_map::Entry},
    time::Duration,
};

use jiff::Timestamp;
use rust_decimal::Decimal;

/// What one call reads from one counter, and adds to it.
#[derive(Clone, Debug)]
pub(crate) struct CounterIncrement {
    /// The pack, the counter and its group, hashed.
    pub key: String,
    pub window: Duration,
    /// Whether the call counts, or only looks.
    pub adds: bool,
    /// In minor units.
    pub amount: Option<i64>,
    pub currency: String,
    /// What a minor unit of each other currency counts for in this one.
    pub rates: Vec<(String, Decimal)>,
    pub subject: Option<String>,
}

/// A counter's value, with the call that asked for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct CounterValue {
    pub count: u64,
    /// Of the known amounts, in the call's currency.
    pub sum: i64,
    /// How many different subjects.
    pub subjects: u64,
}

impl CounterValue {
    pub(super) fn max(self, other: Self) -> Self {
        Self {
            count: self.count.max(other.count),
            sum: self.sum.max(other.sum),
            subjects: self.subjects.max(other.subjects),
        }
    }
}

impl CounterIncrement {
    pub(crate) fn expiry(&self, now: Timestamp) -> Timestamp {
        now.checked_add(self.window).unwrap_or(Timestamp::MAX)
    }

    /// `units` of `currency` in this charge's own, rounded up. A currency with no rate is left out.
    pub(crate) fn convert(&self, units: i128, currency: &str) -> i64 {
        let units = i64::try_from(units).unwrap_or(i64::MAX);
        if currency == self.currency {
            return units;
        }
        let Some((_, rate)) = self.rates.iter().find(|(other, _)| other == currency) else { return 0 };
        Decimal::from(units).checked_mul(*rate).and_then(|own| own.ceil().try_into().ok()).unwrap_or(i64::MAX)
    }
}

/// One counter, with running totals so that reading it costs the same however much it has counted.
#[derive(Debug, Default)]
struct Counter {
    /// By when they expire, and by call.
    charges: BTreeMap<(Timestamp, String), CounterIncrement>,
    sums: HashMap<String, i128>,
    subjects: HashMap<String, usize>,
}

/// A call's charges while they are off the counters, each with when it expires.
#[derive(Debug, Default)]
pub(crate) struct Suspended(Vec<(Timestamp, CounterIncrement)>);

#[derive(Debug, Default)]
pub(crate) struct Counters {
    counters: HashMap<String, Counter>,
    /// The counters that each call is in and until when, and the calls by when they leave the last of those.
    by_call: HashMap<String, Vec<(Timestamp, String)>>,
    by_expiry: BTreeSet<(Timestamp, String)>,
}

impl Counter {
    fn add(&mut self, place: (Timestamp, String), charge: CounterIncrement) {
        self.remove(&place);
        *self.sums.entry(charge.currency.clone()).or_default() +=
            i128::from(charge.amount.unwrap_or_default());
        charge.subject.iter().for_each(|subject| *self.subjects.entry(subject.clone()).or_default() += 1);
        self.charges.insert(place, charge);
    }

    fn remove(&mut self, place: &(Timestamp, String)) -> Option<CounterIncrement> {
        let charge = self.charges.remove(place)?;
        *self.sums.entry(charge.currency.clone()).or_default() -=
            i128::from(charge.amount.unwrap_or_default());
        if let Some(Entry::Occupied(mut calls)) =
            charge.subject.clone().map(|subject| self.subjects.entry(subject))
        {
            *calls.get_mut() -= 1;
            if *calls.get() == 0 {
                calls.remove();
            }
        }
        Some(charge)
    }

    fn tally(&mut self, charge: &CounterIncrement, now: Timestamp) -> CounterValue {
        while let Some(expired) = self.charges.keys().next().filter(|(expires, _)| *expires <= now).cloned() {
            self.remove(&expired);
        }
        let sum = self
            .sums
            .iter()
            .map(|(currency, sum)| charge.convert(*sum, currency))
            .fold(0, i64::saturating_add);
        CounterValue { count: self.charges.len() as u64, sum, subjects: self.subjects.len() as u64 }
    }
}

impl Counters {
    /// Adds a call's charges, in place of any that it had, and returns a tally for each.
    pub(crate) fn reserve(
        &mut self,
        call: &str,
        charges: &[CounterIncrement],
        now: Timestamp,
    ) -> Vec<CounterValue> {
        self.release(call);
        while let Some((_, expired)) = self.by_expiry.first().filter(|(expires, _)| *expires <= now).cloned()
        {
            self.release(&expired);
        }
        let added = charges.iter().filter(|charge| charge.adds);
        self.resume(call, Suspended(added.map(|charge| (charge.expiry(now), charge.clone())).collect()));
        let tally = |charge: &CounterIncrement| {
            self.counters.get_mut(&charge.key).map(|counter| counter.tally(charge, now))
        };
        charges.iter().map(tally).map(Option::unwrap_or_default).collect()
    }

    /// Takes back a call that was refused, failed for certain, or was voided.
    pub(crate) fn release(&mut self, call: &str) -> Suspended {
        let mut released = Vec::new();
        for (expires, key) in self.by_call.remove(call).unwrap_or_default() {
            let place = (expires, call.to_owned());
            self.by_expiry.remove(&place);
            if let Entry::Occupied(mut counter) = self.counters.entry(key) {
                released.extend(counter.get_mut().remove(&place).map(|charge| (expires, charge)));
                if counter.get().charges.is_empty() {
                    counter.remove();
                }
            }
        }
        Suspended(released)
    }

    /// Counts a released call again, until its charges would have expired.
    pub(crate) fn resume(&mut self, call: &str, Suspended(charges): Suspended) {
        let mut held = Vec::new();
        for (expires, charge) in charges {
            held.push((expires, charge.key.clone()));
            self.counters.entry(charge.key.clone()).or_default().add((expires, call.to_owned()), charge);
        }
        if let Some((last, _)) = held.iter().max() {
            self.by_expiry.insert((*last, call.to_owned()));
            self.by_call.insert(call.to_owned(), held);
        }
    }

    /// How many calls are counted anywhere.
    pub(crate) fn len(&self) -> usize {
        self.by_call.len()
    }
}
