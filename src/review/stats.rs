//! What is stopped by day, by tool and by finding, so that a team in shadow mode can see when to enforce.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::{
    decisions::{Effect, tools},
    marks::{self, Mark, Marked},
    readiness::{NO_TOOL, Reviewed, ToolReport},
};
use crate::{
    gate::{Gate, ReviewError},
    ledger::{
        erasure,
        read::{self, Cursor},
    },
    types::{Finding, Verdict, json::Fields, text::visible},
};

const DAYS: i64 = 14;
/// Only the latest entries are read, so that the page stays quick.
const MAX_ENTRIES: usize = 100_000;
const MAX_ROWS: usize = 25;
/// In percent, as `receipts readiness` has it by default.
const MAX_FALSE_ALARMS: f64 = 5.0;

#[derive(Default, Serialize)]
pub(super) struct Day {
    pub date: String,
    pub allow: usize,
    pub shadow: usize,
    pub escalate: usize,
    pub reject: usize,
}

/// How many verdicts a tool or a finding has had stopped.
#[derive(Default, Serialize)]
pub(super) struct Count {
    pub name: String,
    pub count: usize,
    pub in_shadow: usize,
    pub false_alarms: usize,
}

#[derive(Default, Serialize)]
pub(super) struct Stats {
    pub days: Vec<Day>,
    pub decisions: usize,
    pub in_shadow: usize,
    /// With those that only shadow mode or `[policy]` kept from being stopped.
    pub stopped: usize,
    pub false_alarms: usize,
    pub allowed_and_reviewed: usize,
    pub misses: usize,
    pub findings: Vec<Count>,
    pub tools: Vec<Count>,
    pub readiness: Value,
    #[serde(skip)]
    pub readiness_table: Vec<[String; 6]>,
    pub is_cut: bool,
}

impl Day {
    pub(super) fn stopped(&self) -> usize {
        self.shadow + self.escalate + self.reject
    }
}

fn midnight(gate: &Gate, days_ago: i64) -> Timestamp {
    Timestamp::from_second((gate.now().as_second() / 86_400 - days_ago) * 86_400).unwrap_or_default()
}

/// Visits the decisions of the last days, latest first and without their quotes.
///
/// Returns whether there were too many.
pub(super) async fn each_recent_decision(
    gate: &Gate,
    mut visit: impl FnMut(&Value, Verdict),
) -> Result<bool, ReviewError> {
    let mut cursor = Cursor::new(&**gate.store(), Some(midnight(gate, DAYS - 1)), None, true);
    for _ in 0..MAX_ENTRIES {
        let Some(entry) = cursor.next_as_stored().await? else { return Ok(false) };
        let entry = erasure::fields(&entry.body);
        if let Some(verdict) = read::verdict(&entry) {
            visit(&entry, verdict);
        }
    }
    Ok(true)
}

#[derive(Default)]
struct Counts(BTreeMap<String, Count>);

impl Counts {
    fn add(&mut self, names: BTreeSet<&str>, effect: Effect, mark: Option<Mark>) {
        for name in names {
            let count = self
                .0
                .entry(name.to_owned())
                .or_insert_with(|| Count { name: visible(name), ..Count::default() });
            count.count += 1;
            count.in_shadow += usize::from(effect == Effect::Shadow);
            count.false_alarms += usize::from(mark == Some(Mark::FalseAlarm));
        }
    }

    fn commonest(self) -> Vec<Count> {
        let mut counts: Vec<Count> = self.0.into_values().collect();
        counts.sort_by_key(|count| std::cmp::Reverse(count.count));
        counts.truncate(MAX_ROWS);
        counts
    }
}

pub(super) async fn gather(gate: &Gate) -> Result<Stats, ReviewError> {
    let day = |ago| Day { date: midnight(gate, ago).strftime("%F").to_string(), ..Day::default() };
    let mut stats = Stats { days: (0..DAYS).rev().map(day).collect(), ..Stats::default() };
    let mut readiness = ToolReport::new(MAX_FALSE_ALARMS, &gate.engine().policy.summary(), gate.now());
    let marks = marks::all(gate).await?;
    let mut by_finding = Counts::default();
    let mut by_tool = Counts::default();
    stats.is_cut = each_recent_decision(gate, |entry, verdict| {
        let marked = marks.get(&verdict.id);
        let effect = Effect::of(entry, &verdict);
        let mark = marked.map(|marked| marked.mark);
        stats.add(entry, effect, mark);
        if effect != Effect::Allowed {
            let alarms = || verdict.findings.iter().filter(|finding| finding.is_alarm());
            let fallback = tools(entry, &verdict).first().copied().unwrap_or(NO_TOOL);
            by_finding.add(alarms().map(Finding::name).collect(), effect, mark);
            by_tool.add(
                alarms().map(|finding| finding.tool.as_deref().unwrap_or(fallback)).collect(),
                effect,
                mark,
            );
        }
        let is_false = marked.map(|marked| marked.expected(&verdict) == "reject");
        let tool = marked.and_then(|Marked { blame, .. }| blame.tool.clone());
        let called = entry.at("tool").as_str().map(str::to_owned);
        readiness.add(&Reviewed { verdict, is_false, tool, called });
    })
    .await?;
    Ok(Stats {
        findings: by_finding.commonest(),
        tools: by_tool.commonest(),
        readiness: readiness.to_json(),
        readiness_table: readiness.table(),
        ..stats
    })
}

impl Stats {
    fn add(&mut self, entry: &Value, effect: Effect, mark: Option<Mark>) {
        if let Some(day) = self.days.iter_mut().find(|day| entry.text("time").starts_with(&day.date)) {
            match effect {
                Effect::Allowed => day.allow += 1,
                Effect::Shadow => day.shadow += 1,
                Effect::Escalated => day.escalate += 1,
                Effect::Rejected => day.reject += 1,
            }
        }
        self.decisions += 1;
        self.in_shadow += usize::from(entry.text("mode") == "shadow");
        self.stopped += usize::from(effect != Effect::Allowed);
        self.false_alarms += usize::from(mark == Some(Mark::FalseAlarm));
        self.allowed_and_reviewed += usize::from(effect == Effect::Allowed && mark.is_some());
        self.misses += usize::from(mark == Some(Mark::Miss));
    }
}
