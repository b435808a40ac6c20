//! `receipts replay`.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use serde_json::json;

use super::{
    exit::Status,
    flags::{LearnedFlags, PackFlags},
    formats::ListFormat,
    process::{suggest_explain, tell},
    progress::Progress,
    selection::FilterFlags,
    storage::StoreFlags,
};
use crate::{
    app::{
        failure::Failure,
        ledger::replay::{Comparison, Replayed, replay},
        report::FindingCodes,
    },
    config::Config,
    store::Access,
    types::text::inert,
};

#[derive(clap::Args)]
pub(super) struct ReplayArgs {
    /// The ids of the verdicts to replay [default: all that the other flags select]
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    #[command(flatten)]
    filter: FilterFlags,
    #[command(flatten)]
    packs: PackFlags,
    #[command(flatten)]
    learned: LearnedFlags,
    #[command(flatten)]
    storage: StoreFlags,
    /// Trust the tool results in requests and responses; give this if the proxy ran with it
    #[arg(long)]
    trust_reported: bool,
    /// How to print the result; `text` lists only the differences, and `jsonl` has a line for every decision
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: ListFormat,
}

impl ReplayArgs {
    pub(super) fn run(self, mut config: Config) -> Result<Status, Failure> {
        config.trust_reported = self.trust_reported.then_some(true).or(config.trust_reported);
        let config = &config.without_review();
        let gate = self.storage.open(self.learned.builder(&self.packs, config)?, config, Access::ReadOnly)?;
        let progress = Progress::counter("decisions replayed");
        let mut out = progress.stdout();
        let mut totals = BTreeMap::<Comparison, usize>::new();
        let mut under_another = 0;
        let mut codes = FindingCodes::default();
        replay(&gate, &self.filter.into(), &self.ids, |replayed| {
            progress.advance(1);
            if self.format == ListFormat::Text && replayed.comparison != Comparison::Same {
                codes.add(replayed.verdict.findings.iter().filter(|finding| finding.stops()));
            }
            *totals.entry(replayed.comparison).or_default() += 1;
            under_another += usize::from(replayed.had_another_policy);
            Ok(print(&replayed, self.format, &mut out)?)
        })?;
        let [same, changed, unreplayable, erased] =
            [Comparison::Same, Comparison::Changed, Comparison::Unreplayable, Comparison::Erased]
                .map(|comparison| totals.get(&comparison).copied().unwrap_or_default());
        if self.format == ListFormat::Text && !totals.is_empty() {
            write!(
                out,
                "{same} the same, {changed} changed, {unreplayable} unreplayable, {erased} erased; "
            )?;
            writeln!(out, "{under_another} were made under another policy")?;
        }
        out.flush()?;
        drop(out);
        drop(progress);
        if under_another > 0 && !gate.engine().policy.has_packs() {
            tell("note: no pack is loaded; give what was in force with `--pack`, `--spec` and `--rules-dir`");
        }
        suggest_explain(&codes);
        match changed + unreplayable {
            0 if same == 0 => {
                let cause =
                    "nothing was replayed: no selected decision still has its content; widen the selection";
                Err(Failure::Other(cause.to_owned()))
            }
            0 => Ok(Status::Clean),
            _ => Ok(Status::Findings),
        }
    }
}

fn print(
    Replayed { comparison, was, verdict, .. }: &Replayed,
    format: ListFormat,
    out: &mut impl Write,
) -> io::Result<()> {
    let id = &verdict.id;
    let result = comparison.as_str();
    if format == ListFormat::Jsonl {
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
