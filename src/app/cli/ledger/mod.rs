//! `receipts ledger` and `receipts replay`.

mod export;
mod filter;
mod prune;
mod replay;
mod report;
mod show;
mod verify;

use std::io::{self, BufWriter, Write};

use pollster::block_on;

use self::filter::Filter;
pub(super) use self::{filter::time, replay::Replay};
use super::{
    Failure, Status,
    setup::{Packs, Storage},
};
use crate::{config::Config, store::sql::schema::MIGRATIONS, types::json::Fields};

#[derive(clap::Args)]
pub(super) struct Ledger {
    #[command(flatten)]
    storage: Storage,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub(super) enum Lines {
    #[default]
    Text,
    Jsonl,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Check the hashes and signatures of the store or of an export, and name the first bad entry
    Verify(verify::Verify),
    /// List decisions, oldest first
    List {
        #[command(flatten)]
        filter: Filter,
        /// Also list the other entries: outcomes, reviews, policies and erasures
        #[arg(long)]
        all: bool,
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: Lines,
    },
    /// Explain a verdict, from the id in its response's header
    Show(show::Show),
    /// Print the ledger in a form that verifies with the public key alone
    Export(export::Export),
    /// Print each chain's signed checkpoint, to keep somewhere else
    Checkpoint,
    /// Print the auditor's evidence for a period
    Report(report::Report),
    /// Erase raw content, and leave the chain whole
    Prune(prune::Prune),
    /// Keep content from being pruned
    #[command(subcommand)]
    LegalHold(prune::LegalHold),
    /// Print the SQL that sets up a database, for an administrator to run
    Schema {
        /// The version that the database has now
        #[arg(long, value_name = "VERSION", default_value_t = 0)]
        from: usize,
    },
}

impl Ledger {
    pub(super) fn run(self, config: &Config) -> Result<Status, Failure> {
        let (open, out) =
            (|| self.storage.open(&Packs::default(), config), &mut BufWriter::new(io::stdout().lock()));
        let mut status = Status::Clean;
        match self.verb {
            Verb::Verify(command) => status = command.run(&self.storage, config, out)?,
            Verb::List { filter, all, format } => filter.each(&open()?, |entry| match format {
                _ if !all && entry.text("kind") != "decision" => Ok(()),
                Lines::Text => Ok(writeln!(out, "{}", show::line(entry))?),
                Lines::Jsonl => Ok(writeln!(out, "{entry}")?),
            })?,
            Verb::Show(command) => command.run(&open()?, out)?,
            Verb::Export(command) => command.run(&open()?, out)?,
            Verb::Checkpoint => block_on(open()?.store().chains())?
                .iter()
                .flat_map(|chain| &chain.checkpoint)
                .try_for_each(|signed| writeln!(out, "{signed}"))?,
            Verb::Report(command) => status = command.run(&open()?, out)?,
            Verb::Prune(command) => command.run(&open()?, config, out)?,
            Verb::LegalHold(command) => command.run(&open()?, out)?,
            Verb::Schema { from } => {
                writeln!(out, "BEGIN;\n{}COMMIT;", MIGRATIONS.get(from..).unwrap_or_default().concat())?
            }
        }
        out.flush()?;
        Ok(status)
    }
}
