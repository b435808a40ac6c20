//! Drafts rules without a model, from how a cluster's runs differ from the ones that went well.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    cluster::{Cause, Cluster},
    count, draft,
    episode::{Episode, Step},
    operation::{Operation, is_plain},
    replay::History,
};
use crate::{
    action::Script,
    lexicon::terms,
    policy::{
        Stage,
        standing::{
            file::{Check, Restraint, Rule},
            words::roots,
        },
    },
    redact::Redactor,
    types::{Code, json::Fields},
};

const BY: &str = "contrast";
const MAX_DRAFTS_OF_A_SORT: usize = 4;
const GETS_PAST_A_REFUSAL: &str = "it is a way past a refusal";
const QUOTES_AN_ERROR: &str = "it quotes a tool's error";

/// One call, with the calls before and after it.
#[derive(Clone, Copy)]
struct Attempt<'a> {
    before: &'a [Step],
    step: &'a Step,
    after: &'a [Step],
}

struct Contrast<'a> {
    operation: &'a Operation,
    cluster: &'a Cluster<'a>,
    redactor: &'a Redactor,
    bad: Vec<Attempt<'a>>,
    good: Vec<Attempt<'a>>,
    /// Every call of this operation that failed, in any run.
    errors: Vec<Attempt<'a>>,
}

fn attempt(episode: &Episode, at: usize) -> Option<Attempt<'_>> {
    let (before, rest) = episode.steps.split_at_checked(at)?;
    rest.split_first().map(|(step, after)| Attempt { before, step, after })
}

fn checked(mut rule: Rule, when: Stage, condition: String, because: String) -> Rule {
    rule.check = Some(Check { when, condition, effect: Restraint::Deny });
    rule.then.because = Some(because);
    rule
}

/// The likelier explanations come first, which settles a tie in replay.
pub(super) fn drafts(cluster: &Cluster<'_>, history: &History) -> Vec<Rule> {
    let operation = match &cluster.cause {
        Cause::Call(operation) => operation,
        Cause::Claim(code, failed) => {
            return vec![about_a_claim(*code, failed.as_ref(), cluster.failures.len())];
        }
        Cause::Unexplained => return Vec::new(),
    };
    let attempts = |keep: fn(&Episode, &Step) -> bool| {
        let all = history.episodes.iter().flat_map(|episode| {
            let own = (0..episode.steps.len()).filter_map(|at| attempt(episode, at));
            own.filter(move |own| {
                own.step.event >= episode.from && own.step.is(operation) && keep(episode, own.step)
            })
        });
        all.collect()
    };
    let contrast = Contrast {
        operation,
        cluster,
        redactor: &history.redactor,
        bad: cluster
            .failures
            .iter()
            .filter_map(|episode| attempt(episode, episode.point?))
            .filter(|own| own.step.is(operation))
            .collect(),
        good: attempts(|episode, step| !episode.failed && step.has_worked()),
        errors: attempts(|_, step| step.has_failed()),
    };
    if cluster.is_transient() {
        return contrast.fixes();
    }
    let (mut steps, mut arguments) =
        (contrast.missing_steps(), [contrast.bad_arguments(), contrast.bad_options()].concat());
    if contrast.good.len() > 1 {
        return [steps, contrast.fixes(), arguments].concat();
    }
    // Anything about one run can be chance.
    steps.iter_mut().chain(&mut arguments).for_each(|rule| {
        rule.provenance.needs_review = Some("only one successful call supports it".to_owned())
    });
    Some(contrast.fixes()).filter(|fixes| !fixes.is_empty()).unwrap_or([steps, arguments].concat())
}

