//! Decisions by day and the commonest findings, so that a team in shadow mode can see when to enforce.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;

use super::alarms;
use crate::{
    gate::{Gate, ReviewError},
    ledger::read::Cursor,
    model::json::Fields,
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
    pub is_false_alarm: bool,
}

#[derive(Default, Serialize)]
pub(super) struct Stats {
    pub days: Vec<Day>,
    pub decisions: usize,
    pub in_shadow: usize,
    pub stopped: usize,
    pub false_alarms: usize,
    pub findings: Vec<Common>,
    pub latest: Vec<Stopped>,
    pub is_cut: bool,
}

impl Day {
    pub(super) fn total(&self) -> usize {
        self.allow + self.escalate + self.reject
    }
}

pub(super) async fn gather(gate: &Gate) -> Result<Stats, ReviewError> {
    let midnight = |ago: i64| {
        Timestamp::from_second((gate.now().as_second() / 86_400 - ago) * 86_400).unwrap_or_default()
    };
    let days =
        (0..DAYS).rev().map(|ago| Day { date: midnight(ago).strftime("%F").to_string(), ..Day::default() });
    let mut stats = Stats { days: days.collect(), is_cut: true, ..Stats::default() };
    let (marked, mut common): (BTreeSet<String>, BTreeMap<String, Common>) =
        (alarms::marked(gate).await?.into_iter().collect(), BTreeMap::new());
    let mut cursor = Cursor::new(&**gate.store(), Some(midnight(DAYS - 1)), None, true);
    for _ in 0..MAX_ENTRIES {
        let Some(entry) = cursor.next().await? else {
            stats.is_cut = false;
            break;
        };
        let Some(day) = stats
            .days
            .iter_mut()
            .find(|day| entry.text("kind") == "decision" && entry.text("time").starts_with(&day.date))
        else {
            continue;
        };
        *match entry.text("decision") {
            "allow" => &mut day.allow,
            "escalate" => &mut day.escalate,
            _ => &mut day.reject,
        } += 1;
        stats.decisions += 1;
        stats.in_shadow += usize::from(entry.text("mode") == "shadow");
        let stopping: Vec<_> =
            entry.list("findings").iter().filter(|finding| finding.text("severity") != "advisory").collect();
        let Some(first) = stopping.first() else { continue };
        let (is_false_alarm, name) = (marked.contains(entry.text("id")), |finding: &serde_json::Value| {
            finding.any(&["rule", "code"]).as_str().unwrap_or_default().to_owned()
        });
        stats.stopped += 1;
        stats.false_alarms += usize::from(is_false_alarm);
        for name in stopping.iter().map(|finding| name(finding)).collect::<BTreeSet<_>>() {
            let common = common.entry(name.clone()).or_insert(Common { name, ..Common::default() });
            (common.count, common.false_alarms) =
                (common.count + 1, common.false_alarms + usize::from(is_false_alarm));
        }
        if stats.latest.len() < MAX_ROWS {
            let [id, time, decision, mode] =
                ["id", "time", "decision", "mode"].map(|field| entry.text(field).to_owned());
            let evidence = first.list("evidence").first().and_then(|text| text.as_str()).unwrap_or_default();
            let [message, claim, evidence] =
                [first.text("message"), first.text("claim"), evidence].map(crate::model::text::inert);
            stats.latest.push(Stopped {
                id,
                time,
                decision,
                mode,
                name: name(first),
                message,
                claim,
                evidence,
                is_false_alarm,
            });
        }
    }
    stats.findings = common.into_values().collect();
    stats.findings.sort_by_key(|common| std::cmp::Reverse(common.count));
    stats.findings.truncate(MAX_ROWS);
    Ok(stats)
}
