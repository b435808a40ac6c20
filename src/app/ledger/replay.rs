//! Stored decisions, made again under the policy of today.

use std::cell::RefCell;

use pollster::block_on;
use serde_json::Value;

use super::filter::Filter;
use crate::{
    app::failure::Failure,
    gate::Gate,
    ledger::{Basis, Recorded, publishable},
    policy::Counters,
    store::kind,
    types::{Code, Decision, Finding, Run, Verdict, json::Fields},
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Comparison {
    Same,
    Changed,
    Unreplayable,
    Erased,
}

impl Comparison {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Same => "same",
            Self::Changed => "changed",
            Self::Unreplayable => "unreplayable",
            Self::Erased => "erased",
        }
    }
}

pub(crate) struct Replayed {
    pub comparison: Comparison,
    /// What the engine decided then.
    pub was: Option<Decision>,
    pub verdict: Verdict,
    pub had_another_policy: bool,
}

/// Replays the decisions that `filter` chooses, and that have one of `ids` if any are given.
pub(crate) fn replay(
    gate: &Gate,
    filter: &Filter,
    ids: &[String],
    mut each: impl FnMut(Replayed) -> Result<(), Failure>,
) -> Result<(), Failure> {
    // Another policy has other counters, which are rebuilt from the decisions replayed so far.
    let mut counters = Counters::default();
    let policy = &gate.engine().policy;
    filter.scan(gate, |entry, is_chosen| {
        let id = entry.text("id");
        if entry.text("outcome") == "failed" {
            counters.release(id);
        }
        if !is_chosen
            || entry.text("kind") != "decision"
            || !ids.is_empty() && ids.iter().all(|wanted| wanted != id)
        {
            return Ok(());
        }
        let mut run = Run::default();
        let (comparison, was, findings) = match load(gate, entry) {
            Ok(Some(recorded)) => {
                let compared = compare(gate, entry, &recorded, &mut counters);
                run = recorded.basis.run;
                compared
            }
            Ok(None) => (Comparison::Erased, None, Vec::new()),
            Err(cause) => unreplayable(cause),
        };
        let verdict = publishable(
            Verdict::new(id.to_owned(), findings, policy.digest.clone()),
            &run,
            policy,
            gate.redactor(),
        );
        each(Replayed {
            comparison,
            was,
            verdict,
            had_another_policy: entry.text("policy_digest") != policy.digest,
        })
    })
}

type Compared = (Comparison, Option<Decision>, Vec<Finding>);

fn unreplayable(cause: String) -> Compared {
    (Comparison::Unreplayable, None, vec![Finding::new(Code::UnreplayableTrace, cause)])
}

/// `None` if its content has been erased.
fn load(gate: &Gate, entry: &Value) -> Result<Option<Recorded>, String> {
    let content =
        block_on(gate.store().document(kind::CONTENT, entry.text("id"))).map_err(|error| error.0)?;
    let content = content.ok_or("the decision's content is missing, and was not erased")?;
    if content.body.is_empty() {
        return Ok(None);
    }
    let (basis, hash) = block_on(Basis::decode(&**gate.store(), &content)).map_err(|error| error.0)?;
    if hash != entry.text("content_hash") {
        return Err("the decision's content does not match the hash in its entry".to_owned());
    }
    Ok(Some(Recorded { basis, policy_digest: entry.text("policy_digest").to_owned() }))
}

fn compare(gate: &Gate, entry: &Value, recorded: &Recorded, counters: &mut Counters) -> Compared {
    let engine = gate.engine();
    let names = RefCell::new(Vec::new());
    let name = |place| {
        let name =
            entry.at("call").as_str().map_or_else(|| format!("{}:{place}", entry.text("id")), str::to_owned);
        names.borrow_mut().push(name.clone());
        name
    };
    let findings = recorded.assess(&engine, counters, name).findings;
    let was = recorded.basis.decision;
    let is = Decision::of(&findings);
    let was_approved = is == was && entry.text("decision") == "allow";
    if is != Decision::Allow && !was_approved {
        for name in names.into_inner() {
            counters.release(&name);
        }
    }
    if is == was {
        return (Comparison::Same, Some(was), findings);
    }
    if engine.policy.digest == recorded.policy_digest && engine.digest == entry.text("engine_digest") {
        return unreplayable(format!(
            "the same engine and policy now give {}, not {}",
            is.as_str(),
            was.as_str()
        ));
    }
    (Comparison::Changed, Some(was), findings)
}
