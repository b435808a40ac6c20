//! `receipts proxy`.

use std::net::SocketAddr;

use super::{
    Failure, Status, runtime,
    serving::{HeaderFlags, ServingFlags},
    storage::StartedBy,
};
use crate::{
    app::proxy,
    config::{Config, ProxySettings},
    gate::Mode,
    types::ConfigError,
};

#[derive(clap::Args)]
pub(super) struct ProxyArgs {
    /// The address to listen on [default: 127.0.0.1:8787]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// The agent or model API to forward to
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// What to do with a reply that fails its checks [default: `mode` in the configuration, or enforce]
    #[arg(long, value_enum, ignore_case = true)]
    mode: Option<ModeName>,
    /// Serve /healthz, /readyz and Prometheus /metrics on this address
    #[arg(long, value_name = "ADDR")]
    admin: Option<SocketAddr>,
    #[command(flatten)]
    headers: HeaderFlags,
    /// A JSON pointer to the caller's id in a request, such as /user, for when no header gives it
    #[arg(long, value_name = "POINTER")]
    caller_pointer: Option<String>,
    /// Forward this path unchecked, upgrades included; `*` stands for any text; may be repeated
    #[arg(long, value_name = "PATH")]
    exempt: Vec<String>,
    /// Give up on an upstream or a client that is silent for this long [default: 600]
    #[arg(long, value_name = "SECONDS")]
    idle_seconds: Option<std::num::NonZeroU32>,
    /// Refuse connections beyond this many, with 503 [default: 10000]
    #[arg(long, value_name = "COUNT")]
    max_connections: Option<std::num::NonZeroUsize>,
    /// Trust the tool results in requests and responses, even under a pack that does not
    #[arg(long)]
    trust_reported: bool,
    #[command(flatten)]
    serving: ServingFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ModeName {
    Enforce,
    Replace,
    Repair,
    Shadow,
}

impl ProxyArgs {
    pub(super) fn run(self, config: Config) -> Result<Status, Failure> {
        // Before a store is made for nothing.
        let upstream =
            self.upstream.clone().or(config.proxy.upstream.clone()).ok_or_else(|| {
                ConfigError::new("proxy", "give `--upstream URL`, or `upstream` under [proxy]")
            })?;
        let mut builder =
            self.serving.builder(&config, StartedBy::Operator)?.connection_hint(proxy::CONNECTION_HINT);
        if let Some(mode) = self.mode {
            builder = builder.mode(match mode {
                ModeName::Enforce => Mode::Enforce,
                ModeName::Replace => Mode::Replace,
                ModeName::Repair => Mode::Repair,
                ModeName::Shadow => Mode::Shadow,
            });
        }
        if self.trust_reported {
            builder = builder.trust_reported(true);
        }
        let gate = self.serving.start(builder, &config)?;
        let shares_store = self
            .serving
            .storage
            .store
            .as_ref()
            .or(config.store.as_ref())
            .is_some_and(|store| store != "memory");
        let file = self.headers.apply_to(config.proxy);
        let settings = ProxySettings {
            listen: self.listen.or(file.listen),
            caller_pointer: self.caller_pointer.or(file.caller_pointer),
            admin: self.admin.or(file.admin),
            idle_seconds: self.idle_seconds.or(file.idle_seconds),
            max_connections: self.max_connections.or(file.max_connections),
            exempt: [file.exempt, self.exempt].concat(),
            ..file
        };
        runtime()?.block_on(proxy::run(gate, &upstream, settings, shares_store))?;
        Ok(Status::Clean)
    }
}
