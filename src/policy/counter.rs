//! Windowed counts and sums. The engine only reads them; a store makes a reservation atomic.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, hash_map::Entry},
    time::Duration,
};

use jiff::Timestamp;
use rust_decimal::Decimal;

use crate::types::{Money, text::counted};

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
    /// For a finding's evidence, such as "3 calls, 1500.00 USD in total, 2 subjects". `currency` is that of
    /// the sum.
    pub(super) fn describe(self, currency: Option<&str>) -> String {
        let mut parts = vec![counted(self.count, "call")];
        if self.sum != 0 {
            parts.push(match currency.map(|currency| Money::from_minor(self.sum, currency)) {
                Some(Ok(sum)) => format!("{sum} in total"),
                _ => format!("{} minor units in total", self.sum),
            });
        }
        if self.subjects > 0 {
            parts.push(counted(self.subjects, "subject"));
        }
        parts.join(", ")
    }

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

    /// `units` of `currency` in this increment's own, rounded up. A currency with no rate is left out.
    pub(crate) fn convert(&self, units: i128, currency: &str) -> i64 {
        let units = i64::try_from(units).unwrap_or(i64::MAX);
        if currency == self.currency {
            return units;
        }
        let Some((_, rate)) = self.rates.iter().find(|(other, _)| other == currency) else { return 0 };
        Decimal::from(units)
            .checked_mul(*rate)
            .and_then(|converted| converted.ceil().try_into().ok())
            .unwrap_or(i64::MAX)
    }
}

/// One counter, with running totals so that reading it costs the same however much it has counted.
#[derive(Debug, Default)]
struct Counter {
    /// By when they expire, and by call.
    increments: BTreeMap<(Timestamp, String), CounterIncrement>,
    sums: HashMap<String, i128>,
    subjects: HashMap<String, usize>,
}

/// A call's increments while they are off the counters, each with when it expires.
#[derive(Debug, Default)]
pub(crate) struct Suspended(Vec<(Timestamp, CounterIncrement)>);

#[derive(Debug, Default)]
pub(crate) struct Counters {
    counters: HashMap<String, Counter>,
    /// For each call, the expiry and the key of each of its increments.
    by_call: HashMap<String, Vec<(Timestamp, String)>>,
    /// The calls, by when their last increment expires.
    by_expiry: BTreeSet<(Timestamp, String)>,
}

impl Counter {
    fn add(&mut self, place: (Timestamp, String), increment: CounterIncrement) {
        self.remove(&place);
        *self.sums.entry(increment.currency.clone()).or_default() +=
            i128::from(increment.amount.unwrap_or_default());
        if let Some(subject) = &increment.subject {
            *self.subjects.entry(subject.clone()).or_default() += 1;
        }
        self.increments.insert(place, increment);
    }

    fn remove(&mut self, place: &(Timestamp, String)) -> Option<CounterIncrement> {
        let increment = self.increments.remove(place)?;
        *self.sums.entry(increment.currency.clone()).or_default() -=
            i128::from(increment.amount.unwrap_or_default());
        if let Some(Entry::Occupied(mut calls)) =
            increment.subject.clone().map(|subject| self.subjects.entry(subject))
        {
            *calls.get_mut() -= 1;
            if *calls.get() == 0 {
                calls.remove();
            }
        }
        Some(increment)
    }

    fn value(&mut self, increment: &CounterIncrement, now: Timestamp) -> CounterValue {
        while let Some(expired) =
            self.increments.keys().next().filter(|(expires, _)| *expires <= now).cloned()
        {
            self.remove(&expired);
        }
        let sum = self
            .sums
            .iter()
            .map(|(currency, sum)| increment.convert(*sum, currency))
            .fold(0, i64::saturating_add);
        CounterValue { count: self.increments.len() as u64, sum, subjects: self.subjects.len() as u64 }
    }
}

impl Counters {
    /// Adds a call's increments, in place of any that it had, and returns each counter's value.
    pub(crate) fn reserve(
        &mut self,
        call: &str,
        increments: &[CounterIncrement],
        now: Timestamp,
    ) -> Vec<CounterValue> {
        self.release(call);
        while let Some((_, expired)) = self.by_expiry.first().filter(|(expires, _)| *expires <= now).cloned()
        {
            self.release(&expired);
        }
        let added = increments.iter().filter(|increment| increment.adds);
        self.resume(
            call,
            Suspended(added.map(|increment| (increment.expiry(now), increment.clone())).collect()),
        );
        let value = |increment: &CounterIncrement| {
            self.counters.get_mut(&increment.key).map(|counter| counter.value(increment, now))
        };
        increments.iter().map(value).map(Option::unwrap_or_default).collect()
    }

    /// Takes back a call that was refused, failed for certain, or was voided.
    pub(crate) fn release(&mut self, call: &str) -> Suspended {
        let mut released = Vec::new();
        for (expires, key) in self.by_call.remove(call).unwrap_or_default() {
            let place = (expires, call.to_owned());
            self.by_expiry.remove(&place);
            if let Entry::Occupied(mut counter) = self.counters.entry(key) {
                released.extend(counter.get_mut().remove(&place).map(|increment| (expires, increment)));
                if counter.get().increments.is_empty() {
                    counter.remove();
                }
            }
        }
        Suspended(released)
    }

    /// Counts a released call again, until its increments would have expired.
    pub(crate) fn resume(&mut self, call: &str, Suspended(increments): Suspended) {
        let mut held = Vec::new();
        for (expires, increment) in increments {
            held.push((expires, increment.key.clone()));
            self.counters
                .entry(increment.key.clone())
                .or_default()
                .add((expires, call.to_owned()), increment);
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
