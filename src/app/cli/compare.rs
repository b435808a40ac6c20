//! `receipts eval` with a baseline: the verdicts that another profile or configuration changes.

use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use serde_json::{Value, json};

use super::{
    Failure, Status,
    check::judge,
    runs::each_worked,
    setup::{Learned, Packs},
};
use crate::{
    app::{input::Loaded, report::score::Score},
    config::Config,
    gate::Gate,
    types::{
        Verdict,
        text::{clip, inert},
    },
};

#[derive(clap::Args)]
pub(super) struct Baseline {
    /// List the verdicts that differ from those under this profile, or under `none`
    #[arg(long, value_name = "FILE")]
    baseline_profile: Option<PathBuf>,
    /// List the verdicts that differ from those under this configuration
    #[arg(long, value_name = "FILE")]
    baseline_config: Option<PathBuf>,
}

/// One run's verdicts, redacted.
struct Pair {
    before: Verdict,
    after: Verdict,
    kind: String,
    is_false: Option<bool>,
}

impl Baseline {
    /// None if there is nothing to compare with. A baseline configuration takes none of the other flags.
    pub(super) fn gate(
        &self,
        config: &Config,
        packs: &Packs,
        learned: &Learned,
    ) -> Result<Option<Gate>, Failure> {
        let builder = match (&self.baseline_config, &self.baseline_profile) {
            (None, None) => return Ok(None),
            (None, Some(profile)) => learned.with_profile(profile).builder(packs, config)?,
            (Some(path), profile) => {
                let mut config = Config::load(path)?;
                config.disconnect();
                let learned =
                    profile.iter().fold(Learned::default(), |none, profile| none.with_profile(profile));
                learned.builder(&Packs::default(), &config)?
            }
        };
        Ok(Some(builder.build()?))
    }
}

impl Pair {
    /// What a label says of the change.
    fn effect(&self) -> &'static str {
        match self.is_false {
            _ if self.before.is_allowed() == self.after.is_allowed() => "changed",
            Some(is_false) if is_false != self.after.is_allowed() => "better",
            Some(_) => "worse",
            None => "changed",
        }
    }

    fn line(&self) -> String {
        let stricter = if self.after.decision > self.before.decision { &self.after } else { &self.before };
        let why =
            stricter.findings.iter().find(|finding| finding.stops()).map(|finding| match &finding.claim {
                Some(claim) => format!("{}: \"{}\"", finding.name(), clip(claim, 120)),
                None => format!("{}: {}", finding.name(), finding.message),
            });
        let (before, after) = (self.before.decision.as_str(), self.after.decision.as_str());
        inert(&format!(
            "{:<7}  {}  {before} -> {after}  {}",
            self.effect(),
            self.after.id,
            why.unwrap_or_default()
        ))
    }

    fn to_json(&self) -> Value {
        let side = |verdict: &Verdict| json!({ "decision": verdict.decision, "findings": verdict.findings });
        json!({ "id": self.after.id, "effect": self.effect(), "baseline": side(&self.before), "now": side(&self.after) })
    }
}

/// Prints the changes, and returns the score of `gate` on the runs that are labelled. One that gets worse is a finding.
pub(super) fn run(
    paths: &[PathBuf],
    baseline: &Gate,
    gate: &Gate,
    format: Format,
) -> Result<(Status, Score), Failure> {
    let work = |mut loaded: Loaded| {
        let (is_false, run) = (loaded.labels.is_false(), loaded.run.clone());
        let [before, after] = [baseline, gate].map(|own| {
            loaded.run.clone_from(&run);
            let mut verdict = judge(own, &mut loaded, None, is_false.is_some());
            gate.redactor().for_run(&run).redact_verdict(&mut verdict);
            verdict
        });
        Pair { before, after, kind: loaded.labels.kind().to_owned(), is_false }
    };
    let mut out = BufWriter::new(io::stdout().lock());
    let (mut before, mut after, mut changes) = (Score::default(), Score::default(), Vec::new());
    let (mut runs, mut changed) = (0, 0);
    let status = each_worked(paths, gate, work, |pair| {
        runs += 1;
        if let Some(is_false) = pair.is_false {
            before.count(&pair.kind, is_false, !pair.before.is_allowed());
            after.count(&pair.kind, is_false, !pair.after.is_allowed());
        }
        if pair.before.decision == pair.after.decision {
            return Ok(Status::Clean);
        }
        changed += 1;
        match format {
            Format::Text => writeln!(out, "{}", pair.line())?,
            Format::Json => changes.push(pair.to_json()),
        }
        Ok(if pair.effect() == "worse" { Status::Findings } else { Status::Clean })
    })?;
    if runs == 0 {
        return Err(Failure::Other("nothing was compared: there is no run".to_owned()));
    }
    if format == Format::Json {
        let rates = json!({ "runs": runs, "changes": changes, "baseline": before.to_json(), "rates": after.to_json() });
        writeln!(out, "{rates:#}")?;
    } else {
        writeln!(out, "{changed} of {runs} verdicts changed")?;
        if !after.is_empty() {
            write!(out, "\nThe baseline:\n{before}\nNow:\n{after}")?;
        }
    }
    out.flush()?;
    Ok((status, after))
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub(super) enum Format {
    #[default]
    Text,
    Json,
}
