//! Drafts rules about a call's arguments and a command's options.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::attempts::{Attempt, CallComparison, GETS_PAST_A_REFUSAL, MAX_DRAFTS_PER_KIND};
use crate::{
    action::Script,
    app::rules::{
        most_frequent,
        operation::{Operation, is_plain},
    },
    lexicon::terms,
    policy::standing::{file::Rule, words::roots},
    types::json::{Fields, as_text},
};

pub(in crate::app::rules) const MAY_BE_CHANCE: &str = "no error names this argument, so it may be chance";

/// One argument's values in the calls that went wrong, and in those that went well and had it.
struct Argument<'a> {
    name: &'a str,
    bad: Vec<&'a Value>,
    good: Vec<&'a Value>,
}

/// A directive, and the CEL condition under which a call breaks it.
type Advice = (String, String);

fn is_name(key: &str) -> bool {
    is_plain(key) && !key.contains(['-', '.', ':'])
}

/// The pattern of a value such as a date or a code: its runs of digits and letters, and what is between them.
fn pattern_of(text: &str, counts_digits: bool) -> Option<String> {
    let class = |c: &char| match c {
        '0'..='9' => Some("[0-9]"),
        'A'..='Z' => Some("[A-Z]"),
        'a'..='z' => Some("[a-z]"),
        _ => None,
    };
    let letters: Vec<char> = text.chars().collect();
    let mut parts = Vec::new();
    for run in letters.chunk_by(|a, b| class(a).is_some() && class(a) == class(b)) {
        let first = run.first()?;
        parts.push(match class(first) {
            Some(class) if counts_digits && first.is_ascii_digit() => format!("{class}{{{}}}", run.len()),
            Some(class) => format!("{class}+"),
            None if "-_./:+@".contains(*first) => format!("[{first}]"),
            None => return None,
        });
    }
    (2..=8).contains(&parts.len()).then(|| parts.concat())
}

fn range(values: &[&Value]) -> Option<(f64, f64)> {
    let numbers = values.iter().map(|value| value.as_f64()).collect::<Option<Vec<f64>>>()?;
    Some((numbers.iter().copied().reduce(f64::min)?, numbers.into_iter().reduce(f64::max)?))
}

fn texts<'a>(values: &[&'a Value]) -> Option<Vec<&'a str>> {
    values.iter().map(|value| value.as_str()).collect()
}

impl Argument<'_> {
    fn is_id(&self) -> bool {
        terms::name_words(self.name)
            .last()
            .is_some_and(|word| matches!(word.as_str(), "id" | "number" | "ref"))
    }

    /// A numeric limit. It is one of the numbers `stated` in every error,
    /// or else a value that was seen to fail.
    fn bound(&self, stated: &[f64]) -> Option<Advice> {
        let name = self.name;
        let (least_bad, most_bad) = range(&self.bad)?;
        let (least_good, most_good) = range(&self.good)?;
        if self.is_id() {
            None
        } else if let Some(limit) = stated.iter().find(|limit| (most_good..least_bad).contains(limit)) {
            Some((format!("Keep `{name}` at or below {limit}"), format!("args.{name} > {limit:?}")))
        } else if least_bad > most_good {
            Some((format!("Keep `{name}` below {least_bad}"), format!("args.{name} >= {least_bad:?}")))
        } else {
            (most_bad < least_good)
                .then(|| (format!("Keep `{name}` above {most_bad}"), format!("args.{name} <= {most_bad:?}")))
        }
    }

    /// Upper or lower case, if the error mentions case or a failing value works in the other case.
    fn letter_case(&self, error: &str) -> Option<Advice> {
        let name = self.name;
        let bad = texts(&self.bad)?;
        let good = texts(&self.good)?;
        let is_shown = ["case", "capital"].iter().any(|word| error.contains(word))
            || bad.iter().any(|wrong| good.iter().any(|right| right.eq_ignore_ascii_case(wrong)));
        let cases = [("lower", "[A-Z]", 'A'..='Z'), ("upper", "[a-z]", 'a'..='z')];
        let (case, class, _) = cases.into_iter().find(|(.., letters)| {
            let has_one = |text: &&str| text.contains(|letter| letters.contains(&letter));
            is_shown && bad.iter().all(has_one) && !good.iter().any(has_one)
        })?;
        Some((format!("Write `{name}` in {case} case"), format!("text(args.{name}).matches('{class}')")))
    }

    fn value_format(&self) -> Option<Advice> {
        let name = self.name;
        let bad = texts(&self.bad)?;
        let good = texts(&self.good)?;
        // Dates have a fixed number of digits, but ids grow longer over time.
        let counts_digits =
            !self.is_id() && good.iter().map(|text| text.len()).collect::<BTreeSet<_>>().len() == 1;
        let pattern = pattern_of(good.first()?, counts_digits)?;
        let fits = |text: &&str| pattern_of(text, counts_digits).is_some_and(|found| found == pattern);
        if good.len() < 2 || !good.iter().all(fits) || bad.iter().any(fits) {
            return None;
        }
        // The example is made up, since a real value may be someone's data.
        let placeholder = |c| match c {
            '0'..='9' => 'N',
            'A'..='Z' => 'X',
            'a'..='z' => 'x',
            other => other,
        };
        let example: String = good.first()?.chars().map(placeholder).collect();
        Some((
            format!("Write `{name}` in the form {example}"),
            format!("!text(args.{name}).matches('^{pattern}$')"),
        ))
    }

    fn forbidden_values(&self) -> Option<Advice> {
        let wrong: BTreeSet<String> = self.bad.iter().map(|value| as_text(value).into_owned()).collect();
        let is_a_choice = |text: &String| is_plain(text) && !text.contains(|c: char| c.is_ascii_digit());
        let recurs = wrong.len() < self.bad.len() || self.bad.iter().all(|value| value.is_boolean());
        if self.is_id() || !recurs || wrong.len() > MAX_DRAFTS_PER_KIND || !wrong.iter().all(is_a_choice) {
            return None;
        }
        let listed = |quote: char, joint: &str| {
            wrong.iter().map(|text| format!("{quote}{text}{quote}")).collect::<Vec<_>>().join(joint)
        };
        let name = self.name;
        Some((
            format!("Never set `{name}` to {}", listed('`', " or ")),
            format!("text(args.{name}) in [{}]", listed('\'', ", ")),
        ))
    }
}

