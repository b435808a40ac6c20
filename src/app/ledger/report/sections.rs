//! The report as notices and tables, in the order that an auditor asks.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    evidence::{Counts, Intervals, Report, StoppedDecision},
    holds::{HoldAccount, RecordedVote},
};
use crate::types::json::{Fields, as_text};

pub(super) struct Section {
    pub title: String,
    pub note: String,
    pub headings: &'static [&'static str],
    /// A cell may have several lines.
    pub rows: Vec<Vec<String>>,
}

fn section(
    title: &str,
    headings: &'static [&'static str],
    rows: impl Iterator<Item = Vec<String>>,
) -> Section {
    Section { title: title.to_owned(), note: String::new(), headings, rows: rows.collect() }
}

impl Section {
    fn with_note(self, note: impl Into<String>) -> Self {
        Self { note: note.into(), ..self }
    }
}

pub(super) fn to_the_second(time: &impl ToString) -> String {
    time.to_string().get(..19).unwrap_or_default().replace('T', " ")
}

fn cells(entry: &Value, names: &[&str]) -> Vec<String> {
    let cell = |name: &&str| match entry.at(name) {
        Value::String(time) if *name == "time" => to_the_second(time),
        Value::Array(items) => items.iter().map(as_text).collect::<Vec<_>>().join("\n"),
        other => as_text(other).into_owned(),
    };
    names.iter().map(cell).collect()
}

fn counts(title: &str, headings: &'static [&'static str], counts: &Counts) -> Section {
    section(title, headings, counts.iter().map(|(name, count)| vec![name.clone(), count.to_string()]))
}

fn decisions(title: &str, by_stage: &BTreeMap<String, Counts>) -> Section {
    let row = |(stage, counts): (&String, &Counts)| {
        let counts = ["allow", "escalate", "reject"].map(|name| counts.get(name).unwrap_or(&0).to_string());
        [stage.clone()].into_iter().chain(counts).collect()
    };
    section(title, &["On", "Allow", "Escalate", "Reject"], by_stage.iter().map(row))
}

fn intervals(title: &str, headings: &'static [&'static str], intervals: &Intervals) -> Section {
    let rows = intervals.iter().map(|(name, interval)| {
        vec![
            name.clone(),
            to_the_second(&interval.from),
            to_the_second(&interval.to),
            interval.decisions.to_string(),
        ]
    });
    section(title, headings, rows)
}

fn stops(title: &str, stops: &[StoppedDecision]) -> Section {
    let row = |StoppedDecision { id, time, caller, what, why }: &StoppedDecision| {
        vec![to_the_second(time), caller.clone().unwrap_or_default(), format!("{what}\n{id}"), why.join("\n")]
    };
    section(title, &["Time", "Caller", "What", "Why"], stops.iter().map(row))
}

fn vote(RecordedVote { time, action, reviewer, roles, reason }: &RecordedVote) -> String {
    let verb = match action.as_str() {
        "approve" => "approved",
        "reject" => "rejected",
        "retract" => "took the approval back",
        _ => "cancelled",
    };
    let roles = if roles.is_empty() { String::new() } else { format!(" ({})", roles.join(", ")) };
    let reason = if reason.is_empty() { String::new() } else { format!(": {reason}") };
    format!("{reviewer}{roles} {verb} at {}{reason}", to_the_second(time))
}

fn holds<'a>(title: &str, accounts: impl Iterator<Item = &'a HoldAccount>) -> Section {
    let row = |account: &HoldAccount| {
        let mut ending = account.ending.label().to_owned();
        if account.is_open()
            && let Some(expires) = account.expires
        {
            ending += &format!(", until {}", to_the_second(&expires));
        }
        vec![
            to_the_second(&account.opened),
            account.requester.clone().unwrap_or_default(),
            format!("{}\n{}\n{}", account.what, account.rules.join(", "), account.id),
            account.votes.iter().map(vote).collect::<Vec<_>>().join("\n"),
            ending,
        ]
    };
    section(title, &["Held at", "Caller", "What, and by which rule", "Votes", "Outcome"], accounts.map(row))
}

