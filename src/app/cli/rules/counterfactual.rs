//! `receipts rules counterfactual`.

use std::collections::BTreeSet;

use serde_json::json;

use super::{
    context::{JsonFlag, RulesContext},
    history::HistoryFlags,
};
use crate::{
    app::{
        cli::{Failure, Status},
        rules::replay::{RuleMatcher, TEXT_ONLY},
    },
    policy::standing::file::RuleStatus,
    types::text::counted,
};

#[derive(clap::Args)]
pub(super) struct CounterfactualArgs {
    /// Count the candidate rules as well as the active ones
    #[arg(long)]
    candidates: bool,
    #[command(flatten)]
    runs: HistoryFlags,
    #[command(flatten)]
    output: JsonFlag,
}

impl CounterfactualArgs {
    pub(super) fn run(self, context: &RulesContext) -> Result<Status, Failure> {
        let store = context.store()?;
        let found = context.require_history(&self.runs)?;
        let labelled_runs = &found.history.labelled_runs;
        let mut stopped = BTreeSet::new();
        let mut advised = BTreeSet::new();
        let mut lines = Vec::new();
        let mut rows = Vec::new();
        for rule in store.rules().filter(|rule| {
            rule.status == RuleStatus::Active || self.candidates && rule.status == RuleStatus::Candidate
        }) {
            let matcher = RuleMatcher::new(rule)?;
            let reached: Vec<(bool, usize)> = labelled_runs
                .iter()
                .zip(0..)
                .filter(|(labelled_run, _)| matcher.reaches(labelled_run))
                .map(|(labelled_run, at)| (labelled_run.failed, at))
                .collect();
            let failures = reached.iter().filter(|(failed, _)| *failed).count();
            let successes = reached.len() - failures;
            let is_enforced = rule.check.is_some();
            if !reached.is_empty() {
                let note = if is_enforced { String::new() } else { format!(" ({TEXT_ONLY})") };
                lines.push(format!(
                    "{}  {}, {}{note}",
                    rule.id,
                    counted(failures, "failure"),
                    counted(successes, "success")
                ));
            }
            rows.push(json!({
                "rule": rule.id,
                "failures": failures,
                "successes": successes,
                "enforced": is_enforced,
            }));
            if is_enforced {
                stopped.extend(reached);
            } else {
                advised.extend(reached);
            }
        }
        let failures = labelled_runs.iter().filter(|labelled_run| labelled_run.failed).count();
        let successes = labelled_runs.len() - failures;
        let prevented = stopped.iter().filter(|(failed, _)| *failed).count();
        let broken = stopped.len() - prevented;
        let only_advised = advised.difference(&stopped).filter(|(failed, _)| *failed).count();
        lines.push(format!(
            "The gate would have prevented {prevented} of {}, and broken {broken} of {}. \
             Text-only rules match {only_advised} more of the failures.",
            counted(failures, "failure"),
            counted(successes, "success")
        ));
        let totals = json!({
            "failures": failures,
            "prevented": prevented,
            "advised": only_advised,
            "successes": successes,
            "broken": broken,
            "rules": rows,
        });
        if self.output.json { context.print_json(totals) } else { context.print(lines) }?;
        Ok(found.status)
    }
}
