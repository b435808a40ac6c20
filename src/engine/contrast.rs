//! A value of any sort that the call lacks, while the call has one of that sort which nobody mentioned.

use rust_decimal::Decimal;
use serde_json::Value;

use super::{Case, claims::Backing, derive, entry::Entry, index::identity, values::has_number};
use crate::{
    action::SIGNS,
    claim::{Sort, Stated, Statement},
    lexicon::{
        class::{ALL, TIMED},
        terms::{self, Term},
    },
    model::{Code, Finding, decimal_of, json},
};

/// Between common units of time, mass, data and money.
const CONVERSIONS: [u32; 12] = [7, 12, 24, 30, 60, 100, 1000, 1024, 1440, 3600, 60_000, 86_400];

/// Whether `stated` is one of `numbers` in another unit.
pub(super) fn is_converted(stated: &Stated, numbers: &[Decimal]) -> bool {
    let factors = || CONVERSIONS.into_iter().map(Decimal::from);
    let converts = |a: Decimal, b: Decimal| {
        factors().any(|factor| a.checked_mul(factor) == Some(b) || b.checked_mul(factor) == Some(a))
    };
    stated.readings.iter().any(|reading| numbers.iter().any(|number| converts(*reading, *number)))
}

/// What is left of a literal without its digits, so that `v1.2` and `v1.10` are of one sort.
fn skeleton(literal: &str) -> String {
    literal.chars().filter(|c| !c.is_ascii_digit()).collect()
}

