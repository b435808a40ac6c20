//! Adds our hooks to a host's settings, and takes them out again.
//!
//! Everything else in the file stays as it is written.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use indexmap::IndexMap;
use serde_json::{Value, json, value::RawValue};

use super::event::Host;
use crate::{
    files::{Readers, replace_file},
    types::{ConfigError, json::Fields, text},
};

const TIMEOUT_SECONDS: u32 = 60;

type Settings = IndexMap<String, Box<RawValue>>;
/// For each event, its groups of hooks.
type Hooks = IndexMap<String, Vec<Box<RawValue>>>;

impl Host {
    /// Its settings, in a project's folder or the user's.
    pub(crate) fn settings_in(self, folder: &Path) -> PathBuf {
        folder.join(match self {
            Self::ClaudeCode => ".claude/settings.json",
            Self::Codex => ".codex/hooks.json",
            Self::Gemini => ".gemini/settings.json",
        })
    }

    fn events(self) -> &'static [&'static str] {
        match self {
            Self::ClaudeCode => &[
                "UserPromptSubmit",
                "PreToolUse",
                "PostToolUse",
                "PostToolUseFailure",
                "Stop",
                "SubagentStop",
            ],
            Self::Codex => &["UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "SubagentStop"],
            Self::Gemini => &["BeforeAgent", "BeforeTool", "AfterTool", "AfterAgent"],
        }
    }

    fn group(self, event: &str, command: &str) -> Value {
        let timeout = if self == Self::Gemini { TIMEOUT_SECONDS * 1000 } else { TIMEOUT_SECONDS };
        let hook = match (self, event) {
            // Otherwise a hook that crashes lets the tool run.
            (Self::ClaudeCode, "PreToolUse") => {
                json!({ "type": "command", "command": command, "timeout": timeout, "onFailure": "block" })
            }
            _ => json!({ "type": "command", "command": command, "timeout": timeout }),
        };
        json!({ "hooks": [hook] })
    }

    fn is_ours(self, hook: &Value) -> bool {
        let words = shlex::split(hook.text("command")).unwrap_or_default();
        let is_us = |program: &String| Path::new(program).file_stem().is_some_and(|name| name == "receipts");
        matches!(words.as_slice(), [program, verb, host, ..] if is_us(program) && verb == "hook" && host == self.name())
    }
}

/// Replaces our hooks in `file` with ones that run `command`, or with none.
///
/// Returns whether that changed anything.
pub(crate) fn set_hooks(host: Host, file: &Path, command: Option<&str>) -> Result<bool, ConfigError> {
    let fault = |cause: &dyn std::fmt::Display| {
        ConfigError::new(file.display(), format!("{cause}; the file has not been changed"))
    };
    let bytes = match fs::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read.map_err(|error| fault(&error))?,
    };
    let old = text::decode(&bytes).map_err(|cause| fault(&cause))?;
    let old = if old.trim().is_empty() { "{}" } else { &old };
    let new = with_hooks(host, old, command).map_err(|error| fault(&error))?;
    if new.parse::<Value>().ok() == old.parse().ok() {
        return Ok(false);
    }
    let written =
        if new.trim() == "{}" { fs::remove_file(file) } else { replace_file(file, &new, Readers::Anyone) };
    written.map(|()| true).map_err(|error| fault(&error))
}

fn with_hooks(host: Host, settings: &str, command: Option<&str>) -> serde_json::Result<String> {
    let mut settings: Settings = serde_json::from_str(settings)?;
    let mut hooks: Hooks = serde_json::from_str(settings.get("hooks").map_or("{}", |hooks| hooks.get()))?;
    for event in host.events() {
        let groups = hooks.entry((*event).to_owned()).or_default();
        let others = groups
            .drain(..)
            .map(|group| without_ours(host, group))
            .collect::<serde_json::Result<Vec<_>>>()?;
        groups.extend(others.into_iter().flatten());
        if let Some(command) = command {
            groups.push(serde_json::value::to_raw_value(&host.group(event, command))?);
        }
    }
    hooks.retain(|_, groups| !groups.is_empty());
    if hooks.is_empty() {
        settings.shift_remove("hooks");
    } else {
        settings.insert("hooks".to_owned(), nested(&hooks)?);
    }
    Ok(serde_json::to_string_pretty(&settings)? + "\n")
}

/// `None` if the group had only our hooks.
fn without_ours(host: Host, group: Box<RawValue>) -> serde_json::Result<Option<Box<RawValue>>> {
    let mut parsed: Value = group.get().parse()?;
    let Some(hooks) = parsed.get_mut("hooks").and_then(Value::as_array_mut) else { return Ok(Some(group)) };
    match hooks.extract_if(.., |hook| host.is_ours(hook)).count() {
        0 => Ok(Some(group)),
        _ if hooks.is_empty() => Ok(None),
        _ => serde_json::value::to_raw_value(&parsed).map(Some),
    }
}

/// The hooks, indented as a field of the settings.
fn nested(hooks: &Hooks) -> serde_json::Result<Box<RawValue>> {
    let outer: Settings =
        serde_json::from_str(&serde_json::to_string_pretty(&IndexMap::from([("hooks", hooks)]))?)?;
    outer.into_values().next().map_or_else(|| serde_json::value::to_raw_value(hooks), Ok)
}
