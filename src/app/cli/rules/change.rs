//! `receipts rules init`, `retire` and `rollback`.

use super::{browse::row, context::RulesContext, versions::version};
use crate::{
    app::{
        cli::{Failure, Status},
        rules::{
            conflict::{Relation, relation},
            now,
            store::Store,
        },
    },
    policy::standing::file::{Rule, RuleStatus},
};

pub(super) fn init(context: &RulesContext) -> Result<Status, Failure> {
    Store::init(&context.folder)?;
    let folder = context.folder.display();
    context.print([format!("{folder} is ready. Once a rule is promoted, {}.", context.enforcement())])?;
    Ok(Status::Clean)
}

#[derive(clap::Args)]
pub(super) struct RetireArgs {
    /// The rule's id
    #[arg(value_name = "RULE")]
    id: String,
    /// The reason, which is saved with the rule
    #[arg(long)]
    reason: Option<String>,
}

impl RetireArgs {
    pub(super) fn run(self, context: &RulesContext) -> Result<Status, Failure> {
        let mut store = Store::open_for_changes(&context.folder)?;
        let rule = store.get(&self.id)?.clone();
        if rule.status > RuleStatus::Active {
            return Err(Failure::Other(format!(
                "{} is {} already; `receipts rules rollback` restores an earlier version",
                rule.id,
                rule.status.as_str()
            )));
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
        Ok(context.print([row(store.get(&self.id)?)]).map(|()| Status::Clean)?)
    }
}

#[derive(clap::Args)]
pub(super) struct RollbackArgs {
    /// The rule's id
    #[arg(value_name = "RULE")]
    id: String,
    /// The version to restore [default: the previous one]
    #[arg(long, value_name = "VERSION")]
    to: Option<usize>,
}

impl RollbackArgs {
    pub(super) fn run(self, context: &RulesContext) -> Result<Status, Failure> {
        let mut store = Store::open_for_changes(&context.folder)?;
        let previous = store.versions(&self.id)?.iter().rev().nth(1).map(|saved| saved.version);
        let number = self.to.or(previous).ok_or_else(|| {
            Failure::Other(format!(
                "{} has no earlier version; `receipts rules retire` takes it out of force",
                self.id
            ))
        })?;
        let rule = version(&store, &format!("{}@{number}", self.id))?;
        let contradicts =
            |other: &&Rule| other.id != rule.id && relation(&rule, other) == Some(Relation::Contradiction);
        if rule.status == RuleStatus::Active
            && let Some(other) = store.with_status(RuleStatus::Active).find(contradicts)
        {
            return Err(Failure::Other(format!(
                "version {number} contradicts {}; retire that rule first",
                other.id
            )));
        }
        // Undoing a merge puts back the rules that it replaced, before it goes itself.
        let replaced = store.get(&self.id)?.supersedes.clone();
        if rule.status != RuleStatus::Active {
            restore_superseded(&mut store, &replaced, &rule.id)?;
        }
        store.save(rule, &format!("rolled back to {number}"))?;
        Ok(context.print([row(store.get(&self.id)?)]).map(|()| Status::Clean)?)
    }
}

/// Takes each of `ids` that `successor` replaced back to its last version before that.
fn restore_superseded(store: &mut Store, ids: &[String], successor: &str) -> Result<(), Failure> {
    for id in ids {
        let Ok(old) = store.get(id) else { continue };
        if old.superseded_by.as_deref() != Some(successor) {
            continue;
        }
        let before = store.versions(&old.id)?.into_iter().rfind(|saved| saved.rule.superseded_by.is_none());
        if let Some(before) = before {
            store.save(before.rule, "restored")?;
        }
    }
    Ok(())
}
