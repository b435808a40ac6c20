//! For each tool, the evidence for or against enforcing the claims about it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::rate::Rate;
use crate::types::{
    Finding, Leniency, Severity, Verdict,
    json::Fields,
    text::{clip, visible},
};

pub(crate) const NO_TOOL: &str = "(no known tool)";
const ALL: &str = "(all replies)";
/// Of the replies that would have been stopped, the latest this many are listed for each tool.
const MAX_LISTED: usize = 5;

/// A verdict with what a reviewer says of it. The verdict is redacted.
pub(crate) struct Reviewed {
    pub verdict: Verdict,
    /// None if nobody has marked it.
    pub is_false: Option<bool>,
    /// The tool that a reviewer says a false claim was about.
    pub tool: Option<String>,
    /// For a verdict on a call or on its result, the call's tool.
    pub called: Option<String>,
}

#[derive(Default)]
pub(crate) struct Row {
    claims: u32,
    /// Of the verdicts that are about the tool, those that enforcing would have stopped.
    pub stopped: Rate,
    /// Of the same, those that were stopped and are marked as true.
    false_alarms: Rate,
    /// Of the same, the stops that no reviewer has confirmed.
    unconfirmed: Rate,
    /// Of those that were allowed and are marked, the false ones.
    missed: Rate,
    pub latest: Vec<(String, Finding)>,
}

impl Row {
    fn add(&mut self, id: &str, alarm: Option<&Finding>, is_false: Option<bool>) {
        self.stopped.count(alarm.is_some());
        self.false_alarms.count(alarm.is_some() && is_false == Some(false));
        self.unconfirmed.count(alarm.is_some() && is_false != Some(true));
        match (alarm, is_false) {
            (Some(finding), _) => self.latest.push((id.to_owned(), finding.clone())),
            (None, Some(is_false)) => self.missed.count(is_false),
            (None, None) => {}
        }
        if self.latest.len() > MAX_LISTED {
            self.latest.remove(0);
        }
    }

    /// A stop counts as a false alarm until a reviewer says that it was right.
    pub(crate) fn is_ready(&self, limit: f64) -> bool {
        self.unconfirmed.interval().is_some_and(|[_, high]| high <= limit)
    }

    fn advice(&self, limit: f64) -> String {
        let unreviewed = self.unconfirmed.hits - self.false_alarms.hits;
        if self.is_ready(limit) {
            "ready".to_owned()
        } else if self.false_alarms.percent().is_some_and(|percent| percent > limit) {
            "fix the false alarms".to_owned()
        } else if unreviewed > 0 {
            format!("review {unreviewed} of its stops")
        } else {
            "needs more traffic".to_owned()
        }
    }

    fn to_json(&self, limit: f64) -> Value {
        let stop = |(id, finding): &(String, Finding)| json!({ "id": id, "finding": finding.name(), "claim": finding.claim });
        json!({
            "claims": self.claims,
            "would_stop": self.stopped.to_json("count"),
            "false_alarms": self.false_alarms.to_json("count"),
            "misses": self.missed.to_json("count"),
            "is_ready": self.is_ready(limit),
            "advice": self.advice(limit),
            "latest_stops": self.latest.iter().map(stop).collect::<Value>(),
        })
    }
}

/// A denial outweighs a hold. In shadow both are advisory, and only a hold has approvers.
fn gravity(finding: &Finding) -> (Severity, bool) {
    (finding.severity, finding.approvers.is_none())
}

pub(crate) struct ToolReport {
    /// The most false alarms, in percent, that a tool may have and be ready.
    pub limit: f64,
    pub tools: BTreeMap<String, Row>,
    pub all: Row,
    /// How many verdicts each rule or finding code would have stopped, and how many a waiver let through.
    pub findings: BTreeMap<String, u32>,
    pub waived: BTreeMap<String, u32>,
    pub waivers: Vec<Value>,
}

impl ToolReport {
    /// `policy` is the summary of the policy in force.
    pub(crate) fn new(limit: f64, policy: &Value, now: Timestamp) -> Self {
        let with_state = |waiver: &Value| {
            let has_expired = waiver.text("until").parse().is_ok_and(|until: Timestamp| until < now);
            let fields =
                waiver.as_object().into_iter().flatten().map(|(name, field)| (name.clone(), field.clone()));
            Value::Object(fields.chain([("has_expired".to_owned(), has_expired.into())]).collect())
        };
        let waivers = policy.list("waivers").iter().map(with_state).collect();
        Self {
            limit,
            tools: BTreeMap::new(),
            all: Row::default(),
            findings: BTreeMap::new(),
            waived: BTreeMap::new(),
            waivers,
        }
    }

