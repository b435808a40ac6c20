//! Checks a pack when it loads, so that a misspelling cannot switch a rule off.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde_json::Value;
use serde_saphyr::Spanned;

use super::{
    Pack,
    condition::{Condition, Fault, Names},
    file::{Effect, FORMAT, Grouping, PackFile, RuleFile, Stage},
    input::Constants,
    parser_stack::with_parser_stack,
};
use crate::{
    redact::Redactor,
    types::{ConfigError, Money, decimal_of, yaml},
};

/// Variables whose value is not settled when a call ends.
const CHANGING: [&str; 6] = ["prior", "earlier", "sources", "seen", "request", "now"];

#[derive(Debug)]
pub(crate) struct Rule {
    pub id: String,
    pub stages: Vec<Stage>,
    pub(super) condition: Condition,
    pub effect: Effect,
    pub approvers: Option<u32>,
    pub role: Option<String>,
    pub(super) hide: Vec<String>,
    pub(super) hide_values: Option<Condition>,
    pub(super) confidential: bool,
    pub message: String,
    pub(super) hint: Option<String>,
    pub motive: Option<String>,
    /// The settings that it reads and that the operator has not filled in.
    pub needs: Vec<String>,
}

#[derive(Debug)]
pub(super) struct Counter {
    pub name: String,
    pub condition: Condition,
    pub by: Vec<Grouping>,
    pub window: Duration,
    /// The limits of the rules that read it, which give the rates between its currencies.
    pub limits: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct CompiledPack {
    pub name: String,
    #[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only the command line shows it"))]
    pub description: String,
    pub(super) includes: Vec<Pack>,
    pub(super) accepts_reported_writes: bool,
    pub(super) allows_free_text: bool,
    pub(super) durable_allows: bool,
    pub(super) default_currency: Option<String>,
    /// Each limit in each of its currencies.
    pub limits: Vec<(String, Money)>,
    pub settings: Value,
    pub(super) constants: Constants,
    pub(super) terms: BTreeMap<String, Condition>,
    pub(super) seen: BTreeMap<String, Condition>,
    pub(super) counters: Vec<Counter>,
    pub rules: Vec<Rule>,
}

pub(super) fn read(pack: &Pack) -> Result<PackFile, ConfigError> {
    let file: PackFile = yaml::parse(&pack.origin, &pack.source)?;
    ConfigError::require_format(&pack.origin, file.format, FORMAT).map(|()| file)
}

pub(super) fn compile(pack: &Pack) -> Result<CompiledPack, ConfigError> {
    with_parser_stack(|| Compiler { pack }.compile(read(pack)?))
        .map_err(|error| ConfigError::new(&pack.origin, error))?
}

struct Compiler<'a> {
    pack: &'a Pack,
}

impl CompiledPack {
    pub(super) fn conditions(&self) -> impl Iterator<Item = &Condition> {
        let of_rules =
            self.rules.iter().flat_map(|rule| [&rule.condition].into_iter().chain(&rule.hide_values));
        let of_counters = self.counters.iter().map(|counter| &counter.condition);
        of_rules.chain(of_counters).chain(self.terms.values()).chain(self.seen.values())
    }

    /// Refuses a pack that can do nothing, since its user would believe that they were protected.
    pub(super) fn require_an_active_rule(&self, origin: &str) -> Result<(), ConfigError> {
        let sets_something = !self.accepts_reported_writes || !self.allows_free_text || self.durable_allows;
        if self.rules.iter().any(|rule| rule.needs.is_empty())
            || self.rules.is_empty() && (sets_something || !self.includes.is_empty())
        {
            return Ok(());
        }
        let needs: BTreeSet<&str> =
            self.rules.iter().flat_map(|rule| &rule.needs).map(String::as_str).collect();
        let cause = if needs.is_empty() {
            "the pack has no rules; add one under `rules`".to_owned()
        } else {
            let needs: Vec<&str> = needs.into_iter().collect();
            format!(
                "none of the pack's rules can fire until you set `{}` in [policy.settings.{}]",
                needs.join("` or `"),
                self.name
            )
        };
        Err(ConfigError::new(origin, cause))
    }