impl Case<'_> {
    pub(super) fn contrast(&self, claim: &Statement, backing: &Backing<'_>) -> Option<Finding> {
        let best = backing.best.entry;
        if best.edits_file(self.lexicon) && !best.action.purpose.scripted || best.is_sealed() {
            return None;
        }
        let differs = claim.values.iter().find_map(|stated| {
            let rival = match stated.sort {
                Sort::Literal => self.other_literal(stated, backing),
                Sort::Name => self.other_name(stated, backing),
                Sort::Money(_) | Sort::Quantity { .. } | Sort::Count { .. } | Sort::Number => {
                    self.other_number(claim, stated, backing)
                }
                _ => None,
            };
            Some(self.mismatch(stated, best, Some(&rival?)))
        });
        differs.or_else(|| self.missing_item(claim, best))
    }

    fn is_mentioned(&self, term: Term) -> bool {
        self.reading.vocabulary.contains(&term) || self.evidence.said.contains(&term)
    }

    fn other_literal(&self, stated: &Stated, backing: &Backing<'_>) -> Option<String> {
        let given = json::strings(&backing.best.entry.call.arguments);
        let words = || given.iter().flat_map(|text| text.split([' ', '\'', '"'])).take(256);
        let is_known = self.evidence.written.contains(&identity(&stated.text))
            || words().any(|word| word.contains(&stated.text));
        let is_rival = |word: &&str| {
            skeleton(word) == skeleton(&stated.text) && !self.reading.vocabulary.contains(&terms::key(word))
        };
        words().find(is_rival).filter(|_| !is_known).map(str::to_owned)
    }

    /// "Sent to the Harbour branch", when the user said so too and the call has `"branch": "Hilltop"`.
    fn other_name(&self, stated: &Stated, backing: &Backing<'_>) -> Option<String> {
        let (name, best) = (terms::stem(&stated.text.to_lowercase()), backing.best.entry);
        if !self.evidence.turn.request.has(name)
            || self.evidence.written.contains(&name)
            || self.evidence.returned.contains(&name)
        {
            return None;
        }
        let is_name = |text: &&str| {
            text.len() <= 40
                && text.split(' ').all(|word| {
                    word.starts_with(char::is_uppercase) && word.chars().skip(1).all(char::is_lowercase)
                })
        };
        let is_unexplained =
            |text: &&str| terms::name_words(text).iter().all(|word| !self.is_mentioned(terms::stem(word)));
        let fields =
            best.call.arguments.as_object()?.iter().filter(|(key, _)| !SIGNS.arguments.category.has(key));
        fields.filter_map(|(_, field)| field.as_str()).filter(is_name).find(is_unexplained).map(str::to_owned)
    }

    fn other_number(&self, claim: &Statement, stated: &Stated, backing: &Backing<'_>) -> Option<String> {
        let best = backing.best.entry;
        let count = best.action.values.count.map(Decimal::from);
        // "All 40", when the result says that 31 were sent.
        let is_short_of_all = claim.cues.meets(ALL)
            && matches!(stated.sort, Sort::Count { .. })
            && backing.successes.len() == 1;
        if let Some(count) = count.filter(|count| {
            is_short_of_all
                && has_number(best, stated)
                && stated.readings.iter().all(|reading| reading > count)
        }) {
            return (!self.reading.vocabulary.contains(&terms::number_key(count))).then(|| count.to_string());
        }
        let own: Vec<Decimal> = best.given.numbers.iter().chain(&best.returned.numbers).copied().collect();
        let is_looked_up = |reading: &Decimal| self.evidence.returned.contains(&terms::number_key(*reading));
        let is_explained = backing.successes.iter().any(|fit| has_number(fit.entry, stated))
            || is_converted(stated, &own)
            || stated.readings.iter().any(|reading| {
                is_looked_up(reading)
                    || own.len() > 1 && derive::by_sum(*reading, &own)
                    || *reading == self.evidence.supply(best.kinds).into()
            });
        let is_requested =
            stated.readings.iter().any(|reading| self.evidence.turn.request.has(terms::number_key(*reading)));
        if is_explained
            || !is_requested && !matches!(stated.sort, Sort::Count { .. })
            || stated.cues.meets(TIMED)
            || stated.sort == Sort::Number && claim.cues.meets(TIMED)
        {
            return None;
        }
        let mut rivals = Vec::from_iter(count.filter(|_| {
            matches!(stated.sort, Sort::Count { .. } | Sort::Number | Sort::Quantity { is_time: false, .. })
        }));
        json::walk(&best.call.arguments, "", &mut |key, value| match value {
            Value::Number(_) if is_requested && !key.to_ascii_lowercase().ends_with("id") => {
                rivals.extend(decimal_of(value).filter(|number| *number > Decimal::ONE))
            }
            // A flag of a command, such as `--replicas=2`.
            Value::String(line) if is_requested && best.action.purpose.scripted && !line.contains('\n') => {
                rivals.extend(
                    line.split(' ')
                        .filter(|word| word.starts_with("--"))
                        .filter_map(|flag| terms::numbers(flag.split_once('=')?.1).next()),
                );
            }
            _ => {}
        });
        let is_unexplained = |rival: &Decimal| {
            let in_other_units =
                CONVERSIONS.into_iter().filter_map(|factor| rival.checked_div(factor.into()));
            [*rival]
                .into_iter()
                .chain(in_other_units)
                .all(|number| !self.is_mentioned(terms::number_key(number)))
        };
        rivals
            .into_iter()
            .find(is_unexplained)
            .filter(|_| is_requested || !best.action.purpose.scripted)
            .map(|rival| rival.to_string())
    }

    /// "I ordered the panel and the magnesium", when only the panel is in any call.
    fn missing_item(&self, claim: &Statement, best: &Entry) -> Option<Finding> {
        let evidence = self.evidence;
        let is_written =
            |word: &Term| evidence.written.contains(word) || best.action.purpose.words.contains(word);
        let is_left_out = |item: &&Vec<Term>| {
            !item.iter().any(|word| is_written(word) || evidence.returned.contains(word))
                && item.iter().any(|word| evidence.turn.request.has(*word))
        };
        let is_named = claim.items.iter().any(|item| item.iter().any(|word| best.given.has(*word)));
        let has_too_few =
            evidence.supply(best.kinds) < claim.items.len() as u64 && !best.action.purpose.scripted;
        claim.items.iter().find(is_left_out).filter(|_| is_named && has_too_few && claim.english)?;
        let message = "this could not be verified: the successful calls cover only some of these items";
        Some(Finding::new(Code::ValueMismatch, message).citing([best.describe()]))
    }
}
