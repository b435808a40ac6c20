//! The auditor's evidence for a period.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
};

use jiff::Timestamp;
use pollster::block_on;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    describe::finding_names,
    filter::Filter,
    verify::{Stop, check_store},
};
use crate::{
    app::failure::Failure,
    gate::Gate,
    ledger::erasure::fields,
    store::Scan,
    types::{
        json::{Fields, as_text},
        text::code_span,
    },
};

/// From the first decision of some sort to the last.
#[derive(Clone, Serialize)]
struct Interval {
    from: Timestamp,
    to: Timestamp,
    seconds: i64,
    decisions: u64,
}

type Counts = BTreeMap<String, u64>;
type Intervals = BTreeMap<String, Interval>;

#[derive(Default, Serialize)]
pub(crate) struct Report {
    #[serde(skip)]
    pub is_intact: bool,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    integrity: String,
    /// By digest.
    policies: BTreeMap<String, Value>,
    policy_use: Intervals,
    /// By stage, then by decision.
    decisions: BTreeMap<String, Counts>,
    findings: Counts,
    breaches: Counts,
    outcomes: Counts,
    reviews: Vec<Value>,
    /// By chain, that is, by process.
    shadow: Intervals,
    may_fail_open: Intervals,
    failed_open: Intervals,
    /// Gaps, erasures and legal holds.
    other: Vec<Value>,
    #[serde(skip)]
    running: BTreeSet<String>,
}

fn count(counts: &mut Counts, name: &str) {
    *counts.entry(name.to_owned()).or_default() += 1;
}

fn stretch(intervals: &mut Intervals, name: &str, time: Timestamp) {
    let interval = intervals.entry(name.to_owned()).or_insert(Interval {
        from: time,
        to: time,
        seconds: 0,
        decisions: 0,
    });
    *interval = Interval {
        from: interval.from,
        to: time,
        seconds: time.as_second() - interval.from.as_second(),
        decisions: interval.decisions + 1,
    };
}

impl Report {
    fn add_decision(&mut self, entry: &Value, may_fail_open: bool) {
        let (time, chain, in_shadow) = (
            entry.text("time").parse().unwrap_or_default(),
            entry.text("chain"),
            entry.text("mode") == "shadow",
        );
        count(self.decisions.entry(entry.text("stage").to_owned()).or_default(), entry.text("decision"));
        finding_names(entry).into_iter().for_each(|name| count(&mut self.findings, name));
        if let Some(prevented) =
            entry.list("findings").iter().filter_map(|finding| finding.at("prevented").as_bool()).min()
        {
            count(&mut self.breaches, if prevented { "prevented" } else { "only seen" });
        }
        stretch(&mut self.policy_use, entry.text("policy_digest"), time);
        for (applies, intervals) in [
            (in_shadow, &mut self.shadow),
            (may_fail_open, &mut self.may_fail_open),
            (entry.has("failed_open"), &mut self.failed_open),
        ] {
            if applies {
                stretch(intervals, chain, time);
            }
        }
        if entry.text("stage") == "call" && (in_shadow || entry.text("decision") == "allow") {
            self.running.insert(entry.text("call").to_owned());
        }
    }

