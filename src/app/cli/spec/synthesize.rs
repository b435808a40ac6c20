//! `receipts spec synthesize`.

use std::{num::NonZeroUsize, path::PathBuf};

use super::{SpecContext, traces};
use crate::{
    app::{
        cli::{Failure, Status, files::save, progress::Progress, tell},
        induce::{census, graph, synthesize::Induction},
    },
    types::{
        ConfigError,
        text::{counted, inert},
    },
};

#[derive(clap::Args)]
pub(super) struct SynthesizeArgs {
    /// Files or folders of traces
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The file to write or replace [default: NAME.spec.yaml, if there is none yet]
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The spec's name [default: the name of its first action]
    #[arg(short, long)]
    name: Option<String>,
    /// Find the guard of this tool, the condition under which it is called; may be repeated [default: every tool that may write]
    #[arg(short, long = "action", value_name = "TOOL")]
    actions: Vec<String>,
    /// The population of traces to use, as `receipts spec census` numbers them
    #[arg(short, long, value_name = "N", default_value = "1")]
    population: NonZeroUsize,
    /// Print the spec's steps as a Mermaid graph
    #[arg(long)]
    mermaid: bool,
}

impl SynthesizeArgs {
    pub(super) fn run(self, context: &SpecContext) -> Result<Status, Failure> {
        let traces = traces::read_all(context, &self.paths)?;
        let populations = census::populations(&traces);
        let Some(chosen) = populations.get(self.population.get() - 1) else {
            return Err(Failure::Other(format!(
                "there is no population {}: the traces with calls form {}; `receipts spec census` lists them",
                self.population,
                populations.len()
            )));
        };
        if chosen.len() < traces.len() {
            tell(&format!(
                "using {} of {} traces; `receipts spec census` shows the rest",
                chosen.len(),
                traces.len()
            ));
        }
        let spinner = Progress::spinner("fitting the spec");
        let progress = |action: &str| {
            spinner.set_message(format!(
                "fitting the guard of {} on {}",
                inert(action),
                counted(chosen.len(), "trace")
            ))
        };
        let induced = Induction { traces: chosen, redactor: context.gate.redactor(), progress: &progress }
            .run(self.name.as_deref(), &self.actions);
        drop(spinner);
        let mut induced = induced.map_err(|cause| {
            Failure::Other(format!("the traces support no spec, so none was written\n{cause}"))
        })?;
        if let Some(fields) = induced.file.induction.as_object_mut() {
            fields.insert("at".to_owned(), context.gate.now().to_string().into());
        }

        let default_path = PathBuf::from(induced.file.name.replace(['/', '\\'], "_") + ".spec.yaml");
        if self.out.is_none() && default_path.exists() {
            return Err(ConfigError::new(
                default_path.display(),
                "the file exists already; name it with `--out` to replace it",
            )
            .into());
        }
        let path = self.out.unwrap_or(default_path);
        save(
            &path,
            &serde_saphyr::to_string(&induced.file)
                .map_err(|error| ConfigError::new(path.display(), error))?,
        )?;
        if path.as_os_str() != "-" {
            let steps = &induced.file.steps;
            context.print(if self.mermaid { graph::mermaid(steps) } else { graph::outline(steps) })?;
        }
        for gated in &induced.gated {
            let [fitted, held_out] = [gated.agreement, gated.cross_validated].map(|share| share * 100.0);
            tell(&inert(&format!(
                "`{}`: {fitted:.1}% agreement on {}, {held_out:.1}% cross-validated",
                gated.action,
                counted(gated.decisions, "decision")
            )));
        }
        induced.declined.iter().for_each(|cause| tell(&inert(&format!("no guard for {cause}"))));
        Ok(Status::Clean)
    }
}
