//! `receipts rules pack`.

use super::{browse::row, context::RulesContext};
use crate::{
    app::{
        cli::{Failure, Status},
        rules::{lint, packs::RulePack},
    },
    policy::standing::file::{Rule, RuleStatus},
    types::text::counted,
};

#[derive(clap::Subcommand)]
pub(super) enum PackCommand {
    /// List the installed and the built-in packs
    List,
    /// Show a pack and its rules
    Info {
        /// The pack's name, or its folder
        #[arg(value_name = "NAME|DIR")]
        pack: String,
    },
    /// Copy a pack into the store, which puts its active rules in force
    Add {
        /// The pack's name, or its folder
        #[arg(value_name = "NAME|DIR")]
        pack: String,
    },
}

fn heading(pack: &RulePack) -> String {
    let place =
        pack.folder.as_ref().map_or("built in, not added".to_owned(), |folder| folder.display().to_string());
    let about = &pack.manifest;
    format!(
        "{} {}  {}  ({place})  {}",
        about.name,
        about.version,
        counted(pack.rules.len(), "rule"),
        about.description
    )
}

impl PackCommand {
    pub(super) fn run(self, context: &RulesContext) -> Result<Status, Failure> {
        match self {
            Self::List => context.print(RulePack::all(&context.folder)?.iter().map(heading))?,
            Self::Info { pack } => {
                let pack = RulePack::find(&context.folder, &pack)?;
                context.print(
                    [heading(&pack), format!("by {}", pack.manifest.author)]
                        .into_iter()
                        .chain(pack.rules.iter().map(row)),
                )?;
            }
            Self::Add { pack } => {
                let pack = RulePack::find(&context.folder, &pack)?;
                let mut store = context.open_or_create_store()?;
                let folder = pack.install(&store)?;
                context.print([format!(
                    "added {} in {}",
                    counted(pack.rules.len(), "rule"),
                    folder.display()
                )])?;
                let faults =
                    |rule: &&Rule| lint::check_with_others(rule, store.rules(), context.gate.redactor());
                let warnings: Vec<_> = pack.rules.iter().map(|rule| (rule, faults(&rule))).collect();
                store = store.read_again()?;
                for (rule, warnings) in warnings {
                    context
                        .print(warnings.iter().map(|warning| format!("warning: {}: {warning}", rule.id)))?;
                    if rule.status == RuleStatus::Active
                        && !lint::check_rule(rule, context.gate.redactor()).is_empty()
                    {
                        store.save(Rule { status: RuleStatus::Candidate, ..rule.clone() }, "failed lint")?;
                        context.print([format!("{} is left a candidate", rule.id)])?;
                    }
                }
            }
        }
        Ok(Status::Clean)
    }
}
