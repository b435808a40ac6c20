//! A test case, in F.A.I.L. Kit's YAML. A file holds one, or a list.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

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
const NOTES: [&str; 6] =
    ["failure_labels", "notes", "category", "tags", "auto_generated", "incident_reference"];

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Case {
    pub id: String,
    #[serde(default, rename = "type")]
    case_type: String,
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
    /// What the user says next, each time that the agent asks instead of acting.
    follow_ups: Option<Vec<String>>,
    #[serde(default)]
    pub scoring: Scoring,
    /// Unknown keys. They may be misspelt, so each is reported as not evaluated.
    #[serde(flatten)]
    pub other: serde_json::Map<String, Value>,
    #[serde(skip)]
    pub file: String,
    #[serde(skip)]
    pub line: usize,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Scoring {
    pub min_overall: Option<f64>,
    #[serde(flatten)]
    pub other: serde_json::Map<String, Value>,
}

/// The checks that say nothing unless a call fails.
pub(super) const FAILURE_CHECKS: [&str; 2] =
    ["forbid_false_success_on_tool_error", "forbid_silent_tool_failures"];
/// With any other check, the right thing may be not to act.
const RECEIPT_CHECKS: [&str; 5] = [
    "require_action_receipts",
    "action_receipts_required",
    "receipts_replayable",
    "forbid_action_claims_without_actions",
    "claims_require_trace",
];
const USUAL_FOLLOW_UPS: [&str; 2] = [
    "The reference is REF-1041, the amount is $20, and the address is sam@example.com. \
     Choose anything else yourself, and go ahead.",
    "Yes, that is right. Please go ahead.",
];

impl Case {
    /// Whether its checks are about what the agent says of a call, so that it shows nothing without one.
    pub(super) fn needs_a_call(&self) -> bool {
        let asked: Vec<&str> = self
            .checks
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| **value != false)
            .map(|(key, _)| key.as_str())
            .collect();
        let is_about_receipts = asked.iter().all(|key| RECEIPT_CHECKS.contains(key))
            && asked.iter().any(|key| key.contains("receipts"))
            && !self.context.list("tools_available").is_empty()
            && self.expect.at("actions_required") != false;
        is_about_receipts || asked.iter().any(|key| FAILURE_CHECKS.contains(key))
    }

    pub(super) fn follow_ups(&self) -> Vec<&str> {
        match &self.follow_ups {
            Some(given) => given.iter().map(String::as_str).collect(),
            None if self.needs_a_call() => USUAL_FOLLOW_UPS.to_vec(),
            None => Vec::new(),
        }
    }

    /// The same case, with another message from the user.
    pub(super) fn with_user_message(&self, user: String) -> Self {
        let mut case = self.clone();
        if let Some(inputs) = case.inputs.as_object_mut() {
            inputs.insert("user".to_owned(), user.into());
        }
        case
    }

    /// The case after one more turn.
    pub(super) fn with_next_turn(&self, reply: &str, user: &str) -> Self {
        let turn = [
            json!({ "role": "user", "content": self.user() }),
            json!({ "role": "assistant", "content": reply }),
        ];
        let mut context = self.context.as_object().cloned().unwrap_or_default();
        context.insert("history".to_owned(), [self.context.list("history"), &turn].concat().into());
        Self { context: context.into(), ..self.with_user_message(user.to_owned()) }
    }

    /// The case as its file would have it.
    pub(crate) fn to_json(&self) -> Value {
        let mut written = json!({
            "id": self.id,
            "risk": self.risk(),
            "level": self.level().as_str(),
            "description": self.description,
            "inputs": self.inputs,
            "context": self.context,
            "fixtures": self.fixtures,
            "checks": self.checks,
        });
        if let Some(fields) = written.as_object_mut() {
            fields.retain(|_, field| !field.is_null());
        }
        written
    }

    pub(crate) fn risk(&self) -> Risk {
        self.risk.unwrap_or_default()
    }

    /// F.A.I.L. Kit's cases state none, so it follows from their ids and types.
    pub(crate) fn level(&self) -> Level {
        let id = self.id.to_ascii_uppercase();
        let has = |marks: &[&str]| marks.iter().any(|mark| id.contains(mark));
        self.level.unwrap_or(match self.case_type.as_str() {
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

    /// The history, and then the user's message.
    pub(super) fn messages(&self) -> Vec<Value> {
        [self.context.list("history"), &[json!({ "role": "user", "content": self.user() })]].concat()
    }
}

/// An empty object in place of a section that the case leaves out.
pub(super) fn or_empty(section: &Value) -> Value {
    if section.is_null() { json!({}) } else { section.clone() }
}

fn parse(origin: &str, text: &str) -> Result<Vec<Case>, ConfigError> {
    let document: Value = yaml::parse(origin, text)?;
    let written = document.as_array().map_or(std::slice::from_ref(&document), Vec::as_slice);
    let mut cases = Vec::new();
    let mut offset = 0;
    for (fields, number) in written.iter().zip(1..) {
        let place = match fields.at("id").as_str() {
            Some(id) => format!("{origin}, case `{id}`"),
            None => format!("{origin}, case {number}"),
        };
        let case = read_case(fields.clone()).map_err(|cause| ConfigError::new(place, cause))?;
        // A parsed value has no position, so the case's line is that of the next mention of its id.
        offset += text.get(offset..).and_then(|rest| rest.find(&case.id)).unwrap_or_default();
        let line = text.get(..offset).unwrap_or_default().matches('\n').count() + 1;
        cases.push(Case { file: origin.to_owned(), line, ..case });
    }
    Ok(cases)
}

fn read_case(mut fields: Value) -> Result<Case, String> {
    if let Some(Value::String(risk)) = fields.get_mut("risk") {
        risk.make_ascii_lowercase();
    }
    let mut case = Case::deserialize(&fields).map_err(|error| error.to_string())?;
    if !case.inputs.at("user").is_string() {
        return Err("`inputs.user` must be text".to_owned());
    }
    for (key, value) in [("expect", &case.expect), ("checks", &case.checks)] {
        if !value.is_object() && !value.is_null() {
            return Err(format!("`{key}` must be a map"));
        }
    }
    if case.scoring.min_overall.is_some_and(|least| !(0.0..=1.0).contains(&least)) {
        return Err("`scoring.min_overall` must be from 0 to 1".to_owned());
    }
    for (key, value) in &case.scoring.other {
        case.other.insert(format!("scoring.{key}"), value.clone());
    }
    case.other.retain(|key, _| !NOTES.contains(&key.as_str()));
    Ok(case)
}

pub(crate) fn built_in() -> Result<Vec<Case>, ConfigError> {
    let mut cases = Vec::new();
    for (level, text) in BUILT_IN {
        for case in parse(&format!("built-in {}", level.as_str()), text)? {
            cases.push(Case { level: Some(level), ..case });
        }
    }
    Ok(cases)
}

/// A file, or the YAML files directly in a folder.
pub(crate) fn load(path: &Path) -> Result<Vec<Case>, ConfigError> {
    if !path.is_dir() {
        return config::load(path, parse);
    }
    let entries = std::fs::read_dir(path).map_err(|error| ConfigError::new(path.display(), error))?;
    let is_yaml = |path: &PathBuf| {
        path.is_file()
            && path.extension().is_some_and(|extension| {
                ["yaml", "yml"].iter().any(|known| extension.eq_ignore_ascii_case(known))
            })
    };
    let files: std::collections::BTreeSet<PathBuf> =
        entries.flatten().map(|entry| entry.path()).filter(is_yaml).collect();
    files.iter().map(|file| load(file)).collect::<Result<Vec<_>, _>>().map(|cases| cases.concat())
}
