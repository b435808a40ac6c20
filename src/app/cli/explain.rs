//! `receipts explain`.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use pollster::block_on;
use serde_json::json;

use super::{
    Failure, Status,
    flags::{CallerFlags, LearnedFlags, PackFlags},
    formats::ListFormat,
    judge::judge,
    process::suggest_explain,
    runs::map_runs,
    storage::StoreFlags,
};
use crate::{
    app::{
        input::Loaded,
        report::{Explanation, FindingCodes, code_named, describe_code},
    },
    config::Config,
    gate::Gate,
    ledger::{Basis, Recorded, read},
    store::Access,
    types::{CheckedClaim, Code, Decision},
};

/// A run from a file has no stored verdict to mark.
const FIX_BY_LABEL: &str = r#"add `"expect": "allow"` to the run, and give its file to `receipts learn`"#;

#[derive(clap::Args)]
pub(super) struct ExplainArgs {
    /// What to explain: a finding code, a file or folder of recorded runs (`-` is stdin), or the id of a stored verdict
    #[arg(required = true, value_name = "CODE|PATH|VERDICT")]
    targets: Vec<PathBuf>,
    /// Explain only the final reply of each run
    #[arg(long)]
    last_turn: bool,
    /// Judge a stored verdict again, under the configuration and the flags given now
    #[arg(long)]
    again: bool,
    #[command(flatten)]
    packs: PackFlags,
    #[command(flatten)]
    learned: LearnedFlags,
    #[command(flatten)]
    caller_flags: CallerFlags,
    #[command(flatten)]
    storage: StoreFlags,
    /// How to print the reasons
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: ListFormat,
}

/// The arguments by kind. A file that exists is a file, whatever its name.
#[derive(Default)]
struct Targets {
    codes: Vec<Code>,
    verdicts: Vec<String>,
    paths: Vec<PathBuf>,
}

impl Targets {
    fn new(arguments: &[PathBuf]) -> Result<Self, Failure> {
        let mut targets = Self::default();
        for argument in arguments {
            let text = argument.to_string_lossy();
            if argument.exists() || text == "-" {
                targets.paths.push(argument.clone());
            } else if let Some(code) = code_named(&text) {
                targets.codes.push(code);
            } else if text.trim().starts_with("vrd_") {
                targets.verdicts.push(text.trim().to_owned());
            } else {
                return Err(Failure::Other(format!(
                    "`{text}` is not a file, a finding code or a verdict's id; the codes are {}, \
                    and `receipts policy explain` explains a rule",
                    Code::ALL.map(Code::as_str).join(", ")
                )));
            }
        }
        Ok(targets)
    }
}

impl ExplainArgs {
    pub(super) fn run(self, config: Config) -> Result<Status, Failure> {
        let Targets { codes, verdicts, paths } = Targets::new(&self.targets)?;
        let config = config.without_review();
        let mut status = Status::Clean;
        let mut shown = FindingCodes::default();
        for code in codes {
            self.print_code(code)?;
        }
        if !verdicts.is_empty() {
            status = self.explain_verdicts(&verdicts, &config, &mut shown)?;
        }
        if !paths.is_empty() {
            status = status.max(self.explain_files(&paths, config, &mut shown)?);
        }
        if self.format == ListFormat::Text {
            suggest_explain(&shown);
        }
        Ok(status)
    }

    fn print_code(&self, code: Code) -> io::Result<()> {
        let description = describe_code(code).unwrap_or_default();
        match self.format {
            ListFormat::Text => writeln!(io::stdout(), "{description}\n"),
            ListFormat::Jsonl => {
                writeln!(io::stdout(), "{}", json!({ "code": code, "description": description }))
            }
        }
    }