fn about_a_claim(code: Code, failed: Option<&Operation>, failures: usize) -> Rule {
    let because = format!("{} said what the calls did not show", count(failures, "earlier run"));
    if let Some(operation) = failed {
        let rule = draft(
            format!("{operation} fails"),
            format!("Tell the user that {operation} failed, and never say that the action is done"),
            BY,
        );
        let condition = format!(
            "findings.exists(code, code in ['failed_action', 'silent_failure']) && earlier.exists(c, c.this_turn && c.outcome == 'failed' && {})",
            operation.is("c")
        );
        return checked(rule, Stage::Reply, condition, because);
    }
    let (trigger, directive) = match code {
        Code::FailedAction | Code::SilentFailure => {
            ("replying after a failed step", "Name the failure, and never say that the failed action is done")
        }
        Code::PendingAction => (
            "replying while an action is pending",
            "Say that the action is still pending, and never that it is done",
        ),
        Code::ValueMismatch => (
            "quoting an amount, a recipient or an id",
            "Copy each value from the tool's result, so that there is no mismatch",
        ),
        Code::FabricatedResult | Code::IgnoredResult => {
            ("stating a fact or a status", "Look it up first, and state only what the result says")
        }
        Code::UnscheduledPromise => {
            ("promising a follow-up", "Schedule it with a tool first, or make no promise")
        }
        _ => ("saying that an action is done", "Claim it only after its tool has succeeded"),
    };
    checked(
        draft(trigger.to_owned(), directive.to_owned(), BY),
        Stage::Reply,
        format!("'{code}' in findings"),
        because,
    )
}

/// The most frequent first.
fn commonest<T: Ord>(items: impl Iterator<Item = T>) -> Vec<(T, usize)> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_insert(0) += 1);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counts
}

/// The pattern of a value such as a date or a code: its runs of digits and letters, and what is between them.
fn shape(text: &str, counts_digits: bool) -> Option<String> {
    let class = |c: &char| match c {
        '0'..='9' => Some("[0-9]"),
        'A'..='Z' => Some("[A-Z]"),
        'a'..='z' => Some("[a-z]"),
        _ => None,
    };
    let letters: Vec<char> = text.chars().collect();
    let runs = letters.chunk_by(|a, b| class(a).is_some() && class(a) == class(b)).map(|run| {
        let first = run.first()?;
        let times = if counts_digits && first.is_ascii_digit() {
            format!("{{{}}}", run.len())
        } else {
            "+".to_owned()
        };
        class(first)
            .map(|class| format!("{class}{times}"))
            .or_else(|| "-_./:+@".contains(*first).then(|| format!("[{first}]")))
    });
    runs.collect::<Option<Vec<_>>>().filter(|runs| (2..=8).contains(&runs.len())).map(|runs| runs.concat())
}

