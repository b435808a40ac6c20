//! What the commands share: the gate, and the loop over input files.

use std::{io, path::PathBuf, time::Duration};

use super::storage::{StartedBy, Storage};
use crate::{
    app::{failure::Failure, ledger::outputs::Output},
    config::{Config, ProxySettings},
    files::{Readers, replace_file},
    gate::{Gate, GateBuilder, Mode, Reviewer},
    review::auth::by_token,
    sink::DirectorySink,
    types::{Caller, ConfigError, bounded_id},
};

pub(super) const NO_PROFILE: &str = "none";
pub(super) const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args, Default)]
pub(super) struct Packs {
    /// A policy pack, by name or path; may be repeated
    #[arg(long = "pack", value_name = "NAME|FILE")]
    pub packs: Vec<String>,
}

#[derive(clap::Args, Clone, Default)]
pub(super) struct Learned {
    /// A profile from `receipts learn`, or `none` [default: `profile` in the configuration]
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// A behaviour spec or a tracegraph rules file; may be repeated
    #[arg(long = "spec", value_name = "FILE")]
    specs: Vec<PathBuf>,
    /// A store of standing rules to enforce
    #[arg(long, value_name = "DIR")]
    rules_dir: Option<PathBuf>,
}

impl Learned {
    pub(super) fn is_given(&self) -> bool {
        self.profile.is_some() || !self.specs.is_empty() || self.rules_dir.is_some()
    }

    pub(super) fn with_profile(&self, profile: impl Into<PathBuf>) -> Self {
        Self { profile: Some(profile.into()), ..self.clone() }
    }

    /// A builder with the configuration, the packs and these flags.
    pub(super) fn builder(&self, packs: &Packs, config: &Config) -> Result<GateBuilder, ConfigError> {
        let builder = match &self.profile {
            Some(none) if none.as_os_str() == NO_PROFILE => packs.builder(config)?.without_profile(),
            Some(path) => packs.builder(config)?.profile_file(path),
            None => packs.builder(config)?,
        };
        let builder = self.specs.iter().fold(builder, GateBuilder::spec_file);
        Ok(self.rules_dir.iter().fold(builder, GateBuilder::rules_dir))
    }
}

#[derive(clap::Args)]
pub(super) struct Token {
    /// Your reviewer's token
    #[arg(long, env = "RECEIPTS_REVIEW_TOKEN", hide_env_values = true)]
    token: String,
}

impl Token {
    pub(super) fn reviewer(&self, gate: &Gate) -> Result<Reviewer, Failure> {
        pollster::block_on(by_token(gate, &self.token))?.ok_or_else(|| {
            Failure::Other(
                "that is not the token of any reviewer in the configuration, or it is revoked".to_owned(),
            )
        })
    }
}

impl Packs {
    pub(super) fn builder(&self, config: &Config) -> Result<GateBuilder, ConfigError> {
        Ok(self.packs.iter().cloned().fold(config.apply(Gate::builder().memory())?, GateBuilder::pack_named))
    }

    /// A gate for recorded runs, which writes nothing.
    pub(super) fn offline_gate(&self, mut config: Config) -> Result<Gate, ConfigError> {
        config.disconnect();
        self.builder(&config)?.build()
    }
}

#[derive(clap::Args, Default)]
pub(super) struct Who {
    /// The caller's id, as the packs see it
    #[arg(long, value_name = "ID")]
    caller: Option<String>,
    /// One of the caller's roles; may be repeated
    #[arg(long = "role", value_name = "ROLE", requires = "caller")]
    roles: Vec<String>,
    /// One of the caller's attributes, such as patient=123; may be repeated
    #[arg(long = "attribute", value_name = "NAME=VALUE", requires = "caller", value_parser = attribute)]
    attributes: Vec<(String, String)>,
}

fn attribute(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}

impl Who {
    pub(super) fn caller(&self) -> Option<Caller> {
        Some(Caller {
            id: bounded_id(self.caller.clone()?),
            roles: self.roles.clone(),
            attributes: self.attributes.iter().cloned().collect(),
        })
    }
}

/// The file with this name here, or in the nearest folder above.
pub(super) fn nearest(name: &str) -> Option<PathBuf> {
    std::env::current_dir().ok()?.ancestors().map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// Writes a file, making its folder, or with `-` prints it.
pub(super) fn save(path: &std::path::Path, text: &str) -> Result<(), Failure> {
    if path.as_os_str() == "-" {
        return Ok(io::Write::write_all(&mut io::stdout(), text.as_bytes())?);
    }
    replace_file(path, text, Readers::Anyone)
        .map_err(|error| ConfigError::new(path.display(), format!("cannot write it: {error}")))?;
    super::tell(&format!("wrote {}", path.display()));
    Ok(())
}

/// The flags of a gate that serves traffic.
#[derive(clap::Args)]
pub(super) struct Live {
    #[command(flatten)]
    packs: Packs,
    #[command(flatten)]
    learned: Learned,
    #[command(flatten)]
    pub storage: Storage,
    /// Write failure packets to this folder too
    #[arg(long, value_name = "DIR")]
    packets: Option<PathBuf>,
    /// The least severe log level to print [default: info, and error for a hook]
    #[arg(long, value_name = "LEVEL", env = "RECEIPTS_LOG")]
    pub log: Option<tracing::Level>,
    /// How to write the log
    #[arg(long, value_enum, value_name = "FORMAT", default_value = "text", env = "RECEIPTS_LOG_FORMAT")]
    log_format: super::log::Format,
}

#[derive(clap::Args)]
pub(super) struct Enforcing {
    /// Whether a verdict stops anything, or is only recorded [default: `mode` in the configuration, or enforce]
    #[arg(long, value_parser = ["enforce", "shadow"])]
    mode: Option<String>,
}

impl Enforcing {
    pub(super) fn apply(&self, builder: GateBuilder) -> GateBuilder {
        match self.mode.as_deref() {
            Some("shadow") => builder.mode(Mode::Shadow),
            Some(_) => builder.mode(Mode::Enforce),
            None => builder,
        }
    }
}

impl Live {
    /// Also starts the log.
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
pub(super) struct Headers {
    /// The header in which your gateway puts the authenticated caller's id
    #[arg(long, value_name = "NAME")]
    caller_header: Option<String>,
    /// The header with the caller's roles, separated by commas
    #[arg(long, value_name = "NAME")]
    roles_header: Option<String>,
    /// The header with the conversation's id
    #[arg(long, value_name = "NAME")]
    conversation_header: Option<String>,
    /// The address or network of a gateway whose identity headers are believed; may be repeated [default: this machine]
    #[arg(long = "trusted-peer", value_name = "ADDRESS[/BITS]")]
    trusted_peers: Vec<String>,
}

impl Headers {
    pub(super) fn over(self, file: ProxySettings) -> ProxySettings {
        ProxySettings {
            caller_header: self.caller_header.or(file.caller_header),
            roles_header: self.roles_header.or(file.roles_header),
            conversation_header: self.conversation_header.or(file.conversation_header),
            trusted_peers: [file.trusted_peers, self.trusted_peers].concat(),
            ..file
        }
    }
}
