//! `receipts explain`.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use pollster::block_on;

use super::{
    Failure, Status,
    check::judge,
    runs::each_worked,
    selection::Lines,
    setup::{Learned, Packs, Who},
    storage::Storage,
};
use crate::{
    app::{input::Loaded, report::Explanation},
    config::Config,
    gate::Gate,
    ledger::{Basis, Recorded, read},
    types::Decision,
};

#[derive(clap::Args)]
pub(super) struct Explain {
    /// Files or folders of recorded runs, `-` for stdin, or the ids of verdicts in the store
    #[arg(required = true, value_name = "PATH|VERDICT")]
    targets: Vec<PathBuf>,
    /// Explain only the final reply of each run
    #[arg(long)]
    last_turn: bool,
    /// Judge a stored verdict again, under the configuration and the flags given now
    #[arg(long)]
    again: bool,
    #[command(flatten)]
    packs: Packs,
    #[command(flatten)]
    learned: Learned,
    #[command(flatten)]
    who: Who,
    #[command(flatten)]
    storage: Storage,
    /// How to print the reasons
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Lines,
}

impl Explain {
    pub(super) fn run(self, config: Config) -> Result<Status, Failure> {
        let is_verdict =
            |target: &PathBuf| target.to_string_lossy().trim().starts_with("vrd_") && !target.exists();
        let (verdicts, paths): (Vec<_>, Vec<_>) = self.targets.iter().cloned().partition(is_verdict);
        let (mut config, mut status) = (config.without_review(), Status::Clean);
        if !verdicts.is_empty() {
            if !self.again
                && (!self.packs.packs.is_empty() || self.learned.is_given() || self.who.caller().is_some())
            {
                let cause = "a stored verdict is explained as it was made; add `--again` to judge it under these flags";
                return Err(Failure::Other(cause.to_owned()));
            }
            let gate = self.storage.open(
                self.learned.builder(&self.packs, &config)?,
                &config,
                crate::store::Access::ReadOnly,
            )?;
            for id in verdicts {
                status = status.max(self.print(self.of_verdict(&gate, id.to_string_lossy().trim())?)?);
            }
        }
        if !paths.is_empty() {
            config.disconnect();
            let (gate, mut runs) = (self.learned.builder(&self.packs, &config)?.build()?, 0);
            let of_files = each_worked(
                &paths,
                &gate,
                |loaded| self.of_run(&gate, loaded),
                |explained| {
                    runs += 1;
                    self.print(explained)
                },
            )?;
            if runs == 0 && of_files == Status::Clean {
                return Err(Failure::Other("nothing was explained: there is no run".to_owned()));
            }
            status = status.max(of_files);
        }
        Ok(status)
    }

    fn of_run(&self, gate: &Gate, mut loaded: Loaded) -> (Decision, Explanation) {
        let mut verdict = judge(gate, &mut loaded, self.who.caller().as_ref(), self.last_turn);
        gate.redactor().for_run(&loaded.run).redact_verdict(&mut verdict);
        let from = loaded.first_judged(self.last_turn);
        (verdict.decision, Explanation::new(verdict, &loaded.run, from, gate.redactor()))
    }

    fn of_verdict(&self, gate: &Gate, id: &str) -> Result<(Decision, Explanation), Failure> {
        let found = block_on(read::decision(&**gate.store(), id))?;
        let (verdict, entry) =
            found.ok_or_else(|| Failure::Other(format!("the store has no verdict `{id}`")))?;
        let basis = block_on(Basis::load(&**gate.store(), id))?;
        if self.again {
            let erased =
                || Failure::Other(format!("`{id}` cannot be judged again, since its content is erased"));
            let recorded =
                Recorded { basis: basis.ok_or_else(erased)?, policy_digest: verdict.policy_digest };
            return Ok(self.of_run(gate, Loaded::of_decision(id, &entry, recorded)));
        }
        let (run, from) = basis.map(|basis| (basis.run, basis.from)).unwrap_or_default();
        Ok((verdict.decision, Explanation::new(verdict, &run, from, gate.redactor())))
    }

    fn print(&self, (decision, explanation): (Decision, Explanation)) -> io::Result<Status> {
        match self.format {
            Lines::Text => writeln!(io::stdout(), "{explanation}")?,
            Lines::Jsonl => writeln!(io::stdout(), "{}", explanation.to_json())?,
        }
        Ok(if decision == Decision::Allow { Status::Clean } else { Status::Findings })
    }
}
