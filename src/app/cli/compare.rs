//! `receipts eval` with a baseline: the verdicts that another profile or configuration changes.

use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use serde_json::{Value, json};

use super::{
    Failure, Status,
    flags::{LearnedFlags, PackFlags},
    formats::SummaryFormat,
    judge::judge,
    runs::map_runs,
};
use crate::{
    app::{input::Loaded, report::score::Score},
    config::Config,
    gate::Gate,
    types::{
        Verdict,
        text::{clip, counted, inert},
    },
};

#[derive(clap::Args)]
pub(super) struct BaselineFlags {
    /// Compare with this profile, or with `none`, and list the verdicts that differ
    #[arg(long, value_name = "FILE")]
    baseline_profile: Option<PathBuf>,
    /// Compare with this configuration file, and list the verdicts that differ
    #[arg(long, value_name = "FILE")]
    baseline_config: Option<PathBuf>,
}

/// One run's verdicts, redacted.
struct Comparison {
    before: Verdict,
    after: Verdict,
    kind: String,
    is_false: Option<bool>,
}

impl BaselineFlags {
    /// None if there is nothing to compare with. A baseline configuration takes none of the other flags.
    pub(super) fn gate(
        &self,
        config: &Config,
        packs: &PackFlags,
        learned: &LearnedFlags,
    ) -> Result<Option<Gate>, Failure> {
        let builder = match (&self.baseline_config, &self.baseline_profile) {
            (None, None) => return Ok(None),
            (None, Some(profile)) => learned.with_profile(profile).builder(packs, config)?,
            (Some(path), profile) => {
                let mut config = Config::load(path)?;
                config.disconnect();
                let learned =
                    profile.iter().fold(LearnedFlags::default(), |none, profile| none.with_profile(profile));
                learned.builder(&PackFlags::default(), &config)?
            }
        };
        Ok(Some(builder.build()?))
    }
}

impl Comparison {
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
        let before = self.before.decision.as_str();
        let after = self.after.decision.as_str();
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
    format: SummaryFormat,
) -> Result<(Status, Score), Failure> {
    let work = |mut loaded: Loaded| {
        let is_false = loaded.labels.is_false();
        let run = loaded.run.clone();
        let redactor = gate.redactor().for_run(&run);
        let [before, after] = [baseline, gate].map(|judging| {
            loaded.run.clone_from(&run);
            let mut verdict = judge(judging, &mut loaded, None, is_false.is_some());
            redactor.redact_verdict(&mut verdict);
            verdict
        });
        Comparison { before, after, kind: loaded.labels.kind().to_owned(), is_false }
    };
    let mut out = BufWriter::new(io::stdout().lock());
    let mut before = Score::default();
    let mut after = Score::default();
    let mut changes = Vec::new();
    let mut runs = 0;
    let mut changed = 0;
    let status = map_runs(paths, gate, work, |comparison| {
        runs += 1;
        if let Some(is_false) = comparison.is_false {
            before.count(&comparison.kind, is_false, !comparison.before.is_allowed());
            after.count(&comparison.kind, is_false, !comparison.after.is_allowed());
        }
        if comparison.before.decision == comparison.after.decision {
            return Ok(Status::Clean);
        }
        changed += 1;
        match format {
            SummaryFormat::Text => writeln!(out, "{}", comparison.line())?,
            SummaryFormat::Json => changes.push(comparison.to_json()),
        }
        Ok(Status::findings_if(comparison.effect() == "worse"))
    })?;
    if runs == 0 {
        return Err(Failure::Other(
            "nothing was compared: the input holds no run; name a file of recorded runs".to_owned(),
        ));
    }
    if format == SummaryFormat::Json {
        let rates = json!({ "runs": runs, "changes": changes, "baseline": before.to_json(), "rates": after.to_json() });
        writeln!(out, "{rates:#}")?;
    } else {
        writeln!(out, "{changed} of {} changed", counted(runs, "verdict"))?;
        if !after.is_empty() {
            write!(out, "\nThe baseline:\n{before}\nNow:\n{after}")?;
        }
    }
    out.flush()?;
    Ok((status, after))
}
