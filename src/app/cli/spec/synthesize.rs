//! `receipts spec synthesize`.

use std::{num::NonZeroUsize, path::PathBuf};

use indicatif::{ProgressBar, ProgressFinish};

use super::{Bench, traces};
use crate::{
    app::{
        cli::{Failure, Status, setup::save, tell},
        induce::{census, graph, synthesize::Induction},
    },
    types::{ConfigError, text::inert},
};

#[derive(clap::Args)]
pub(super) struct Synthesize {
    /// Files or folders of traces
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The file to write or replace [default: NAME.spec.yaml, if there is none yet]
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The spec's name [default: that of its first action]
    #[arg(short, long)]
    name: Option<String>,
    /// A tool to find the guard of; may be repeated [default: each that may write]
    #[arg(short, long = "action", value_name = "TOOL")]
    actions: Vec<String>,
    /// The population, as `census` numbers them
    #[arg(short, long, value_name = "N", default_value = "1")]
    population: NonZeroUsize,
    /// Print the graph as Mermaid
    #[arg(long)]
    mermaid: bool,
}

impl Synthesize {
    pub(super) fn run(self, bench: &Bench) -> Result<Status, Failure> {
        let traces = traces::read_all(&bench.gate, &self.paths, bench.episodes)?;
        let populations = census::populations(&traces);
        let Some(chosen) = populations.get(self.population.get() - 1) else {
            return Err(Failure::Other(format!(
                "there is no population {}: the traces with calls form {}",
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
        let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        let progress = |action: &str| {
            spinner.set_message(format!("fitting the guard of {} on {} traces", inert(action), chosen.len()))
        };
        let induced = Induction { traces: chosen, redactor: bench.gate.redactor(), progress: &progress }
            .run(self.name.as_deref(), &self.actions);
        drop(spinner);
        let mut induced = induced.map_err(|cause| {
            Failure::Other(format!("the traces support no spec, so none was written\n{cause}"))
        })?;
        induced
            .file
            .induction
            .as_object_mut()
            .into_iter()
            .for_each(|fields| drop(fields.insert("at".to_owned(), bench.gate.now().to_string().into())));

        let usual = PathBuf::from(induced.file.name.replace(['/', '\\'], "_") + ".spec.yaml");
        if self.out.is_none() && usual.exists() {
            return Err(
                ConfigError::new(usual.display(), "it exists; name it with `--out` to replace it").into()
            );
        }
        let path = self.out.unwrap_or(usual);
        save(
            &path,
            &serde_saphyr::to_string(&induced.file)
                .map_err(|error| ConfigError::new(path.display(), error))?,
        )?;
        if path.as_os_str() != "-" {
            let steps = &induced.file.steps;
            bench.say(if self.mermaid { graph::mermaid(steps) } else { graph::outline(steps) })?;
        }
        for gated in &induced.gated {
            let [fitted, held_out] = [gated.agreement, gated.cross_validated].map(|share| share * 100.0);
            tell(&inert(&format!(
                "`{}`: {fitted:.1}% agreement on {} decisions, {held_out:.1}% cross-validated",
                gated.action, gated.decisions
            )));
        }
        induced.declined.iter().for_each(|cause| tell(&inert(&format!("no guard for {cause}"))));
        Ok(Status::Clean)
    }
}
