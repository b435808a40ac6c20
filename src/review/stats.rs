//! Decisions by day and the commonest findings, so that a team in shadow mode can see when to enforce.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::marks::{self, Mark};
use crate::{
    gate::{Gate, ReviewError},
    ledger::read::{self, Cursor},
    types::{Decision, Finding, Verdict, json::Fields, text::inert},
};

const DAYS: i64 = 14;
/// Only the latest entries are read, so that the page stays quick.
const MAX_ENTRIES: usize = 100_000;
const MAX_ROWS: usize = 25;

#[derive(Default, Serialize)]
pub(super) struct Day {
    pub date: String,
    pub allow: usize,
    pub escalate: usize,
    pub reject: usize,
}

#[derive(Default, Serialize)]
pub(super) struct Common {
    pub name: String,
    pub count: usize,
    pub false_alarms: usize,
}

#[derive(Serialize)]
pub(super) struct Stopped {
    pub id: String,
    pub time: String,
    pub decision: String,
    pub mode: String,
    pub name: String,
    pub message: String,
    pub claim: String,
    pub evidence: String,
    pub mark: Option<Mark>,
    pub is_false_alarm: bool,
}

#[derive(Default, Serialize)]
pub(super) struct Stats {
    pub days: Vec<Day>,
    pub decisions: usize,
    pub in_shadow: usize,
    /// With those that only `[policy]` kept from being stopped.
    pub stopped: usize,
    pub false_alarms: usize,
    pub allowed_and_reviewed: usize,
    pub misses: usize,
    pub findings: Vec<Common>,
    pub latest: Vec<Stopped>,
    pub is_cut: bool,
}

impl Day {
    pub(super) fn total(&self) -> usize {
        self.allow + self.escalate + self.reject
    }
}

fn midnight(gate: &Gate, days_ago: i64) -> Timestamp {
    Timestamp::from_second((gate.now().as_second() / 86_400 - days_ago) * 86_400).unwrap_or_default()
}

/// Visits the decisions of the last days, latest first, and returns whether there were too many to read.
pub(super) async fn each_recent_decision(
    gate: &Gate,
    mut visit: impl FnMut(&Value),
) -> Result<bool, ReviewError> {
    let mut cursor = Cursor::new(&**gate.store(), Some(midnight(gate, DAYS - 1)), None, true);
    for _ in 0..MAX_ENTRIES {
        match cursor.next().await? {
            Some(entry) if entry.text("kind") == "decision" => visit(&entry),
            Some(_) => {}
            None => return Ok(false),
        }
    }
    Ok(true)
}

pub(super) async fn gather(gate: &Gate) -> Result<Stats, ReviewError> {
    let day = |ago| Day { date: midnight(gate, ago).strftime("%F").to_string(), ..Day::default() };
    let mut stats = Stats { days: (0..DAYS).rev().map(day).collect(), ..Stats::default() };
    let (marks, mut common) = (marks::all(gate).await?, BTreeMap::new());
    stats.is_cut = each_recent_decision(gate, |entry| {
        if let Some(verdict) = read::verdict(entry) {
            stats.add(entry, &verdict, marks.get(&verdict.id).map(|marked| marked.mark), &mut common);
        }
    })
    .await?;
    stats.findings = common.into_values().collect();
    stats.findings.sort_by_key(|common| std::cmp::Reverse(common.count));
    stats.findings.truncate(MAX_ROWS);
    Ok(stats)
}

impl Stats {
    fn add(
        &mut self,
        entry: &Value,
        verdict: &Verdict,
        mark: Option<Mark>,
        common: &mut BTreeMap<String, Common>,
    ) {
        let Some(day) = self.days.iter_mut().find(|day| entry.text("time").starts_with(&day.date)) else {
            return;
        };
        match verdict.decision {
            Decision::Allow => day.allow += 1,
            Decision::Escalate => day.escalate += 1,
            Decision::Reject => day.reject += 1,
        }
        self.decisions += 1;
        self.in_shadow += usize::from(entry.text("mode") == "shadow");
        let alarms = || verdict.findings.iter().filter(|finding| finding.is_alarm());
        let Some(first) = alarms().next() else {
            self.allowed_and_reviewed += usize::from(mark.is_some());
            self.misses += usize::from(mark == Some(Mark::Miss));
            return;
        };
        let is_false_alarm = mark == Some(Mark::FalseAlarm);
        self.stopped += 1;
        self.false_alarms += usize::from(is_false_alarm);
        for name in alarms().map(Finding::name).collect::<BTreeSet<_>>() {
            let common = common
                .entry(name.to_owned())
                .or_insert(Common { name: name.to_owned(), ..Common::default() });
            common.count += 1;
            common.false_alarms += usize::from(is_false_alarm);
        }
        // Those that are marked stay listed, so that a mark can be undone, and make room for the next.
        if self.latest.iter().filter(|row| row.mark.is_none()).count() < MAX_ROWS
            && self.latest.len() < 20 * MAX_ROWS
        {
            let is_shadowed = verdict.is_allowed();
            self.latest.push(Stopped {
                id: verdict.id.clone(),
                time: entry.text("time").to_owned(),
                decision: verdict.decision.as_str().to_owned(),
                mode: if is_shadowed { "shadow" } else { entry.text("mode") }.to_owned(),
                name: first.name().to_owned(),
                message: inert(&first.message),
                claim: inert(first.claim.as_deref().unwrap_or_default()),
                evidence: inert(first.evidence.first().map_or("", String::as_str)),
                mark,
                is_false_alarm,
            });
        }
    }
}