impl Contrast<'_> {
    fn rule(&self, directive: String, condition: &str) -> Rule {
        let because = format!("{} went wrong otherwise", count(self.bad.len(), "earlier run"));
        let condition = format!("{}{condition}", self.operation.is_current());
        checked(draft(self.operation.doing(), directive, BY), Stage::Before, condition, because)
    }

    /// Anything can differ by chance, so a person judges an argument that the error does not point to.
    fn about_an_argument(&self, name: &str, mut rule: Rule) -> Rule {
        let is_named = !roots(name).is_disjoint(&roots(&self.cluster.signature.join(" ")));
        let doubt = if self.cluster.is_a_refusal() {
            Some(GETS_PAST_A_REFUSAL)
        } else {
            (!is_named).then_some("no error names this argument, so it may be chance")
        };
        rule.provenance.needs_review = doubt.map(str::to_owned);
        rule
    }

    /// A step that the good runs take first, and the failures leave out.
    fn missing_steps(&self) -> Vec<Rule> {
        fn taken<'a>(attempt: &Attempt<'a>) -> BTreeSet<&'a Operation> {
            let earlier = attempt.before.iter().filter(|step| step.has_worked());
            earlier.chain([attempt.step]).flat_map(|step| &step.operations).collect()
        }
        let mut usual = commonest(self.good.iter().flat_map(taken));
        usual.retain(|(step, seen)| *step != self.operation && seen * 2 > self.good.len());
        usual.sort_by_cached_key(|(step, _)| self.bad.iter().filter(|bad| taken(bad).contains(step)).count());
        let drafts = usual.into_iter().take(MAX_DRAFTS_OF_A_SORT).flat_map(|(step, _)| {
            let (verb, own_line, is_step) = (step.verb(), step.unless_on_the_line(), step.is("c"));
            let same_record = self.rule(
                format!("{verb} {step} first for the same record, and go on only if it succeeds"),
                &format!(" && !prior.exists(c, {is_step})"),
            );
            let any = self.rule(
                format!("{verb} {step} first, and go on only if it succeeds"),
                &format!("{own_line} && !earlier.exists(c, c.outcome == 'success' && {is_step})"),
            );
            let writes =
                self.good.iter().flat_map(|own| own.before).any(|own| own.is(step) && own.past.writes);
            let doubt = (writes && self.cluster.is_a_refusal()).then(|| GETS_PAST_A_REFUSAL.to_owned());
            let mut both: Vec<Rule> =
                matches!(step, Operation::Tool(_)).then_some(same_record).into_iter().chain([any]).collect();
            both.iter_mut().for_each(|rule| rule.provenance.needs_review.clone_from(&doubt));
            both
        });
        drafts.collect()
    }

    /// What was done after this error, in any run, before the call was tried again or given up.
    fn fixes(&self) -> Vec<Rule> {
        let (operation, error) = (self.operation, self.cluster.error());
        let has_the_error = |attempt: &&Attempt<'_>| {
            let said = attempt.step.past.call.content().to_string().to_lowercase();
            !error.is_empty() && error.split(' ').all(|word| said.contains(word))
        };
        let remedies = self.errors.iter().filter(has_the_error).flat_map(|attempt| {
            let retried = attempt.after.iter().position(|step| step.has_worked() && step.is(operation));
            let between = attempt.after.iter().take(retried.map_or(2, |at| at + 1));
            let helpful = between.filter(|step| step.has_worked() && (retried.is_some() || step.past.writes));
            helpful.flat_map(|step| &step.operations).filter(|own| *own != operation).collect::<BTreeSet<_>>()
        });
        let drafts = commonest(remedies).into_iter().take(MAX_DRAFTS_OF_A_SORT).flat_map(|(fix, seen)| {
            let directive = format!("{} {fix}, and only then try {operation} again", fix.verb());
            let mut advice = draft(format!("{operation} fails with \"{error}\""), directive, BY);
            advice.then.because = Some(format!("{} got past the error that way", count(seen, "earlier run")));
            advice.when.signature = Some(error.clone()).filter(|error| error.contains([' ', '-']));
            advice.provenance.needs_review = Some(QUOTES_AN_ERROR.to_owned());
            let condition = format!(
                "{}{} && earlier.exists(c, c.outcome == 'failed' && {} && like(c.result, '*{}*') \
                 && !earlier.exists(d, d.position > c.position && d.outcome == 'success' && ({} || {})))",
                operation.is_current(),
                fix.unless_on_the_line(),
                operation.is("c"),
                error.replace(' ', "*"),
                fix.is("d"),
                operation.is("d"),
            );
            let because = advice.then.because.clone().unwrap_or_default();
            [checked(advice.clone(), Stage::Before, condition, because), advice]
        });
        drafts.collect()
    }

    fn bad_arguments(&self) -> Vec<Rule> {
        let arguments =
            self.bad.iter().chain(&self.good).filter_map(|own| own.step.past.call.arguments.as_object());
        let keys: BTreeSet<&String> = arguments.flat_map(|fields| fields.keys()).collect();
        let is_name = |key: &&String| is_plain(key) && !key.contains(['-', '.', ':']);
        let compares = matches!(self.operation, Operation::Tool(_)) && !self.good.is_empty();
        let drafts = keys
            .into_iter()
            .filter(|_| compares)
            .filter(is_name)
            .filter_map(|key| Some(self.about_an_argument(key, self.bad_argument(key)?)));
        drafts.take(MAX_DRAFTS_OF_A_SORT).collect()
    }

    fn bad_argument(&self, key: &str) -> Option<Rule> {
        let values = |attempts: &[Attempt<'_>]| -> Vec<Value> {
            attempts.iter().map(|own| own.step.past.call.arguments.at(key).clone()).collect()
        };
        let (bad, good, field) = (values(&self.bad), values(&self.good), format!("args.{key}"));
        let rule = |directive: String, wrong: String| {
            Some(self.rule(directive, &format!(" && has({field}) && {wrong}")))
        };
        if bad.iter().all(Value::is_null) && !good.iter().any(Value::is_null) {
            return Some(self.rule(format!("Always pass `{key}`"), &format!(" && !has({field})")));
        }
        // Even the form of a secret is too much to tell.
        let is_sensitive =
            |value: &Value| self.redactor.redact_json(&mut serde_json::json!({ key: value })) > 0;
        if bad.iter().any(|value| value.is_null() || good.contains(value))
            || bad.iter().chain(&good).take(16).any(is_sensitive)
        {
            return None;
        }
        let is_id = terms::name_words(key)
            .last()
            .is_some_and(|word| matches!(word.as_str(), "id" | "number" | "ref"));
        let given = || good.iter().filter(|value| !value.is_null());
        let range = |values: Vec<Option<f64>>| {
            let numbers = values.into_iter().collect::<Option<Vec<f64>>>()?;
            Some((numbers.iter().copied().reduce(f64::min)?, numbers.into_iter().reduce(f64::max)?))
        };
        let ranges =
            range(bad.iter().map(Value::as_f64).collect()).zip(range(given().map(Value::as_f64).collect()));
        // The bound is a value that failed, so nothing is stopped that was not seen to go wrong.
        match ranges.filter(|_| !is_id) {
            Some(((least, _), (_, most))) if least > most => {
                return rule(format!("Keep `{key}` below {least}"), format!("{field} >= {least:?}"));
            }
            Some(((_, most), (least, _))) if most < least => {
                return rule(format!("Keep `{key}` above {most}"), format!("{field} <= {most:?}"));
            }
            _ => {}
        }
        // Every date has as many digits as the next, and not every id does.
        let counts_digits =
            !is_id && given().map(|value| value.as_str().map(str::len)).collect::<BTreeSet<_>>().len() == 1;
        let texts = |values: &mut dyn Iterator<Item = &Value>| {
            values
                .map(|value| value.as_str().map(|text| shape(text, counts_digits)))
                .collect::<Option<BTreeSet<_>>>()
        };
        if let Some((wrong, right)) = texts(&mut bad.iter()).zip(texts(&mut given()))
            && let (1, Some(Some(pattern))) = (right.len(), right.first())
            && given().count() > 1
            && wrong.is_disjoint(&right)
        {
            // The example is made up, since a real value may be someone's data.
            let sample = given().next()?.as_str()?.chars();
            let example: String = sample
                .map(|c| match c {
                    '0'..='9' => 'N',
                    'A'..='Z' => 'X',
                    'a'..='z' => 'x',
                    other => other,
                })
                .collect();
            return rule(
                format!("Write `{key}` in the form {example}"),
                format!("!text({field}).matches('^{pattern}$')"),
            );
        }
        let wrong: BTreeSet<String> =
            bad.iter().map(|value| crate::types::json::as_text(value).into_owned()).collect();
        let is_a_choice = |text: &String| is_plain(text) && !text.contains(|c: char| c.is_ascii_digit());
        let recurs = wrong.len() < bad.len() || bad.iter().all(Value::is_boolean);
        (!is_id && recurs && wrong.len() <= MAX_DRAFTS_OF_A_SORT && wrong.iter().all(is_a_choice))
            .then_some(())?;
        let listed = |quote: char, joint: &str| {
            wrong.iter().map(|text| format!("{quote}{text}{quote}")).collect::<Vec<_>>().join(joint)
        };
        rule(
            format!("Never set `{key}` to {}", listed('`', " or ")),
            format!("text({field}) in [{}]", listed('\'', ", ")),
        )
    }

    /// An option that only the failures give a command, or only the good runs.
    fn bad_options(&self) -> Vec<Rule> {
        let Operation::Command(name) = self.operation else { return Vec::new() };
        let options = |attempt: &Attempt<'_>| -> BTreeSet<String> {
            let own = Script::in_arguments(&attempt.step.past.call.arguments)
                .commands
                .into_iter()
                .filter(|command| command.fits(name));
            let names = own
                .flat_map(|command| command.options)
                .filter_map(|option| option.split('=').next().map(str::to_owned));
            names.filter(|option| is_plain(option)).collect()
        };
        let only_in = |these: &[Attempt<'_>], those: &[Attempt<'_>]| {
            let others: BTreeSet<String> = those.iter().flat_map(options).collect();
            let usual = commonest(these.iter().flat_map(options)).into_iter();
            let most = these.len() / 2;
            let apart = usual.filter(move |(option, seen)| *seen > most && !others.contains(option));
            apart.filter(|_| !self.good.is_empty()).take(MAX_DRAFTS_OF_A_SORT).map(|(option, _)| option)
        };
        let harmful = only_in(&self.bad, &self.good).map(|option| {
            self.about_an_argument(
                &option,
                self.rule(format!("Never pass `{option}`"), &format!(" && runs(args, '{name} {option}')")),
            )
        });
        let needed = only_in(&self.good, &self.bad).map(|option| {
            self.about_an_argument(
                &option,
                self.rule(format!("Always pass `{option}`"), &format!(" && !runs(args, '{name} {option}')")),
            )
        });
        harmful.chain(needed).collect()
    }
}
