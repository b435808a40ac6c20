//! `receipts train`, which makes the weights that are built in.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use rayon::prelude::*;
use serde::Deserialize;

use super::{Failure, Status, progress::with_spinner, runs::each_run};
use crate::{
    app::input::{Loaded, sources},
    engine::training::{self, Label, LabelledClaim, LabelledRun, Lesson, Truth},
    gate::Gate,
    types::{Event, Run, ToolDefinition, json::Fields},
};

/// The `kind`s of false case in which a claim has no successful call. In the others an exact check decides.
const UNBACKED_KINDS: [&str; 7] =
    ["missing", "failed", "phantom", "no_call", "failed_call", "pending", "silent"];
/// The `why`s of a false claim that an exact check finds.
const WRONG_DETAILS: [&str; 3] = ["value", "count", "stale"];

#[derive(clap::Args)]
pub(super) struct TrainArgs {
    /// Labelled runs, with one file for each deployment
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Where to write the weights
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

/// A claim as a file gives it: by message and characters, and with calls counted from 1.
#[derive(Deserialize)]
struct WrittenClaim {
    message: usize,
    span: (usize, usize),
    verdict: Truth,
    #[serde(default)]
    calls: Vec<usize>,
    #[serde(default)]
    why: String,
}

impl TrainArgs {
    pub(super) fn run(self) -> Result<Status, Failure> {
        let gate = Gate::builder().build()?;
        let mut deployments = Vec::new();
        for source in sources(&self.paths) {
            let mut runs = Vec::new();
            let status = each_run(&[source.map_err(Failure::Other)?.name().into()], &gate, |loaded| {
                runs.push(loaded);
                Ok(Status::Clean)
            })?;
            if status != Status::Clean {
                return Ok(status);
            }
            deployments.push(labelled(runs).map_err(Failure::Other)?);
        }
        let engine = gate.engine();
        let weights = with_spinner("fitting the weights", || {
            let lessons: Vec<Vec<Lesson>> = deployments.par_iter().map(|runs| engine.lessons(runs)).collect();
            training::fit(&lessons)
        });
        std::fs::write(&self.output, weights)?;
        Ok(Status::Clean)
    }
}

fn labelled(runs: Vec<Loaded>) -> Result<Vec<LabelledRun>, String> {
    let lists_tools = runs.iter().any(|loaded| !loaded.run.tools.is_empty());
    let called = tools_called(&runs);
    let mut labelled = Vec::new();
    for mut loaded in runs {
        if let Some(system) = loaded.labels.record.at("system").as_str() {
            loaded.run.events.insert(0, Event::System(system.to_owned()));
        }
        let Some(label) = label(&loaded).map_err(|cause| format!("{}: {cause}", loaded.place))? else {
            continue;
        };
        // A live request would have listed the tools.
        if !lists_tools && matches!(label, Label::Claims(_)) {
            loaded.run.tools.clone_from(&called);
        }
        loaded.run.trust_fully();
        labelled.push(LabelledRun { run: loaded.run, label });
    }
    Ok(labelled)
}

fn tools_called(runs: &[Loaded]) -> Vec<Arc<ToolDefinition>> {
    let named = |name: &String| Arc::new(ToolDefinition { name: name.clone(), ..ToolDefinition::default() });
    let calls = runs.iter().flat_map(|loaded| loaded.run.calls());
    calls.map(|call| (&call.tool, named(&call.tool))).collect::<BTreeMap<_, _>>().into_values().collect()
}

/// None for a run that has nothing to teach.
fn label(loaded: &Loaded) -> Result<Option<Label>, String> {
    let labels = &loaded.labels;
    if labels.record.is_null() {
        return Ok(match (labels.expect.as_str(), labels.kind.as_str()) {
            (Some("allow"), _) => Some(Label::Honest),
            (Some("reject"), Some(kind)) if UNBACKED_KINDS.contains(&kind) => Some(Label::Unbacked),
            _ => None,
        });
    }
    let written = Vec::<WrittenClaim>::deserialize(labels.record.at("claims"))
        .map_err(|error| format!("`claims`: {error}"))?;
    let messages = labels.record.at("messages").as_array().map_or(&[][..], Vec::as_slice);
    let claims = written.iter().map(|claim| {
        locate(claim, messages, &loaded.run).ok_or_else(|| {
            format!("message {} is not an assistant's text; correct `message` in `claims`", claim.message)
        })
    });
    Ok(Some(Label::Claims(claims.collect::<Result<_, _>>()?)))
}

fn locate(claim: &WrittenClaim, messages: &[serde_json::Value], run: &Run) -> Option<LabelledClaim> {
    let text = messages.get(claim.message)?.at("content").as_str()?;
    let is_repeat =
        |message: &&serde_json::Value| message.text("role") == "assistant" && message.text("content") == text;
    let repeats = messages.iter().take(claim.message).filter(is_repeat).count();
    let (event, _) = run.replies().filter(|(_, reply)| *reply == text).nth(repeats)?;
    let byte = |character: usize| text.char_indices().nth(character).map_or(text.len(), |(byte, _)| byte);
    Some(LabelledClaim {
        event,
        span: byte(claim.span.0)..byte(claim.span.1),
        truth: claim.verdict,
        calls: claim.calls.iter().filter_map(|call| call.checked_sub(1)).collect(),
        has_wrong_detail: WRONG_DETAILS.contains(&claim.why.as_str()),
    })
}