    /// A rule's condition as it was written, and then each term that it uses.
    #[cfg(feature = "cli")]
    pub(crate) fn wording<'a>(&'a self, rule: &'a Rule) -> impl Iterator<Item = (&'a str, &'a str)> {
        let terms = self.terms.iter().filter(|(name, _)| rule.condition.variables.contains(name));
        let terms = terms.chain(self.seen.iter().filter(|(name, _)| rule.condition.seen.contains(name)));
        [("if", &rule.condition)]
            .into_iter()
            .chain(terms.map(|(name, term)| (name.as_str(), term)))
            .map(|(name, condition)| (name, condition.source.as_str()))
    }
}

impl Compiler<'_> {
    /// An error that underlines `word`, at or after the start of `place`.
    fn fault(&self, place: &Spanned<String>, Fault { word, cause }: Fault) -> ConfigError {
        let source = &*self.pack.source;
        let line = place.referenced.line() as usize;
        let start: usize = source.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
        let rest = source.get(start..).unwrap_or_default();
        let is_whole = |(at, _): &(usize, &str)| {
            !rest
                .get(at + word.len()..)
                .is_some_and(|after| after.starts_with(|c: char| c.is_alphanumeric() || c == '_'))
        };
        let found = if word.is_empty() { None } else { rest.match_indices(&word).find(is_whole) };
        let found = found.map(|(at, _)| at..at + word.len());
        let span = found
            .unwrap_or_else(|| rest.len() - rest.trim_start().len()..rest.find('\n').unwrap_or(rest.len()));
        let snippet = Snippet::source(source)
            .path(&self.pack.origin)
            .annotation(AnnotationKind::Primary.span(start + span.start.min(span.end)..start + span.end));
        let report = Renderer::plain().render(&[Level::ERROR.primary_title(cause).element(snippet)]);
        ConfigError::new(&self.pack.origin, report.trim_start_matches("error: "))
    }

    fn refuse<T>(&self, place: &Spanned<String>, cause: impl Into<String>) -> Result<T, ConfigError> {
        Err(self.fault(place, Fault { word: place.value.clone(), cause: cause.into() }))
    }

    fn condition(
        &self,
        source: &Spanned<String>,
        names: &Names<'_>,
        stages: &[Stage],
    ) -> Result<Condition, ConfigError> {
        Condition::compile(&source.value, names, stages).map_err(|fault| self.fault(source, fault))
    }

    fn compile(&self, mut file: PackFile) -> Result<CompiledPack, ConfigError> {
        self.customise(&mut file)?;
        let limits = self.limits(&file)?;
        let currency = |code: &Spanned<String>| {
            Money::from_minor(0, &code.value)
                .map(|money| money.currency)
                .or_else(|error| self.refuse(code, error.to_string()))
        };
        let include = |name: &Spanned<String>| {
            Pack::named(&name.value)
                .map_or_else(|| self.refuse(name, "only a built-in pack can be included"), Ok)
        };

        let mut names = Names {
            limits: keys(&file.limits),
            settings: keys(&file.settings),
            counters: Vec::new(),
            seen: keys(&file.seen),
            terms: &BTreeMap::new(),
        };
        let terms = self.terms(&file.terms, &names)?;
        names.terms = &terms;
        let seen = self.seen(&file, &names)?;
        let mut counters = self.counters(&file, &names)?;
        names.counters = keys(&file.counters);
        let mut rules: Vec<Rule> = Vec::new();
        for rule in &file.rules {
            if rules.iter().any(|earlier| earlier.id == rule.id.value) {
                return self.refuse(&rule.id, format!("the rule id `{}` is used twice", rule.id.value));
            }
            let mut rule = self.rule(rule, &names)?;
            let mut read = [&rule.condition]
                .into_iter()
                .chain(&rule.hide_values)
                .flat_map(|condition| &condition.settings)
                .cloned()
                .collect::<Vec<_>>();
            for counter in
                counters.iter_mut().filter(|counter| rule.condition.counters.contains(&counter.name))
            {
                counter.limits.extend(rule.condition.limits.iter().cloned());
                read.extend(counter.condition.settings.iter().cloned());
            }
            let selections = rule.condition.seen.iter().filter_map(|name| seen.get(name));
            read.extend(selections.flat_map(|selection| &selection.settings).cloned());
            let needs: BTreeSet<_> =
                read.into_iter().filter(|name| file.settings.get(name).is_some_and(Value::is_null)).collect();
            rule.needs = needs.into_iter().collect();
            rules.push(rule);
        }
        counters.retain(|counter| {
            rules.iter().any(|rule| rule.needs.is_empty() && rule.condition.counters.contains(&counter.name))
        });
        let settings: Value = file.settings.into_iter().collect();
        Ok(CompiledPack {
            includes: file.include.iter().map(include).collect::<Result<_, _>>()?,
            default_currency: file.default_currency.as_ref().map(currency).transpose()?,
            accepts_reported_writes: file.accept_reported_writes.unwrap_or(true),
            allows_free_text: file.free_text_in_packets.unwrap_or(true),
            constants: Constants::new(&settings),
            settings,
            durable_allows: file.durable_allows,
            name: file.name,
            description: file.description,
            limits,
            terms,
            seen,
            counters,
            rules,
        })
    }

    fn limits(&self, file: &PackFile) -> Result<Vec<(String, Money)>, ConfigError> {
        let mut limits = Vec::new();
        for (name, amounts) in &file.limits {
            let fault =
                |cause: String| ConfigError::new(&self.pack.origin, format!("limit `{name}`: {cause}"));
            for (currency, amount) in amounts {
                let amount = decimal_of(amount).ok_or_else(|| fault(format!("{amount} is not an amount")))?;
                let money = Money::new(amount, currency).map_err(|error| fault(error.to_string()))?;
                limits.push((name.clone(), money));
            }
        }
        Ok(limits)
    }

    fn seen(&self, file: &PackFile, names: &Names<'_>) -> Result<BTreeMap<String, Condition>, ConfigError> {
        let mut seen = BTreeMap::new();
        for (name, source) in &file.seen {
            let condition = self.condition(source, names, &[Stage::Result])?;
            if let Some(variable) = condition.variables.iter().find(|name| CHANGING.contains(&name.as_str()))
            {
                let cause = format!("`seen` is tested once on each call, so it cannot read `{variable}`");
                return self.refuse(source, cause);
            }
            seen.insert(name.clone(), condition);
        }
        Ok(seen)
    }

    fn counters(&self, file: &PackFile, names: &Names<'_>) -> Result<Vec<Counter>, ConfigError> {
        let mut counters = Vec::new();
        for (name, counter) in &file.counters {
            let Some(window) = window(&counter.window.value) else {
                return self.refuse(&counter.window, "a window is a number with s, m, h or d, such as 10m");
            };
            counters.push(Counter {
                name: name.clone(),
                condition: self.condition(&counter.condition, names, &[Stage::Before])?,
                by: counter.by.clone(),
                window,
                limits: Vec::new(),
            });
        }
        Ok(counters)
    }

    /// A term may use others, so each round compiles those whose own terms are ready.
    fn terms(
        &self,
        sources: &BTreeMap<String, Spanned<String>>,
        names: &Names<'_>,
    ) -> Result<BTreeMap<String, Condition>, ConfigError> {
        if let Some((name, source)) = sources.iter().find(|(name, _)| Names::is_taken(name)) {
            return self.refuse(source, format!("a term cannot be named `{name}`"));
        }
        let mut terms = BTreeMap::new();
        loop {
            let ready = terms.len();
            let mut waiting = None;
            for (name, source) in sources {
                if terms.contains_key(name) {
                    continue;
                }
                match Condition::compile(&source.value, &Names { terms: &terms, ..names.clone() }, &[]) {
                    Ok(term) => drop(terms.insert(name.clone(), term)),
                    Err(fault) if sources.contains_key(&fault.word) => waiting = Some(source),
                    Err(fault) => return Err(self.fault(source, fault)),
                }
            }
            match waiting {
                None => return Ok(terms),
                Some(source) if terms.len() == ready => {
                    return self.refuse(source, "terms cannot use each other in a circle");
                }
                Some(_) => {}
            }
        }
    }

    /// Writes the operator's limits and settings over the pack's own.
    fn customise(&self, file: &mut PackFile) -> Result<(), ConfigError> {
        let unknown = |what: &str, name: &str, known: Vec<&str>| {
            ConfigError::new(&self.pack.origin, Fault::unknown(what, name, &known).cause)
        };
        for (name, amounts) in &self.pack.limits {
            let Some(limit) = file.limits.get_mut(name) else {
                return Err(unknown("limit", name, keys(&file.limits)));
            };
            limit.extend(
                amounts.iter().map(|(currency, amount)| (currency.to_ascii_uppercase(), amount.clone())),
            );
        }
        for (name, changed) in &self.pack.groupings {
            let Some(counter) = file.counters.get_mut(name) else {
                return Err(unknown("counter", name, keys(&file.counters)));
            };
            counter.by.clone_from(&changed.by);
        }
        for (name, value) in &self.pack.settings {
            let Some(setting) = file.settings.get_mut(name) else {
                return Err(unknown("setting", name, keys(&file.settings)));
            };
            if !setting.is_null() && std::mem::discriminant(setting) != std::mem::discriminant(value) {
                return Err(ConfigError::new(
                    &self.pack.origin,
                    format!("the setting `{name}` must be like {setting}, which is its default"),
                ));
            }
            *setting = value.clone();
        }
        Ok(())
    }

    fn rule(&self, rule: &RuleFile, names: &Names<'_>) -> Result<Rule, ConfigError> {
        let stages = &rule.when.0;
        let redacts = rule.effect == Effect::Redact;
        let holds = rule.effect == Effect::Hold;
        if stages.is_empty() {
            return self.refuse(&rule.id, "`when` names no stage; give before, result or reply");
        }
        if redacts && stages.contains(&Stage::Before) {
            return self.refuse(&rule.id, "a call's arguments are never edited; deny the call instead");
        }
        let names_what_to_hide = !rule.hide.is_empty() || rule.hide_values.is_some();
        if redacts != names_what_to_hide {
            return self.refuse(&rule.id, "`effect: redact` goes together with `hide` or `hide_values`");
        }
        if !holds && (rule.approvers.is_some() || rule.role.is_some()) {
            return self.refuse(&rule.id, "`approvers` and `role` belong to `effect: hold`");
        }
        if rule.approvers == Some(0) {
            return self.refuse(&rule.id, "a hold needs at least one approver");
        }
        let labels = Redactor::labels();
        if let Some(label) = rule.hide.iter().find(|label| !labels.contains(&label.value.as_str())) {
            return Err(self.fault(label, Fault::unknown("sort of data", &label.value, &labels)));
        }
        Ok(Rule {
            id: rule.id.value.clone(),
            stages: stages.clone(),
            condition: self.condition(&rule.condition, names, stages)?,
            effect: rule.effect,
            approvers: holds.then(|| rule.approvers.unwrap_or(1)),
            role: rule.role.clone(),
            hide: rule.hide.iter().map(|label| label.value.clone()).collect(),
            hide_values: rule
                .hide_values
                .as_ref()
                .map(|values| self.condition(values, names, stages))
                .transpose()?,
            confidential: rule.confidential,
            message: rule.message.clone(),
            hint: rule.hint.clone(),
            motive: rule.motive.clone(),
            needs: Vec::new(),
        })
    }
}

fn keys<T>(map: &BTreeMap<String, T>) -> Vec<&str> {
    map.keys().map(String::as_str).collect()
}

pub(crate) fn window(text: &str) -> Option<Duration> {
    let (count, seconds) = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400)]
        .into_iter()
        .find_map(|(unit, seconds)| Some((text.strip_suffix(unit)?, seconds)))?;
    count
        .trim()
        .parse::<u32>()
        .ok()
        .filter(|count| *count > 0)
        .map(|count| Duration::from_secs(u64::from(count) * seconds))
}
