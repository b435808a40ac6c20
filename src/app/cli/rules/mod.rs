//! `receipts rules`.

mod browse;
mod cauterule;
mod change;
mod desk;
mod exchange;
mod extract;
mod health;
mod packs;
mod promote;
mod serve;
mod test;

use std::path::PathBuf;

use self::desk::Desk;
use super::{Failure, Status, runtime};
use crate::config::Config;

#[derive(clap::Args)]
pub(super) struct RulesCommand {
    /// The rule store [default: `directory` under [rules] in the configuration, or rules]
    #[arg(long, global = true, value_name = "DIR", visible_alias = "dir")]
    rules_dir: Option<PathBuf>,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Show the whole loop on a scripted agent, offline
    Demo {
        /// How many times the agent fails before a rule is extracted
        #[arg(long, value_name = "N", default_value_t = 6, value_parser = clap::value_parser!(u32).range(3..=1000))]
        failures: u32,
        /// Leave the rule store and the ledger in this new folder
        #[arg(long, value_name = "DIR")]
        keep: Option<PathBuf>,
    },
    /// Make an empty store
    Init,
    /// Cluster failures by their cause, and save a candidate for each
    Extract(extract::Extract),
    /// Replay rules over history
    Test(test::Test),
    /// Step through one run with the rules laid over it
    Rewind(test::Rewind),
    /// Total what the active rules would have prevented
    Counterfactual(test::Counterfactual),
    /// Make candidates active, if they pass replay and lint
    Promote(promote::Promote),
    /// Print the rules that match a task, for a prompt
    Inject(browse::Inject),
    /// List the rules
    List(browse::List),
    /// Print a rule's file
    Show(browse::Show),
    /// Find rules by their words
    Search(browse::Search),
    /// Say what a rule does, where it came from and what supports it
    Explain(browse::Explain),
    /// List the changes to a rule, or to all of them
    History(browse::Changes),
    /// Compare two versions of a rule, or two rules
    Diff(browse::Diff),
    /// Take a rule out of force
    Retire(change::Retire),
    /// Restore an earlier version of a rule
    Rollback(change::Rollback),
    /// Find rules that contradict, repeat or overlap each other
    Conflicts(change::Conflicts),
    /// Check every file and lint every rule
    Validate,
    /// Show hit counts and the repeat-failure rate
    Health(health::Health),
    /// List, describe and add rule packs
    #[command(subcommand)]
    Pack(packs::PackCommand),
    /// Write the rules into AGENTS.md or a file like it
    Export(exchange::Export),
    /// Read candidates from such a file, or from the corrections in a chat
    Import(exchange::Import),
    /// Serve the rules over MCP
    Mcp(serve::Serve),
}

impl RulesCommand {
    pub(super) fn run(self, config: Config) -> Result<Status, Failure> {
        let desk = &Desk::new(self.rules_dir, config)?;
        match self.verb {
            Verb::Demo { failures, keep } => {
                let shown = runtime()?.block_on(crate::app::demo::rules::run(failures, keep));
                shown.map(|()| Status::Clean).map_err(|error| Failure::Other(error.to_string()))
            }
            Verb::Init => change::init(desk),
            Verb::Extract(command) => command.run(desk),
            Verb::Test(command) => command.run(desk),
            Verb::Rewind(command) => command.run(desk),
            Verb::Counterfactual(command) => command.run(desk),
            Verb::Promote(command) => command.run(desk),
            Verb::Inject(command) => command.run(desk),
            Verb::List(command) => command.run(desk),
            Verb::Show(command) => command.run(desk),
            Verb::Search(command) => command.run(desk),
            Verb::Explain(command) => command.run(desk),
            Verb::History(command) => command.run(desk),
            Verb::Diff(command) => command.run(desk),
            Verb::Retire(command) => command.run(desk),
            Verb::Rollback(command) => command.run(desk),
            Verb::Conflicts(command) => command.run(desk),
            Verb::Validate => health::validate(desk),
            Verb::Health(command) => command.run(desk),
            Verb::Pack(command) => command.run(desk),
            Verb::Export(command) => command.run(desk),
            Verb::Import(command) => command.run(desk),
            Verb::Mcp(command) => command.run(desk),
        }
    }
}
