//! What the ledger says of a period. It is also the report's JSON.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use pollster::block_on;
use serde::Serialize;
use serde_json::Value;

use super::holds::{HoldAccount, subject};
use crate::{
    app::{
        failure::Failure,
        ledger::{
            filter::Filter,
            verify::{VerifyError, check_store},
        },
    },
    gate::Gate,
    ledger::{chain::Checkpoint, erasure::fields, read},
    review::{decisions::Effect, queue::shown_id},
    store::Scan,
    types::{Finding, Verdict, json::Fields},
};

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Integrity {
    Verified,
    Failed,
    #[default]
    Empty,
}

/// From the first decision of some sort to the last.
#[derive(Clone, Serialize)]
pub(super) struct Interval {
    pub from: Timestamp,
    pub to: Timestamp,
    pub seconds: i64,
    pub decisions: u64,
}

/// A decision that stopped something, or in shadow would have.
#[derive(Serialize)]
pub(super) struct StoppedDecision {
    pub id: String,
    pub time: String,
    pub caller: Option<String>,
    pub what: String,
    pub why: Vec<String>,
}

pub(super) type Counts = BTreeMap<String, u64>;
pub(super) type Intervals = BTreeMap<String, Interval>;

#[derive(Default, Serialize)]
pub(crate) struct Report {
    pub chain: Integrity,
    pub(super) integrity: String,
    pub(super) made_at: Timestamp,
    pub(super) since: Option<Timestamp>,
    pub(super) until: Option<Timestamp>,
    /// The other flags that chose its entries.
    pub(super) filters: Vec<String>,
    /// Whether it was made with public keys alone, and so has nothing that is encrypted.
    pub(super) is_public: bool,
    /// By digest.
    pub(super) policies: BTreeMap<String, Value>,
    pub(super) policy_use: Intervals,
    /// By stage, then by decision. Those of gates in shadow mode are apart.
    pub(super) decisions: BTreeMap<String, Counts>,
    pub(super) shadow_decisions: BTreeMap<String, Counts>,
    pub(super) rejected: Vec<StoppedDecision>,
    pub(super) would_have_stopped: Vec<StoppedDecision>,
    pub(super) holds: Vec<HoldAccount>,
    pub(super) findings: Counts,
    pub(super) breaches: Counts,
    pub(super) outcomes: Counts,
    pub(super) reviews: Vec<Value>,
    /// By chain, that is, by process.
    pub(super) shadow: Intervals,
    pub(super) may_fail_open: Intervals,
    pub(super) failed_open: Intervals,
    /// Gaps, erasures and legal holds.
    pub(super) other: Vec<Value>,
}

fn count(counts: &mut Counts, name: &str) {
    *counts.entry(name.to_owned()).or_default() += 1;
}

fn extend_interval(intervals: &mut Intervals, name: &str, time: Timestamp) {
    let interval = intervals.entry(name.to_owned()).or_insert(Interval {
        from: time,
        to: time,
        seconds: 0,
        decisions: 0,
    });
    interval.to = time;
    interval.seconds = time.as_second() - interval.from.as_second();
    interval.decisions += 1;
}

impl StoppedDecision {
    fn new(gate: &Gate, entry: &Value, verdict: &Verdict) -> Self {
        let why = |finding: &Finding| match &finding.claim {
            Some(claim) => format!("{}: \"{claim}\"", finding.name()),
            None if finding.message == finding.code.as_str().replace('_', " ") => finding.name().to_owned(),
            None => format!("{}: {}", finding.name(), finding.message),
        };
        Self {
            id: verdict.id.clone(),
            time: entry.text("time").to_owned(),
            caller: entry.at("caller").as_str().map(|caller| shown_id(gate, caller)),
            what: subject(entry),
            why: verdict.findings.iter().filter(|finding| finding.is_alarm()).map(why).collect(),
        }
    }
}

