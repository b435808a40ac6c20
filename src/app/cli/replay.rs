//! `receipts replay`.

use std::{
    collections::BTreeMap,
    io::{self, BufWriter, Write},
};

use serde_json::json;

use super::{
    exit::Status,
    process::tell,
    selection::{FilterFlags, Lines},
    setup::{Learned, Packs},
    storage::Storage,
};
use crate::{
    app::{
        failure::Failure,
        ledger::replay::{Comparison, Replayed, replay},
    },
    config::Config,
    store::Access,
    types::text::inert,
};

#[derive(clap::Args)]
pub(super) struct Replay {
    /// Only these verdicts
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    #[command(flatten)]
    filter: FilterFlags,
    #[command(flatten)]
    packs: Packs,
    #[command(flatten)]
    learned: Learned,
    #[command(flatten)]
    storage: Storage,
    /// Believe tool results in requests and responses, as the proxy was told to
    #[arg(long)]
    trust_reported: bool,
    /// `text` lists only what is not the same; `jsonl` has a line for every decision
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Lines,
}

impl Replay {
    pub(super) fn run(self, mut config: Config) -> Result<Status, Failure> {
        config.trust_reported = self.trust_reported.then_some(true).or(config.trust_reported);
        let (config, mut out) = (&config.without_review(), BufWriter::new(io::stdout().lock()));
        let gate = self.storage.open(self.learned.builder(&self.packs, config)?, config, Access::ReadOnly)?;
        let (mut totals, mut under_another) = (BTreeMap::<Comparison, usize>::new(), 0);
        replay(&gate, &self.filter.into(), &self.ids, |replayed| {
            *totals.entry(replayed.comparison).or_default() += 1;
            under_another += usize::from(replayed.had_another_policy);
            Ok(print(&replayed, self.format, &mut out)?)
        })?;
        let [same, changed, unreplayable, erased] =
            [Comparison::Same, Comparison::Changed, Comparison::Unreplayable, Comparison::Erased]
                .map(|comparison| totals.get(&comparison).copied().unwrap_or_default());
        if self.format == Lines::Text && !totals.is_empty() {
            write!(
                out,
                "{same} the same, {changed} changed, {unreplayable} unreplayable, {erased} erased; "
            )?;
            writeln!(out, "{under_another} were made under another policy")?;
        }
        out.flush()?;
        if under_another > 0 && !gate.engine().policy.has_packs() {
            tell("note: no pack is loaded; give what was in force with `--pack`, `--spec` and `--rules-dir`");
        }
        match changed + unreplayable {
            0 if same == 0 => {
                Err(Failure::Other("nothing was replayed: no such decision has its content".to_owned()))
            }
            0 => Ok(Status::Clean),
            _ => Ok(Status::Findings),
        }
    }
}

fn print(
    Replayed { comparison, was, verdict, .. }: &Replayed,
    format: Lines,
    out: &mut impl Write,
) -> io::Result<()> {
    let (id, result) = (&verdict.id, comparison.as_str());
    if format == Lines::Jsonl {
        let decision = was.map(|_| verdict.decision);
        let line = json!({ "id": id, "replay": result, "was": was, "decision": decision, "findings": verdict.findings });
        return writeln!(out, "{line}");
    }
    if *comparison == Comparison::Same {
        return Ok(());
    }
    let stopping = verdict.findings.iter().filter(|finding| finding.stops());
    let why: Vec<String> =
        stopping.map(|finding| format!("{}: {}", finding.name(), finding.message)).collect();
    let change =
        was.map_or(result.to_owned(), |was| format!("{} -> {}", was.as_str(), verdict.decision.as_str()));
    writeln!(out, "{}", inert(format!("{id}  {change}  {}", why.join("; ")).trim_end()))
}
