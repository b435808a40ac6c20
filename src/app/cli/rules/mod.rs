//! `receipts rules`.

mod browse;
mod cauterule;
mod change;
mod conflicts;
mod context;
mod counterfactual;
mod exchange;
mod explain;
mod extract;
mod health;
mod history;
mod packs;
mod promote;
mod rewind;
mod serve;
mod test;
mod validate;
mod versions;

use std::path::PathBuf;

use self::context::RulesContext;
use super::{Failure, Status, runtime};
use crate::config::Config;

#[derive(clap::Args)]
pub(super) struct RulesArgs {
    /// The rule store [default: `directory` under [rules] in the configuration, or rules]
    #[arg(long, global = true, value_name = "DIR", visible_alias = "dir")]
    rules_dir: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Watch a scripted agent fail, and a rule be learned and enforced
    Demo {
        /// How many times the agent fails before a rule is extracted
        #[arg(long, value_name = "N", default_value_t = 6, value_parser = clap::value_parser!(u32).range(3..=1000))]
        failures: u32,
        /// Leave the rule store and the ledger in this new folder
        #[arg(long, value_name = "DIR")]
        keep: Option<PathBuf>,
    },
    /// Create an empty rule store
    Init,
    /// Group failures by their cause, and save a candidate rule for each
    Extract(extract::ExtractArgs),
    /// Replay rules over recorded runs, to see what they would have stopped
    Test(test::TestArgs),
    /// Print one run step by step, with the rules that apply at each step
    Rewind(rewind::RewindArgs),
    /// Count the failures that the active rules would have prevented
    Counterfactual(counterfactual::CounterfactualArgs),
    /// Make candidate rules active, if they pass replay and lint
    Promote(promote::PromoteArgs),
    /// Print the rules that match a task, to add to an agent's prompt
    Inject(browse::InjectArgs),
    /// List the rules
    List(browse::ListArgs),
    /// Print a rule's file
    Show(browse::ShowArgs),
    /// Find rules by their words
    Search(browse::SearchArgs),
    /// Explain what a rule does, where it came from and what supports it
    Explain(explain::ExplainArgs),
    /// List the changes to a rule, or to all of them
    History(versions::HistoryArgs),
    /// Compare two versions of a rule, or two rules
    Diff(versions::DiffArgs),
    /// Take a rule out of force
    Retire(change::RetireArgs),
    /// Restore an earlier version of a rule
    Rollback(change::RollbackArgs),
    /// Find rules that contradict, repeat or overlap each other
    Conflicts(conflicts::ConflictsArgs),
    /// Check every file and lint every rule
    Validate,
    /// Show how often each rule fires, and how often failures repeat
    Health(health::HealthArgs),
    /// List, describe and add rule packs
    #[command(subcommand)]
    Pack(packs::PackCommand),
    /// Write the rules into AGENTS.md or a file like it
    Export(exchange::ExportArgs),
    /// Read candidate rules from a file like AGENTS.md, or from a user's corrections in a chat
    Import(exchange::ImportArgs),
    /// Serve the rules over MCP
    Mcp(serve::ServeArgs),
}

impl RulesArgs {
    pub(super) fn run(self, config: Config) -> Result<Status, Failure> {
        let context = &RulesContext::new(self.rules_dir, config)?;
        match self.command {
            Command::Demo { failures, keep } => {
                let result = runtime()?.block_on(crate::app::demo::rules::run(failures, keep));
                result.map(|()| Status::Clean).map_err(|error| Failure::Other(error.to_string()))
            }
            Command::Init => change::init(context),
            Command::Extract(command) => command.run(context),
            Command::Test(command) => command.run(context),
            Command::Rewind(command) => command.run(context),
            Command::Counterfactual(command) => command.run(context),
            Command::Promote(command) => command.run(context),
            Command::Inject(command) => command.run(context),
            Command::List(command) => command.run(context),
            Command::Show(command) => command.run(context),
            Command::Search(command) => command.run(context),
            Command::Explain(command) => command.run(context),
            Command::History(command) => command.run(context),
            Command::Diff(command) => command.run(context),
            Command::Retire(command) => command.run(context),
            Command::Rollback(command) => command.run(context),
            Command::Conflicts(command) => command.run(context),
            Command::Validate => validate::run(context),
            Command::Health(command) => command.run(context),
            Command::Pack(command) => command.run(context),
            Command::Export(command) => command.run(context),
            Command::Import(command) => command.run(context),
            Command::Mcp(command) => command.run(context),
        }
    }
}
