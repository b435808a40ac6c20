//! `receipts rules validate`.

use super::context::RulesContext;
use crate::{
    app::{
        cli::{Failure, Status, complain},
        rules::{lint, store::Store},
    },
    policy::standing::file::RuleStatus,
    types::text::counted,
};

pub(super) fn run(context: &RulesContext) -> Result<Status, Failure> {
    let (store, mut errors) = Store::read_all(&context.folder)?;
    let mut lines = Vec::new();
    for rule in store.rules() {
        errors.extend(store.versions(&rule.id).err());
        let place = store.path(&rule.id).map(|path| path.display().to_string()).unwrap_or_default();
        if rule.status <= RuleStatus::Active {
            let warnings = lint::check_with_others(rule, store.rules(), context.gate.redactor());
            lines.extend(warnings.iter().map(|warning| format!("{place}: {warning}")));
        }
        let missing = rule.superseded_by.iter().chain(&rule.supersedes).filter(|id| store.get(id).is_err());
        lines.extend(
            missing.map(|id| format!("{place}: the rule refers to `{id}`, which is not in the store")),
        );
    }
    errors.iter().for_each(|error| complain(&error.to_string()));
    let rules = store.rules().count();
    let warnings = lines.len();
    lines.push(format!(
        "{}, {}, {}",
        counted(rules, "rule"),
        counted(warnings, "warning"),
        counted(errors.len(), "error")
    ));
    context.print(lines)?;
    if !errors.is_empty() {
        return Ok(Status::CouldNotRun);
    }
    if rules == 0 {
        let cause = "nothing was checked: the store is empty; `receipts rules extract` adds rules";
        return Err(Failure::Other(cause.to_owned()));
    }
    Ok(Status::findings_if(warnings > 0))
}
