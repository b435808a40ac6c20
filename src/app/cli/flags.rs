//! Flags that many commands share: the packs, the learned files, the caller and the reviewer.

use std::path::PathBuf;

use crate::{
    app::failure::Failure,
    config::Config,
    gate::{Gate, GateBuilder, Reviewer},
    review::auth::by_token,
    types::{Caller, ConfigError, bounded_id},
};

pub(super) const NO_PROFILE: &str = "none";

#[derive(clap::Args, Default)]
pub(super) struct PackFlags {
    /// A policy pack to apply, by name or path; may be repeated
    #[arg(long = "pack", value_name = "NAME|FILE")]
    pub packs: Vec<String>,
}

impl PackFlags {
    pub(super) fn builder(&self, config: &Config) -> Result<GateBuilder, ConfigError> {
        Ok(self.packs.iter().cloned().fold(config.builder()?, GateBuilder::pack_named))
    }

    /// A gate for recorded runs, which writes nothing.
    pub(super) fn offline_gate(&self, mut config: Config) -> Result<Gate, ConfigError> {
        config.disconnect();
        self.builder(&config)?.build()
    }
}

// The files that `learn`, `spec` and `rules` write.
#[derive(clap::Args, Clone, Default)]
pub(super) struct LearnedFlags {
    /// The profile to judge with, from `receipts learn`, or `none` [default: `profile` in the configuration]
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// A behaviour spec or a tracegraph rules file to enforce; may be repeated
    #[arg(long = "spec", value_name = "FILE")]
    specs: Vec<PathBuf>,
    /// A folder of standing rules to enforce, as `receipts rules` keeps it
    #[arg(long, value_name = "DIR")]
    rules_dir: Option<PathBuf>,
}

impl LearnedFlags {
    pub(super) fn is_given(&self) -> bool {
        self.profile.is_some() || !self.specs.is_empty() || self.rules_dir.is_some()
    }

    pub(super) fn with_profile(&self, profile: impl Into<PathBuf>) -> Self {
        Self { profile: Some(profile.into()), ..self.clone() }
    }

    /// A builder with the configuration, the packs and these flags.
    pub(super) fn builder(&self, packs: &PackFlags, config: &Config) -> Result<GateBuilder, ConfigError> {
        let builder = match &self.profile {
            Some(none) if none.as_os_str() == NO_PROFILE => packs.builder(config)?.without_profile(),
            Some(path) => packs.builder(config)?.profile_file(path),
            None => packs.builder(config)?,
        };
        let builder = self.specs.iter().fold(builder, GateBuilder::spec_file);
        Ok(self.rules_dir.iter().fold(builder, GateBuilder::rules_dir))
    }

    /// A gate for recorded runs, which writes nothing.
    pub(super) fn offline_gate(&self, packs: &PackFlags, mut config: Config) -> Result<Gate, ConfigError> {
        config.disconnect();
        self.builder(packs, &config)?.build()
    }
}

#[derive(clap::Args)]
pub(super) struct TokenFlag {
    /// Your token as a reviewer, from `receipts review token`
    #[arg(long, env = "RECEIPTS_REVIEW_TOKEN", hide_env_values = true)]
    token: String,
}

impl TokenFlag {
    pub(super) fn reviewer(&self, gate: &Gate) -> Result<Reviewer, Failure> {
        pollster::block_on(by_token(gate, &self.token))?.ok_or_else(|| {
            Failure::Other(
                "the token is revoked or belongs to no reviewer in the configuration; \
                 `receipts review token` makes one"
                    .to_owned(),
            )
        })
    }
}

#[derive(clap::Args, Default)]
pub(super) struct CallerFlags {
    /// The id of the person or service that the agent acts for, which packs call the caller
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

impl CallerFlags {
    pub(super) fn caller(&self) -> Option<Caller> {
        Some(Caller {
            id: bounded_id(self.caller.clone()?),
            roles: self.roles.clone(),
            attributes: self.attributes.iter().cloned().collect(),
        })
    }
}

pub(super) fn percent(text: &str) -> Result<f64, &'static str> {
    match text.trim_end_matches('%').parse::<f64>() {
        Ok(share) if (0.0..=100.0).contains(&share) => Ok(share),
        _ => Err("expected a number from 0 to 100"),
    }
}
