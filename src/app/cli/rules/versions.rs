//! `receipts rules history` and `diff`, which read a rule's earlier versions.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::context::{JsonFlag, RulesContext};
use crate::{
    app::{
        cli::{Failure, Status},
        rules::store::Store,
    },
    policy::standing::file::Rule,
    types::ConfigError,
};

/// The rule that a name such as `R-001` or `R-001@2` stands for.
pub(super) fn version(store: &Store, name: &str) -> Result<Rule, ConfigError> {
    let Some((id, number)) = name.split_once('@') else { return store.get(name).cloned() };
    let found = store.versions(id)?.into_iter().find(|saved| number.parse() == Ok(saved.version));
    found.map(|saved| saved.rule).ok_or_else(|| {
        let cause = format!("there is no version {number}; `receipts rules history {id}` lists the versions");
        ConfigError::new(format!("rule `{id}`"), cause)
    })
}

#[derive(clap::Args)]
pub(super) struct HistoryArgs {
    /// The rule's id [default: every rule]
    #[arg(value_name = "RULE")]
    id: Option<String>,
    #[command(flatten)]
    output: JsonFlag,
}

impl HistoryArgs {
    pub(super) fn run(self, context: &RulesContext) -> Result<Status, Failure> {
        let store = context.store()?;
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
        let lines = versions.iter().map(|saved| {
            format!(
                "{}  {}@{}  {} ({})",
                saved.at,
                saved.rule.id,
                saved.version,
                saved.change,
                saved.rule.status.as_str()
            )
        });
        if self.output.json { context.print_json(json!(versions)) } else { context.print(lines) }?;
        Ok(Status::Clean)
    }
}

#[derive(clap::Args)]
pub(super) struct DiffArgs {
    /// A rule, or a version such as R-001@2; given alone, a rule is compared with its previous version
    #[arg(value_name = "RULE")]
    from: String,
    /// The rule or version to compare it with
    #[arg(value_name = "RULE")]
    to: Option<String>,
}

fn flatten(path: String, value: Value, fields: &mut BTreeMap<String, Value>) {
    match value {
        Value::Object(inner) => inner.into_iter().for_each(|(key, field)| {
            flatten(if path.is_empty() { key } else { format!("{path}.{key}") }, field, fields)
        }),
        other => drop(fields.insert(path, other)),
    }
}

impl DiffArgs {
    pub(super) fn run(self, context: &RulesContext) -> Result<Status, Failure> {
        let store = context.store()?;
        let names = match (self.to, self.from.split_once('@')) {
            (Some(to), _) => [self.from, to],
            (None, Some((id, _))) => [self.from.clone(), id.to_owned()],
            (None, None) => [
                format!(
                    "{}@{}",
                    self.from,
                    store
                        .versions(&self.from)?
                        .iter()
                        .rev()
                        .take(2)
                        .next_back()
                        .map_or(1, |saved| saved.version)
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
        context.print([format!("--- {from}\n+++ {to}")].into_iter().chain(lines.flatten()))?;
        Ok(Status::Clean)
    }
}
