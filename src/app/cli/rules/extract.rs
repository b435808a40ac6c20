//! `receipts rules extract`.

use std::path::PathBuf;

use serde_json::json;

use super::{
    context::{JsonFlag, RulesContext},
    history::HistoryFlags,
};
use crate::{
    app::{
        cli::{Failure, Status, complain, progress::Progress, runtime, tell},
        rules::{
            cluster::{Cluster, clusters},
            drafter::Drafter,
            extract::{RankedDraft, rank_drafts},
            replay::ReplayVerdict,
            store::Store,
            wording,
        },
    },
    config::standing::ModelSettings,
    policy::{
        parser_stack::with_parser_stack,
        standing::file::{Rule, RuleStatus},
    },
    types::text::counted,
};

/// A model is asked about the largest clusters only, which bounds the cost.
const MAX_CLUSTERS_FOR_A_MODEL: usize = 20;

#[derive(clap::Args)]
pub(super) struct ExtractArgs {
    /// Recorded runs, packets, trajectories or a SQLite ledger [default: the ledger, and what was read before]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    runs: HistoryFlags,
    /// Print the candidates, and save nothing
    #[arg(long)]
    dry_run: bool,
    /// Skip a cause that has fewer failures than this
    #[arg(long, value_name = "N", default_value_t = 1)]
    min_failures: usize,
    /// Also have this model draft rules, from redacted runs
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The kind of API that serves the model [default: openai]
    #[arg(long, ignore_case = true, value_parser = ["openai", "ollama", "anthropic"])]
    provider: Option<String>,
    /// The base URL of the model's API
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// How many times the model drafts for each cause [default: 3]
    #[arg(long, value_name = "N")]
    passes: Option<usize>,
    #[command(flatten)]
    output: JsonFlag,
}

/// Saves a draft unless the store has it, and says which happened.
fn save_draft(store: &mut Store, rule: &mut Rule, is_dry_run: bool) -> Result<&'static str, Failure> {
    let stored = store.duplicate(rule).cloned();
    rule.id = match &stored {
        Some(stored) => stored.id.clone(),
        None if is_dry_run => "draft".to_owned(),
        None => store.new_id(),
    };
    if is_dry_run {
        return Ok("not saved");
    }
    let Some(mut stored) = stored else {
        store.save(rule.clone(), "extracted")?;
        return Ok("saved");
    };
    let has_new_evidence = stored.provenance.replay_evidence != rule.provenance.replay_evidence;
    if stored.status != RuleStatus::Candidate || !has_new_evidence {
        return Ok(stored.status.as_str());
    }
    stored.confidence = rule.confidence;
    stored.provenance.replay_evidence.clone_from(&rule.provenance.replay_evidence);
    stored.provenance.sources.clone_from(&rule.provenance.sources);
    store.save(stored, "extracted again")?;
    Ok("updated")
}

impl ExtractArgs {
    fn drafter(&self, context: &RulesContext) -> Result<Option<Drafter>, Failure> {
        let file = context.settings.model.clone();
        let drafter = Drafter::new(&ModelSettings {
            name: self.model.clone().or(file.name),
            provider: self.provider.clone().or(file.provider),
            base_url: self.base_url.clone().or(file.base_url),
            passes: self.passes.or(file.passes),
            ..file
        })?;
        if drafter.is_some() && !context.gate.engine().policy.allows_free_text() {
            let cause = "the policy keeps conversations private (`free_text_in_packets`), so no model may see \
                them; leave out `--model`";
            return Err(Failure::Other(cause.to_owned()));
        }
        Ok(drafter)
    }

