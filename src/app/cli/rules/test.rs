//! `receipts rules test`.

use std::{
    io::{self, Write},
    path::PathBuf,
    time::Duration,
};

use serde_json::json;

use super::{
    context::{JsonFlag, RulesContext},
    history::HistoryFlags,
};
use crate::{
    app::{
        cli::{Failure, Status, files::save, progress::Progress},
        input::Piece,
        report::{ReportFormat, Results, Row, State},
        rules::{
            packs::RulePack,
            replay::{History, Replay, ReplayVerdict},
            wording,
        },
    },
    policy::standing::file::{Rule, RuleStatus},
};

#[derive(clap::Args)]
pub(super) struct TestArgs {
    /// The ids of the rules to test [default: every candidate and active rule]
    #[arg(value_name = "RULE")]
    ids: Vec<String>,
    /// Test a pack's rules, on its own runs unless others are named
    #[arg(long, value_name = "NAME|DIR", conflicts_with = "ids")]
    pack: Option<String>,
    #[command(flatten)]
    runs: HistoryFlags,
    /// Print JUnit XML, and exit 1 for an inconclusive replay too
    #[arg(long, conflicts_with = "json")]
    ci: bool,
    /// Also write JUnit XML to this file
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    output: JsonFlag,
}

fn junit(context: &RulesContext, replays: &[Replay]) -> String {
    let row = |replay: &Replay| {
        let status = if replay.verdict == ReplayVerdict::Pass { State::Passed } else { State::Failed };
        Row {
            case: replay.rule.clone(),
            file: "rules".to_owned(),
            pass: status == State::Passed,
            status,
            reason: replay.summary(),
            ..Row::default()
        }
    };
    ReportFormat::Junit.render(&Results::new(
        replays.iter().map(row).collect(),
        None,
        Duration::ZERO,
        &context.gate.engine().policy.digest,
    ))
}

fn fixtures(context: &RulesContext, pack: &RulePack) -> Result<History, Failure> {
    let mut read = Vec::new();
    for (name, text) in pack.fixtures() {
        Piece::whole(name.clone(), text.clone().into())
            .runs(context.gate.formats(), &mut |run| read.push(run.map(|run| context.labelled_run(run))));
    }
    Ok(context.history(read.into_iter().collect::<Result<_, _>>().map_err(Failure::Other)?))
}

impl TestArgs {
    pub(super) fn run(self, context: &RulesContext) -> Result<Status, Failure> {
        let pack = self.pack.as_ref().map(|name| RulePack::find(&context.folder, name)).transpose()?;
        let rules: Vec<Rule> = match &pack {
            Some(pack) => pack.rules.clone(),
            None if self.ids.is_empty() => {
                context.store()?.rules().filter(|rule| rule.status <= RuleStatus::Active).cloned().collect()
            }
            None => context
                .store()
                .and_then(|store| self.ids.iter().map(|id| store.get(id).cloned()).collect())?,
        };
        if rules.is_empty() {
            return Err(Failure::Other(
                "nothing was tested: there is no candidate or active rule; \
                 `receipts rules extract` makes some"
                    .to_owned(),
            ));
        }
        let (history, status) = match pack {
            Some(pack) if !self.runs.are_named() && pack.fixtures().next().is_some() => {
                (fixtures(context, &pack)?, Status::Clean)
            }
            _ => context.require_history(&self.runs).map(|found| (found.history, found.status))?,
        };
        let progress = Progress::bar("replaying rules", rules.len());
        let mut replays = Vec::new();
        for rule in &rules {
            replays.push(history.replay(rule)?);
            progress.advance(1);
        }
        drop(progress);
        self.junit.iter().try_for_each(|path| save(path, &junit(context, &replays)))?;
        if self.ci {
            io::stdout().write_all(junit(context, &replays).as_bytes())?;
        } else if self.output.json {
            context.print_json(json!(replays))?;
        } else {
            for (rule, replay) in rules.iter().zip(&replays) {
                let lists = [
                    ("failures", &replay.failures_prevented),
                    ("missed", &replay.failures_missed),
                    ("successes", &replay.successes_broken),
                ];
                let lists = lists.into_iter().filter(|(_, ids)| !ids.is_empty()).map(|(name, ids)| {
                    format!(
                        "  {name}: {}{}",
                        ids.get(..8).unwrap_or(ids).join(", "),
                        if ids.len() > 8 { ", …" } else { "" }
                    )
                });
                context.print(
                    [format!("{}  {}\n  {}", rule.id, wording(rule), replay.summary())]
                        .into_iter()
                        .chain(lists),
                )?;
            }
        }
        let least = if self.ci { ReplayVerdict::Pass } else { ReplayVerdict::Inconclusive };
        Ok(status.max(Status::findings_if(replays.iter().any(|replay| replay.verdict < least))))
    }
}
