//! `receipts rules health`.

use serde_json::{Value, json};

use super::{
    context::{JsonFlag, RulesContext},
    history::HistoryFlags,
};
use crate::{
    app::{
        cli::{Failure, Status},
        rules::{
            cluster::clusters,
            labelled_run::LabelledRun,
            ledger::{FiringCounts, count_firings},
            replay::RuleMatcher,
        },
    },
    policy::standing::file::RuleStatus,
    types::text::counted,
};

#[derive(clap::Args)]
pub(super) struct HealthArgs {
    #[command(flatten)]
    runs: HistoryFlags,
    #[command(flatten)]
    output: JsonFlag,
}

impl HealthArgs {
    pub(super) fn run(self, context: &RulesContext) -> Result<Status, Failure> {
        let store = context.store()?;
        let found = context.load_history(&self.runs)?;
        let mut hits = FiringCounts::new();
        found.ledgers.iter().try_for_each(|ledger| count_firings(ledger, &mut hits))?;
        let history = &found.history;
        // A run that a standing rule cut short is that rule at work.
        let got_through = |labelled_run: &&LabelledRun| {
            let refusal = labelled_run.failing_step().and_then(|step| step.refused_by.as_ref());
            labelled_run.failed && refusal.is_none_or(|rule| store.get(rule).is_err())
        };
        let causes = clusters(&history.labelled_runs, &history.redactor);
        let repeats =
            causes.iter().flat_map(|cluster| cluster.failures.iter().copied().filter(got_through).skip(1));
        let repeats = repeats.map(std::ptr::from_ref).collect::<std::collections::BTreeSet<_>>().len();
        let failures = history.labelled_runs.iter().filter(got_through).count();
        let rate = (failures > 0).then(|| repeats as f64 / failures as f64);

        let totals = RuleStatus::ALL.map(|status| (status.as_str(), store.with_status(status).count()));
        let mut lines = vec![totals.map(|(name, number)| format!("{number} {name}")).join(", ")];
        let mut rows = Vec::new();
        for rule in store.with_status(RuleStatus::Active) {
            let matcher = RuleMatcher::new(rule)?;
            let since = rule.promoted_at.as_ref().and_then(|at| at.parse::<jiff::Timestamp>().ok());
            let matches = history
                .labelled_runs
                .iter()
                .filter(|labelled_run| !matcher.events(labelled_run).is_empty())
                .count();
            let later = history.labelled_runs.iter().filter(got_through).filter(|labelled_run| {
                since.is_some_and(|since| {
                    labelled_run.run.started.is_some_and(|at| at.as_second() > since.as_second())
                })
            });
            let concerns = history.concerns(rule);
            let recurred =
                later.filter(|labelled_run| concerns(labelled_run) || matcher.reaches(labelled_run)).count();
            let (number, last) = hits.get(&rule.id).map_or((0, None), |(number, last)| (*number, Some(last)));
            let latest = last
                .map(|at| format!(", the last at {}Z", at.split(['.', 'Z']).next().unwrap_or(at)))
                .unwrap_or_default();
            lines.push(format!(
                "{:<8} {} at the gate{latest}; matches {}; {} since its promotion",
                rule.id,
                counted(number, "hit"),
                counted(matches, "run"),
                counted(recurred, "failure")
            ));
            rows.push(json!({
                "rule": rule.id,
                "hits": number,
                "last_hit": last,
                "matches": matches,
                "failures_since_promotion": recurred,
            }));
        }
        lines.push(rate.map_or("repeat-failure rate: the history has no failure".to_owned(), |rate| {
            format!(
                "repeat-failure rate: {:.0}% ({repeats} of {} had a cause seen before)",
                rate * 100.0,
                counted(failures, "failure")
            )
        }));
        if found.ledgers.is_empty() {
            lines.push("hits are counted in a ledger; name one with `--store`".to_owned());
        }
        let all = json!({
            "statuses": totals.into_iter().collect::<Value>(),
            "rules": rows,
            "failures": failures,
            "repeat_failure_rate": rate,
        });
        if self.output.json { context.print_json(all) } else { context.print(lines) }?;
        Ok(found.status)
    }
}
