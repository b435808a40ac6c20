//! `cauterule.toml`, which stands in for a `[rules]` table.

use std::path::Path;

use serde_json::{Value, json};

use crate::{
    app::cli::tell,
    config::{self, standing::RuleSettings},
    types::{ConfigError, json::Fields},
};

const FILE: &str = "cauterule.toml";
const USED_KEYS: [(&str, &[&str]); 5] = [
    ("llm", &["provider", "model", "api_key", "base_url"]),
    ("paths", &["rules", "trajectories"]),
    ("thresholds", &["precision", "recall"]),
    ("promotion", &["mode"]),
    ("extraction", &["passes", "temperatures"]),
];

pub(super) fn settings() -> Result<RuleSettings, ConfigError> {
    if !Path::new(FILE).is_file() {
        return Ok(RuleSettings::default());
    }
    let file: Value = config::load(Path::new(FILE), config::from_toml)?;
    for (table, keys) in file.as_object().into_iter().flatten() {
        let is_read = |key: &&String| {
            USED_KEYS.iter().any(|(name, keys)| name == table && keys.contains(&key.as_str()))
        };
        let ignored = keys.as_object().into_iter().flat_map(|keys| keys.keys()).filter(|key| !is_read(key));
        ignored.for_each(|key| tell(&format!("note: {FILE}: {:?} is not used", format!("{table}.{key}"))));
    }
    let [llm, paths, thresholds, extraction] =
        ["llm", "paths", "thresholds", "extraction"].map(|name| file.at(name));
    let filled = |key| llm.at(key).as_str().filter(|text| !text.is_empty());
    let model = json!({
        "provider": filled("provider"),
        "name": filled("model"),
        "api_key": filled("api_key"),
        "base_url": filled("base_url"),
        "passes": extraction.at("passes"),
        "temperatures": extraction.list("temperatures"),
    });
    let history = Vec::from_iter(paths.at("trajectories").as_str().filter(|path| Path::new(path).exists()));
    let settings = json!({
        "directory": paths.at("rules"),
        "history": history,
        "precision": thresholds.at("precision"),
        "recall": thresholds.at("recall"),
        "mode": file.at("promotion").at("mode"),
        "model": if filled("model").is_some() { model } else { json!({}) },
    });
    serde_json::from_value(settings).map_err(|error| ConfigError::new(FILE, error))
}
