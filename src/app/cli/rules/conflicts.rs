//! `receipts rules conflicts`.

use super::{browse::row, context::RulesContext};
use crate::{
    app::{
        cli::{Failure, Status},
        rules::{
            conflict::{Relation, merged, relation},
            store::Store,
        },
    },
    policy::standing::file::{Rule, RuleStatus},
};

#[derive(clap::Args)]
pub(super) struct ConflictsArgs {
    /// Merge two rules into one candidate, which replaces them once it is promoted
    #[arg(long, num_args = 2, value_name = "RULE", action = clap::ArgAction::Set)]
    merge: Vec<String>,
}

impl ConflictsArgs {
    pub(super) fn run(self, context: &RulesContext) -> Result<Status, Failure> {
        if let [a, b] = self.merge.as_slice() {
            let mut store = Store::open_for_changes(&context.folder)?;
            let rule =
                Rule { id: store.new_id(), ..merged(store.get(a)?, store.get(b)?).map_err(Failure::Other)? };
            store.save(rule.clone(), "merged")?;
            context.print([
                row(&rule),
                format!("next: receipts rules promote {} --approve YOUR_NAME", rule.id),
            ])?;
            return Ok(Status::Clean);
        }
        let store = context.store()?;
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
        let status = Status::findings_if(!found.is_empty());
        context.print(if found.is_empty() { vec!["no conflicts".to_owned()] } else { found })?;
        Ok(status)
    }
}
