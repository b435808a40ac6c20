//! `receipts rules export` and `import`.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use super::{browse::row, context::RulesContext};
use crate::{
    app::{
        cli::{Failure, Status, complain, files::save, tell},
        input::{Piece, Source},
        rules::{
            corrections::{chat, corrections},
            exchange::{self, Dialect},
            lint,
            store::write_whole,
        },
    },
    policy::standing::file::{Rule, RuleStatus},
    types::{
        ConfigError,
        text::{self, counted},
    },
};

#[derive(clap::Args)]
pub(super) struct ExportArgs {
    /// The kind of file to write [default: chosen by the output's name, or agents]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Dialect>,
    /// Write the rules into a marked block of this file, and keep the rest of it [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Include retired and superseded rules
    #[arg(long)]
    include_retired: bool,
}

impl ExportArgs {
    pub(super) fn run(self, context: &RulesContext) -> Result<Status, Failure> {
        let store = context.store()?;
        let is_wanted = |rule: &&Rule| {
            rule.status == RuleStatus::Active
                || self.include_retired && rule.promoted_at.is_some() && rule.status > RuleStatus::Active
        };
        let rules: Vec<&Rule> = store.rules().filter(is_wanted).collect();
        let path = self.output.filter(|path| path != Path::new("-"));
        let dialect = self.format.or(path.as_deref().map(Dialect::of)).unwrap_or_default();
        let Some(path) = path else {
            io::stdout().write_all(exchange::export("stdout", "", &rules, dialect)?.as_bytes())?;
            return Ok(Status::Clean);
        };
        let origin = path.display().to_string();
        let bytes = match std::fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.map_err(|error| ConfigError::new(&origin, error))?,
        };
        // Another encoding could not be written back byte for byte.
        let existing = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        let existing = existing
            .ok_or_else(|| ConfigError::new(&origin, "the file is not UTF-8; save it as UTF-8 first"))?;
        write_whole(&path, &exchange::export(&origin, &existing, &rules, dialect)?)?;
        tell(&format!("wrote {} to {origin}", counted(rules.len(), "rule")));
        Ok(Status::Clean)
    }
}

#[derive(clap::Args)]
pub(super) struct ImportArgs {
    /// A rules file, or a chat as text or in any format that `check` reads
    path: PathBuf,
    /// The kind of rules file [default: chosen by its name]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Dialect>,
    /// Approve under this name, so that exported rules keep their status instead of becoming candidates
    #[arg(long, value_name = "NAME", value_parser = super::promote::name)]
    approve: Option<String>,
    /// Write CauterRule's list of candidates to this file, and leave the store alone
    #[arg(short, long, value_name = "FILE", conflicts_with = "approve")]
    output: Option<PathBuf>,
}

impl ImportArgs {
    fn read(&self, context: &RulesContext) -> Result<(Vec<Rule>, Status), ConfigError> {
        let source = Source(self.path.clone());
        let redactor = context.gate.redactor();
        let origin = source.name();
        let bytes = source.read().map_err(|cause| ConfigError::new(&origin, cause))?;
        let text = text::decode(&bytes)
            .map_err(|cause| ConfigError::new(&origin, cause))?
            .replace("\r\n", "\n")
            .replace('\r', "\n");
        let is_json = text.trim_start().starts_with('{')
            || serde_json::from_str::<Value>(&text).is_ok_and(|value| value.is_array());
        let mut runs = Vec::new();
        if is_json {
            Piece::whole(origin.clone(), bytes).runs(context.gate.formats(), &mut |run| {
                runs.push(run.map(|loaded| (loaded.id, loaded.run)))
            });
        } else if !text.contains("receipts:rules:begin") {
            runs.extend(chat(&text).map(|run| Ok((origin.clone(), run))));
        }
        if self.format.is_some() || runs.iter().all(Result::is_err) {
            let dialect =
                self.format.unwrap_or(if is_json { Dialect::Json } else { Dialect::of(&self.path) });
            if !matches!(dialect, Dialect::Json | Dialect::Aider) && !text.contains("receipts:rules:begin") {
                tell(
                    "note: only lines that start with When, If, Before, After, Always, Never, \
                     Don't, Avoid or Prefer are read",
                );
            }
            return exchange::import(&origin, &text, dialect).map(|rules| (rules, Status::Clean));
        }
        let errors =
            runs.iter().filter_map(|run| run.as_ref().err()).inspect(|cause| complain(cause)).count();
        let rules = runs.iter().flatten().flat_map(|(id, run)| corrections(id, run, redactor)).collect();
        Ok((rules, if errors == 0 { Status::Clean } else { Status::CouldNotRun }))
    }

    pub(super) fn run(self, context: &RulesContext) -> Result<Status, Failure> {
        let (mut rules, status) = self.read(context)?;
        let origin = self.path.display().to_string();
        if rules.is_empty() {
            return Err(ConfigError::new(
                origin,
                "the file holds no rule, and no correction by a user; check the path and `--format`",
            )
            .into());
        }
        for rule in &mut rules {
            rule.validate(&origin)?;
            for text in
                [&mut rule.when.trigger, &mut rule.then.directive].into_iter().chain(&mut rule.then.because)
            {
                context.gate.redactor().redact_string(text);
            }
        }
        if let Some(path) = &self.output {
            let listed = rules.iter().map(|Rule { when, then, confidence, .. }| {
                json!({
                    "trigger": when.trigger,
                    "context": when.context,
                    "directive": then.directive,
                    "because": then.because,
                    "confidence": confidence,
                })
            });
            return save(path, &format!("{:#}\n", listed.collect::<Value>())).map(|()| status);
        }
        let mut store = context.open_or_create_store()?;
        for mut rule in rules {
            let is_same = |stored: &&Rule| {
                (&stored.when.trigger, &stored.then.directive, &stored.check)
                    == (&rule.when.trigger, &rule.then.directive, &rule.check)
            };
            if let Some(duplicate) = store.rules().find(is_same) {
                context.print([format!("{:<8} is in the store already", duplicate.id)])?;
                continue;
            }
            if rule.id == "draft" || store.get(&rule.id).is_ok() {
                rule.id = store.new_id();
            }
            if rule.provenance.source_trajectory.is_empty() {
                rule.provenance.source_trajectory.clone_from(&origin);
            }
            // Anyone can write such a file, so nothing in it takes effect until a person says so.
            let is_vouched_for =
                self.approve.is_some() && lint::check_rule(&rule, context.gate.redactor()).is_empty();
            if !is_vouched_for && rule.status <= RuleStatus::Active {
                rule.status = RuleStatus::Candidate;
                rule.provenance.needs_review.get_or_insert("it was imported".to_owned());
            }
            let change =
                self.approve.as_ref().map_or("imported".to_owned(), |name| format!("imported by {name}"));
            store.save(rule.clone(), &change)?;
            context.print([row(&rule)])?;
        }
        Ok(status)
    }
}
