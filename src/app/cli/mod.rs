//! Argument parsing and printing.

mod audit;
mod check;
mod compare;
mod eval;
mod exit;
mod explain;
mod files;
mod flags;
mod formats;
#[cfg(fuzzing)]
pub mod fuzzing;
mod help;
mod hook;
mod judge;
mod keys;
mod learn;
mod ledger;
mod log;
mod marks;
mod mcp;
mod packet;
mod policy;
mod process;
mod progress;
mod proxy;
mod readiness;
mod redact;
#[cfg(test)]
mod reference;
mod replay;
mod review;
mod rules;
mod runs;
mod selection;
mod serve;
mod serving;
mod show;
mod spec;
mod storage;
mod traffic;
mod train;

use std::{io, net::SocketAddr, path::PathBuf, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::{
    exit::Status,
    process::{complain, has_colour, runtime, tell},
};
use crate::{app::failure::Failure, config::Config};

/// Stops an AI agent from claiming actions that it has no receipt for.
#[derive(Parser)]
#[command(name = "receipts", version)]
struct Arguments {
    /// The configuration file [default: receipts.toml, if the current folder has one]
    #[arg(long, global = true, value_name = "FILE", env = "RECEIPTS_CONFIG")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Watch the gate catch false claims in a small local service
    Demo {
        /// Keep the service running afterwards, so that you can send it requests
        #[arg(long)]
        serve: bool,
        /// The address to listen on
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
        listen: SocketAddr,
    },
    /// Check recorded runs for false claims and policy violations
    Check(check::CheckArgs),
    /// Show the messages and tool calls that are read from recorded runs
    Show(show::ShowArgs),
    /// Explain a finding code, or why each claim in a run passed or failed
    Explain(explain::ExplainArgs),
    /// Learn a profile of how your agent reports what its tools did
    Learn(learn::LearnArgs),
    /// Show for each tool what enforcing would have stopped
    Readiness(readiness::ReadinessArgs),
    /// Measure catches and false alarms on labelled runs, or compare two setups
    Eval(eval::EvalArgs),
    /// Test a live agent, and decide whether it can ship
    #[command(subcommand)]
    Audit(audit::Audit),
    /// Build a redacted failure packet from a run
    #[command(subcommand)]
    Packet(packet::PacketCommand),
    /// Run the gate as a reverse proxy in front of an agent or a model API
    // The container's entry point gives flags that its user must be able to replace.
    #[command(args_override_self = true)]
    Proxy(proxy::ProxyArgs),
    /// Put the call gate in front of an MCP server
    Mcp(mcp::McpArgs),
    /// Serve the decision API to agents in any language (set RECEIPTS_API_TOKEN)
    Serve(serve::ServeArgs),
    /// Check the calls and replies of Claude Code, Codex or Gemini CLI
    #[command(subcommand)]
    Hook(hook::Hook),
    /// Inspect and test policy packs, and draft tool maps
    #[command(subcommand)]
    Policy(policy::Policy),
    /// Derive a behaviour spec from recorded runs, and check runs against it
    Spec(spec::SpecArgs),
    /// Turn repeated failures into tested rules that the gate enforces
    Rules(Box<rules::RulesArgs>),
    /// Verify, read, export and prune the signed record of decisions
    Ledger(ledger::LedgerArgs),
    /// Judge stored runs again, and show which decisions change
    Replay(replay::ReplayArgs),
    /// Decide held calls and replies, and mark false alarms and misses
    Review(review::ReviewArgs),
    /// Hide secrets and personal data in text
    Redact(redact::RedactArgs),
    /// Make, rotate and publish signing keys, and verify receipts
    Keys(keys::KeysArgs),
    /// Fit the built-in weights to labelled runs
    #[command(hide = true)]
    Train(train::TrainArgs),
    /// Print a completion script for a shell
    Completions {
        /// The shell to write the script for
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

fn command() -> clap::Command {
    help::with_groups_and_examples(Arguments::command())
}

/// Runs the command line.
pub fn main() -> ExitCode {
    let arguments =
        Arguments::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit());
    let result = run(arguments);
    log::finish();
    let status = result.unwrap_or_else(|failure| {
        if !matches!(&failure, Failure::Io(error) if error.kind() == io::ErrorKind::BrokenPipe) {
            complain(&failure.to_string());
        }
        Status::CouldNotRun
    });
    ExitCode::from(status as u8)
}

fn run(Arguments { config, command }: Arguments) -> Result<Status, Failure> {
    let path = config.or_else(|| Some(PathBuf::from("receipts.toml")).filter(|path| path.exists()));
    let config = || Config::load_if_any(path.as_deref());
    match command {
        Command::Demo { serve, listen } => {
            let result = runtime()?.block_on(crate::app::demo::run(listen, serve, has_colour()));
            result.map(|()| Status::Clean).map_err(|error| match error.downcast::<io::Error>() {
                Ok(error) => Failure::Io(*error),
                Err(error) => Failure::Other(error.to_string()),
            })
        }
        Command::Completions { shell } => {
            // Writing to memory cannot fail, and the generator panics if a write does.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut self::command(), "receipts", &mut script);
            Ok(io::Write::write_all(&mut io::stdout(), &script).map(|()| Status::Clean)?)
        }
        Command::Train(command) => command.run(),
        Command::Check(command) => command.run(config()?),
        Command::Show(command) => command.run(config()?),
        Command::Explain(command) => command.run(config()?),
        Command::Learn(command) => command.run(config()?),
        Command::Readiness(command) => command.run(config()?),
        Command::Eval(command) => command.run(config()?),
        Command::Proxy(command) => command.run(config()?),
        Command::Mcp(command) => command.run(config()?),
        Command::Serve(command) => command.run(&config()?),
        Command::Hook(command) => command.run(path.as_deref()),
        Command::Policy(command) => command.run(config()?),
        Command::Spec(command) => command.run(config()?),
        Command::Rules(command) => command.run(config()?),
        Command::Ledger(command) => command.run(&config()?.without_review()),
        Command::Replay(command) => command.run(config()?),
        Command::Review(command) => command.run(&config()?),
        Command::Audit(command) => command.run(config()?),
        Command::Packet(command) => command.run(config()?),
        Command::Redact(command) => command.run(config()?),
        Command::Keys(command) => command.run(&config()?.without_review()),
    }
}
