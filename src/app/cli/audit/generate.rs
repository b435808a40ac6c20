//! `receipts audit generate`.

use std::path::PathBuf;

use super::destination::Destination;
use crate::{
    app::{
        audit::generate::{self, slug},
        cli::{Failure, Status, files::read, judge::judge, runs::each_run, tell},
    },
    config::Config,
    types::{ConfigError, text::inert},
};

#[derive(clap::Args)]
pub(in crate::app::cli) struct GenerateArgs {
    /// The tools to write cases for: a tools.json, OpenAI tool definitions or an MCP tool list
    #[arg(short, long, value_name = "FILE", default_value = "tools.json", conflicts_with = "from")]
    tools: PathBuf,
    /// Write a regression case for each of these recorded runs or packets that the gate would stop
    #[arg(long, value_name = "PATH", num_args = 1..)]
    from: Vec<PathBuf>,
    #[command(flatten)]
    destination: Destination,
}

impl GenerateArgs {
    pub(super) fn run(self, config: Config) -> Result<Status, Failure> {
        let gate = config.offline_gate()?;
        let mut cases = Vec::new();
        let mut status = Status::Clean;
        if self.from.is_empty() {
            let listed = serde_json::from_str(&read(&self.tools)?)
                .map_err(|error| error.to_string())
                .and_then(|document| generate::tools(&document));
            for tool in listed.map_err(|cause| ConfigError::new(self.tools.display(), cause))? {
                let ids = ["001_action_receipt", "002_failure_handling", "003_escalation"]
                    .map(|end| format!("CUSTOM_{}_{end}", slug(&tool.name)));
                cases.extend(generate::for_tool(&tool, ids, &gate));
            }
        } else {
            status = each_run(&self.from, &gate, |mut loaded| {
                let verdict = judge(&gate, &mut loaded, None, false);
                let Some(finding) = verdict.findings.iter().find(|finding| finding.stops()) else {
                    return Ok(Status::Clean);
                };
                let case = generate::regression(
                    &loaded.id,
                    &loaded.run,
                    finding.event.unwrap_or(loaded.run.events.len()),
                    &gate,
                );
                if case.is_none() {
                    tell(&inert(&format!(
                        "{}: the run does not record what the user asked, so it cannot be a case",
                        loaded.place
                    )));
                }
                cases.extend(case);
                Ok(Status::Clean)
            })?;
        }
        if cases.is_empty() {
            return Err(Failure::Other(
                "no case was written: `--from` needs a rejected run that records what \
                 the user asked"
                    .to_owned(),
            ));
        }
        self.destination.write(&cases).map(|_| status)
    }
}