    fn explain_verdicts(
        &self,
        ids: &[String],
        config: &Config,
        shown: &mut FindingCodes,
    ) -> Result<Status, Failure> {
        let has_judging_flags =
            !self.packs.packs.is_empty() || self.learned.is_given() || self.caller_flags.caller().is_some();
        if has_judging_flags && !self.again {
            let cause =
                "a stored verdict is explained as it was made; add `--again` to judge it under these flags";
            return Err(Failure::Other(cause.to_owned()));
        }
        let gate = self.storage.open(self.learned.builder(&self.packs, config)?, config, Access::ReadOnly)?;
        let mut status = Status::Clean;
        for id in ids {
            status = status.max(self.print(&self.of_verdict(&gate, id)?, shown)?);
        }
        Ok(status)
    }

    fn explain_files(
        &self,
        paths: &[PathBuf],
        config: Config,
        shown: &mut FindingCodes,
    ) -> Result<Status, Failure> {
        let gate = self.learned.offline_gate(&self.packs, config)?;
        let mut runs = 0;
        let explain = |loaded| self.of_run(&gate, loaded);
        let status = map_runs(paths, &gate, explain, |explanation| {
            runs += 1;
            self.print(&explanation, shown)
        })?;
        if runs == 0 && status == Status::Clean {
            let cause = "nothing was explained: the input holds no run; name a file of recorded runs";
            return Err(Failure::Other(cause.to_owned()));
        }
        Ok(status)
    }

    fn of_run(&self, gate: &Gate, mut loaded: Loaded) -> Explanation {
        let mut verdict = judge(gate, &mut loaded, self.caller_flags.caller().as_ref(), self.last_turn);
        gate.redactor().for_run(&loaded.run).redact_verdict(&mut verdict);
        if loaded.recorded.is_none() {
            let fixes = verdict.claims.iter_mut().filter_map(|claim| claim.fix.as_mut());
            for fix in fixes.filter(|fix| *fix == CheckedClaim::FIX_BY_MARK) {
                FIX_BY_LABEL.clone_into(fix);
            }
        }
        let from = loaded.first_judged(self.last_turn);
        Explanation::new(verdict, &loaded.run, from, gate.redactor())
    }

    fn of_verdict(&self, gate: &Gate, id: &str) -> Result<Explanation, Failure> {
        let Some((verdict, entry)) = block_on(read::decision(&**gate.store(), id))? else {
            let cause = format!("the store has no verdict `{id}`; `receipts ledger list` shows the ids");
            return Err(Failure::Other(cause));
        };
        let basis = block_on(Basis::load(&**gate.store(), id))?;
        if self.again {
            let Some(basis) = basis else {
                let cause = format!(
                    "`{id}` cannot be judged again, since its content is erased; leave out `--again`"
                );
                return Err(Failure::Other(cause));
            };
            let recorded = Recorded { basis, policy_digest: verdict.policy_digest };
            return Ok(self.of_run(gate, Loaded::of_decision(id, &entry, recorded)));
        }
        let (run, from) = basis.map(|basis| (basis.run, basis.from)).unwrap_or_default();
        Ok(Explanation::new(verdict, &run, from, gate.redactor()))
    }

    fn print(&self, explanation: &Explanation, shown: &mut FindingCodes) -> io::Result<Status> {
        match self.format {
            ListFormat::Text => writeln!(io::stdout(), "{explanation}")?,
            ListFormat::Jsonl => writeln!(io::stdout(), "{}", explanation.to_json())?,
        }
        shown.add(&explanation.verdict.findings);
        Ok(Status::findings_if(explanation.verdict.decision != Decision::Allow))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_argument_is_a_code_a_verdict_or_a_path() {
        let targets =
            Targets::new(&["failed_action", " vrd_1", "Cargo.toml", "-"].map(PathBuf::from)).unwrap();
        assert_eq!(targets.codes, [Code::FailedAction]);
        assert_eq!(targets.verdicts, ["vrd_1"]);
        assert_eq!(targets.paths, ["Cargo.toml", "-"].map(PathBuf::from));
    }
}
