//! `receipts spec whatif`.

use std::{collections::BTreeMap, path::PathBuf};

use serde_json::{Value, json};

use super::{SpecContext, diff::changed_decisions, load, traces};
use crate::{
    app::{
        cli::{Failure, Status},
        induce::diff,
    },
    policy::{
        Spec,
        spec::{Guard, file::Step},
    },
};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("change").required(true).multiple(true)))]
pub(super) struct WhatIfArgs {
    /// The spec to change; the file itself is left as it is
    spec: PathBuf,
    /// A file or folder of traces; may be repeated
    #[arg(short, long, value_name = "PATH", required = true)]
    traces: Vec<PathBuf>,
    /// Move every threshold on a feature to this number; may be repeated
    #[arg(long, group = "change", value_name = "FEATURE=NUMBER", value_parser = assignment)]
    set_threshold: Vec<(String, Value)>,
    /// Assume that a feature had this value; may be repeated
    #[arg(long, group = "change", value_name = "FEATURE=VALUE", value_parser = assignment)]
    set_feature: Vec<(String, Value)>,
    /// Assume that every guard is true, or false
    #[arg(long, group = "change", value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    force_gate: Option<bool>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

fn assignment(text: &str) -> Result<(String, Value), &'static str> {
    let (feature, value) = text.split_once('=').ok_or("expected FEATURE=VALUE")?;
    Ok((feature.to_owned(), value.parse().unwrap_or_else(|_| value.into())))
}

fn guards(steps: &mut [Step]) -> Vec<&mut Guard> {
    steps
        .iter_mut()
        .flat_map(|step| {
            step.guard.iter_mut().chain(guards(&mut step.then)).chain(guards(&mut step.otherwise))
        })
        .collect()
}

impl WhatIfArgs {
    fn changed(&self, spec: &Spec) -> Result<Spec, String> {
        let is_read = |feature: &str| {
            spec.preconditions
                .iter()
                .flat_map(|precondition| precondition.features())
                .any(|name| name == feature)
        };
        if let Some((feature, _)) = self.set_feature.iter().find(|(feature, _)| !is_read(feature)) {
            return Err(format!(
                "the spec does not read `{feature}`; give `--set-feature` a feature that its guards name"
            ));
        }
        let mut file = spec.file.clone();
        let mut all = guards(&mut file.steps);
        all.extend(file.rules.iter_mut().filter_map(|rule| rule.requires_guard.as_mut()));
        for (feature, value) in &self.set_threshold {
            let clauses = all.iter_mut().flat_map(|guard| guard.0.iter_mut().flatten());
            let clauses: Vec<_> =
                clauses.filter(|clause| clause.feature == *feature && clause.op.is_ordering()).collect();
            match (clauses.is_empty(), value.is_number()) {
                (true, _) => {
                    return Err(format!(
                        "the spec has no threshold on `{feature}`; `receipts spec probe` lists its thresholds"
                    ));
                }
                (_, false) => {
                    return Err(format!(
                        "the threshold {value} is not a number; write `--set-threshold FEATURE=NUMBER`"
                    ));
                }
                _ => clauses.into_iter().for_each(|clause| clause.value = value.clone()),
            }
        }
        if let Some(is_open) = self.force_gate {
            all.into_iter().for_each(|guard| guard.0 = vec![Vec::new(); is_open.into()]);
        }
        Ok(Spec::of(file))
    }

    pub(super) fn run(self, context: &SpecContext) -> Result<Status, Failure> {
        let spec = load(&self.spec)?;
        let changed = self.changed(&spec).map_err(Failure::Other)?;
        let assumed: BTreeMap<_, _> = self.set_feature.into_iter().collect();
        let decisions = diff::decisions(&spec, &changed, &assumed, &traces::read_all(context, &self.traces)?);
        if self.json {
            context.print_json(json!(decisions))
        } else {
            context.print(changed_decisions(&decisions))
        }?;
        Ok(Status::Clean)
    }
}