/// Builds the report in one pass over the period's entries.
struct ReportBuilder<'a> {
    gate: &'a Gate,
    report: Report,
    /// The calls that were let run, each with the revision and the outcome of its latest entry.
    calls: BTreeMap<String, (Option<u64>, String)>,
    holds: BTreeSet<String>,
    /// By chain.
    fails_open: BTreeMap<String, bool>,
}

impl ReportBuilder<'_> {
    /// A chain's start and a policy's rules may be from before the period.
    fn first_entry(&self, id: &str) -> Result<Value, Failure> {
        let found = block_on(self.gate.store().entries(Scan::Id(id.to_owned()), 1))?;
        Ok(found.first().map(|entry| fields(&entry.body)).unwrap_or_default())
    }

    fn add(&mut self, entry: &Value, is_chosen: bool) -> Result<(), Failure> {
        match entry.text("kind") {
            "decision" if is_chosen => self.add_decision(entry)?,
            "outcome" => {
                if let Some(known) = self.calls.get_mut(entry.text("id"))
                    && known.0 <= entry.at("revision").as_u64()
                {
                    *known = (entry.at("revision").as_u64(), entry.text("outcome").to_owned());
                }
            }
            "review" if is_chosen => {
                if entry.has("state") {
                    self.holds.insert(entry.text("id").to_owned());
                }
                let second = |name| entry.text(name).parse::<Timestamp>().ok().map(Timestamp::as_second);
                let mut review = entry.as_object().cloned().unwrap_or_default();
                if let Some((now, since)) = second("time").zip(second("held_since")) {
                    review.insert("seconds_held".to_owned(), (now - since).into());
                }
                for name in ["caller", "conversation"].into_iter().filter(|name| entry.has(name)) {
                    review.insert(name.to_owned(), shown_id(self.gate, entry.text(name)).into());
                }
                self.report.reviews.push(review.into());
            }
            "gap" | "erasure" | "legal_hold" | "restore" => self.report.other.push(entry.clone()),
            _ => {}
        }
        Ok(())
    }

    fn add_decision(&mut self, entry: &Value) -> Result<(), Failure> {
        let chain = entry.text("chain");
        let in_shadow = entry.text("mode") == "shadow";
        if !self.fails_open.contains_key(chain) {
            self.fails_open
                .insert(chain.to_owned(), self.first_entry(chain)?.at("settings").at("fail_open") == true);
        }
        let report = &mut self.report;
        let time = entry.text("time").parse().unwrap_or_default();
        let decisions = if in_shadow { &mut report.shadow_decisions } else { &mut report.decisions };
        count(decisions.entry(entry.text("stage").to_owned()).or_default(), entry.text("decision"));
        extend_interval(&mut report.policy_use, entry.text("policy_digest"), time);
        for (applies, intervals) in [
            (in_shadow, &mut report.shadow),
            (self.fails_open.get(chain) == Some(&true), &mut report.may_fail_open),
            (entry.has("failed_open"), &mut report.failed_open),
        ] {
            if applies {
                extend_interval(intervals, chain, time);
            }
        }
        if entry.text("stage") == "call" && (in_shadow || entry.text("decision") == "allow") {
            self.calls.insert(entry.text("call").to_owned(), (None, "unknown".to_owned()));
        }
        if let Some(verdict) = read::verdict(entry) {
            self.add_verdict(entry, &verdict);
        }
        Ok(())
    }

    fn add_verdict(&mut self, entry: &Value, verdict: &Verdict) {
        let report = &mut self.report;
        let effect = Effect::of(entry, verdict);
        // A call that comes again while it is held, or once it is approved, has the same findings again.
        let is_a_repeat =
            entry.has("hold") && entry.at("hold") != entry.at("id") && effect != Effect::Rejected;
        match effect {
            Effect::Shadow => {
                return report.would_have_stopped.push(StoppedDecision::new(self.gate, entry, verdict));
            }
            Effect::Escalated if entry.has("hold") => drop(self.holds.insert(entry.text("hold").to_owned())),
            Effect::Escalated | Effect::Rejected => {
                report.rejected.push(StoppedDecision::new(self.gate, entry, verdict))
            }
            Effect::Allowed => {}
        }
        if is_a_repeat {
            return;
        }
        let stops = || verdict.findings.iter().filter(|finding| finding.stops());
        for name in stops().map(Finding::name).collect::<BTreeSet<_>>() {
            count(&mut report.findings, name);
        }
        if let Some(prevented) = stops().filter_map(|finding| finding.prevented).min() {
            count(&mut report.breaches, if prevented { "prevented" } else { "only seen" });
        }
    }
}

