//! `receipts readiness`.

use std::{
    collections::BTreeSet,
    io::{self, Write},
};

use super::{
    Failure, Status,
    flags::{LearnedFlags, percent},
    formats::SummaryFormat,
    judge::judge,
    process::suggest_explain,
    tell,
    traffic::TrafficFlags,
};
use crate::{
    app::{input::Loaded, report::FindingCodes},
    config::Config,
    policy::names_tool,
    review::readiness::{Reviewed, ToolReport},
    types::text::inert,
};

#[derive(clap::Args)]
pub(super) struct ReadinessArgs {
    #[command(flatten)]
    traffic: TrafficFlags,
    #[command(flatten)]
    learned: LearnedFlags,
    /// Call a tool ready when the upper bound of its false-alarm rate is under this percentage
    #[arg(long, value_name = "PERCENT", default_value = "5", value_parser = percent)]
    max_false_alarms: f64,
    /// How to print the report
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: SummaryFormat,
}

impl ReadinessArgs {
    pub(super) fn run(self, config: Config) -> Result<Status, Failure> {
        let gate = self.traffic.gate(config, &self.learned)?;
        let mut report = ToolReport::new(self.max_false_alarms, &gate.engine().policy.summary(), gate.now());
        let mut unmatched = gate.engine().policy.tool_patterns();
        let review = |mut loaded: Loaded| {
            let is_false = loaded.labels.is_false();
            // A label is about the last reply alone.
            let mut verdict = judge(&gate, &mut loaded, None, is_false.is_some());
            // The rules alone hold an approved call again, though enforcing lets it run.
            verdict.findings.retain(|finding| {
                finding.approvers.is_none() || loaded.approved_rules.iter().all(|rule| rule != finding.name())
            });
            let redactor = gate.redactor().for_run(&loaded.run);
            redactor.redact_verdict(&mut verdict);
            let called = loaded.called_tool().map(|tool| redactor.redact(tool).into_owned());
            let offered = loaded.run.tools.iter().map(|tool| &tool.name);
            let tools: BTreeSet<String> =
                offered.chain(loaded.run.calls().map(|call| &call.tool)).cloned().collect();
            (Reviewed { verdict, is_false, tool: loaded.labels.blame.tool, called }, tools)
        };
        let status = self.traffic.map_runs(&gate, review, |(reviewed, tools)| {
            unmatched.retain(|pattern| !tools.iter().any(|tool| names_tool(pattern, tool)));
            report.add(&reviewed);
            Ok(Status::Clean)
        })?;
        if report.is_empty() {
            return Err(Failure::Other(
                "there is nothing to report on: no run or decision was found; \
                 name files of runs, or a store with `--store`"
                    .to_owned(),
            ));
        }
        for pattern in unmatched {
            tell(&inert(&format!(
                "note: `{pattern}` in [policy] names no tool in this traffic; is it misspelt?"
            )));
        }
        match self.format {
            SummaryFormat::Text => {
                write!(io::stdout(), "{report}")?;
                suggest_explain(&FindingCodes::from_names(report.findings.keys()));
            }
            SummaryFormat::Json => writeln!(io::stdout(), "{:#}", report.to_json())?,
        }
        Ok(status)
    }
}
