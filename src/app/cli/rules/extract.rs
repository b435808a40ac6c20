//! `receipts rules extract`.

use std::path::PathBuf;

use serde_json::json;

use super::desk::{Desk, Output, Runs};
use crate::{
    app::{
        cli::{Failure, Status, complain, runtime, tell},
        rules::{
            cluster::clusters,
            count,
            drafter::Drafter,
            extract::{Entrant, compete},
            replay::Grade,
            store::Store,
            wording,
        },
    },
    config::standing::ModelSettings,
    policy::standing::file::{Rule, RuleStatus},
};

/// A model is asked about the largest clusters only, which bounds the cost.
const MAX_CLUSTERS_FOR_A_MODEL: usize = 20;

#[derive(clap::Args)]
pub(super) struct Extract {
    /// Recorded runs, packets, trajectories or a SQLite ledger [default: the ledger, and what was read before]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    runs: Runs,
    /// Save nothing
    #[arg(long)]
    dry_run: bool,
    /// Pass over a cause with fewer failures than this
    #[arg(long, value_name = "N", default_value_t = 1)]
    min_failures: usize,
    /// Also have this model draft rules, from redacted runs
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The model's API [default: openai]
    #[arg(long, ignore_case = true, value_parser = ["openai", "ollama", "anthropic"])]
    provider: Option<String>,
    /// Where that API is
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// How many times the model drafts for each cause [default: 3]
    #[arg(long, value_name = "N")]
    passes: Option<usize>,
    #[command(flatten)]
    output: Output,
}

/// Saves a draft unless the store has it, and says which happened.
fn keep(store: &mut Store, rule: &mut Rule, is_dry: bool) -> Result<&'static str, Failure> {
    let twin = store.twin(rule).cloned();
    rule.id = twin
        .as_ref()
        .map_or_else(|| if is_dry { "draft".to_owned() } else { store.new_id() }, |twin| twin.id.clone());
    Ok(match twin {
        _ if is_dry => "not saved",
        None => store.save(rule.clone(), "extracted").map(|()| "saved")?,
        Some(mut twin)
            if twin.status == RuleStatus::Candidate
                && twin.provenance.replay_evidence != rule.provenance.replay_evidence =>
        {
            (twin.confidence, twin.provenance.replay_evidence) =
                (rule.confidence, rule.provenance.replay_evidence.clone());
            twin.provenance.sources.clone_from(&rule.provenance.sources);
            store.save(twin, "extracted again").map(|()| "updated")?
        }
        Some(twin) => twin.status.as_str(),
    })
}

impl Extract {
    fn drafter(&self, desk: &Desk) -> Result<Option<Drafter>, Failure> {
        let file = desk.settings.model.clone();
        let drafter = Drafter::new(&ModelSettings {
            name: self.model.clone().or(file.name),
            provider: self.provider.clone().or(file.provider),
            base_url: self.base_url.clone().or(file.base_url),
            passes: self.passes.or(file.passes),
            ..file
        })?;
        if drafter.is_some() && !desk.gate.engine().policy.allows_free_text() {
            return Err(Failure::Other("the policy keeps a conversation's text from leaving (`free_text_in_packets`), so no model may see it".to_owned()));
        }
        Ok(drafter)
    }

    pub(super) fn run(mut self, desk: &Desk) -> Result<Status, Failure> {
        self.runs.history.append(&mut self.paths);
        let (drafter, found, runtime) = (self.drafter(desk)?, desk.require(&self.runs)?, runtime()?);
        let (history, mut status, mut answered) = (&found.history, found.status, None);
        let mut clusters = clusters(&history.episodes, &history.redactor);
        clusters.retain(|cluster| cluster.failures.len() >= self.min_failures);
        let mut results = Vec::new();
        for (cluster, number) in clusters.iter().zip(1..) {
            let asked = drafter.as_ref().filter(|_| number <= MAX_CLUSTERS_FOR_A_MODEL);
            let mut drafts = Vec::new();
            for pass in
                asked.map(|drafter| runtime.block_on(drafter.passes(cluster, history))).unwrap_or_default()
            {
                answered = answered.max(Some(pass.is_ok()));
                drafts.extend(
                    pass.map_err(|cause| complain(&format!("the model, on {}: {cause}", cluster.class)))
                        .unwrap_or_default(),
                );
            }
            results.push(compete(cluster, drafts, history));
        }
        if answered == Some(false) {
            complain("the model gave no draft, so the candidates are from contrast alone");
            status = Status::CouldNotRun;
        }

        let mut store = if self.dry_run {
            desk.store().unwrap_or(Store::empty(&desk.folder))
        } else {
            desk.store_to_add_to()?
        };
        let failures = history.episodes.iter().filter(|episode| episode.failed).count();
        let mut lines = vec![format!(
            "{}, {failures} failed, with {}",
            count(history.episodes.len(), "run"),
            count(clusters.len(), "cause")
        )];
        let (mut listed, mut unexplained, mut saved) = (Vec::new(), Vec::new(), false);
        for (cluster, mut entrants) in clusters.iter().zip(results) {
            lines.push(format!("\n{}: {}", cluster.class, count(cluster.failures.len(), "failure")));
            let drafts = entrants.len();
            let winner = entrants.first_mut().filter(|best| best.replay.verdict != Grade::Fail);
            let mut state = None;
            if let Some(Entrant { rule, replay }) = winner {
                let own = *state.insert(keep(&mut store, rule, self.dry_run)?);
                (saved, replay.rule) = (saved || own == "saved", rule.id.clone());
                lines.push(format!(
                    "  {} ({own}, the best of {})  {}",
                    rule.id,
                    count(drafts, "draft"),
                    wording(rule)
                ));
                lines.extend(rule.check.iter().map(|check| format!("  stops: {}", check.condition)));
                lines.push(format!("  {}", replay.summary()));
            } else {
                let why = match entrants.first() {
                    Some(best) => format!("the best draft fails, since its {}", best.replay.reason),
                    None => "nothing found tells them from the successful runs".to_owned(),
                };
                unexplained.extend(lines.pop().map(|line| format!("  {}; {why}", line.trim())));
            }
            let drafts: Vec<_> =
                entrants.iter().map(|own| json!({ "rule": own.rule, "replay": own.replay })).collect();
            listed.push(json!({ "class": cluster.class, "failures": cluster.failures.iter().map(|own| &own.id).collect::<Vec<_>>(), "candidate": state, "drafts": drafts }));
        }
        if !unexplained.is_empty() {
            lines.push("\nNo candidate:".to_owned());
            lines.append(&mut unexplained);
        }
        if !self.dry_run {
            store.remember(&found.paths)?;
        }
        if self.output.json { desk.say_json(listed.into()) } else { desk.say(lines) }?;
        if saved {
            tell("\nnext: receipts rules promote --all");
        }
        Ok(status)
    }
}
