//! `receipts serve`.

use std::net::SocketAddr;

use super::{
    Failure, Status, runtime,
    setup::{Enforcing, Live},
    storage::StartedBy,
};
use crate::{app::api, config::Config};

#[derive(clap::Args)]
pub(super) struct Serve {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8790")]
    listen: SocketAddr,
    /// Serve /healthz, /readyz and Prometheus /metrics on this address
    #[arg(long, value_name = "ADDR")]
    admin: Option<SocketAddr>,
    /// Believe the tool results in `messages`, even under a pack that does not
    #[arg(long)]
    trust_reported: bool,
    #[command(flatten)]
    enforcing: Enforcing,
    #[command(flatten)]
    live: Live,
}

impl Serve {
    pub(super) fn run(self, config: &Config) -> Result<Status, Failure> {
        let secrets = api::Secrets::from_environment()?;
        let builder = self.enforcing.apply(self.live.builder(config, StartedBy::Operator)?);
        let builder = if self.trust_reported { builder.trust_reported(true) } else { builder };
        let gate = self.live.start(builder, config)?;
        runtime()?.block_on(api::run(gate, secrets, self.listen, self.admin))?;
        Ok(Status::Clean)
    }
}