    pub(crate) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let edge = |time: Option<Timestamp>, otherwise: &str| {
            time.map_or(otherwise.to_owned(), |time| time.to_string())
        };
        writeln!(
            out,
            "# Ledger report\n\nFrom {} until {}. Integrity: {}",
            edge(self.since, "the first entry"),
            edge(self.until, "now"),
            code_span(&self.integrity)
        )?;
        let intervals = |intervals: &Intervals| {
            intervals
                .iter()
                .map(|(name, own)| json!([name, own.from, own.to, own.seconds, own.decisions]))
                .collect::<Vec<_>>()
        };
        let counts = |counts: &Counts| counts.iter().map(|row| json!(row)).collect::<Vec<_>>();
        let pick = |entries: &[Value], names: &[&str]| {
            entries
                .iter()
                .map(|entry| names.iter().map(|name| entry.at(name).clone()).collect())
                .collect::<Vec<Value>>()
        };
        table(
            out,
            "Policies in force",
            "Digest | First decision | Last | Seconds | Decisions",
            intervals(&self.policy_use),
        )?;
        for (digest, policy) in &self.policies {
            let of_packs = |name| {
                policy.list("packs").iter().flat_map(move |pack| pack.list(name)).cloned().collect::<Vec<_>>()
            };
            let title = |what: &str| format!("{what} of {}", code_span(digest.get(..19).unwrap_or(digest)));
            table(
                out,
                &title("Rules"),
                "Rule | Effect | Approvers | Role | State",
                pick(&of_packs("rules"), &["id", "effect", "approvers", "role", "state"]),
            )?;
            writeln!(
                out,
                "\nWrites that only a client reported were evidence: {}.",
                if policy.at("trust_reported") == true { "yes" } else { "no" }
            )?;
            table(
                out,
                &title("Limits"),
                "Limit",
                of_packs("limits").iter().map(|limit| json!([limit])).collect(),
            )?;
            table(
                out,
                &title("Waivers"),
                "Rule or code | Scope | Until | Granted by | Reason",
                pick(policy.list("waivers"), &["rule", "scope", "until", "granted_by", "reason"]),
            )?;
        }
        let decisions = self.decisions.iter().map(|(stage, own)| {
            json!([
                stage,
                own.get("allow").unwrap_or(&0),
                own.get("escalate").unwrap_or(&0),
                own.get("reject").unwrap_or(&0)
            ])
        });
        table(out, "Decisions", "On | Allowed | Escalated | Rejected", decisions.collect())?;
        table(out, "Findings", "Rule or code | Decisions", counts(&self.findings))?;
        table(out, "Breaches", "Were | Decisions", counts(&self.breaches))?;
        table(out, "Outcomes of the calls that ran", "Outcome | Calls", counts(&self.outcomes))?;
        table(
            out,
            "Reviews",
            "Time | Hold | Action | Reviewer | Roles | Requester | Rules | Seconds held | Reason",
            pick(
                &self.reviews,
                &["time", "id", "action", "reviewer", "roles", "caller", "rules", "seconds_held", "reason"],
            ),
        )?;
        for (title, own) in [
            ("Time in shadow", &self.shadow),
            ("Time with failing open allowed", &self.may_fail_open),
            ("Decisions that failed open", &self.failed_open),
        ] {
            table(out, title, "Process | First decision | Last | Seconds | Decisions", intervals(own))?;
        }
        table(
            out,
            "Gaps, erasures and legal holds",
            "Time | Kind | Id | Action | Entries lost | Decisions erased",
            pick(&self.other, &["time", "kind", "id", "action", "lost", "decisions"]),
        )
    }
}

fn table(out: &mut impl Write, title: &str, heads: &str, rows: Vec<Value>) -> io::Result<()> {
    if rows.is_empty() {
        return writeln!(out, "\n## {title}\n\nNone.");
    }
    writeln!(out, "\n## {title}\n\n| {heads} |\n|{}", "---|".repeat(heads.split('|').count()))?;
    let cell = |value: &Value| {
        if value.is_number() || value.is_null() {
            as_text(value).into_owned()
        } else {
            code_span(&as_text(value)).replace('\\', "\\\\").replace('|', "\\|")
        }
    };
    rows.iter().try_for_each(|row| {
        writeln!(
            out,
            "| {} |",
            row.as_array().into_iter().flatten().map(cell).collect::<Vec<_>>().join(" | ")
        )
    })
}

impl Report {
    pub(crate) fn new(gate: &Gate, filter: &Filter) -> Result<Self, Failure> {
        let (integrity, is_intact) = match check_store(gate, Vec::new()) {
            Ok(totals) => (format!("all {} entries of the ledger verify", totals.entries), true),
            Err(Stop::Tampered(first)) => (format!("FAILED: {first}"), false),
            Err(Stop::Failed(failure)) => return Err(failure),
        };
        let mut report =
            Self { is_intact, since: filter.since, until: filter.until, integrity, ..Self::default() };
        // A chain's start and a policy's rules may be from before the period.
        let first = |id: &str| {
            block_on(gate.store().entries(Scan::Id(id.to_owned()), 1))
                .map(|found| found.first().map(|entry| fields(&entry.body)).unwrap_or_default())
        };
        let mut fails_open = BTreeMap::new();
        filter.scan(gate, |entry, is_chosen| {
            match entry.text("kind") {
                "decision" if is_chosen => {
                    let chain = entry.text("chain");
                    if !fails_open.contains_key(chain) {
                        fails_open
                            .insert(chain.to_owned(), first(chain)?.at("settings").at("fail_open") == true);
                    }
                    report.add_decision(entry, fails_open.get(chain) == Some(&true));
                }
                "outcome" if report.running.remove(entry.text("id")) => {
                    count(&mut report.outcomes, entry.text("outcome"))
                }
                "review" if is_chosen => {
                    let second = |name| entry.text(name).parse::<Timestamp>().ok().map(Timestamp::as_second);
                    let mut review = entry.as_object().cloned().unwrap_or_default();
                    review.extend(
                        second("time")
                            .zip(second("held_since"))
                            .map(|(now, since)| ("seconds_held".to_owned(), (now - since).into())),
                    );
                    report.reviews.push(review.into());
                }
                "gap" | "erasure" | "legal_hold" | "restore" => report.other.push(entry.clone()),
                _ => {}
            }
            Ok(())
        })?;
        std::mem::take(&mut report.running).iter().for_each(|_| count(&mut report.outcomes, "unknown"));
        report.policies = report
            .policy_use
            .keys()
            .map(|digest| Ok((digest.clone(), first(digest)?)))
            .collect::<Result<_, Failure>>()?;
        Ok(report)
    }
}
