//! Where a tool's arguments come from, and what limits them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Trace, share};
use crate::{
    action::entity::is_id_key,
    policy::spec::{AGE, amount},
    types::json::Fields,
};

/// An argument is said to come from a result if this share of the calls had that value.
const USUALLY: f64 = 0.8;
const MIN_BOUNDED_CALLS: usize = 3;
const LIMIT_WORDS: [&str; 8] =
    ["max", "limit", "cap", "ceiling", "available", "remaining", "balance", "allow"];

/// How one argument of a tool was used across the traces.
#[derive(Default)]
struct ArgumentUses<'a> {
    values: Vec<&'a Value>,
    /// For each tool and field of an earlier result, how many calls passed that field's value.
    sources: BTreeMap<(&'a str, &'a str), usize>,
}

impl ArgumentUses<'_> {
    /// A reference such as `${order.id}`, if the argument usually came from that field.
    fn reference(&self, names: &BTreeMap<&str, String>) -> Option<Value> {
        let ((tool, field), count) = self.sources.iter().max_by_key(|(_, count)| **count)?;
        if share(*count, self.values.len()) < USUALLY {
            return None;
        }
        Some(format!("${{{}.{field}}}", names.get(*tool)?).into())
    }

    /// The value, if several calls were made and all passed the same one.
    fn constant(&self) -> Option<&Value> {
        let (first, rest) = self.values.split_first()?;
        let is_constant = !rest.is_empty() && rest.iter().all(|value| value == first);
        is_constant.then_some(*first)
    }
}

/// The arguments that most calls of `tool` have, each as a reference, a literal or an input.
///
/// `names` gives each tool's binding, and `may_show` says whether a spec may quote a value.
pub(super) fn arguments(
    tool: &str,
    traces: &[&Trace],
    names: &BTreeMap<&str, String>,
    may_show: &dyn Fn(&Value) -> bool,
) -> BTreeMap<String, Value> {
    let mut uses_by_argument = BTreeMap::<&str, ArgumentUses<'_>>::new();
    let mut calls = 0;
    for trace in traces {
        let successful = || trace.calls.iter().filter(|observed| observed.is_proof);
        let Some(first) = successful().find(|observed| observed.tool() == tool) else { continue };
        calls += 1;
        for (key, value) in first.call.arguments.as_object().into_iter().flatten() {
            let mut sources = BTreeSet::new();
            for earlier in successful().take_while(|observed| observed.tool() != tool) {
                for (name, field) in earlier.result().as_object().into_iter().flatten() {
                    if field == value && !field.is_boolean() {
                        sources.insert((earlier.tool(), name.as_str()));
                    }
                }
            }
            let uses = uses_by_argument.entry(key).or_default();
            uses.values.push(value);
            for source in sources {
                *uses.sources.entry(source).or_default() += 1;
            }
        }
    }

    let mut arguments = BTreeMap::new();
    for (key, uses) in uses_by_argument {
        if uses.values.len() * 2 < calls {
            continue;
        }
        let origin = uses
            .reference(names)
            .or_else(|| uses.constant().filter(|value| may_show(value)).cloned())
            .unwrap_or_else(|| format!("${{input.{key}}}").into());
        arguments.insert(key.to_owned(), origin);
    }
    arguments
}

/// For each numeric argument, the feature that is most likely its upper limit.
///
/// No call may have exceeded the feature. It must also be named like a limit, or have been reached exactly at
/// two different values.
pub(super) fn bounds(calls: &[(&Value, &BTreeMap<String, Value>)]) -> BTreeMap<String, String> {
    if calls.len() < MIN_BOUNDED_CALLS {
        return BTreeMap::new();
    }
    let Some((arguments, features)) = calls.first() else { return BTreeMap::new() };
    let plausibility = |argument: &str, feature: &str| {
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
        if !is_named && reached.len() < 2 {
            return None;
        }
        Some((!reached.is_empty(), is_named, std::cmp::Reverse(slack as u64)))
    };
    let bound = |argument: &String| {
        let candidates = features.keys().filter(|feature| !feature.ends_with(AGE));
        let (_, feature) =
            candidates.filter_map(|feature| Some((plausibility(argument, feature)?, feature))).max()?;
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
