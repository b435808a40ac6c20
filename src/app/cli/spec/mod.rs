//! `receipts spec`.

mod check;
mod compare;
mod context;
mod survey;
mod synthesize;
mod traces;

use self::context::{Bench, load};
use super::{Failure, Status, setup::Packs};
use crate::config::Config;

#[derive(clap::Args)]
pub(super) struct SpecCommand {
    /// Treat what follows each user message as a trace of its own
    #[arg(short, long, global = true)]
    episodes: bool,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Induce a spec from traces
    Synthesize(synthesize::Synthesize),
    /// Find the traces that deviate from a spec or from rules
    Check(check::Check),
    /// Show how two specs differ, and which recorded decisions flip
    Diff(compare::Diff),
    /// Show which recorded decisions a change would flip
    Whatif(compare::WhatIf),
    /// Show how closely the traces pin each threshold down
    Probe(survey::Probe),
    /// Sort traces into populations, and describe them
    Census(survey::Census),
}

impl SpecCommand {
    pub(super) fn run(self, config: Config) -> Result<Status, Failure> {
        let bench = Bench { gate: Packs::default().offline_gate(config)?, episodes: self.episodes };
        match self.verb {
            Verb::Synthesize(command) => command.run(&bench),
            Verb::Check(command) => command.run(&bench),
            Verb::Diff(command) => command.run(&bench),
            Verb::Whatif(command) => command.run(&bench),
            Verb::Probe(command) => command.run(&bench),
            Verb::Census(command) => command.run(&bench),
        }
    }
}
