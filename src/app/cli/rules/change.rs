//! `receipts rules init`, `retire`, `rollback` and `conflicts`.

use super::{
    browse::{row, version},
    desk::Desk,
};
use crate::{
    app::{
        cli::{Failure, Status},
        rules::{
            conflict::{Relation, merged, relation},
            now,
            store::Store,
        },
    },
    policy::standing::file::{Rule, RuleStatus},
};

pub(super) fn init(desk: &Desk) -> Result<Status, Failure> {
    Store::init(&desk.folder)?;
    let folder = desk.folder.display();
    desk.say([format!("{folder} is ready. Once a rule is promoted, {}.", desk.enforcement())])?;
    Ok(Status::Clean)
}

#[derive(clap::Args)]
pub(super) struct Retire {
    /// The rule
    #[arg(value_name = "RULE")]
    id: String,
    /// Why
    #[arg(long)]
    reason: Option<String>,
}

impl Retire {
    pub(super) fn run(self, desk: &Desk) -> Result<Status, Failure> {
        let mut store = Store::open_for_changes(&desk.folder)?;
        let rule = store.get(&self.id)?.clone();
        if rule.status > RuleStatus::Active {
            return Err(Failure::Other(format!("{} is {} already", rule.id, rule.status.as_str())));
        }
        store.save(
            Rule {
                status: RuleStatus::Retired,
                retired_at: Some(now()),
                retirement_reason: self.reason,
                ..rule
            },
            "retired",
        )?;
        Ok(desk.say([row(store.get(&self.id)?)]).map(|()| Status::Clean)?)
    }
}

#[derive(clap::Args)]
pub(super) struct Rollback {
    /// The rule
    #[arg(value_name = "RULE")]
    id: String,
    /// The version to restore [default: the one before this]
    #[arg(long, value_name = "VERSION")]
    to: Option<usize>,
}

impl Rollback {
    pub(super) fn run(self, desk: &Desk) -> Result<Status, Failure> {
        let mut store = Store::open_for_changes(&desk.folder)?;
        let previous = store.versions(&self.id)?.iter().rev().nth(1).map(|own| own.version);
        let number = self
            .to
            .or(previous)
            .ok_or_else(|| Failure::Other(format!("{} has no earlier version", self.id)))?;
        let rule = version(&store, &format!("{}@{number}", self.id))?;
        let contradicts =
            |other: &&Rule| other.id != rule.id && relation(&rule, other) == Some(Relation::Contradiction);
        if let Some(other) = store
            .with_status(RuleStatus::Active)
            .find(contradicts)
            .filter(|_| rule.status == RuleStatus::Active)
        {
            return Err(Failure::Other(format!(
                "version {number} contradicts {}; retire that first",
                other.id
            )));
        }
        let replaced = store.get(&self.id)?.supersedes.clone();
        // Undoing a merge puts back the rules that it replaced, before it goes itself.
        for id in replaced.iter().filter(|_| rule.status != RuleStatus::Active) {
            if let Some(old) = store.get(id).ok().filter(|old| old.superseded_by.as_ref() == Some(&rule.id)) {
                let before =
                    store.versions(&old.id)?.into_iter().rfind(|own| own.rule.superseded_by.is_none());
                before.map_or(Ok(()), |own| store.save(own.rule, "restored"))?;
            }
        }
        store.save(rule, &format!("rolled back to {number}"))?;
        Ok(desk.say([row(store.get(&self.id)?)]).map(|()| Status::Clean)?)
    }
}

#[derive(clap::Args)]
pub(super) struct Conflicts {
    /// Make one candidate of two rules. Promoting it replaces them
    #[arg(long, num_args = 2, value_name = "RULE", action = clap::ArgAction::Set)]
    merge: Vec<String>,
}

impl Conflicts {
    pub(super) fn run(self, desk: &Desk) -> Result<Status, Failure> {
        if let [a, b] = self.merge.as_slice() {
            let mut store = Store::open_for_changes(&desk.folder)?;
            let rule =
                Rule { id: store.new_id(), ..merged(store.get(a)?, store.get(b)?).map_err(Failure::Other)? };
            store.save(rule.clone(), "merged")?;
            desk.say([row(&rule), format!("next: receipts rules promote {} --approve YOUR_NAME", rule.id)])?;
            return Ok(Status::Clean);
        }
        let store = desk.store()?;
        let rules: Vec<&Rule> = store.rules().filter(|rule| rule.status <= RuleStatus::Active).collect();
        let pairs = rules.iter().zip(1..).flat_map(|(a, next)| rules.iter().skip(next).map(move |b| (a, b)));
        let found = pairs
            .filter(|(a, b)| !a.supersedes.contains(&b.id) && !b.supersedes.contains(&a.id))
            .filter_map(|(a, b)| {
                let merge = format!("to merge them: receipts rules conflicts --merge {} {}", a.id, b.id);
                let (what, advice) = match relation(a, b)? {
                    Relation::Contradiction => ("contradiction", "retire one of them".to_owned()),
                    Relation::Duplicate => ("duplicate", merge),
                    Relation::Overlap => ("overlap", merge),
                };
                Some(format!("{what}\n  {}\n  {}\n  {advice}", row(a), row(b)))
            });
        let found: Vec<String> = found.collect();
        let status = if found.is_empty() { Status::Clean } else { Status::Findings };
        desk.say(if found.is_empty() { vec!["no conflicts".to_owned()] } else { found })?;
        Ok(status)
    }
}
