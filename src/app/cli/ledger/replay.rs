//! `receipts replay`.

use std::{
    collections::BTreeMap,
    io::{self, BufWriter, Write},
};

use pollster::block_on;
use serde_json::{Value, json};

use super::{Lines, filter::Filter, prune::ERASED};
use crate::{
    app::cli::{
        Failure, Status,
        setup::{Learned, Packs, Storage},
    },
    config::Config,
    engine::{Assessment, Occasion},
    gate::Gate,
    ledger::{Basis, publishable},
    policy::Counters,
    store::kind,
    types::{Code, Decision, Finding, Verdict, json::Fields, text::inert},
};

#[derive(clap::Args)]
pub(in crate::app::cli) struct Replay {
    /// Only these verdicts
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    #[command(flatten)]
    filter: Filter,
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

const UNREPLAYABLE: &str = "unreplayable";

/// How it went, what the engine decided then, and what it finds now.
fn again(
    gate: &Gate,
    entry: &Value,
    counters: &mut Counters,
) -> (&'static str, Option<Decision>, Vec<Finding>) {
    let unreplayable = |cause: &str| (UNREPLAYABLE, None, vec![Finding::new(Code::UnreplayableTrace, cause)]);
    let basis = match block_on(gate.store().document(kind::CONTENT, entry.text("id"))) {
        Ok(Some(content)) if content.body.is_empty() => return (ERASED, None, Vec::new()),
        Ok(Some(content)) => Basis::decode(&content.body)
            .filter(|(_, text)| gate.store().blind(text) == entry.text("content_hash")),
        Ok(None) => return unreplayable("its content is missing, and was not erased"),
        Err(error) => return unreplayable(&error.0),
    };
    let Some((Basis { stage, run, from, caller, now, tallies, decision }, _)) = basis else {
        return unreplayable("its content does not match the hash in its entry");
    };
    let engine = gate.engine();
    let (is_same_policy, mut stored, mut reservations) =
        (engine.policy.digest == entry.text("policy_digest"), tallies.into_iter(), Vec::new());
    // Another policy has other counters, which are rebuilt from the decisions replayed so far.
    let Assessment { findings, .. } =
        engine.decide_again(stage, &run, from, Occasion { caller: caller.as_ref(), now }, |charges| {
            let name = entry
                .at("call")
                .as_str()
                .map_or_else(|| format!("{}:{}", entry.text("id"), reservations.len()), str::to_owned);
            let rebuilt = counters.reserve(&name, charges, now);
            reservations.push(name);
            stored.next().filter(|_| is_same_policy).unwrap_or(rebuilt)
        });
    let is_same = Decision::of(&findings) == decision;
    if Decision::of(&findings) != Decision::Allow && !(is_same && entry.text("decision") == "allow") {
        reservations.iter().for_each(|name| counters.release(name));
    }
    match (is_same, is_same_policy && engine.digest == entry.text("engine_digest")) {
        (true, _) => ("same", Some(decision), findings),
        (false, false) => ("changed", Some(decision), findings),
        (false, true) => unreplayable(&format!(
            "the same engine and policy now give {}, not {}",
            Decision::of(&findings).as_str(),
            decision.as_str()
        )),
    }
}

impl Replay {
    pub(in crate::app::cli) fn run(self, mut config: Config) -> Result<Status, Failure> {
        config.trust_reported = self.trust_reported.then_some(true).or(config.trust_reported);
        let config = &config.without_review();
        let (gate, mut out) = (
            self.storage.open_with(self.learned.builder(&self.packs, config)?, config)?,
            BufWriter::new(io::stdout().lock()),
        );
        let (mut counters, mut totals, mut under_another) =
            (Counters::default(), BTreeMap::<&str, usize>::new(), 0);
        let policy = &gate.engine().policy;
        self.filter.scan(&gate, |entry, is_chosen| {
            let id = entry.text("id");
            if entry.text("outcome") == "failed" {
                counters.release(id);
            }
            if !is_chosen || entry.text("kind") != "decision" || !self.ids.is_empty() && self.ids.iter().all(|own| own != id) {
                return Ok(());
            }
            let (result, was, findings) = again(&gate, entry, &mut counters);
            let verdict = publishable(Verdict::new(id.to_owned(), findings, policy.digest.clone()), policy, gate.redactor());
            *totals.entry(result).or_default() += 1;
            under_another += usize::from(entry.text("policy_digest") != policy.digest);
            let stopping = verdict.findings.iter().filter(|finding| finding.stops());
            let why: Vec<String> = stopping.map(|finding| format!("{}: {}", finding.rule.as_deref().unwrap_or(finding.code.as_str()), finding.message)).collect();
            let change = was.map_or(result.to_owned(), |was| format!("{} -> {}", was.as_str(), verdict.decision.as_str()));
            match self.format {
                Lines::Jsonl => writeln!(out, "{}", json!({ "id": id, "replay": result, "was": was, "decision": was.map(|_| verdict.decision), "findings": verdict.findings }))?,
                Lines::Text if result == "same" => {}
                Lines::Text => writeln!(out, "{}", inert(format!("{id}  {change}  {}", why.join("; ")).trim_end()))?,
            }
            Ok(())
        })?;
        let [same, changed, unreplayable, erased] = ["same", "changed", UNREPLAYABLE, ERASED]
            .map(|result| totals.get(result).copied().unwrap_or_default());
        if self.format == Lines::Text && !totals.is_empty() {
            writeln!(
                out,
                "{same} the same, {changed} changed, {unreplayable} unreplayable, {erased} erased; {under_another} were made under another policy"
            )?;
        }
        out.flush()?;
        if under_another > 0 && !policy.has_packs() {
            crate::app::cli::tell(
                "note: no pack is loaded; give what was in force with `--pack`, `--spec` and `--rules-dir`",
            );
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
