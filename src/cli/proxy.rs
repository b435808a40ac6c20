//! `receipts proxy`.

use std::{net::SocketAddr, path::PathBuf};

use super::{Failure, Status, runtime, setup::Packs};
use crate::{
    config::{self, Config, ProxySettings},
    gate::Mode,
    proxy,
    receipt::Keyring,
    sink::DirectorySink,
};

#[derive(clap::Args)]
pub(super) struct Proxy {
    /// The address to listen on [default: 127.0.0.1:8787]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// The agent or model API to forward to
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    #[command(flatten)]
    packs: Packs,
    /// What to do about a verdict [default: enforce]
    #[arg(long, value_enum, ignore_case = true)]
    mode: Option<ModeName>,
    /// Serve /healthz and Prometheus /metrics on this address
    #[arg(long, value_name = "ADDR")]
    admin: Option<SocketAddr>,
    /// The header in which your gateway puts the authenticated caller's id
    #[arg(long, value_name = "NAME")]
    caller_header: Option<String>,
    /// The header with the caller's roles, separated by commas
    #[arg(long, value_name = "NAME")]
    roles_header: Option<String>,
    /// The header with the conversation's id
    #[arg(long, value_name = "NAME")]
    conversation_header: Option<String>,
    /// Forward this path unchecked, upgrades included; `*` stands for any text; may be repeated
    #[arg(long, value_name = "PATH")]
    exempt: Vec<String>,
    /// The key file that verifies the agent's receipts
    #[arg(long, value_name = "FILE")]
    keys: Option<PathBuf>,
    /// Write failure packets to this folder instead of the log
    #[arg(long, value_name = "DIR")]
    packets: Option<PathBuf>,
    /// Believe tool results in requests and responses, even under a pack that does not
    #[arg(long)]
    trust_reported: bool,
    /// The least severe log level to print
    #[arg(long, value_name = "LEVEL", default_value = "info", env = "RECEIPTS_LOG")]
    log: tracing::Level,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ModeName {
    Enforce,
    Replace,
    Shadow,
}

impl Proxy {
    pub(super) fn run(self, config: Config) -> Result<Status, Failure> {
        let mut builder = self.packs.builder(&config)?.connection_hint(proxy::CONNECTION_HINT);
        if let Some(mode) = self.mode {
            builder = builder.mode(match mode {
                ModeName::Enforce => Mode::Enforce,
                ModeName::Replace => Mode::Replace,
                ModeName::Shadow => Mode::Shadow,
            });
        }
        if let Some(path) = &self.keys {
            builder = builder.keys(config::load(path, Keyring::from_json)?);
        }
        if let Some(directory) = self.packets {
            builder = builder.sink(DirectorySink::json(directory)?);
        }
        let gate = if self.trust_reported { builder.trust_reported(true) } else { builder }.build()?;
        let file = config.proxy;
        let settings = ProxySettings {
            listen: self.listen.or(file.listen),
            upstream: self.upstream.or(file.upstream),
            admin: self.admin.or(file.admin),
            caller_header: self.caller_header.or(file.caller_header),
            roles_header: self.roles_header.or(file.roles_header),
            conversation_header: self.conversation_header.or(file.conversation_header),
            attribute_headers: file.attribute_headers,
            exempt: [file.exempt, self.exempt].concat(),
        };
        // Only our own events: those of the HTTP libraries can hold credentials.
        use tracing_subscriber::{
            Layer, filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt,
        };
        let log = fmt::layer()
            .with_writer(std::io::stderr)
            .with_filter(Targets::new().with_target("tower_receipts", self.log));
        drop(tracing_subscriber::registry().with(log).try_init());
        runtime()?.block_on(proxy::run(gate, settings))?;
        Ok(Status::Clean)
    }
}
