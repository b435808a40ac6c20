//! The verbs that only read the store.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Write,
};

use serde_json::{Value, json};

use super::desk::{Desk, Output};
use crate::{
    app::{
        cli::{Failure, Status, tell},
        rules::{
            count, lint,
            replay::TEXT_ONLY,
            store::{Store, to_yaml},
            wording,
        },
    },
    policy::{
        StandingRules,
        standing::{
            file::{Restraint, Rule, RuleStatus},
            prompt, within, words,
        },
    },
    types::{ConfigError, json, text::inert},
};

pub(super) fn row(rule: &Rule) -> String {
    format!(
        "{:<8} {:<10} {:<8} {}",
        rule.id,
        rule.status.as_str(),
        if rule.check.is_some() { "checked" } else { "advice" },
        wording(rule)
    )
}

fn print(desk: &Desk, rules: &[&Rule], output: &Output) -> Result<Status, Failure> {
    if rules.is_empty() {
        tell("no rule matches");
    }
    if output.json { desk.say_json(json!(rules)) } else { desk.say(rules.iter().map(|rule| row(rule))) }?;
    Ok(Status::Clean)
}

#[derive(clap::Args)]
pub(super) struct List {
    /// Only those that are candidate, active, retired or superseded
    #[arg(long, value_parser = |name: &str| RuleStatus::try_from(name.to_owned()))]
    status: Option<RuleStatus>,
    /// Only those with this tag
    #[arg(long)]
    tag: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl List {
    pub(super) fn run(self, desk: &Desk) -> Result<Status, Failure> {
        let is_chosen = |rule: &&Rule| {
            self.status.is_none_or(|status| status == rule.status)
                && self
                    .tag
                    .as_ref()
                    .is_none_or(|tag| rule.tags.iter().any(|own| own.eq_ignore_ascii_case(tag)))
        };
        print(desk, &desk.store()?.rules().filter(is_chosen).collect::<Vec<_>>(), &self.output)
    }
}

#[derive(clap::Args)]
pub(super) struct Search {
    /// Words that must all be in the rule
    #[arg(required = true)]
    words: Vec<String>,
    #[command(flatten)]
    output: Output,
}

impl Search {
    pub(super) fn run(self, desk: &Desk) -> Result<Status, Failure> {
        let query = self.words.join(" ").to_lowercase();
        let has_all = |rule: &&Rule| {
            let text =
                json::strings(&json!([rule.id, rule.when, rule.then, rule.tags, rule.taxonomy, rule.check]))
                    .join(" ");
            let (roots, text) = (words::roots(&text), text.to_lowercase());
            let is_a_form =
                |word: &str| word.chars().all(char::is_alphabetic) && !words::roots(word).is_disjoint(&roots);
            query.split_whitespace().all(|word| text.contains(word) || is_a_form(word))
        };
        print(desk, &desk.store()?.rules().filter(has_all).collect::<Vec<_>>(), &self.output)
    }
}

#[derive(clap::Args)]
pub(super) struct Inject {
    /// What the agent is about to do, or the error that it has met
    #[arg(required = true)]
    task: Vec<String>,
    /// Add the rules that may come up along the way
    #[arg(long)]
    preflight: bool,
    /// The most text to print
    #[arg(long, value_name = "BYTES", default_value_t = 2_000)]
    budget: usize,
    #[command(flatten)]
    output: Output,
}

impl Inject {
    pub(super) fn run(self, desk: &Desk) -> Result<Status, Failure> {
        let rules = StandingRules::load(&desk.folder)?;
        let matching = rules.matching(&self.task.join(" "), self.preflight);
        let chosen = within(matching.clone(), self.budget);
        if chosen.len() < matching.len() {
            tell(&format!(
                "{} did not fit the budget",
                count(matching.len() - chosen.len(), "matching rule")
            ));
        }
        if self.output.json || matching.is_empty() {
            return print(desk, &chosen, &self.output);
        }
        Ok(desk.say(prompt(&chosen).lines().map(str::to_owned)).map(|()| Status::Clean)?)
    }
}

#[derive(clap::Args)]
pub(super) struct Show {
    /// A rule, or one of its versions, as in R-001@2
    #[arg(value_name = "RULE")]
    id: String,
    #[command(flatten)]
    output: Output,
}

/// `R-001`, or `R-001@2`.
pub(super) fn version(store: &Store, name: &str) -> Result<Rule, ConfigError> {
    let Some((id, number)) = name.split_once('@') else { return store.get(name).cloned() };
    let found = store.versions(id)?.into_iter().find(|own| number.parse() == Ok(own.version));
    found
        .map(|own| own.rule)
        .ok_or_else(|| ConfigError::new(format!("rule `{id}`"), format!("it has no version {number}")))
}

impl Show {
    pub(super) fn run(self, desk: &Desk) -> Result<Status, Failure> {
        let mut fields = json!(version(&desk.store()?, &self.id)?);
        if self.output.json {
            return Ok(desk.say_json(fields).map(|()| Status::Clean)?);
        }
        desk.redact_texts(&mut fields);
        let rule: Rule = serde_json::from_value(fields).map_err(|error| ConfigError::new(&self.id, error))?;
        to_yaml(&rule)?.lines().try_for_each(|line| writeln!(std::io::stdout(), "{}", inert(line)))?;
        Ok(Status::Clean)
    }
}

#[derive(clap::Args)]
pub(super) struct Explain {
    /// The rule
    #[arg(value_name = "RULE")]
    id: String,
}

impl Explain {
    pub(super) fn run(self, desk: &Desk) -> Result<Status, Failure> {
        let store = desk.store()?;
        let rule = store.get(&self.id)?;
        let (origin, mut lines) =
            (&rule.provenance, vec![format!("{} is {}.\n{}", rule.id, rule.status.as_str(), wording(rule))]);
        let mut add = |name: &str, text: Option<String>| {
            lines.extend(text.filter(|text| !text.is_empty()).map(|text| format!("  {name:<10} {text}")))
        };
        add("because", rule.then.because.clone());
        let effect = rule.check.as_ref().map(|check| {
            format!(
                "{} a {} if {}",
                if check.effect == Restraint::Deny { "denies" } else { "holds" },
                check.when.subject(),
                check.condition
            )
        });
        add("the gate", effect.or(Some(format!("stops nothing, since it has no check ({TEXT_ONLY})"))));
        add("class", rule.taxonomy.clone());
        add(
            "made by",
            Some(format!("{} {}", origin.extracted_by, origin.extract_timestamp).trim().to_owned()),
        );
        add(
            "from",
            Some(if origin.sources.is_empty() {
                origin.source_trajectory.clone()
            } else {
                origin.sources.join(", ")
            }),
        );
        add(
            "replay",
            origin.replay_evidence.as_ref().map(|own| {
                format!(
                    "precision {:.2}, recall {:.2}, confidence {:.2}",
                    own.precision, own.recall, rule.confidence
                )
            }),
        );
        add("review", origin.needs_review.clone());
        add(
            "promoted",
            rule.promoted_at.as_ref().map(|at| {
                format!(
                    "{at} ({})",
                    origin
                        .approved_by
                        .as_ref()
                        .or(origin.promotion_mode.as_ref())
                        .map_or("mode unknown", String::as_str)
                )
            }),
        );
        add(
            "retired",
            rule.retired_at
                .as_ref()
                .map(|at| format!("{at} {}", rule.retirement_reason.as_deref().unwrap_or_default())),
        );
        add("replaces", Some(rule.supersedes.join(", ")));
        add("successor", rule.superseded_by.clone());
        lint::among(rule, store.rules(), desk.gate.redactor())
            .iter()
            .for_each(|warning| add("lint", Some(warning.to_string())));
        add("file", store.path(&rule.id).map(|path| path.display().to_string()));
        Ok(desk.say(lines).map(|()| Status::Clean)?)
    }
}

#[derive(clap::Args)]
pub(super) struct Changes {
    /// The rule [default: all]
    #[arg(value_name = "RULE")]
    id: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Changes {
    pub(super) fn run(self, desk: &Desk) -> Result<Status, Failure> {
        let store = desk.store()?;
        let ids: Vec<&String> =
            self.id.as_ref().map_or_else(|| store.rules().map(|rule| &rule.id).collect(), |id| vec![id]);
        let mut versions: Vec<_> = ids
            .into_iter()
            .map(|id| store.versions(id))
            .collect::<Result<Vec<_>, _>>()?
            .into_iter()
            .flatten()
            .collect();
        if self.id.is_none() {
            versions.sort_by(|a, b| a.at.cmp(&b.at));
        }
        let lines = versions.iter().map(|own| {
            format!(
                "{}  {}@{}  {} ({})",
                own.at,
                own.rule.id,
                own.version,
                own.change,
                own.rule.status.as_str()
            )
        });
        if self.output.json { desk.say_json(json!(versions)) } else { desk.say(lines) }?;
        Ok(Status::Clean)
    }
}

#[derive(clap::Args)]
pub(super) struct Diff {
    /// A rule, or a version such as R-001@2. Alone, a rule is compared with its version before
    #[arg(value_name = "RULE")]
    from: String,
    /// The rule or version to compare it with
    #[arg(value_name = "RULE")]
    to: Option<String>,
}

fn flatten(path: String, value: Value, fields: &mut BTreeMap<String, Value>) {
    match value {
        Value::Object(inner) => inner.into_iter().for_each(|(key, own)| {
            flatten(if path.is_empty() { key } else { format!("{path}.{key}") }, own, fields)
        }),
        other => drop(fields.insert(path, other)),
    }
}

impl Diff {
    pub(super) fn run(self, desk: &Desk) -> Result<Status, Failure> {
        let store = desk.store()?;
        let names = match (self.to, self.from.split_once('@')) {
            (Some(to), _) => [self.from, to],
            (None, Some((id, _))) => [self.from.clone(), id.to_owned()],
            (None, None) => [
                format!(
                    "{}@{}",
                    self.from,
                    store.versions(&self.from)?.iter().rev().take(2).next_back().map_or(1, |own| own.version)
                ),
                self.from,
            ],
        };
        let [mut old, mut new] = [BTreeMap::new(), BTreeMap::new()];
        for (name, fields) in names.iter().zip([&mut old, &mut new]) {
            flatten(String::new(), json!(version(&store, name)?), fields);
        }
        let changed = old
            .keys()
            .chain(new.keys())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .filter(|key| old.get(*key) != new.get(*key));
        let lines = changed.flat_map(|key| {
            [('-', &old), ('+', &new)]
                .map(|(sign, fields)| Some(format!("{sign} {key}: {}", fields.get(key)?)))
        });
        let [from, to] = &names;
        desk.say([format!("--- {from}\n+++ {to}")].into_iter().chain(lines.flatten()))?;
        Ok(Status::Clean)
    }
}
