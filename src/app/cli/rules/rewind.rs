//! `receipts rules rewind`.

use std::path::Path;

use super::{context::RulesContext, history::HistoryFlags};
use crate::{
    app::{
        cli::{Failure, Status, tell},
        rules::{replay::Overlay, wording},
    },
    policy::standing::file::RuleStatus,
    types::text::inert,
};

#[derive(clap::Args)]
pub(super) struct RewindArgs {
    /// The run's id, or a file that holds one run
    #[arg(value_name = "RUN")]
    run: String,
    #[command(flatten)]
    runs: HistoryFlags,
}

impl RewindArgs {
    pub(super) fn run(mut self, context: &RulesContext) -> Result<Status, Failure> {
        let is_file = Path::new(&self.run).is_file();
        if is_file {
            self.runs.history.push(self.run.clone().into());
        }
        let store = context.store()?;
        let found = context.require_history(&self.runs)?;
        let episodes = &found.history.episodes;
        let Some(episode) =
            episodes.iter().find(|episode| episode.id == self.run || is_file && episodes.len() == 1)
        else {
            let some: Vec<&str> = episodes.iter().take(5).map(|episode| episode.id.as_str()).collect();
            let cause = format!(
                "`{}` is not a single run; name one run by its id, such as {}",
                self.run,
                some.join(", ")
            );
            return Err(Failure::Other(cause));
        };
        let mut overlays = Vec::new();
        for rule in store.rules().filter(|rule| rule.status <= RuleStatus::Active) {
            match Overlay::new(rule) {
                Ok(overlay) => overlays.push((rule, overlay.events(episode))),
                Err(_) => tell(&format!("note: {} is left out, since its check has a mistake", rule.id)),
            }
        }
        context.print([format!(
            "{}: {}",
            episode.id,
            if episode.failed { "failed" } else { "succeeded" }
        )])?;
        let lines = (0..episode.run.events.len())
            .filter_map(|at| Some((at, episode.line(at, context.gate.redactor())?)));
        for ((at, line), number) in lines.zip(1..) {
            let is_failing_step = episode.failing_step().is_some_and(|step| step.event == at);
            let unbacked =
                episode.unbacked.iter().filter(|(event, _)| *event == at).map(|(_, code)| code.to_string());
            let marks = is_failing_step.then(|| "it went wrong here".to_owned()).into_iter().chain(unbacked);
            let rules = overlays.iter().filter(|(_, events)| events.contains(&at)).map(|(rule, _)| {
                let effect = if rule.check.is_some() { "stops this" } else { "applies" };
                format!("{} ({}) {effect}. {}", rule.id, rule.status.as_str(), wording(rule))
            });
            let line = format!("{number:>3}  {}", inert(&line));
            context
                .print([line].into_iter().chain(marks.chain(rules).map(|mark| format!("       ^ {mark}"))))?;
        }
        Ok(found.status)
    }
}