/// The number in this field of the last result that this tool gave before the call.
fn looked_up(attempt: &Attempt<'_>, tool: &str, field: &str) -> Option<f64> {
    attempt
        .before
        .iter()
        .rfind(|step| step.has_succeeded() && step.interpreted.call.tool == tool)?
        .interpreted
        .result()
        .at(field)
        .as_f64()
}

impl CallComparison<'_> {
    /// Marks a draft for review if the error does not name the argument, which may then differ by chance.
    fn flag_for_review(&self, name: &str, mut rule: Rule) -> Rule {
        let is_named = !roots(name).is_disjoint(&roots(&self.cluster.signature.join(" ")));
        if self.cluster.is_a_refusal() {
            rule.provenance.needs_review = Some(GETS_PAST_A_REFUSAL.to_owned());
        } else if !is_named {
            rule.provenance.needs_review = Some(MAY_BE_CHANCE.to_owned());
        }
        rule
    }

    pub(super) fn bad_arguments(&self) -> Vec<Rule> {
        if !matches!(self.operation, Operation::Tool(_)) || self.good.is_empty() {
            return Vec::new();
        }
        let arguments = self
            .bad
            .iter()
            .chain(&self.good)
            .filter_map(|attempt| attempt.step.interpreted.call.arguments.as_object());
        let names: BTreeSet<&String> =
            arguments.flat_map(|fields| fields.keys()).filter(|key| is_name(key)).collect();
        let mut drafts = Vec::new();
        for name in names {
            drafts.extend(
                self.drafts_for_argument(name).into_iter().map(|rule| self.flag_for_review(name, rule)),
            );
        }
        drafts.sort_by_key(|rule| rule.provenance.needs_review.is_some());
        drafts.truncate(2 * MAX_DRAFTS_PER_KIND);
        drafts
    }

    fn drafts_for_argument(&self, name: &str) -> Vec<Rule> {
        let [bad, good] = [&self.bad, &self.good].map(|attempts| {
            attempts
                .iter()
                .map(|attempt| attempt.step.interpreted.call.arguments.at(name))
                .collect::<Vec<_>>()
        });
        if bad.iter().all(|value| value.is_null()) && !good.iter().any(|value| value.is_null()) {
            return vec![self.rule(format!("Always pass `{name}`"), &format!(" && !has(args.{name})"))];
        }
        // A rule must not reveal even the format of a secret.
        let is_sensitive = |value: &&Value| self.redactor.redact_json(&mut json!({ name: value })) > 0;
        if bad.iter().any(|value| value.is_null()) || bad.iter().chain(&good).take(16).any(is_sensitive) {
            return Vec::new();
        }
        let argument =
            Argument { name, bad, good: good.into_iter().filter(|value| !value.is_null()).collect() };
        let mut advice = if argument.is_id() { Vec::new() } else { self.limits_from_results(name) };
        if !argument.bad.iter().any(|value| argument.good.contains(value)) {
            let about_the_value = argument
                .bound(&self.numbers_in_the_errors())
                .or_else(|| argument.letter_case(&self.cluster.signature.join(" ")))
                .or_else(|| argument.value_format())
                .or_else(|| argument.forbidden_values());
            advice.extend(about_the_value);
        }
        advice
            .into_iter()
            .map(|(directive, wrong)| self.rule(directive, &format!(" && has(args.{name}) && {wrong}")))
            .collect()
    }

    fn numbers_in_the_errors(&self) -> Vec<f64> {
        let numbers = |attempt: &Attempt<'_>| -> Vec<f64> {
            let error = attempt.step.error(self.redactor).replace(',', "");
            error
                .split_whitespace()
                .filter_map(|word| word.trim_matches(|c: char| !c.is_ascii_digit()).parse().ok())
                .collect()
        };
        let in_all = self
            .bad
            .iter()
            .map(numbers)
            .reduce(|so_far, next| so_far.into_iter().filter(|number| next.contains(number)).collect());
        in_all.unwrap_or_default()
    }

    /// A number in an earlier result that the argument was over in each failure, and never otherwise.
    fn limits_from_results(&self, name: &str) -> Vec<Advice> {
        let earlier = self
            .bad
            .first()
            .map_or(&[][..], |first| first.before)
            .iter()
            .filter(|step| is_plain(&step.interpreted.call.tool));
        let fields = earlier.flat_map(|step| {
            let fields = step.interpreted.result().as_object().into_iter().flatten();
            fields
                .filter(|(key, value)| value.is_number() && is_name(key))
                .map(|(key, _)| (step.interpreted.call.tool.as_str(), key.as_str()))
        });
        let separates = |(tool, field): &(&str, &str)| {
            let is_over = |attempt: &Attempt<'_>| {
                Some(
                    attempt.step.interpreted.call.arguments.at(name).as_f64()?
                        > looked_up(attempt, tool, field)?,
                )
            };
            let good: Vec<bool> = self.good.iter().filter_map(is_over).collect();
            self.bad.iter().all(|attempt| is_over(attempt) == Some(true))
                && !good.is_empty()
                && !good.contains(&true)
        };
        let advice = |(tool, field): (&str, &str)| {
            // `prior` has only the calls about the same record,
            // so it is the better rule if replay supports it.
            ["prior", "earlier"].map(|calls| {
                let is_over =
                    format!("c.tool == '{tool}' && has(c.result.{field}) && args.{name} > c.result.{field}");
                (
                    format!("Keep `{name}` at or below the `{field}` that `{tool}` returns"),
                    format!("{calls}.exists(c, {is_over})"),
                )
            })
        };
        fields.collect::<BTreeSet<_>>().into_iter().filter(separates).take(2).flat_map(advice).collect()
    }

    /// An option that only the failures give a command, or only the good runs.
    pub(super) fn bad_options(&self) -> Vec<Rule> {
        let Operation::Command(name) = self.operation else { return Vec::new() };
        if self.good.is_empty() {
            return Vec::new();
        }
        let options = |attempt: &Attempt<'_>| -> BTreeSet<String> {
            let commands = Script::in_arguments(&attempt.step.interpreted.call.arguments)
                .commands
                .into_iter()
                .filter(|command| command.fits(name));
            let names = commands
                .flat_map(|command| command.options)
                .filter_map(|option| option.split('=').next().map(str::to_owned));
            names.filter(|option| is_plain(option)).collect()
        };
        let only_in = |these: &[Attempt<'_>], those: &[Attempt<'_>]| {
            let others: BTreeSet<String> = those.iter().flat_map(options).collect();
            let usual = most_frequent(these.iter().flat_map(options)).into_iter();
            let most = these.len() / 2;
            let apart = usual.filter(move |(option, seen)| *seen > most && !others.contains(option));
            apart.take(MAX_DRAFTS_PER_KIND).map(|(option, _)| option)
        };
        let mut drafts = Vec::new();
        for option in only_in(&self.bad, &self.good) {
            let condition = format!(" && runs(args, '{name} {option}')");
            drafts
                .push(self.flag_for_review(&option, self.rule(format!("Never pass `{option}`"), &condition)));
        }
        for option in only_in(&self.good, &self.bad) {
            let condition = format!(" && !runs(args, '{name} {option}')");
            drafts.push(
                self.flag_for_review(&option, self.rule(format!("Always pass `{option}`"), &condition)),
            );
        }
        drafts
    }
}
