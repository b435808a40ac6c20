//! Argument parsing and printing.

mod audit;
mod check;
mod compare;
mod eval;
mod exit;
mod explain;
#[cfg(fuzzing)]
pub mod fuzzing;
mod help;
mod hook;
mod keys;
mod learn;
mod ledger;
mod log;
mod marks;
mod mcp;
mod packet;
mod policy;
mod process;
mod proxy;
mod readiness;
mod redact;
mod replay;
mod review;
mod rules;
mod runs;
mod selection;
mod serve;
mod setup;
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
    /// The configuration file [default: receipts.toml, if there is one here]
    #[arg(long, global = true, value_name = "FILE", env = "RECEIPTS_CONFIG")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show the gate at work on a small service, on loopback
    Demo {
        /// Keep the service up afterwards
        #[arg(long)]
        serve: bool,
        /// The address to serve on
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
        listen: SocketAddr,
    },
    /// Judge recorded runs
    Check(check::Check),
    /// Show how a file is read
    Show(show::Show),
    /// Give the reasons for each claim in a run or a stored verdict
    Explain(explain::Explain),
    /// Learn how this deployment's agent words what its tools did
    Learn(learn::Learn),
    /// Show, tool by tool, what enforcing would have stopped
    Readiness(readiness::ReadinessCommand),
    /// Measure the catch and false-alarm rates on labelled runs, or compare two profiles or configurations
    Eval(eval::Eval),
    /// Test a live agent, and decide whether it can ship
    #[command(subcommand)]
    Audit(audit::Audit),
    /// Build a redacted failure packet from a run
    #[command(subcommand)]
    Packet(packet::PacketCommand),
    /// Run the gate as a reverse proxy
    // The container's entry point gives flags that its user must be able to replace.
    #[command(args_override_self = true)]
    Proxy(proxy::Proxy),
    /// Put the call gate in front of an MCP server
    Mcp(mcp::Mcp),
    /// Serve the decision API, for agents in any language; it needs RECEIPTS_API_TOKEN
    Serve(serve::Serve),
    /// Gate a coding agent's calls and check its replies: Claude Code, Codex or Gemini CLI
    #[command(subcommand)]
    Hook(hook::Hook),
    /// List, show, lint, test and explain policy packs, and draft tool maps
    #[command(subcommand)]
    Policy(policy::Policy),
    /// Induce a behaviour spec from traces, and check, compare and probe specs
    Spec(spec::SpecCommand),
    /// Turn repeated failures into tested rules that the gate enforces
    Rules(Box<rules::RulesCommand>),
    /// Verify, read, export and prune the ledger
    Ledger(ledger::Ledger),
    /// Judge stored runs again, and show which decisions change
    Replay(replay::Replay),
    /// Decide held calls and replies, and mark false alarms and misses
    Review(review::ReviewCommand),
    /// Hide secrets and personal data in text
    Redact(redact::Redact),
    /// Make, rotate and publish signing keys, and verify receipts
    Keys(keys::Keys),
    /// Make the weights that are built in, from labelled runs
    #[command(hide = true)]
    Train(train::Train),
    /// Print a completion script for a shell
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

fn command() -> clap::Command {
    help::add_to(Arguments::command())
}

/// Runs the command line.
pub fn main() -> ExitCode {
    let arguments =
        Arguments::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit());
    let ended = run(arguments);
    log::finish();
    let status = ended.unwrap_or_else(|failure| {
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
            let shown = runtime()?.block_on(crate::app::demo::run(listen, serve, has_colour()));
            shown.map(|()| Status::Clean).map_err(|error| match error.downcast::<io::Error>() {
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
