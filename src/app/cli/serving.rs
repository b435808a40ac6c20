//! Flags of the commands that serve traffic.

use std::{path::PathBuf, time::Duration};

use super::{
    flags::{LearnedFlags, PackFlags},
    storage::{StartedBy, StoreFlags},
};
use crate::{
    app::{failure::Failure, ledger::outputs::Output},
    config::{Config, ProxySettings},
    gate::{Gate, GateBuilder, Mode},
    sink::DirectorySink,
    types::ConfigError,
};

pub(super) const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(super) struct ServingFlags {
    #[command(flatten)]
    packs: PackFlags,
    #[command(flatten)]
    learned: LearnedFlags,
    #[command(flatten)]
    pub storage: StoreFlags,
    /// Also write failure packets to this folder
    #[arg(long, value_name = "DIR")]
    packets: Option<PathBuf>,
    /// The least severe log level to print [default: info, and error for a hook]
    #[arg(long, value_name = "LEVEL", env = "RECEIPTS_LOG")]
    pub log: Option<tracing::Level>,
    /// How to write the log
    #[arg(long, value_enum, value_name = "FORMAT", default_value = "text", env = "RECEIPTS_LOG_FORMAT")]
    log_format: super::log::Format,
}

impl ServingFlags {
    /// Starts the log, and gives a builder with the configuration and these flags.
    pub(super) fn builder(&self, config: &Config, started_by: StartedBy) -> Result<GateBuilder, ConfigError> {
        super::log::start(self.log.unwrap_or(tracing::Level::INFO), self.log_format)?;
        let builder = self.learned.builder(&self.packs, config)?.reload_every(RELOAD_INTERVAL);
        let builder = self.storage.serving(builder, config, started_by)?;
        match &self.packets {
            Some(directory) => Ok(builder.sink(DirectorySink::json(directory)?)),
            None => Ok(builder),
        }
    }

    /// Builds the gate, and notes where it writes packets.
    pub(super) fn start(&self, builder: GateBuilder, config: &Config) -> Result<Gate, Failure> {
        let gate = builder.build()?;
        for folder in self.packets.iter().chain(&config.packet_directory()) {
            Output::PacketFolder.register(&gate, folder)?;
        }
        Ok(gate)
    }
}

#[derive(clap::Args)]
pub(super) struct ModeFlag {
    /// Whether verdicts are enforced or only recorded [default: `mode` in the configuration, or enforce]
    #[arg(long, value_parser = ["enforce", "shadow"])]
    mode: Option<String>,
}

impl ModeFlag {
    pub(super) fn apply(&self, builder: GateBuilder) -> GateBuilder {
        match self.mode.as_deref() {
            Some("shadow") => builder.mode(Mode::Shadow),
            Some(_) => builder.mode(Mode::Enforce),
            None => builder,
        }
    }
}

#[derive(clap::Args)]
pub(super) struct HeaderFlags {
    /// The header in which your gateway puts the authenticated caller's id
    #[arg(long, value_name = "NAME")]
    caller_header: Option<String>,
    /// The header that holds the caller's roles, separated by commas
    #[arg(long, value_name = "NAME")]
    roles_header: Option<String>,
    /// The header that holds the conversation's id
    #[arg(long, value_name = "NAME")]
    conversation_header: Option<String>,
    /// Trust the identity headers from this address or network; may be repeated [default: this machine]
    #[arg(long = "trusted-peer", value_name = "ADDRESS[/BITS]")]
    trusted_peers: Vec<String>,
}

impl HeaderFlags {
    /// A flag replaces its key in the file, and a list adds to it.
    pub(super) fn apply_to(self, file: ProxySettings) -> ProxySettings {
        ProxySettings {
            caller_header: self.caller_header.or(file.caller_header),
            roles_header: self.roles_header.or(file.roles_header),
            conversation_header: self.conversation_header.or(file.conversation_header),
            trusted_peers: [file.trusted_peers, self.trusted_peers].concat(),
            ..file
        }
    }
}
