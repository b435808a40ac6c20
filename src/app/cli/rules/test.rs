//! `receipts rules test`, `rewind` and `counterfactual`.

use std::{
    collections::BTreeSet,
    io::{self, Write},
    path::PathBuf,
    time::Duration,
};

use serde_json::json;

use super::desk::{Desk, Output, Runs};
use crate::{
    app::{
        cli::{Failure, Status, setup::save, tell},
        input::Piece,
        report::{Document, Results, Row, State},
        rules::{
            count,
            packs::RulePack,
            replay::{Grade, History, Overlay, Replay, TEXT_ONLY},
            wording,
        },
    },
    policy::standing::file::{Rule, RuleStatus},
};

#[derive(clap::Args)]
pub(super) struct Test {
    /// The rules [default: every candidate and active rule]
    #[arg(value_name = "RULE")]
    ids: Vec<String>,
    /// Test a pack's rules, on its own runs unless others are named
    #[arg(long, value_name = "NAME|DIR", conflicts_with = "ids")]
    pack: Option<String>,
    #[command(flatten)]
    runs: Runs,
    /// Print JUnit XML, and exit 1 for an inconclusive replay too
    #[arg(long, conflicts_with = "json")]
    ci: bool,
    /// Also write JUnit XML to this file
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

fn junit(desk: &Desk, replays: &[Replay]) -> String {
    let row = |replay: &Replay| {
        let status = if replay.verdict == Grade::Pass { State::Passed } else { State::Failed };
        Row {
            case: replay.rule.clone(),
            file: "rules".to_owned(),
            pass: status == State::Passed,
            status,
            reason: replay.summary(),
            ..Row::default()
        }
    };
    Document::Junit.render(&Results::new(
        replays.iter().map(row).collect(),
        None,
        Duration::ZERO,
        &desk.gate.engine().policy.digest,
    ))
}

fn fixtures(desk: &Desk, pack: &RulePack) -> Result<History, Failure> {
    let mut read = Vec::new();
    for (name, text) in pack.fixtures() {
        Piece::whole(name.clone(), text.clone().into())
            .runs(desk.gate.formats(), &mut |run| read.push(run.map(|run| desk.episode(run))));
    }
    Ok(desk.history(read.into_iter().collect::<Result<_, _>>().map_err(Failure::Other)?))
}

impl Test {
    pub(super) fn run(self, desk: &Desk) -> Result<Status, Failure> {
        let pack = self.pack.as_ref().map(|name| RulePack::find(&desk.folder, name)).transpose()?;
        let rules: Vec<Rule> = match &pack {
            Some(pack) => pack.rules.clone(),
            None if self.ids.is_empty() => {
                desk.store()?.rules().filter(|rule| rule.status <= RuleStatus::Active).cloned().collect()
            }
            None => {
                desk.store().and_then(|store| self.ids.iter().map(|id| store.get(id).cloned()).collect())?
            }
        };
        if rules.is_empty() {
            return Err(Failure::Other(
                "nothing was tested: there is no candidate or active rule".to_owned(),
            ));
        }
        let (history, status) =
            match pack.filter(|pack| !self.runs.are_named() && pack.fixtures().next().is_some()) {
                Some(pack) => (fixtures(desk, &pack)?, Status::Clean),
                None => desk.require(&self.runs).map(|found| (found.history, found.status))?,
            };
        let replays = rules.iter().map(|rule| history.replay(rule)).collect::<Result<Vec<_>, _>>()?;
        self.junit.iter().try_for_each(|path| save(path, &junit(desk, &replays)))?;
        if self.ci {
            io::stdout().write_all(junit(desk, &replays).as_bytes())?;
        } else if self.output.json {
            desk.say_json(json!(replays))?;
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
                desk.say(
                    [format!("{}  {}\n  {}", rule.id, wording(rule), replay.summary())]
                        .into_iter()
                        .chain(lists),
                )?;
            }
        }
        let least = if self.ci { Grade::Pass } else { Grade::Inconclusive };
        Ok(status.max(if replays.iter().all(|replay| replay.verdict >= least) {
            Status::Clean
        } else {
            Status::Findings
        }))
    }
}

#[derive(clap::Args)]
pub(super) struct Rewind {
    /// The run's id, or a file that holds one run
    #[arg(value_name = "RUN")]
    run: String,
    #[command(flatten)]
    runs: Runs,
}

