//! `receipts spec probe`.

use std::path::PathBuf;

use serde_json::json;

use super::{SpecContext, load, traces};
use crate::app::{
    cli::{Failure, Status},
    induce::probe,
};

#[derive(clap::Args)]
pub(super) struct ProbeArgs {
    /// The spec whose thresholds to examine
    spec: PathBuf,
    /// A file or folder of traces; may be repeated
    #[arg(short, long, value_name = "PATH", required = true)]
    traces: Vec<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl ProbeArgs {
    pub(super) fn run(self, context: &SpecContext) -> Result<Status, Failure> {
        let spec = load(&self.spec)?;
        let traces = traces::read_all(context, &self.traces)?;
        let thresholds = probe::thresholds(&spec, &traces);
        let line = |threshold: &probe::Threshold| {
            let seen = match (threshold.support_below, threshold.support_above) {
                (Some(below), Some(above)) => format!("the nearest values seen are {below} and {above}"),
                (Some(below), None) => format!("the nearest value seen is {below}, with none above"),
                (None, Some(above)) => format!("the nearest value seen is {above}, with none below"),
                (None, None) => "no value was seen on either side".to_owned(),
            };
            let advice = match threshold.probes.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
            {
                none if none.is_empty() => "no value lies in the gap".to_owned(),
                probes => format!("run cases at {probes}"),
            };
            format!("{} {} {}: {seen}; {advice}", threshold.feature, threshold.op, threshold.threshold)
        };
        if self.json {
            context.print_json(
                json!({ "spec": spec.name(), "traces": traces.len(), "thresholds": thresholds }),
            )?;
        } else if thresholds.is_empty() {
            context.print(["the spec has no threshold".to_owned()])?;
        } else {
            context.print(thresholds.iter().map(line))?;
        }
        Ok(Status::Clean)
    }
}
