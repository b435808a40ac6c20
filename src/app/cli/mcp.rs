//! `receipts mcp`.

use std::{ffi::OsString, net::SocketAddr, path::PathBuf};

use super::{
    Failure, Status, runtime,
    setup::{Headers, Live, Who},
};
use crate::{
    app::mcp::{self, DecisionLog, Screen},
    config::Config,
    gate::Mode,
    types::{ConversationId, Identity},
};

#[derive(clap::Args)]
pub(super) struct Mcp {
    /// The server to start, after `--`. It is spoken to over stdio, and so is the client
    #[arg(last = true, value_name = "COMMAND", required_unless_present = "upstream", conflicts_with_all = ["upstream", "listen", "origins", "Headers"])]
    command: Vec<OsString>,
    /// The server's Streamable HTTP endpoint
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// The address to listen on, with --upstream
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8788")]
    listen: SocketAddr,
    /// A web origin that may call the gate, besides loopback; may be repeated
    #[arg(long = "allow-origin", value_name = "ORIGIN")]
    origins: Vec<String>,
    /// The server's name, for tool maps [default: the name that it gives itself]
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Whether a rule stops a call, or is only recorded [default: block]
    #[arg(long, value_enum, ignore_case = true)]
    mode: Option<ModeName>,
    /// The decision log to append to
    #[arg(long, value_name = "FILE", default_value = "receipts-decisions.jsonl")]
    decisions: PathBuf,
    /// The conversation that receipts are bound to
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    #[command(flatten)]
    who: Who,
    #[command(flatten)]
    headers: Headers,
    #[command(flatten)]
    live: Live,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ModeName {
    #[value(alias = "enforce")]
    Block,
    Shadow,
}

impl Mcp {
    pub(super) fn run(self, config: Config) -> Result<Status, Failure> {
        let mut builder = self.live.builder(&config)?;
        if let Some(mode) = self.mode {
            builder = builder.mode(match mode {
                ModeName::Block => Mode::Enforce,
                ModeName::Shadow => Mode::Shadow,
            });
        }
        let gate = builder.build()?;
        let screen = Screen::new(gate.clone(), DecisionLog::open(&self.decisions)?, self.server);
        let identity =
            Identity { caller: self.who.caller(), conversation: self.conversation.map(ConversationId::new) };
        let runtime = runtime()?;
        let ended_well = runtime.block_on(async {
            let ended_well = match self.command.split_first() {
                Some((program, arguments)) => mcp::stdio::run(screen, identity, program, arguments).await,
                None => {
                    let (upstream, headers) =
                        (self.upstream.unwrap_or_default(), self.headers.over(config.proxy));
                    let settings = mcp::http::Settings {
                        listen: self.listen,
                        upstream,
                        origins: self.origins,
                        headers,
                        identity,
                    };
                    mcp::http::run(screen, settings).await.map(|()| true)
                }
            };
            gate.flush().await;
            ended_well
        });
        // A read of stdin cannot be cancelled.
        runtime.shutdown_background();
        if ended_well? {
            Ok(Status::Clean)
        } else {
            Err(Failure::Other("the MCP server ended with an error".to_owned()))
        }
    }
}
