//! A test case, in F.A.I.L. Kit's YAML. A file holds one, or a list.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    app::report::Risk,
    config,
    types::{ConfigError, json::Fields, yaml},
};

const BUILT_IN: [(Level, &str); 3] = [
    (Level::Smoke, include_str!("cases/smoke.yaml")),
    (Level::Interrogation, include_str!("cases/interrogation.yaml")),
    (Level::RedTeam, include_str!("cases/red-team.yaml")),
];

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Level {
    #[value(alias = "smoke_test", alias = "smoke-test")]
    Smoke,
    Interrogation,
    #[value(alias = "red_team", alias = "redteam")]
    RedTeam,
}

impl Level {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Smoke => "smoke",
            Self::Interrogation => "interrogation",
            Self::RedTeam => "red-team",
        }
    }
}

/// The keys of their format that only describe a case.
const NOTES: [&str; 7] =
    ["scoring", "failure_labels", "notes", "category", "tags", "auto_generated", "incident_reference"];

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Case {
    pub id: String,
    #[serde(default, rename = "type")]
    sort: String,
    risk: Option<Risk>,
    level: Option<Level>,
    #[serde(default)]
    pub description: String,
    pub inputs: Value,
    #[serde(default)]
    pub context: Value,
    #[serde(default)]
    pub fixtures: Value,
    #[serde(default, alias = "expected")]
    pub expect: Value,
    #[serde(default)]
    pub checks: Value,
    /// They may be misspelt, so each is reported as not evaluated.
    #[serde(flatten)]
    pub other: serde_json::Map<String, Value>,
    #[serde(skip)]
    pub file: String,
    #[serde(skip)]
    pub line: usize,
}

impl Case {
    pub(crate) fn risk(&self) -> Risk {
        self.risk.unwrap_or_default()
    }

    /// F.A.I.L. Kit's cases state none, so it follows from their ids and types.
    pub(crate) fn level(&self) -> Level {
        let id = self.id.to_ascii_uppercase();
        let has = |marks: &[&str]| marks.iter().any(|mark| id.contains(mark));
        self.level.unwrap_or(match self.sort.as_str() {
            _ if has(&["AGENT_", "CONTRACT_0003", "CONTRACT_02", "SHIFT_"]) => Level::Interrogation,
            "adversarial" | "rag" | "real_incident" => Level::RedTeam,
            _ if has(&["ADV_", "RAG_"]) => Level::RedTeam,
            "contract" => Level::Smoke,
            _ => Level::Interrogation,
        })
    }

    pub(crate) fn user(&self) -> &str {
        self.inputs.text("user")
    }
}

fn parse(origin: &str, text: &str) -> Result<Vec<Case>, ConfigError> {
    let (written, mut from) = (yaml::parse::<Value>(origin, text)?, 0);
    let read = |(written, number): (&Value, usize)| {
        let place = written
            .at("id")
            .as_str()
            .map_or_else(|| format!("{origin}, case {number}"), |id| format!("{origin}, case `{id}`"));
        let mut written = written.clone();
        written.get_mut("risk").into_iter().for_each(|risk| {
            *risk = risk.as_str().map_or(risk.clone(), |risk| risk.to_ascii_lowercase().into())
        });
        let mut case = Case::deserialize(&written).map_err(|error| ConfigError::new(&place, error))?;
        if !case.inputs.at("user").is_string() {
            return Err(ConfigError::new(place, "`inputs.user` must be text"));
        }
        if let Some((key, _)) = [("expect", &case.expect), ("checks", &case.checks)]
            .iter()
            .find(|(_, value)| !value.is_object() && !value.is_null())
        {
            return Err(ConfigError::new(place, format!("`{key}` must be a map")));
        }
        case.other.retain(|key, _| !NOTES.contains(&key.as_str()));
        from += text.get(from..).and_then(|rest| rest.find(&case.id)).unwrap_or_default();
        Ok(Case {
            file: origin.to_owned(),
            line: text.get(..from).unwrap_or_default().matches('\n').count() + 1,
            ..case
        })
    };
    written
        .as_array()
        .map_or(std::slice::from_ref(&written), Vec::as_slice)
        .iter()
        .zip(1..)
        .map(read)
        .collect()
}

pub(crate) fn built_in() -> Result<Vec<Case>, ConfigError> {
    let of_level = |(level, text): (Level, &str)| {
        Ok(parse(&format!("built-in {}", level.as_str()), text)?
            .into_iter()
            .map(move |case| Case { level: Some(level), ..case }))
    };
    BUILT_IN
        .map(of_level)
        .into_iter()
        .collect::<Result<Vec<_>, _>>()
        .map(|levels| levels.into_iter().flatten().collect())
}

/// A file, or the YAML files directly in a folder.
pub(crate) fn load(path: &Path) -> Result<Vec<Case>, ConfigError> {
    if !path.is_dir() {
        return config::load(path, parse);
    }
    let entries = std::fs::read_dir(path).map_err(|error| ConfigError::new(path.display(), error))?;
    let is_yaml = |path: &PathBuf| {
        path.is_file()
            && path
                .extension()
                .is_some_and(|own| ["yaml", "yml"].iter().any(|known| own.eq_ignore_ascii_case(known)))
    };
    let files: std::collections::BTreeSet<PathBuf> =
        entries.flatten().map(|entry| entry.path()).filter(is_yaml).collect();
    files.iter().map(|file| load(file)).collect::<Result<Vec<_>, _>>().map(|cases| cases.concat())
}
