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
const BUILT_IN: [(&str, &str); 7] = [
    ("stripe", include_str!("../../policy-packs/maps/stripe.yaml")),
    ("paypal", include_str!("../../policy-packs/maps/paypal.yaml")),
    ("fhir", include_str!("../../policy-packs/maps/fhir.yaml")),
    ("github", include_str!("../../policy-packs/maps/github.yaml")),
    ("slack", include_str!("../../policy-packs/maps/slack.yaml")),
    ("gmail", include_str!("../../policy-packs/maps/gmail.yaml")),
    ("sql", include_str!("../../policy-packs/maps/sql.yaml")),
];

/// Says what the tools of one server do. `docs/tool-maps.md` describes the format.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolMap {
    format: u32,
    #[serde(default)]
    server: OneOrMany<String>,
    tools: Vec<Mapping>,
    #[serde(skip)]
    origin: String,
    /// As it was written, for the policy's digest.
    #[serde(skip)]
    pub(crate) source: String,
    /// Whether it is a built-in map that nobody asked for, which applies only to calls that name its server.
    #[serde(skip)]
    pub(super) is_assumed: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Mapping {
    tool: OneOrMany<String>,
    #[serde(default)]
    when: Conditions,
    /// Left out, it is inferred, as it must be for a tool that runs any SQL.
    #[serde(default)]
    kind: String,
    amount: Option<Amount>,
    #[serde(default)]
    recipient: OneOrMany<Path>,
    #[serde(default)]
    subject: OneOrMany<Path>,
    #[serde(default)]
    ids: OneOrMany<Path>,
    #[serde(default)]
    resource: OneOrMany<Path>,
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
        Ok(Self { origin: origin.to_owned(), source: text.replace("\r\n", "\n"), ..map })
    }

    /// The built-in map for `stripe`, `paypal`, `fhir`, `github`, `slack`, `gmail` or `sql`.
    pub fn built_in(name: &str) -> Result<Self, ConfigError> {
        let (origin, names) = (format!("tool map `{name}`"), BUILT_IN.map(|(name, _)| name).join(", "));
        let found = BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        Self::from_yaml(
            &origin,
            found
                .ok_or_else(|| {
                    ConfigError::new(&origin, format!("it is neither a file nor one of: {names}"))
                })?
                .1,
        )
    }

    /// The built-in maps that are not among `chosen`.
    pub(crate) fn assumed(chosen: &[Self]) -> Result<Vec<Self>, ConfigError> {
        let all = BUILT_IN.iter().map(|(name, _)| Ok(Self { is_assumed: true, ..Self::built_in(name)? }));
        all.filter(|map| {
            !map.as_ref().is_ok_and(|map: &Self| chosen.iter().any(|own| own.origin == map.origin))
        })
        .collect()
    }

    pub(super) fn check_kinds(&self, lexicon: &Lexicon) -> Result<(), ConfigError> {
        self.tools.iter().try_for_each(|mapping| match lexicon.kinds.names.require("kind", &mapping.kind) {
            Ok(kinds) if kinds.len() <= 1 => Ok(()),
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
            let lists =
                [&mapping.recipient, &mapping.subject, &mapping.ids, &mapping.resource, &mapping.paths]
                    .into_iter();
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

    /// The tool's own name, if the call names one of this map's servers.
    fn unqualified<'a>(&self, call: &'a Call) -> Option<&'a str> {
        let is_ours = |server: &str| self.server.0.iter().any(|pattern| glob(pattern, server));
        let name = call.tool.strip_prefix("mcp__").unwrap_or(&call.tool);
        if self.server.0.is_empty() || call.server.as_deref().is_some_and(is_ours) {
            return Some(&call.tool);
        }
        let mut cuts = name
            .match_indices(['_', '.', '/', ':', '-'])
            .take(4)
            .filter_map(|(at, _)| name.split_at_checked(at));
        let (_, tool) = name
            .split_once("__")
            .or_else(|| cuts.find(|(server, _)| is_ours(server)))
            .filter(|(server, _)| call.server.is_none() && is_ours(server))?;
        Some(tool.trim_start_matches(['_', '.', '/', ':', '-']))
    }
}

/// The entry for a call. A name without a server is mapped only if exactly one chosen map has it.
pub(super) fn find<'a>(
    maps: &'a [ToolMap],
    call: &Call,
    scope: Scope<'_>,
) -> Option<(&'a ToolMap, &'a Mapping)> {
    maps.iter().find_map(|map| Some((map, map.entry(map.unqualified(call)?, scope)?))).or_else(|| {
        let is_bare = call.server.is_none() && !call.tool.contains("__");
        let mut entries = maps
            .iter()
            .filter(|map| is_bare && !map.is_assumed)
            .filter_map(|map| Some((map, map.entry(&call.tool, scope)?)));
        entries.next().filter(|_| entries.next().is_none())
    })
}

impl Mapping {
    pub(super) fn states_amount(&self) -> bool {
        self.amount.is_some()
    }

    /// What the entry does not mention comes from `inferred`.
    pub(super) fn action(&self, scope: Scope<'_>, inferred: Action) -> Action {
        let texts =
            |paths: &OneOrMany<Path>| paths.0.iter().flat_map(|path| path.texts(scope)).collect::<Vec<_>>();
        let or = |paths: &OneOrMany<Path>, inferred: Vec<String>| {
            if paths.0.is_empty() { inferred } else { texts(paths) }
        };
        let count = |path: &Path| match path.find(scope).as_slice() {
            [serde_json::Value::Array(items)] => Some(items.len() as u64),
            [one] => one.as_u64(),
            many => Some(many.len() as u64),
        };
        Action {
            kind: self.kind.clone(),
            amount: self.amount.as_ref().map_or(inferred.amount, |amount| amount.total(scope)),
            resource: texts(&self.resource).into_iter().next(),
            recipients: or(&self.recipient, inferred.recipients),
            subject: texts(&self.subject).into_iter().next(),
            ids: texts(&self.ids),
            paths: or(&self.paths, inferred.paths),
            count: self.count.as_ref().map_or(inferred.count, count),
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