impl Rewind {
    pub(super) fn run(mut self, desk: &Desk) -> Result<Status, Failure> {
        let is_file = PathBuf::from(&self.run).is_file();
        self.runs.history.extend(is_file.then(|| self.run.clone().into()));
        let (store, found) = (desk.store()?, desk.require(&self.runs)?);
        let episodes = &found.history.episodes;
        let Some(episode) =
            episodes.iter().find(|episode| episode.id == self.run || is_file && episodes.len() == 1)
        else {
            let some: Vec<&str> = episodes.iter().take(5).map(|episode| episode.id.as_str()).collect();
            return Err(Failure::Other(format!("name one run by its id, such as {}", some.join(", "))));
        };
        let mut overlays = Vec::new();
        for rule in store.rules().filter(|rule| rule.status <= RuleStatus::Active) {
            let overlay = Overlay::new(rule)
                .map_err(|_| tell(&format!("note: {} is left out, since its check has a mistake", rule.id)));
            overlays.extend(overlay.map(|overlay| (rule, overlay.events(episode))));
        }
        desk.say([format!("{}: {}", episode.id, if episode.failed { "failed" } else { "succeeded" })])?;
        let lines = (0..episode.run.events.len())
            .filter_map(|at| Some((at, episode.line(at, desk.gate.redactor())?)));
        for ((at, line), number) in lines.zip(1..) {
            let is_point = episode.failing_step().is_some_and(|step| step.event == at);
            let unbacked =
                episode.unbacked.iter().filter(|(event, _)| *event == at).map(|(_, code)| code.to_string());
            let marks = is_point.then(|| "it went wrong here".to_owned()).into_iter().chain(unbacked);
            let rules = overlays.iter().filter(|(_, events)| events.contains(&at)).map(|(rule, _)| {
                let effect = if rule.check.is_some() { "stops this" } else { "applies" };
                format!("{} ({}) {effect}. {}", rule.id, rule.status.as_str(), wording(rule))
            });
            let line = format!("{number:>3}  {}", crate::types::text::inert(&line));
            desk.say([line].into_iter().chain(marks.chain(rules).map(|mark| format!("       ^ {mark}"))))?;
        }
        Ok(found.status)
    }
}

#[derive(clap::Args)]
pub(super) struct Counterfactual {
    /// Count the candidates too
    #[arg(long)]
    candidates: bool,
    #[command(flatten)]
    runs: Runs,
    #[command(flatten)]
    output: Output,
}

impl Counterfactual {
    pub(super) fn run(self, desk: &Desk) -> Result<Status, Failure> {
        let (store, found) = (desk.store()?, desk.require(&self.runs)?);
        let episodes = &found.history.episodes;
        let (mut stopped, mut advised, mut lines, mut rows) =
            (BTreeSet::new(), BTreeSet::new(), Vec::new(), Vec::new());
        for rule in store.rules().filter(|rule| {
            rule.status == RuleStatus::Active || self.candidates && rule.status == RuleStatus::Candidate
        }) {
            let overlay = Overlay::new(rule)?;
            let reached: Vec<(bool, usize)> = episodes
                .iter()
                .zip(0..)
                .filter(|(own, _)| overlay.reaches(own))
                .map(|(own, at)| (own.failed, at))
                .collect();
            let failures = reached.iter().filter(|(failed, _)| *failed).count();
            let (successes, note) = (
                reached.len() - failures,
                if rule.check.is_some() { String::new() } else { format!(" ({TEXT_ONLY})") },
            );
            lines.extend((!reached.is_empty()).then(|| {
                format!("{}  {}, {}{note}", rule.id, count(failures, "failure"), count(successes, "success"))
            }));
            rows.push(json!({ "rule": rule.id, "failures": failures, "successes": successes, "enforced": rule.check.is_some() }));
            if rule.check.is_some() { &mut stopped } else { &mut advised }.extend(reached);
        }
        let failures = episodes.iter().filter(|episode| episode.failed).count();
        let (prevented, successes) =
            (stopped.iter().filter(|(failed, _)| *failed).count(), episodes.len() - failures);
        let (broken, only_advised) =
            (stopped.len() - prevented, advised.difference(&stopped).filter(|(failed, _)| *failed).count());
        lines.push(format!(
            "The gate would have prevented {prevented} of {}, and broken {broken} of {}. Text-only rules match {only_advised} more of the failures.",
            count(failures, "failure"),
            count(successes, "success")
        ));
        let totals = json!({ "failures": failures, "prevented": prevented, "advised": only_advised, "successes": successes, "broken": broken, "rules": rows });
        if self.output.json { desk.say_json(totals) } else { desk.say(lines) }?;
        Ok(found.status)
    }
}
