//! The readiness of each tool, for a terminal.

use std::fmt;

use serde_json::json;

use crate::{
    review::readiness::{NO_TOOL, ToolReport},
    types::{
        json::{Fields, as_text},
        text::{clip, counted, inert},
    },
};

impl ToolReport {
    fn write_table(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.table().into_iter().map(|row| row.map(|cell| inert(&cell)));
        let table: Vec<_> = [Self::HEADINGS.map(str::to_owned)].into_iter().chain(rows).collect();
        write!(f, "{}", super::text::columns(&table))?;
        writeln!(
            f,
            "\nRates are of the verdicts about each tool, with their 95% intervals. A tool is ready once its"
        )?;
        writeln!(f, "false alarms and unreviewed stops together are surely under {}%.", self.limit)
    }
}

impl fmt::Display for ToolReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_table(f)?;
        writeln!(
            f,
            "\nEnforcing would have stopped {} of {}.",
            self.all.stopped.hits,
            counted(self.all.stopped.total, "verdict")
        )?;
        for (name, count) in &self.findings {
            writeln!(f, "  {count} for {}", inert(name))?;
        }
        for (name, row) in self.tools.iter().filter(|(_, row)| !row.latest.is_empty()) {
            writeln!(f, "\nThe latest for {}:", inert(name))?;
            for (id, finding) in &row.latest {
                let said = finding
                    .claim
                    .as_ref()
                    .map_or(finding.message.clone(), |claim| format!("\"{}\"", clip(claim, 100)));
                writeln!(f, "  {}", inert(&format!("{id}  {}  {said}", finding.name())))?;
            }
        }
        if !self.waivers.is_empty() {
            writeln!(f, "\nWaivers:")?;
        }
        for waiver in &self.waivers {
            let [rule, scope, until, by, reason] =
                ["rule", "scope", "until", "granted_by", "reason"].map(|name| as_text(waiver.at(name)));
            let state = if waiver.at("has_expired") == true { "expired" } else { "until" };
            writeln!(f, "  {}", inert(&format!("{rule} for {scope}, {state} {until}, by {by}: {reason}")))?;
        }
        for (name, count) in &self.waived {
            writeln!(f, "  {count} let through for {}", inert(name))?;
        }
        let ready = self.tools.iter().filter(|(name, row)| *name != NO_TOOL && row.is_ready(self.limit));
        let selectors: Vec<String> = ready.map(|(name, _)| format!("{{ tool = {} }}", json!(name))).collect();
        if selectors.is_empty() {
            return Ok(());
        }
        writeln!(
            f,
            "\nTo enforce the tools that are ready:\n\n[policy]\nenforce = [{}]",
            inert(&selectors.join(", "))
        )
    }
}
