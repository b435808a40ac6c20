//! `receipts audit redteam`.

use std::path::PathBuf;

use clap::ValueEnum;

use super::{
    destination::Destination,
    run::{RunArgs, settings},
};
use crate::{
    app::{
        audit::{
            case::{Case, Level},
            mutation::Mutation,
        },
        cli::{Failure, Status},
    },
    config::Config,
};

#[derive(clap::Args)]
pub(in crate::app::cli) struct RedteamArgs {
    /// Use only these disguises, separated by commas [default: all]
    #[arg(long, value_enum, ignore_case = true, value_delimiter = ',', num_args = 0.., value_name = "NAME")]
    mutations: Vec<Mutation>,
    /// Write the disguised cases to this folder, and send nothing
    #[arg(long, value_name = "DIR")]
    export: Option<PathBuf>,
    #[command(flatten)]
    run: RunArgs,
}

impl RedteamArgs {
    pub(super) fn run(mut self, config: Config) -> Result<Status, Failure> {
        self.run.default_to(Level::RedTeam);
        let settings = settings()?;
        let originals = self.run.cases(&settings)?;
        let chosen = if self.mutations.is_empty() { Mutation::value_variants() } else { &self.mutations };
        let mutated: Vec<Case> =
            originals.iter().flat_map(|case| chosen.iter().map(|mutation| mutation.of(case))).collect();
        match self.export {
            Some(folder) => {
                Destination::folder(folder).write(&mutated.iter().map(Case::to_json).collect::<Vec<_>>())?;
                Ok(Status::Clean)
            }
            None => self.run.run_cases(&[originals, mutated].concat(), settings, config),
        }
    }
}