impl Report {
    /// `outside` are the checkpoints that were kept elsewhere.
    pub(crate) fn new(gate: &Gate, filter: &Filter, outside: Vec<Checkpoint>) -> Result<Self, Failure> {
        let is_public = gate.store().is_locked();
        if is_public && filter.entry_scope.subject.is_some() {
            return Err(Failure::Other(
                "`--subject` needs the store's own key, and only public keys were given".to_owned(),
            ));
        }
        let (chain, integrity) = match check_store(gate, outside) {
            Ok(totals) if totals.entries == 0 => {
                (Integrity::Empty, "the ledger is empty, so nothing was verified".to_owned())
            }
            Ok(totals) => {
                let verified = match totals.entries {
                    1 => "the ledger's only entry verifies".to_owned(),
                    entries => format!("all {entries} entries of the ledger verify"),
                };
                (Integrity::Verified, [vec![verified], totals.remarks()].concat().join(". "))
            }
            Err(VerifyError::Tampered(first)) => (Integrity::Failed, format!("FAILED: {first}")),
            Err(VerifyError::Failed(failure)) => return Err(failure),
        };
        let Filter { since, until, .. } = *filter;
        let report = Self {
            chain,
            integrity,
            made_at: gate.now(),
            since,
            until,
            filters: filter.descriptions(),
            is_public,
            ..Self::default()
        };
        let mut builder = ReportBuilder {
            gate,
            report,
            calls: BTreeMap::new(),
            holds: BTreeSet::new(),
            fails_open: BTreeMap::new(),
        };
        filter.scan(gate, |entry, is_chosen| builder.add(entry, is_chosen))?;
        if filter.since.is_some() {
            builder.holds.extend(open_at_the_start(gate, filter)?);
        }
        let policies =
            builder.report.policy_use.keys().map(|digest| Ok((digest.clone(), builder.first_entry(digest)?)));
        let policies = policies.collect::<Result<_, Failure>>()?;
        let mut report = Self { policies, ..builder.report };
        for (_, outcome) in builder.calls.values() {
            count(&mut report.outcomes, outcome);
        }
        for id in builder.holds {
            report.holds.extend(HoldAccount::new(gate, &id)?);
        }
        report
            .holds
            .retain(|account| account.expires.zip(since).is_none_or(|(expires, since)| expires > since));
        report.holds.sort_by_key(|account| account.opened.parse::<Timestamp>().ok());
        Ok(report)
    }
}

/// The holds that were opened before the period, and were not closed when it began.
fn open_at_the_start(gate: &Gate, filter: &Filter) -> Result<impl Iterator<Item = String>, Failure> {
    let before = Filter { since: None, until: filter.since, ..filter.clone() };
    let mut cursor = before.cursor(gate)?;
    let is_chosen = before.predicate(gate);
    let mut open = BTreeSet::new();
    while let Some(entry) = block_on(cursor.next_as_stored())? {
        let id = entry.id;
        let entry = fields(&entry.body);
        if entry.has("state") && !matches!(entry.text("state"), "pending" | "approved") {
            open.remove(&id);
        } else if entry.text("hold") == id && is_chosen(&entry) {
            open.insert(id);
        }
    }
    Ok(open.into_iter())
}
