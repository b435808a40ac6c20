//! The tests beside a pack. `docs/reference/pack-format.md` describes their format.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::scenario::{Scenario, ScenarioResult, Step, TestCaller};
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
    caller: Option<TestCaller>,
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

fn all_suites<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<Vec<Suite>, ConfigError> {
    let mut all = Vec::new();
    for name in names {
        all.extend(suites(name)?);
    }
    Ok(all)
}

/// The tests of a built-in pack, a pack's file, a test file or a folder of test files.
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
        return all_suites(files.iter().map(String::as_str));
    }
    let (pack, tests) = match name.strip_suffix(SUFFIX) {
        Some(stem) => (PathBuf::from(format!("{stem}.yaml")), PathBuf::from(name)),
        None => (PathBuf::from(name), Path::new(name).with_extension(SUFFIX.trim_start_matches('.'))),
    };
    let pack = config::pack(&pack.display().to_string(), Path::new(""))?;
    Ok(vec![Suite { origin: tests.display().to_string(), text: config::read_text(&tests)?, pack }])
}

impl Case {
    /// Runs the test, and returns a line for each way in which it failed.
    async fn faults(
        &self,
        mut pack: Pack,
        rules: &BTreeSet<String>,
        config: &Config,
    ) -> Result<Vec<String>, ConfigError> {
        if let Some(id) = self.fires.iter().chain(&self.passes).find(|id| !rules.contains(*id)) {
            return Ok(vec![format!("`{id}` is not a rule of this pack")]);
        }
        let expects_something =
            [&self.fires, &self.passes, &self.hides, &self.shows].iter().any(|list| !list.is_empty())
                || self.decision.is_some();
        if !expects_something || self.call.is_none() && self.reply.is_none() {
            return Ok(vec!["the test needs a `call` or a `reply`, and something to expect".to_owned()]);
        }
        pack.change(self.limits.clone(), self.settings.clone());
        let mut builder = config.reading_calls()?.pack(pack);
        let zone = self.time_zone.clone();
        builder = builder.source(move |rules| {
            rules.overrides.time_zone.clone_from(&zone);
            Ok(())
        });
        let scenario = Scenario {
            caller: self.caller.as_ref().map(TestCaller::caller),
            at: self.at.unwrap_or(DEFAULT_TIME).try_into().map_err(|error| ConfigError::new("at", error))?,
            request: &self.request,
            tools: &self.tools,
            earlier: &self.earlier,
            call: self.call.as_ref(),
            reply: self.reply.as_deref(),
        };
        Ok(self.unmet_expectations(&scenario.run(builder).await?))
    }

    fn unmet_expectations(&self, outcome: &ScenarioResult) -> Vec<String> {
        let ScenarioResult { findings, shown } = outcome;
        let finding_of = |id: &String| findings.iter().find(|finding| finding.rule.as_ref() == Some(id));
        let result = self.call.as_ref().and_then(|call| call.result.as_ref()).unwrap_or(&Value::Null);
        let unredacted = format!("{result}{}", self.reply.as_deref().unwrap_or_default());

        let mut faults = Vec::new();
        for id in &self.fires {
            if finding_of(id).is_none() {
                faults.push(format!("`{id}` did not fire"));
            }
        }
        for id in &self.passes {
            if let Some(finding) = finding_of(id) {
                faults.push(format!("`{id}` fired: {}", finding.message));
            }
        }
        for text in &self.hides {
            if !unredacted.contains(text) || shown.contains(text) {
                faults.push(format!("`{text}` was not hidden"));
            }
        }
        for text in &self.shows {
            if !shown.contains(text) {
                faults.push(format!("`{text}` is not in: {shown}"));
            }
        }
        let verdict = Verdict::new(String::new(), findings.clone(), String::new());
        if let Some(expected) = self.decision.filter(|expected| *expected != verdict.decision) {
            faults.push(format!(
                "the decision is {}, not {} ({})",
                verdict.decision.as_str(),
                expected.as_str(),
                verdict.reasons()
            ));
        }
        faults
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
    for Suite { origin, text, pack } in all_suites(names)? {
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
