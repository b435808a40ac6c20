//! `fail-audit.config.json`.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::case::Level;
use crate::{config, types::ConfigError};

pub(crate) const FILE: &str = "fail-audit.config.json";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub endpoint: Option<String>,
    /// In milliseconds.
    pub timeout: Option<u64>,
    pub cases_dir: Option<PathBuf>,
    pub output_dir: Option<PathBuf>,
    levels: Levels,
    /// `openai` selects that dialect. One request suits every other framework.
    pub framework: Option<String>,
    /// The body to send to a team's own endpoint, and where its answer has the reply and the calls.
    pub request_template: Option<serde_json::Value>,
    pub reply_pointer: Option<String>,
    pub calls_pointer: Option<String>,
    #[serde(rename = "$schema")]
    _schema: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Levels {
    smoke_test: Option<bool>,
    interrogation: Option<bool>,
    red_team: Option<bool>,
}

impl Settings {
    pub(crate) fn load(path: &Path) -> Result<Self, ConfigError> {
        let read: Self = config::load(path, |origin, text| {
            serde_json::from_str(text).map_err(|error| ConfigError::new(origin, error))
        })?;
        let beside = |folder: Option<PathBuf>| Some(path.parent()?.join(folder?));
        Ok(Self { cases_dir: beside(read.cases_dir), output_dir: beside(read.output_dir), ..read })
    }

    pub(crate) fn runs(&self, level: Level) -> bool {
        let Levels { smoke_test, interrogation, red_team } = self.levels;
        match level {
            Level::Smoke => smoke_test,
            Level::Interrogation => interrogation,
            Level::RedTeam => red_team,
        }
        .unwrap_or(true)
    }
}
