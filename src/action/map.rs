//! Tool maps: what named tools do, written down instead of inferred.

use std::collections::BTreeMap;

use rust_decimal::Decimal;
use serde::Deserialize;

use super::{
    path::{Path, Scope},
    values::NO_CURRENCY,
};
use crate::{
    lexicon::Lexicon,
    model::{
        Action, Call, ConfigError, Money, Outcome, decimal_of, minor_digits,
        text::glob,
        yaml::{self, OneOrMany},
    },
};

const FORMAT: u32 = 1;

/// Says what the tools of one server do. `docs/tool-maps.md` describes the format.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolMap {
    format: u32,
    #[serde(default)]
    server: Option<String>,
    tools: Vec<Mapping>,
    #[serde(skip)]
    origin: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Mapping {
    tool: OneOrMany<String>,
    #[serde(default)]
    when: Conditions,
    kind: String,
    amount: Option<Amount>,
    #[serde(default)]
    recipient: OneOrMany<Path>,
    #[serde(default)]
    subject: OneOrMany<Path>,
    #[serde(default)]
    ids: OneOrMany<Path>,
    #[serde(default)]
    paths: OneOrMany<Path>,
    count: Option<Path>,
    success: Option<Conditions>,
    pending: Option<Conditions>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Amount {
    /// The first path that has values is used, and its values are summed.
    value: OneOrMany<Path>,
    units: Units,
    times: Option<Path>,
    #[serde(default)]
    currency: OneOrMany<Path>,
    default_currency: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Units {
    Major,
    Minor,
}

/// Each path must have a value that matches one of its patterns.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, OneOrMany<String>>")]
struct Conditions(Vec<(Path, Vec<String>)>);

impl TryFrom<BTreeMap<String, OneOrMany<String>>> for Conditions {
    type Error = String;

    fn try_from(written: BTreeMap<String, OneOrMany<String>>) -> Result<Self, String> {
        written
            .into_iter()
            .map(|(path, patterns)| Ok((path.try_into()?, patterns.0)))
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

impl Conditions {
    fn hold(&self, scope: Scope<'_>) -> bool {
        let matches = |text: &String, patterns: &[String]| patterns.iter().any(|pattern| glob(pattern, text));
        self.0.iter().all(|(path, patterns)| path.texts(scope).iter().any(|text| matches(text, patterns)))
    }
}

impl ToolMap {
    /// Reads a map. `origin` names it in errors.
    pub fn from_yaml(origin: &str, text: &str) -> Result<Self, ConfigError> {
        let map: Self = yaml::parse(origin, text)?;
        ConfigError::require_format(origin, map.format, FORMAT)?;
        let currencies =
            map.tools.iter().filter_map(|mapping| mapping.amount.as_ref()?.default_currency.as_ref());
        for currency in currencies {
            Money::new(Decimal::ZERO, currency).map_err(|error| ConfigError::new(origin, error))?;
        }
        Ok(Self { origin: origin.to_owned(), ..map })
    }

    pub(super) fn check_kinds(&self, lexicon: &Lexicon) -> Result<(), ConfigError> {
        self.tools.iter().try_for_each(|mapping| match lexicon.kinds.names.require("kind", &mapping.kind) {
            Ok(kinds) if kinds.len() == 1 => Ok(()),
            Ok(_) => Err(ConfigError::new(
                &self.origin,
                format!("tool `{}` needs one kind", mapping.tool.0.join(", ")),
            )),
            Err(cause) => {
                Err(ConfigError::new(&self.origin, format!("tool `{}`: {cause}", mapping.tool.0.join(", "))))
            }
        })
    }

    pub(super) fn looks_back(&self) -> bool {
        let amounts = self.tools.iter().flat_map(|mapping| &mapping.amount);
        let in_amounts =
            amounts.flat_map(|amount| amount.value.0.iter().chain(&amount.currency.0).chain(&amount.times));
        let in_values = self.tools.iter().flat_map(|mapping| {
            let tests = [Some(&mapping.when), mapping.success.as_ref(), mapping.pending.as_ref()]
                .into_iter()
                .flatten();
            let lists = [&mapping.recipient, &mapping.subject, &mapping.ids, &mapping.paths].into_iter();
            lists
                .flat_map(|paths| &paths.0)
                .chain(&mapping.count)
                .chain(tests.flat_map(|test| test.0.iter().map(|(path, _)| path)))
        });
        in_amounts.chain(in_values).any(Path::looks_back)
    }

    fn entry(&self, tool: &str, scope: Scope<'_>) -> Option<&Mapping> {
        self.tools
            .iter()
            .find(|mapping| mapping.tool.0.iter().any(|name| glob(name, tool)) && mapping.when.hold(scope))
    }

    /// The tool's own name, if the call names this map's server.
    fn unqualified<'a>(&self, call: &'a Call) -> Option<&'a str> {
        let Some(server) = &self.server else { return Some(&call.tool) };
        if let Some(named) = &call.server {
            return named.eq_ignore_ascii_case(server).then_some(&call.tool);
        }
        let (prefix, rest) =
            call.tool.strip_prefix("mcp__").unwrap_or(&call.tool).split_at_checked(server.len())?;
        let tool = rest.trim_start_matches(['_', '.', '/', ':', '-']);
        (prefix.eq_ignore_ascii_case(server) && tool.len() < rest.len()).then_some(tool)
    }
}

/// The entry for a call. A name without a server is mapped only if exactly one map has it.
pub(super) fn find<'a>(maps: &'a [ToolMap], call: &Call, scope: Scope<'_>) -> Option<&'a Mapping> {
    maps.iter().find_map(|map| map.entry(map.unqualified(call)?, scope)).or_else(|| {
        let is_bare = call.server.is_none() && !call.tool.contains("__");
        let mut entries = maps.iter().filter(|_| is_bare).filter_map(|map| map.entry(&call.tool, scope));
        entries.next().filter(|_| entries.next().is_none())
    })
}

impl Mapping {
    pub(super) fn action(&self, scope: Scope<'_>) -> Action {
        let texts =
            |paths: &OneOrMany<Path>| paths.0.iter().flat_map(|path| path.texts(scope)).collect::<Vec<_>>();
        let count = |path: &Path| match path.find(scope).as_slice() {
            [serde_json::Value::Array(items)] => Some(items.len() as u64),
            [one] => one.as_u64(),
            many => Some(many.len() as u64),
        };
        Action {
            kind: self.kind.clone(),
            amount: self.amount.as_ref().and_then(|amount| amount.total(scope)),
            recipients: texts(&self.recipient),
            subject: texts(&self.subject).into_iter().next(),
            ids: texts(&self.ids),
            paths: texts(&self.paths),
            count: self.count.as_ref().and_then(count),
        }
    }

    /// `None` leaves the outcome to inference.
    pub(super) fn outcome(&self, scope: Scope<'_>) -> Option<Outcome> {
        if self.pending.as_ref().is_some_and(|pending| pending.hold(scope)) {
            return Some(Outcome::Pending);
        }
        self.success
            .as_ref()
            .map(|success| if success.hold(scope) { Outcome::Success } else { Outcome::Failed })
    }
}

impl Amount {
    /// `None` when any part is missing: an unknown amount is never zero.
    fn total(&self, scope: Scope<'_>) -> Option<Money> {
        let values = self
            .value
            .0
            .iter()
            .map(|path| path.find(scope))
            .find(|values| values.iter().any(|value| !value.is_null()))?;
        let times = self.times.as_ref().map(|path| path.find(scope));
        let mut total = Decimal::ZERO;
        for (at, value) in values.into_iter().enumerate() {
            let quantity = times.as_ref().map_or(Some(Decimal::ONE), |times| decimal_of(times.get(at)?))?;
            total = total.checked_add(decimal_of(value)?.checked_mul(quantity)?)?;
        }
        let named = self.currency.0.iter().find_map(|path| path.texts(scope).into_iter().next());
        let mut money =
            Money::new(total, named.as_deref().or(self.default_currency.as_deref()).unwrap_or(NO_CURRENCY))
                .ok()?;
        if matches!(self.units, Units::Minor) {
            money.amount = total.checked_div(Decimal::from(10_i64.pow(minor_digits(&money.currency))))?;
        }
        Some(money)
    }
}
