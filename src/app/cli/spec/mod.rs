//! `receipts spec`.

mod census;
mod check;
mod context;
mod diff;
mod probe;
mod synthesize;
mod traces;
mod whatif;

use self::context::{SpecContext, load};
use super::{Failure, Status};
use crate::config::Config;

#[derive(clap::Args)]
pub(super) struct SpecArgs {
    /// Treat what follows each user message as a trace of its own
    #[arg(short, long, global = true)]
    episodes: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Derive a spec from traces, which are the tool calls of recorded runs
    Synthesize(synthesize::SynthesizeArgs),
    /// Find the traces that deviate from a spec or from a file of rules
    Check(check::CheckArgs),
    /// Show how two specs differ, and which recorded decisions flip
    Diff(diff::DiffArgs),
    /// Show which recorded decisions a change to a spec would flip
    Whatif(whatif::WhatIfArgs),
    /// Show the nearest recorded values on each side of every threshold
    Probe(probe::ProbeArgs),
    /// Group traces that use similar tools into populations, and describe each
    Census(census::CensusArgs),
}

impl SpecArgs {
    pub(super) fn run(self, config: Config) -> Result<Status, Failure> {
        let context = SpecContext { gate: config.offline_gate()?, episodes: self.episodes };
        match self.command {
            Command::Synthesize(command) => command.run(&context),
            Command::Check(command) => command.run(&context),
            Command::Diff(command) => command.run(&context),
            Command::Whatif(command) => command.run(&context),
            Command::Probe(command) => command.run(&context),
            Command::Census(command) => command.run(&context),
        }
    }
}
