//! `receipts spec diff` and `whatif`.

use std::{collections::BTreeMap, path::PathBuf};

use serde_json::{Value, json};

use super::{Bench, load, traces};
use crate::{
    app::{
        cli::{Failure, Status},
        induce::diff::{self, Decisions},
    },
    policy::{
        Spec,
        spec::{Guard, file::Step},
    },
};

#[derive(clap::Args)]
pub(super) struct Diff {
    old: PathBuf,
    new: PathBuf,
    /// A file or folder of traces, to see which decisions flip; may be repeated
    #[arg(short, long, value_name = "PATH")]
    traces: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("change").required(true).multiple(true)))]
pub(super) struct WhatIf {
    spec: PathBuf,
    /// A file or folder of traces; may be repeated
    #[arg(short, long, value_name = "PATH", required = true)]
    traces: Vec<PathBuf>,
    /// Move every threshold on a feature
    #[arg(long, group = "change", value_name = "FEATURE=NUMBER", value_parser = assignment)]
    set_threshold: Vec<(String, Value)>,
    /// Take a feature to have had this value
    #[arg(long, group = "change", value_name = "FEATURE=VALUE", value_parser = assignment)]
    set_feature: Vec<(String, Value)>,
    /// Take every guard to be true, or false
    #[arg(long, group = "change", value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    force_gate: Option<bool>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn assignment(text: &str) -> Result<(String, Value), &'static str> {
    let (feature, value) = text.split_once('=').ok_or("expected FEATURE=VALUE")?;
    Ok((feature.to_owned(), value.parse().unwrap_or_else(|_| value.into())))
}

fn flips(Decisions { n, flips, .. }: &Decisions) -> impl Iterator<Item = String> {
    let lines = flips.iter().map(|flip| {
        let change = if flip.is_allowed { "denied -> allowed" } else { "allowed -> denied" };
        format!(
            "{}: `{}` {change} (it was {}called)",
            flip.trace_id,
            flip.action,
            if flip.was_called { "" } else { "not " }
        )
    });
    lines.chain([format!("{} of {n} decisions flip", flips.len())])
}

impl Diff {
    pub(super) fn run(self, bench: &Bench) -> Result<Status, Failure> {
        let (old, new) = (load(&self.old)?, load(&self.new)?);
        let traces = (!self.traces.is_empty())
            .then(|| traces::read_all(&bench.gate, &self.traces, bench.episodes))
            .transpose()?;
        let found = diff::diff(&old, &new, traces.as_deref());
        let status = if found.identical { Status::Clean } else { Status::Findings };
        if self.json {
            bench.say_json(json!(found))?;
            return Ok(status);
        }
        let (calls, mut lines) = (&found.calls, Vec::new());
        lines.extend(calls.added_tools.iter().map(|tool| format!("+ call {tool}")));
        lines.extend(calls.removed_tools.iter().map(|tool| format!("- call {tool}")));
        for (aspect, changes) in
            [("arguments", &calls.arg_changes), ("load-bearing", &calls.load_bearing_changes)]
        {
            lines.extend(
                changes.iter().map(|change| {
                    format!("~ call {}, {aspect}: {} -> {}", change.tool, change.from, change.to)
                }),
            );
        }
        for gate in found.gates.iter().filter(|gate| !gate.identical) {
            lines.push(format!("~ {}", gate.gate_id));
            lines.extend(gate.removed_clauses.iter().map(|clauses| format!("    - {clauses}")));
            lines.extend(gate.added_clauses.iter().map(|clauses| format!("    + {clauses}")));
            lines.extend(
                gate.threshold_moves.iter().map(|moved| {
                    format!("    ~ {} {} {} -> {}", moved.feature, moved.op, moved.from, moved.to)
                }),
            );
        }
        lines.push(if found.identical { "the specs are identical" } else { "the specs differ" }.to_owned());
        bench.say(lines.into_iter().chain(found.decisions.iter().flat_map(flips)))?;
        Ok(status)
    }
}

fn guards(steps: &mut [Step]) -> Vec<&mut Guard> {
    steps
        .iter_mut()
        .flat_map(|step| {
            step.guard.iter_mut().chain(guards(&mut step.then)).chain(guards(&mut step.otherwise))
        })
        .collect()
}

impl WhatIf {
    fn changed(&self, spec: &Spec) -> Result<Spec, String> {
        let is_read = |feature: &str| {
            spec.licences.iter().flat_map(|licence| licence.features()).any(|own| own == feature)
        };
        if let Some((feature, _)) = self.set_feature.iter().find(|(feature, _)| !is_read(feature)) {
            return Err(format!("the spec does not read `{feature}`"));
        }
        let mut file = spec.file.clone();
        let mut all = guards(&mut file.steps);
        all.extend(file.rules.iter_mut().filter_map(|rule| rule.requires_guard.as_mut()));
        for (feature, value) in &self.set_threshold {
            let clauses = all.iter_mut().flat_map(|guard| guard.0.iter_mut().flatten());
            let clauses: Vec<_> =
                clauses.filter(|clause| clause.feature == *feature && clause.op.orders()).collect();
            match (clauses.is_empty(), value.is_number()) {
                (true, _) => return Err(format!("the spec has no threshold on `{feature}`")),
                (_, false) => return Err(format!("{value} is not a number")),
                _ => clauses.into_iter().for_each(|clause| clause.value = value.clone()),
            }
        }
        if let Some(is_open) = self.force_gate {
            all.into_iter().for_each(|guard| guard.0 = vec![Vec::new(); is_open.into()]);
        }
        Ok(Spec::of(file))
    }

    pub(super) fn run(self, bench: &Bench) -> Result<Status, Failure> {
        let spec = load(&self.spec)?;
        let changed = self.changed(&spec).map_err(Failure::Other)?;
        let assumed: BTreeMap<_, _> = self.set_feature.into_iter().collect();
        let decisions = diff::decisions(
            &spec,
            &changed,
            &assumed,
            &traces::read_all(&bench.gate, &self.traces, bench.episodes)?,
        );
        if self.json { bench.say_json(json!(decisions)) } else { bench.say(flips(&decisions)) }?;
        Ok(Status::Clean)
    }
}
