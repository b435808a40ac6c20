//! Where a tool's arguments come from, and what limits them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Trace, share};
use crate::{
    policy::spec::{AGE, amount, is_id_key},
    types::json::Fields,
};

/// An argument is said to come from a result if this share of the calls had that value.
const USUALLY: f64 = 0.8;
const MIN_BOUNDED_CALLS: usize = 3;
const LIMIT_WORDS: [&str; 8] =
    ["max", "limit", "cap", "ceiling", "available", "remaining", "balance", "allow"];

/// The arguments of `tool` in most of its calls, as references, literals and inputs. `names` gives each tool's binding.
pub(super) fn arguments(
    tool: &str,
    traces: &[&Trace],
    names: &BTreeMap<&str, String>,
    may_show: &dyn Fn(&Value) -> bool,
) -> BTreeMap<String, Value> {
    #[derive(Default)]
    struct Uses<'a> {
        values: Vec<&'a Value>,
        sources: BTreeMap<(&'a str, &'a str), usize>,
    }
    let (mut uses, mut calls) = (BTreeMap::<&str, Uses<'_>>::new(), 0);
    for trace in traces {
        let proofs = || trace.calls.iter().filter(|seen| seen.is_proof);
        let Some(first) = proofs().find(|seen| seen.tool() == tool) else { continue };
        calls += 1;
        for (key, value) in first.call.arguments.as_object().into_iter().flatten() {
            let fields = proofs().take_while(|seen| seen.tool() != tool).flat_map(|seen| {
                let equal = seen
                    .result()
                    .as_object()
                    .into_iter()
                    .flatten()
                    .filter(|(_, field)| *field == value && !field.is_boolean());
                equal.map(|(field, _)| (seen.tool(), field.as_str()))
            });
            let own = uses.entry(key).or_default();
            own.values.push(value);
            fields
                .collect::<BTreeSet<_>>()
                .into_iter()
                .for_each(|source| *own.sources.entry(source).or_default() += 1);
        }
    }
    let origin = |key: &str, Uses { values, sources }: Uses<'_>| {
        let constant = values
            .first()
            .copied()
            .filter(|first| values.len() > 1 && values.iter().all(|value| value == first) && may_show(first));
        let source = sources
            .into_iter()
            .max_by_key(|(_, count)| *count)
            .filter(|(_, count)| share(*count, values.len()) >= USUALLY);
        let reference =
            source.and_then(|((tool, field), _)| Some(format!("${{{}.{field}}}", names.get(tool)?)));
        reference.map(Value::from).or(constant.cloned()).unwrap_or_else(|| format!("${{input.{key}}}").into())
    };
    uses.into_iter()
        .filter(|(_, uses)| uses.values.len() * 2 >= calls)
        .map(|(key, uses)| (key.to_owned(), origin(key, uses)))
        .collect()
}

/// For each numeric argument, a feature that it never exceeded and that is plausibly its limit: by name, or by being reached.
pub(super) fn bounds(calls: &[(&Value, &BTreeMap<String, Value>)]) -> BTreeMap<String, String> {
    let Some((arguments, features)) = calls.first().filter(|_| calls.len() >= MIN_BOUNDED_CALLS) else {
        return BTreeMap::new();
    };
    let support = |argument: &str, feature: &str| {
        let pair = |(arguments, features): &(&Value, &BTreeMap<String, Value>)| {
            amount(arguments.at(argument))
                .zip(amount(features.get(feature)?))
                .filter(|(asked, limit)| asked <= limit)
        };
        let pairs = calls.iter().map(pair).collect::<Option<Vec<_>>>()?;
        let field = feature.rsplit('.').next().unwrap_or_default().to_lowercase();
        let is_named = LIMIT_WORDS.iter().any(|word| field.split('_').any(|part| part.starts_with(word)));
        let reached: BTreeSet<_> = pairs.iter().filter(|(asked, limit)| asked == limit).collect();
        let slack: f64 =
            pairs.iter().filter_map(|(asked, limit)| f64::try_from(limit.checked_sub(*asked)?).ok()).sum();
        (is_named || reached.len() > 1).then_some((
            !reached.is_empty(),
            is_named,
            std::cmp::Reverse(slack as u64),
        ))
    };
    let bound = |argument: &String| {
        let candidates = features.keys().filter(|feature| !feature.ends_with(AGE));
        let (_, feature) =
            candidates.filter_map(|feature| Some((support(argument, feature)?, feature))).max()?;
        Some((argument.clone(), feature.clone()))
    };
    arguments
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, _)| key)
        .filter(|key| !is_id_key(key))
        .filter_map(bound)
        .collect()
}
