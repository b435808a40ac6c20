//! `receipts rules promote`.

use clap::ValueEnum;
use serde_json::json;

use super::{
    context::{JsonFlag, RulesContext},
    history::HistoryFlags,
};
use crate::{
    app::{
        cli::{Failure, Status, progress::with_spinner},
        rules::{
            promote::{Mode, Outcome, Promotion},
            store::Store,
            wording,
        },
    },
    policy::standing::file::RuleStatus,
    types::ConfigError,
};

const CUTOFF: f64 = 0.8;
const PRESETS: [(&str, f64); 3] = [("conservative", 0.85), ("balanced", 0.7), ("aggressive", 0.5)];

#[derive(clap::Args)]
pub(super) struct PromoteArgs {
    /// The ids of the candidates to promote
    #[arg(value_name = "RULE", required_unless_present_any = ["all", "show_cutoffs"])]
    ids: Vec<String>,
    /// Promote every candidate that passes
    #[arg(long, conflicts_with_all = ["ids", "approve"])]
    all: bool,
    /// Your name, to say that you have read these rules and approve them
    #[arg(long, value_name = "NAME", value_parser = name)]
    approve: Option<String>,
    /// Which rules need a person's approval [default: hybrid]
    #[arg(long, value_enum, ignore_case = true)]
    mode: Option<Mode>,
    /// The confidence that hybrid mode needs; the presets are 0.85, 0.7 and 0.5 [default: 0.8]
    #[arg(long, value_parser = PRESETS.map(|(name, _)| name))]
    preset: Option<String>,
    /// Print the thresholds in force, and promote nothing
    #[arg(long)]
    show_cutoffs: bool,
    #[command(flatten)]
    runs: HistoryFlags,
    #[command(flatten)]
    output: JsonFlag,
}

pub(super) fn name(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|name| !name.is_empty()).ok_or("expected a person's name")
}

impl PromoteArgs {
    pub(super) fn run(self, context: &RulesContext) -> Result<Status, Failure> {
        let configured = context.settings.mode.as_deref().map(|name| Mode::from_str(name, true)).transpose();
        let configured =
            configured.map_err(|_| ConfigError::new("[rules]", "`mode` must be auto, human or hybrid"))?;
        let preset =
            PRESETS.iter().find(|(name, _)| Some(*name) == self.preset.as_deref()).map(|(_, cutoff)| *cutoff);
        let mode = self.mode.or(configured).unwrap_or_default();
        let cutoff = preset.or(context.settings.confidence).unwrap_or(CUTOFF);
        if self.show_cutoffs {
            let limits = context.thresholds;
            let text = format!(
                "mode {mode:?}, confidence {cutoff}, precision {}, recall {}, runs {}",
                limits.precision, limits.recall, limits.min_runs
            );
            return Ok(context.print([text.to_lowercase()]).map(|()| Status::Clean)?);
        }
        let mut store = Store::open_for_changes(&context.folder)?;
        let mut chosen = self.ids.iter().map(|id| store.get(id)).collect::<Result<Vec<_>, _>>()?;
        if self.all {
            chosen.extend(store.with_status(RuleStatus::Candidate));
        }
        let ids: Vec<String> = chosen.iter().map(|rule| rule.id.clone()).collect();
        let found = context.require_history(&self.runs)?;
        if ids.is_empty() || found.status != Status::Clean {
            let cause = if ids.is_empty() {
                "there is no candidate; `receipts rules extract` makes some"
            } else {
                "some of the history could not be read; fix or remove the files named above"
            };
            return Err(Failure::Other(format!("nothing was promoted: {cause}")));
        }
        let promotion = Promotion { mode, cutoff, approver: self.approve.as_deref() };
        let mut status = Status::Clean;
        let mut rows = Vec::new();
        for id in ids {
            let (outcome, replay) =
                with_spinner("replaying the rule", || promotion.run(&mut store, &id, &found.history))?;
            let rule = store.get(&id)?;
            let (decision, reasons, next) = match outcome {
                Outcome::Promoted if rule.check.is_some() => {
                    ("promote", Vec::new(), format!("promoted; {}", context.enforcement()))
                }
                Outcome::Promoted => ("promote", Vec::new(), "promoted; it is advice only".to_owned()),
                Outcome::NeedsReview(reasons) => (
                    "needs_review",
                    reasons,
                    format!(
                        "needs review: read it, then run `receipts rules promote {id} --approve YOUR_NAME`"
                    ),
                ),
                Outcome::Rejected(reasons) => ("reject", reasons, "rejected".to_owned()),
            };
            status = status.max(Status::findings_if(!reasons.is_empty()));
            if !self.output.json {
                let details = replay
                    .iter()
                    .map(|replay| replay.summary())
                    .chain([next])
                    .chain(reasons.iter().map(|reason| format!("- {reason}")));
                context.print(
                    [format!("{id}  {}", wording(rule))]
                        .into_iter()
                        .chain(details.map(|line| format!("  {line}"))),
                )?;
            }
            rows.push(json!({ "rule": id, "decision": decision, "reasons": reasons, "replay": replay }));
        }
        if self.output.json {
            context.print_json(rows.into())?;
        }
        Ok(status)
    }
}