    #[cfg(feature = "cli")]
    pub(crate) fn is_empty(&self) -> bool {
        self.all.stopped.total == 0
    }

    pub(crate) fn add(&mut self, Reviewed { verdict, is_false, tool, called }: &Reviewed) {
        let row_of =
            |tool: &Option<String>| tool.as_deref().or(called.as_deref()).unwrap_or(NO_TOOL).to_owned();
        let mut alarms: BTreeMap<String, Option<&Finding>> =
            called.iter().map(|tool| (tool.clone(), None)).collect();
        for claim in &verdict.claims {
            self.tools.entry(row_of(&claim.tool)).or_default().claims += 1;
            alarms.insert(row_of(&claim.tool), None);
        }
        let mut names = Vec::new();
        let mut waived = Vec::new();
        for finding in &verdict.findings {
            if finding.is_alarm() {
                let alarm = alarms.entry(row_of(&finding.tool)).or_default();
                if alarm.is_none_or(|other| gravity(finding) > gravity(other)) {
                    *alarm = Some(finding);
                }
                names.push(finding.name());
            } else if finding.leniency == Some(Leniency::Waiver) {
                waived.push(finding.name());
            }
        }
        let first = alarms.values().flatten().next().copied();
        if *is_false == Some(true) && (tool.is_some() || alarms.is_empty()) {
            alarms.entry(row_of(tool)).or_default();
        }
        for (name, alarm) in alarms {
            // A false reply is no miss for this tool if it was stopped anyway,
            // or the reviewer blames another.
            let is_elsewhere =
                alarm.is_none() && (first.is_some() || tool.as_ref().is_some_and(|tool| *tool != name));
            let is_false = if is_elsewhere && *is_false == Some(true) { None } else { *is_false };
            self.tools.entry(name).or_default().add(&verdict.id, alarm, is_false);
        }
        self.all.claims += verdict.claims.len() as u32;
        self.all.add(&verdict.id, first, *is_false);
        for (mut names, counts) in [(names, &mut self.findings), (waived, &mut self.waived)] {
            names.sort_unstable();
            names.dedup();
            for name in names {
                *counts.entry(name.to_owned()).or_default() += 1;
            }
        }
    }

    pub(crate) fn to_json(&self) -> Value {
        let tools: BTreeMap<_, _> =
            self.tools.iter().map(|(name, row)| (name, row.to_json(self.limit))).collect();
        json!({
            "max_false_alarms": self.limit,
            "all": self.all.to_json(self.limit),
            "tools": tools,
            "findings": self.findings,
            "waivers": self.waivers,
            "waived": self.waived,
        })
    }

    pub(crate) const HEADINGS: [&str; 6] =
        ["tool", "claims", "would be stopped", "false alarms", "misses, of those reviewed", "next step"];

    pub(crate) fn table(&self) -> Vec<[String; 6]> {
        let cells = |name: &str, row: &Row, advice: String| {
            let [stopped, false_alarms, missed] =
                [row.stopped, row.false_alarms, row.missed].map(|rate| rate.to_string());
            [visible(&clip(name, 60)), row.claims.to_string(), stopped, false_alarms, missed, advice]
        };
        let tools = self.tools.iter().map(|(name, row)| cells(name, row, row.advice(self.limit)));
        tools.chain([cells(ALL, &self.all, String::new())]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::Code;

    #[test]
    fn a_rejected_call_is_listed_with_the_rule_that_denied_it() {
        let denial = Finding { rule: Some("deny".to_owned()), ..Finding::new(Code::PolicyViolation, "") };
        let hold = Finding {
            rule: Some("hold".to_owned()),
            severity: Severity::Review,
            approvers: Some(1),
            ..denial.clone()
        };
        let enforced = Verdict::new(String::new(), vec![hold, denial], String::new());
        for verdict in [enforced.clone(), enforced.in_shadow()] {
            let mut report = ToolReport::new(5.0, &Value::Null, Timestamp::UNIX_EPOCH);
            report.add(&Reviewed { verdict, is_false: None, tool: None, called: Some("pay".to_owned()) });
            assert_eq!(report.tools["pay"].latest[0].1.name(), "deny");
        }
    }
}
