//! The tests beside a pack. `docs/reference/pack-format.md` describes their format.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::scene::{Person, Scene, Step};
use crate::{
    config::{self, Config},
    policy::{Limit, Pack},
    types::{ConfigError, Decision, Verdict, yaml},
};

const FORMAT: u32 = 1;
const SUFFIX: &str = ".test.yaml";
/// Noon on Wednesday 6 January 2027, in UTC.
const DEFAULT_TIME: Timestamp = Timestamp::constant(1_799_236_800, 0);
const BUILT_IN: [(&str, &str); 5] = [
    ("core", include_str!("../../../policy-packs/core.test.yaml")),
    ("finance", include_str!("../../../policy-packs/finance.test.yaml")),
    ("healthcare", include_str!("../../../policy-packs/healthcare.test.yaml")),
    ("legal", include_str!("../../../policy-packs/legal.test.yaml")),
    ("internal-tools", include_str!("../../../policy-packs/internal-tools.test.yaml")),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TestFile {
    format: u32,
    tests: Vec<Case>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    name: String,
    caller: Option<Person>,
    at: Option<Timestamp>,
    time_zone: Option<String>,
    limits: BTreeMap<String, Limit>,
    settings: BTreeMap<String, Value>,
    request: String,
    tools: Vec<String>,
    earlier: Vec<Step>,
    call: Option<Step>,
    reply: Option<String>,
    fires: Vec<String>,
    passes: Vec<String>,
    decision: Option<Decision>,
    hides: Vec<String>,
    shows: Vec<String>,
}

struct Suite {
    origin: String,
    text: String,
    pack: Pack,
}

fn suites(name: &str) -> Result<Vec<Suite>, ConfigError> {
    let built_in = BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(&name.replace('_', "-")));
    if let Some(((name, text), pack)) = built_in.zip(Pack::named(name)) {
        return Ok(vec![Suite { origin: (*name).to_owned(), text: (*text).to_owned(), pack }]);
    }
    if Path::new(name).is_dir() {
        let entries = std::fs::read_dir(name).map_err(|error| ConfigError::new(name, error))?;
        let files: BTreeSet<String> = entries
            .flatten()
            .map(|entry| entry.path().display().to_string())
            .filter(|path| path.ends_with(SUFFIX))
            .collect();
        return files
            .iter()
            .map(|file| suites(file))
            .collect::<Result<Vec<_>, _>>()
            .map(|suites| suites.into_iter().flatten().collect());
    }
    let (pack, tests) = match name.strip_suffix(SUFFIX) {
        Some(stem) => (PathBuf::from(format!("{stem}.yaml")), PathBuf::from(name)),
        None => (PathBuf::from(name), Path::new(name).with_extension(SUFFIX.trim_start_matches('.'))),
    };
    let pack = config::pack(&pack.display().to_string(), Path::new(""))?;
    Ok(vec![Suite { origin: tests.display().to_string(), text: config::read_text(&tests)?, pack }])
}

impl Case {
    /// How it went wrong, if it did.
    async fn faults(
        &self,
        mut pack: Pack,
        rules: &BTreeSet<String>,
        config: &Config,
    ) -> Result<Vec<String>, ConfigError> {
        let unknown = self.fires.iter().chain(&self.passes).find(|id| !rules.contains(*id));
        let asserts =
            [&self.fires, &self.passes, &self.hides, &self.shows].iter().any(|list| !list.is_empty())
                || self.decision.is_some();
        match unknown {
            Some(id) => return Ok(vec![format!("`{id}` is not a rule of this pack")]),
            None if !asserts || self.call.is_none() && self.reply.is_none() => {
                return Ok(vec!["it needs a `call` or a `reply`, and something to expect".to_owned()]);
            }
            None => {}
        }
        pack.change(self.limits.clone(), self.settings.clone());
        let (mut builder, zone) = (config.reading_calls()?.pack(pack), self.time_zone.clone());
        builder = builder.source(move |rules| {
            rules.overrides.time_zone.clone_from(&zone);
            Ok(())
        });
        let scene = Scene {
            caller: self.caller.as_ref().map(Person::caller),
            at: self.at.unwrap_or(DEFAULT_TIME).try_into().map_err(|error| ConfigError::new("at", error))?,
            request: &self.request,
            tools: &self.tools,
            earlier: &self.earlier,
            call: self.call.as_ref(),
            reply: self.reply.as_deref(),
        };
        let played = scene.play(builder).await?;
        let fired = |id: &String| played.findings.iter().find(|finding| finding.rule.as_ref() == Some(id));
        let given = format!(
            "{}{}",
            self.call.as_ref().and_then(|call| call.result.as_ref()).unwrap_or(&Value::Null),
            self.reply.as_deref().unwrap_or_default()
        );
        let mut faults: Vec<String> = self
            .fires
            .iter()
            .filter(|id| fired(id).is_none())
            .map(|id| format!("`{id}` did not fire"))
            .collect();
        faults.extend(
            self.passes.iter().filter_map(|id| Some(format!("`{id}` fired: {}", fired(id)?.message))),
        );
        let hidden = |text: &&String| given.contains(*text) && !played.shown.contains(*text);
        faults.extend(
            self.hides.iter().filter(|text| !hidden(text)).map(|text| format!("`{text}` was not hidden")),
        );
        faults.extend(
            self.shows
                .iter()
                .filter(|text| !played.shown.contains(*text))
                .map(|text| format!("`{text}` is not in: {}", played.shown)),
        );
        let verdict = Verdict::new(String::new(), played.findings.clone(), String::new());
        if let Some(expected) = self.decision.filter(|expected| *expected != verdict.decision) {
            faults.push(format!(
                "the decision is {}, not {} ({})",
                verdict.decision.as_str(),
                expected.as_str(),
                verdict.reasons()
            ));
        }
        Ok(faults)
    }
}

#[derive(Default)]
pub(crate) struct Results {
    pub run: usize,
    pub failed: usize,
    /// A line for each fault, and for each rule that lacks a test.
    pub remarks: Vec<String>,
}

/// Runs the tests of these packs, files or folders, or with none those of the built-in packs.
pub(crate) async fn run(names: &[String], config: &Config) -> Result<Results, ConfigError> {
    let names: Vec<&str> =
        if names.is_empty() { Pack::names().collect() } else { names.iter().map(String::as_str).collect() };
    let mut results = Results::default();
    for Suite { origin, text, pack } in
        names.into_iter().map(suites).collect::<Result<Vec<_>, _>>()?.into_iter().flatten()
    {
        let file: TestFile = yaml::parse(&origin, &text)?;
        ConfigError::require_format(&origin, file.format, FORMAT)?;
        let rules = pack.rule_ids_with_included()?;
        for (case, number) in file.tests.iter().zip(1..) {
            let faults = case
                .faults(pack.clone(), &rules, config)
                .await
                .unwrap_or_else(|error| vec![error.to_string()]);
            results.run += 1;
            results.failed += usize::from(!faults.is_empty());
            results.remarks.extend(
                faults.iter().map(|fault| format!("FAILED {origin}, test {number} ({}): {fault}", case.name)),
            );
        }
        for rule in &pack.rule_ids()? {
            if !file.tests.iter().any(|case| case.fires.contains(rule)) {
                results.remarks.push(format!("warning: {origin}: no test shows that `{rule}` fires"));
            }
            if !file.tests.iter().any(|case| case.passes.contains(rule)) {
                results.remarks.push(format!("warning: {origin}: no test shows that `{rule}` passes"));
            }
        }
    }
    Ok(results)
}
