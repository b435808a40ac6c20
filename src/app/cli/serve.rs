//! `receipts serve`.

use std::net::SocketAddr;

use super::{
    Failure, Status, runtime,
    serving::{ModeFlag, ServingFlags},
    storage::StartedBy,
};
use crate::{app::api, config::Config};

#[derive(clap::Args)]
pub(super) struct ServeArgs {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8790")]
    listen: SocketAddr,
    /// Serve /healthz, /readyz and Prometheus /metrics on this address
    #[arg(long, value_name = "ADDR")]
    admin: Option<SocketAddr>,
    /// Trust the tool results in `messages`, even under a pack that does not
    #[arg(long)]
    trust_reported: bool,
    #[command(flatten)]
    mode_flag: ModeFlag,
    #[command(flatten)]
    serving: ServingFlags,
}

impl ServeArgs {
    pub(super) fn run(self, config: &Config) -> Result<Status, Failure> {
        let secrets = api::Secrets::from_environment()?;
        let builder = self.mode_flag.apply(self.serving.builder(config, StartedBy::Operator)?);
        let builder = if self.trust_reported { builder.trust_reported(true) } else { builder };
        let gate = self.serving.start(builder, config)?;
        runtime()?.block_on(api::run(gate, secrets, self.listen, self.admin))?;
        Ok(Status::Clean)
    }
}