fn policy(digest: &str, policy: &Value) -> [Section; 4] {
    let title = |what: &str| format!("{what} of {}", digest.get(..19).unwrap_or(digest));
    let of_packs = |name| {
        policy.list("packs").iter().flat_map(move |pack| pack.list(name).iter().map(move |item| (pack, item)))
    };
    let rules =
        of_packs("rules").map(|(_, rule)| cells(rule, &["id", "effect", "approvers", "role", "state"]));
    let mut limits = BTreeMap::<_, Vec<&str>>::new();
    for (pack, limit) in of_packs("limits") {
        let (name, amount) = limit.as_str().and_then(|limit| limit.split_once(": ")).unwrap_or_default();
        limits.entry((pack.text("name"), name)).or_default().push(amount);
    }
    let limits = limits
        .into_iter()
        .map(|((pack, name), amounts)| vec![pack.to_owned(), name.to_owned(), amounts.join(", ")]);
    let waivers = policy
        .list("waivers")
        .iter()
        .map(|waiver| cells(waiver, &["rule", "scope", "until", "granted_by", "reason"]));
    let settings =
        [("specs", "Spec in force"), ("enforce", "Only this is enforced"), ("shadow", "In shadow")];
    let settings = settings.into_iter().flat_map(|(name, label)| {
        policy.list(name).iter().map(move |item| vec![label.to_owned(), as_text(item).into_owned()])
    });
    let reported = if policy.at("trust_reported") == true { "were" } else { "were not" };
    let note = format!(
        "An inactive rule lacks a setting, and checked nothing. \
         Writes that only a client reported {reported} evidence."
    );
    [
        section(&title("Rules"), &["Rule", "Effect", "Approvers", "Role", "State"], rules).with_note(note),
        section(&title("Specs and enforcement"), &["Setting", "Covers"], settings),
        section(&title("Limits"), &["Pack", "Limit", "Amounts"], limits),
        section(&title("Waivers"), &["Rule or code", "Scope", "Until", "Granted by", "Reason"], waivers),
    ]
}

impl Report {
    pub(super) fn period(&self) -> String {
        let since = self.since.as_ref().map_or("the first entry".to_owned(), to_the_second);
        let until = self.until.as_ref().map_or("now".to_owned(), to_the_second);
        format!("From {since} until {until}. Made at {}. All times are in UTC.", to_the_second(&self.made_at))
    }

    /// What a reader must know before they take it for the whole story.
    pub(super) fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        if !self.filters.is_empty() {
            caveats.push(format!(
                "This report is filtered, and leaves out all but: {}.",
                self.filters.join(", ")
            ));
        }
        if self.policy_use.is_empty() {
            caveats.push("No decision matches, so this says nothing of what the agents did.".to_owned());
        }
        if self.is_public {
            caveats.push(
                "It was made with public keys alone, so it has no payees, quotes or reasons.".to_owned(),
            );
        }
        caveats
    }

    /// One row for each reviewer and sort of access.
    fn access(&self) -> Section {
        let mut counts = BTreeMap::<_, usize>::new();
        for entry in self.reviews.iter().filter(|entry| !entry.has("state")) {
            *counts.entry((entry.text("reviewer"), entry.text("action"))).or_default() += 1;
        }
        let rows = counts
            .into_iter()
            .map(|((who, action), count)| vec![who.to_owned(), action.replace('_', " "), count.to_string()]);
        section("Sign-ins, views and marks", &["Reviewer", "Action", "Times"], rows)
    }

    pub(super) fn sections(&self) -> Vec<Section> {
        const BY_PROCESS: &[&str] = &["Process", "First decision", "Last", "Decisions"];
        let other = self
            .other
            .iter()
            .map(|entry| cells(entry, &["time", "kind", "id", "action", "lost", "decisions"]));
        let mut sections = vec![
            decisions("Decisions that were enforced", &self.decisions),
            stops("What was rejected", &self.rejected),
            holds("What was held, and how it ended", self.holds.iter().filter(|account| !account.is_open())),
            holds("What is still waiting", self.holds.iter().filter(|account| account.is_open()))
                .with_note("As of when this report was made."),
            counts("Findings that stopped something", &["Rule or code", "Decisions"], &self.findings),
            counts("Breaches", &["Were", "Decisions"], &self.breaches),
            counts("Outcomes of the calls that ran", &["Outcome", "Calls"], &self.outcomes),
            decisions("Decisions in shadow mode", &self.shadow_decisions).with_note("These stopped nothing."),
            stops("What went ahead in shadow, and would have been stopped", &self.would_have_stopped),
            intervals("Time in shadow", BY_PROCESS, &self.shadow),
            intervals("Time with failing open allowed", BY_PROCESS, &self.may_fail_open),
            intervals("Decisions that failed open", BY_PROCESS, &self.failed_open),
            section(
                "Gaps, erasures and legal holds",
                &["Time", "Kind", "Id", "Action", "Entries lost", "Decisions erased"],
                other,
            ),
            intervals(
                "Policies in force",
                &["Digest", "First decision", "Last", "Decisions"],
                &self.policy_use,
            ),
        ];
        // These entries name no caller or rule, so a filter would leave a table that says "None".
        if self.filters.is_empty() {
            sections.push(self.access());
        }
        sections.extend(self.policies.iter().flat_map(|(digest, summary)| policy(digest, summary)));
        sections
    }
}
