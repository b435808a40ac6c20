//! `receipts rules rewind`.

use std::path::Path;

use super::{context::RulesContext, history::HistoryFlags};
use crate::{
    app::{
        cli::{Failure, Status, tell},
        rules::{replay::RuleMatcher, wording},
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
        let labelled_runs = &found.history.labelled_runs;
        let Some(labelled_run) = labelled_runs
            .iter()
            .find(|labelled_run| labelled_run.id == self.run || is_file && labelled_runs.len() == 1)
        else {
            let some: Vec<&str> =
                labelled_runs.iter().take(5).map(|labelled_run| labelled_run.id.as_str()).collect();
            let cause = format!(
                "`{}` is not a single run; name one run by its id, such as {}",
                self.run,
                some.join(", ")
            );
            return Err(Failure::Other(cause));
        };
        let mut matchers = Vec::new();
        for rule in store.rules().filter(|rule| rule.status <= RuleStatus::Active) {
            match RuleMatcher::new(rule) {
                Ok(matcher) => matchers.push((rule, matcher.events(labelled_run))),
                Err(_) => tell(&format!("note: {} is left out, since its check has a mistake", rule.id)),
            }
        }
        context.print([format!(
            "{}: {}",
            labelled_run.id,
            if labelled_run.failed { "failed" } else { "succeeded" }
        )])?;
        let lines = (0..labelled_run.run.events.len())
            .filter_map(|at| Some((at, labelled_run.line(at, context.gate.redactor())?)));
        for ((at, line), number) in lines.zip(1..) {
            let is_failing_step = labelled_run.failing_step().is_some_and(|step| step.event == at);
            let unbacked = labelled_run
                .unbacked
                .iter()
                .filter(|(event, _)| *event == at)
                .map(|(_, code)| code.to_string());
            let marks = is_failing_step.then(|| "it went wrong here".to_owned()).into_iter().chain(unbacked);
            let rules = matchers.iter().filter(|(_, events)| events.contains(&at)).map(|(rule, _)| {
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
