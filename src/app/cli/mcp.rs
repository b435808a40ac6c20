//! `receipts mcp`.

use std::{ffi::OsString, net::SocketAddr, path::PathBuf};

use super::{
    Failure, Status,
    flags::CallerFlags,
    runtime,
    serving::{HeaderFlags, ServingFlags},
    storage::StartedBy,
};
use crate::{
    app::{
        ledger::outputs::Output,
        mcp::{self, DecisionLog, ServerGate},
    },
    config::Config,
    gate::{Location, Mode},
    types::{ConversationId, Identity},
};

const DECISIONS: &str = "receipts-decisions.jsonl";

#[derive(clap::Args)]
pub(super) struct McpArgs {
    /// The command that starts the server, after `--`; the server and the client then both use stdio
    #[arg(last = true, value_name = "COMMAND", required_unless_present = "upstream", conflicts_with_all = ["upstream", "listen", "admin", "origins", "HeaderFlags"])]
    command: Vec<OsString>,
    /// The Streamable HTTP endpoint of a server that is already running
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// The address to listen on, with --upstream
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8788")]
    listen: SocketAddr,
    /// A web origin that may call the gate, besides loopback; may be repeated
    #[arg(long = "allow-origin", value_name = "ORIGIN")]
    origins: Vec<String>,
    /// The name that tool maps know the server by
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Whether a rule stops a call, or is only recorded [default: enforce]
    #[arg(long, value_enum, ignore_case = true)]
    mode: Option<ModeName>,
    /// Serve /healthz, /readyz and Prometheus /metrics on this address, with --upstream
    #[arg(long, value_name = "ADDR")]
    admin: Option<SocketAddr>,
    /// The decision log to append to [default: receipts-decisions.jsonl, beside the default store or else here]
    #[arg(long, value_name = "FILE")]
    decisions: Option<PathBuf>,
    /// The id of the conversation that receipts are bound to
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    #[command(flatten)]
    caller_flags: CallerFlags,
    #[command(flatten)]
    headers: HeaderFlags,
    #[command(flatten)]
    serving: ServingFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ModeName {
    #[value(alias = "block")]
    Enforce,
    Shadow,
}

impl McpArgs {
    pub(super) fn run(self, config: Config) -> Result<Status, Failure> {
        let started_by = if self.command.is_empty() { StartedBy::Operator } else { StartedBy::Host };
        let mut builder = self.serving.builder(&config, started_by)?;
        let decisions = self.decisions.unwrap_or_else(|| match &builder.location {
            Some(Location::Sqlite(store))
                if self.serving.storage.store.is_none() && config.store.is_none() =>
            {
                store.with_file_name(DECISIONS)
            }
            _ => DECISIONS.into(),
        });
        if let Some(mode) = self.mode {
            builder = builder.mode(match mode {
                ModeName::Enforce => Mode::Enforce,
                ModeName::Shadow => Mode::Shadow,
            });
        }
        let gate = self.serving.start(builder, &config)?;
        Output::DecisionLog.register(&gate, &decisions)?;
        let address = self.upstream.clone().unwrap_or_else(|| format!("{:?}", self.command));
        let screen = ServerGate::new(gate.clone(), DecisionLog::open(&decisions)?, self.server, address);
        let identity = Identity {
            caller: self.caller_flags.caller(),
            conversation: self.conversation.map(ConversationId::new),
        };
        let runtime = runtime()?;
        let ended_well = runtime.block_on(async {
            let ended_well = match self.command.split_first() {
                Some((program, arguments)) => mcp::stdio::run(screen, identity, program, arguments).await,
                None => {
                    let upstream = self.upstream.unwrap_or_default();
                    let headers = self.headers.apply_to(config.proxy);
                    let settings = mcp::http::Settings {
                        listen: self.listen,
                        admin: self.admin,
                        upstream,
                        origins: self.origins,
                        headers,
                        identity,
                    };
                    mcp::http::run(screen, settings).await.map(|()| true)
                }
            };
            // The calls have had their time by now.
            gate.flush_verdicts().await;
            ended_well
        });
        // A read of stdin cannot be cancelled.
        runtime.shutdown_background();
        if ended_well? {
            Ok(Status::Clean)
        } else {
            Err(Failure::Other(
                "the MCP server ended with an error; its own messages are on stderr".to_owned(),
            ))
        }
    }
}
