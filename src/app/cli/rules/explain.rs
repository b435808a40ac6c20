//! `receipts rules explain`.

use super::context::RulesContext;
use crate::{
    app::{
        cli::{Failure, Status},
        rules::{lint, replay::TEXT_ONLY, wording},
    },
    policy::standing::file::{CheckEffect, Rule},
};

#[derive(clap::Args)]
pub(super) struct ExplainArgs {
    /// The rule's id
    #[arg(value_name = "RULE")]
    id: String,
}

fn effect(rule: &Rule) -> String {
    let Some(check) = &rule.check else {
        return format!("stops nothing, since it has no check ({TEXT_ONLY})");
    };
    let action = if check.effect == CheckEffect::Deny { "denies" } else { "holds" };
    format!("{action} a {} if {}", check.when.subject(), check.condition)
}

impl ExplainArgs {
    pub(super) fn run(self, context: &RulesContext) -> Result<Status, Failure> {
        let store = context.store()?;
        let rule = store.get(&self.id)?;
        let origin = &rule.provenance;
        let mut lines = vec![format!("{} is {}.\n{}", rule.id, rule.status.as_str(), wording(rule))];
        let mut add = |name: &str, text: &str| {
            if !text.is_empty() {
                lines.push(format!("  {name:<10} {text}"));
            }
        };
        add("because", rule.then.because.as_deref().unwrap_or_default());
        add("the gate", &effect(rule));
        add("class", rule.taxonomy.as_deref().unwrap_or_default());
        add("made by", format!("{} {}", origin.extracted_by, origin.extract_timestamp).trim());
        if origin.sources.is_empty() {
            add("from", &origin.source_trajectory);
        } else {
            add("from", &origin.sources.join(", "));
        }
        if let Some(replay) = &origin.replay_evidence {
            let rates = format!("precision {:.2}, recall {:.2}", replay.precision, replay.recall);
            add("replay", &format!("{rates}, confidence {:.2}", rule.confidence));
        }
        add("review", origin.needs_review.as_deref().unwrap_or_default());
        if let Some(at) = &rule.promoted_at {
            let by = origin.approved_by.as_deref().or(origin.promotion_mode.as_deref());
            add("promoted", &format!("{at} ({})", by.unwrap_or("mode unknown")));
        }
        if let Some(at) = &rule.retired_at {
            add("retired", &format!("{at} {}", rule.retirement_reason.as_deref().unwrap_or_default()));
        }
        add("replaces", &rule.supersedes.join(", "));
        add("successor", rule.superseded_by.as_deref().unwrap_or_default());
        for warning in lint::check_with_others(rule, store.rules(), context.gate.redactor()) {
            add("lint", &warning.to_string());
        }
        if let Some(path) = store.path(&rule.id) {
            add("file", &path.display().to_string());
        }
        context.print(lines)?;
        Ok(Status::Clean)
    }
}