    pub(super) fn run(mut self, context: &RulesContext) -> Result<Status, Failure> {
        self.runs.history.append(&mut self.paths);
        let drafter = self.drafter(context)?;
        let found = context.require_history(&self.runs)?;
        let runtime = runtime()?;
        let history = &found.history;
        let mut status = found.status;
        // `None` until the model is asked, and then whether it has ever answered.
        let mut answered = None;
        let mut clusters = clusters(&history.labelled_runs, &history.redactor);
        clusters.retain(|cluster| cluster.failures.len() >= self.min_failures);
        let progress = Progress::bar("drafting rules", clusters.len());
        let mut draft_and_rank = |(cluster, number): (&Cluster<'_>, usize)| {
            let mut drafts = Vec::new();
            if number <= MAX_CLUSTERS_FOR_A_MODEL
                && let Some(drafter) = &drafter
            {
                for pass in runtime.block_on(drafter.passes(cluster, history)) {
                    answered = answered.max(Some(pass.is_ok()));
                    match pass {
                        Ok(rules) => drafts.extend(rules),
                        Err(cause) => {
                            progress
                                .suspend(|| complain(&format!("the model, on {}: {cause}", cluster.class)));
                        }
                    }
                }
            }
            let ranked = rank_drafts(cluster, drafts, history);
            progress.advance(1);
            ranked
        };
        let results: Vec<_> =
            with_parser_stack(|| clusters.iter().zip(1..).map(&mut draft_and_rank).collect())?;
        drop(progress);
        if answered == Some(false) {
            complain(
                "the model gave no draft, so the candidates are from contrast alone; \
                check `--model` and `--base-url`",
            );
            status = Status::CouldNotRun;
        }

        let mut store = if self.dry_run {
            context.store().unwrap_or(Store::empty(&context.folder))
        } else {
            context.open_or_create_store()?
        };
        let failures = history.labelled_runs.iter().filter(|labelled_run| labelled_run.failed).count();
        let mut lines = vec![format!(
            "{}, {failures} failed, with {}",
            counted(history.labelled_runs.len(), "run"),
            counted(clusters.len(), "cause")
        )];
        let mut listed = Vec::new();
        let mut unexplained = Vec::new();
        let mut saved = false;
        for (cluster, mut ranked_drafts) in clusters.iter().zip(results) {
            lines.push(format!("\n{}: {}", cluster.class, counted(cluster.failures.len(), "failure")));
            let drafts = ranked_drafts.len();
            let winner = ranked_drafts.first_mut().filter(|best| best.replay.verdict != ReplayVerdict::Fail);
            let mut state = None;
            if let Some(RankedDraft { rule, replay }) = winner {
                let outcome = save_draft(&mut store, rule, self.dry_run)?;
                state = Some(outcome);
                saved |= outcome == "saved";
                replay.rule.clone_from(&rule.id);
                lines.push(format!(
                    "  {} ({outcome}, the best of {})  {}",
                    rule.id,
                    counted(drafts, "draft"),
                    wording(rule)
                ));
                lines.extend(rule.check.iter().map(|check| format!("  stops: {}", check.condition)));
                lines.push(format!("  {}", replay.summary()));
            } else {
                let why = match ranked_drafts.first() {
                    Some(best) => format!("the best draft fails, since its {}", best.replay.reason),
                    None => "nothing found tells them from the successful runs".to_owned(),
                };
                unexplained.extend(lines.pop().map(|line| format!("  {}; {why}", line.trim())));
            }
            let drafts: Vec<_> = ranked_drafts
                .iter()
                .map(|draft| json!({ "rule": draft.rule, "replay": draft.replay }))
                .collect();
            let ids: Vec<_> = cluster.failures.iter().map(|labelled_run| &labelled_run.id).collect();
            listed.push(
                json!({ "class": cluster.class, "failures": ids, "candidate": state, "drafts": drafts }),
            );
        }
        if !unexplained.is_empty() {
            lines.push("\nNo candidate:".to_owned());
            lines.append(&mut unexplained);
        }
        if !self.dry_run {
            store.remember(&found.paths)?;
        }
        if self.output.json { context.print_json(listed.into()) } else { context.print(lines) }?;
        if saved {
            tell("\nnext: receipts rules promote --all");
        }
        Ok(status)
    }
}
