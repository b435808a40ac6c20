//! Entries in words.

use std::{collections::BTreeSet, io::Write};

use pollster::block_on;
use serde_json::Value;

use super::Lines;
use crate::{
    app::cli::Failure,
    gate::Gate,
    ledger::read::{PAGE, fields},
    store::{Scan, kind},
    types::{
        json::{Fields, as_text},
        text::inert,
    },
};

#[derive(clap::Args)]
pub(super) struct Show {
    /// The id of a verdict, a hold or a receipt
    id: String,
    /// Print its failure packet instead
    #[arg(long, conflicts_with = "format")]
    packet: bool,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Lines,
}

/// The rule or code of each finding, once.
pub(super) fn finding_names(entry: &Value) -> BTreeSet<&str> {
    entry.list("findings").iter().filter_map(|finding| finding.any(&["rule", "code"]).as_str()).collect()
}

pub(super) fn line(entry: &Value) -> String {
    let shadow = if entry.text("mode") == "shadow" { "(shadow)" } else { "" };
    let what = as_text(entry.any(&["decision", "outcome", "action"]));
    let names = finding_names(entry).into_iter().collect::<Vec<_>>().join(",");
    let requested = entry
        .list("requested")
        .iter()
        .map(|tool| format!("asks for {}", as_text(tool)))
        .collect::<Vec<_>>()
        .join(", ");
    let rest = [
        entry.any(&["reviewer", "caller"]).as_str().unwrap_or_default(),
        entry.any(&["tool", "route"]).as_str().unwrap_or_default(),
        &requested,
        &names,
        shadow,
        entry.text("reason"),
    ];
    let rest: Vec<&str> = rest.into_iter().filter(|text| !text.is_empty()).collect();
    let time = entry.text("time").get(..19).unwrap_or_default();
    inert(
        format!(
            "{time}Z  {}  {:<7} {what:<8}  {}",
            entry.text("id"),
            as_text(entry.any(&["stage", "kind"])),
            rest.join("  ")
        )
        .trim_end(),
    )
}

fn explain(entry: &Value) -> Vec<String> {
    let facts = [
        "decision",
        "stage",
        "time",
        "mode",
        "caller",
        "conversation",
        "route",
        "tool",
        "call",
        "hold",
        "failed_open",
        "policy_digest",
        "engine_digest",
        "chain",
        "seq",
    ];
    let mut lines: Vec<String> = facts
        .iter()
        .filter(|name| entry.has(name))
        .map(|name| format!("{name:<14}{}", as_text(entry.at(name))))
        .collect();
    lines.extend(
        (!entry.list("completed").is_empty())
            .then(|| format!("{:<14}{}", "completed", entry.at("completed"))),
    );
    for finding in entry.list("findings") {
        lines.extend([
            String::new(),
            format!(
                "{}[{}]: {}",
                finding.text("severity"),
                as_text(finding.any(&["rule", "code"])),
                finding.text("message")
            ),
        ]);
        lines.extend(finding.at("claim").as_str().map(|claim| format!("  said: \"{claim}\"")));
        lines.extend(finding.list("evidence").iter().map(|evidence| format!("  - {}", as_text(evidence))));
        lines.extend(finding.at("prevented").as_bool().map(|prevented| {
            if prevented { "  it was prevented" } else { "  it was only seen, not prevented" }.to_owned()
        }));
        lines.push(format!("  help: {}", finding.text("hint")));
    }
    lines
}

impl Show {
    pub(super) fn run(self, gate: &Gate, out: &mut impl Write) -> Result<(), Failure> {
        let id = self.id.trim();
        if self.packet {
            let packet = block_on(gate.store().document(kind::PACKET, id))?;
            let packet = packet.ok_or_else(|| {
                Failure::Other(format!(
                    "`{id}` has no packet: it was allowed, has been erased, or is not in this store"
                ))
            })?;
            return Ok(writeln!(out, "{}", String::from_utf8_lossy(&packet.body))?);
        }
        let find = |id: &str| {
            block_on(gate.store().entries(Scan::Id(id.to_owned()), PAGE))
                .map(|found| found.iter().map(fields).collect::<Vec<_>>())
        };
        let mut entries = find(id)?;
        let first = entries
            .first()
            .cloned()
            .ok_or_else(|| Failure::Other(format!("the ledger has no entry with the id `{id}`")))?;
        // What became of it: the call's outcome, the hold's reviews, and the decision that spent the approval.
        let (mut seen, mut next) = (BTreeSet::from([id.to_owned()]), 0);
        while let Some(entry) = entries.get(next).cloned() {
            for related in ["hold", "verdict", "call"]
                .iter()
                .filter_map(|name| entry.at(name).as_str())
                .filter(|related| seen.insert((*related).to_owned()))
            {
                entries.extend(find(related)?);
            }
            next += 1;
        }
        entries.sort_by_key(|entry| entry.text("time").parse::<jiff::Timestamp>().ok());
        if self.format == Lines::Jsonl {
            return Ok(entries.iter().try_for_each(|entry| writeln!(out, "{entry}"))?);
        }
        let mut lines = if first.text("kind") == "decision" { explain(&first) } else { Vec::new() };
        lines.push(String::new());
        lines.extend(entries.iter().map(line));
        let has_run = |entry: &&Value| {
            entry.text("stage") == "call"
                && (entry.text("decision") == "allow" || entry.text("mode") == "shadow")
        };
        let open = entries
            .iter()
            .filter(has_run)
            .filter(|call| entries.iter().all(|entry| entry.at("id") != call.at("call")));
        lines.extend(open.map(|call| {
            format!(
                "The outcome of {} is unknown: it is running, or its process ended first.",
                call.text("call")
            )
        }));
        Ok(lines.iter().try_for_each(|line| writeln!(out, "{}", inert(line)))?)
    }
}
