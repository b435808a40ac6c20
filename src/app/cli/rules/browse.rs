//! `receipts rules list`, `search`, `inject` and `show`, which find rules and print them.

use std::io::Write;

use serde_json::json;

use super::{
    context::{JsonFlag, RulesContext},
    versions::version,
};
use crate::{
    app::{
        cli::{Failure, Status, tell},
        rules::{store::to_yaml, wording},
    },
    policy::{
        StandingRules,
        standing::{
            file::{Rule, RuleStatus},
            prompt, within, words,
        },
    },
    types::{
        ConfigError, json,
        text::{counted, inert},
    },
};

pub(super) fn row(rule: &Rule) -> String {
    format!(
        "{:<8} {:<10} {:<8} {}",
        rule.id,
        rule.status.as_str(),
        if rule.check.is_some() { "checked" } else { "advice" },
        wording(rule)
    )
}

fn print(context: &RulesContext, rules: &[&Rule], output: &JsonFlag) -> Result<Status, Failure> {
    if rules.is_empty() {
        tell("no rule matches");
    }
    if output.json {
        context.print_json(json!(rules))
    } else {
        context.print(rules.iter().map(|rule| row(rule)))
    }?;
    Ok(Status::Clean)
}

#[derive(clap::Args)]
pub(super) struct ListArgs {
    /// List only the rules with this status: candidate, active, retired or superseded
    #[arg(long, value_parser = |name: &str| RuleStatus::try_from(name.to_owned()))]
    status: Option<RuleStatus>,
    /// List only the rules with this tag
    #[arg(long)]
    tag: Option<String>,
    #[command(flatten)]
    output: JsonFlag,
}

impl ListArgs {
    pub(super) fn run(self, context: &RulesContext) -> Result<Status, Failure> {
        let is_chosen = |rule: &&Rule| {
            self.status.is_none_or(|status| status == rule.status)
                && self
                    .tag
                    .as_ref()
                    .is_none_or(|tag| rule.tags.iter().any(|name| name.eq_ignore_ascii_case(tag)))
        };
        print(context, &context.store()?.rules().filter(is_chosen).collect::<Vec<_>>(), &self.output)
    }
}

#[derive(clap::Args)]
pub(super) struct SearchArgs {
    /// Words that must all be in the rule
    #[arg(required = true)]
    words: Vec<String>,
    #[command(flatten)]
    output: JsonFlag,
}

impl SearchArgs {
    pub(super) fn run(self, context: &RulesContext) -> Result<Status, Failure> {
        let query = self.words.join(" ").to_lowercase();
        let has_all = |rule: &&Rule| {
            let text =
                json::strings(&json!([rule.id, rule.when, rule.then, rule.tags, rule.taxonomy, rule.check]))
                    .join(" ");
            let roots = words::roots(&text);
            let text = text.to_lowercase();
            let is_a_form =
                |word: &str| word.chars().all(char::is_alphabetic) && !words::roots(word).is_disjoint(&roots);
            query.split_whitespace().all(|word| text.contains(word) || is_a_form(word))
        };
        print(context, &context.store()?.rules().filter(has_all).collect::<Vec<_>>(), &self.output)
    }
}

#[derive(clap::Args)]
pub(super) struct InjectArgs {
    /// What the agent is about to do, or the error that it has met
    #[arg(required = true)]
    task: Vec<String>,
    /// Also print related rules that may apply later in the task
    #[arg(long)]
    preflight: bool,
    /// Print at most this many bytes of rules
    #[arg(long, value_name = "BYTES", default_value_t = 2_000)]
    budget: usize,
    #[command(flatten)]
    output: JsonFlag,
}

impl InjectArgs {
    pub(super) fn run(self, context: &RulesContext) -> Result<Status, Failure> {
        let rules = StandingRules::load(&context.folder)?;
        let matching = rules.matching(&self.task.join(" "), self.preflight);
        let chosen = within(matching.clone(), self.budget);
        if chosen.len() < matching.len() {
            tell(&format!(
                "{} did not fit the budget",
                counted(matching.len() - chosen.len(), "matching rule")
            ));
        }
        if self.output.json || matching.is_empty() {
            return print(context, &chosen, &self.output);
        }
        Ok(context.print(prompt(&chosen).lines().map(str::to_owned)).map(|()| Status::Clean)?)
    }
}

#[derive(clap::Args)]
pub(super) struct ShowArgs {
    /// The rule's id, or one of its versions, such as R-001@2
    #[arg(value_name = "RULE")]
    id: String,
    #[command(flatten)]
    output: JsonFlag,
}

impl ShowArgs {
    pub(super) fn run(self, context: &RulesContext) -> Result<Status, Failure> {
        let mut fields = json!(version(&context.store()?, &self.id)?);
        if self.output.json {
            return Ok(context.print_json(fields).map(|()| Status::Clean)?);
        }
        context.redact_texts(&mut fields);
        let rule: Rule = serde_json::from_value(fields).map_err(|error| ConfigError::new(&self.id, error))?;
        to_yaml(&rule)?.lines().try_for_each(|line| writeln!(std::io::stdout(), "{}", inert(line)))?;
        Ok(Status::Clean)
    }
}
