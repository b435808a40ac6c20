//! Tool maps: what named tools do, written down instead of inferred.

mod amount;
#[cfg(feature = "cli")]
mod lint;
mod path;
mod phrase;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use rust_decimal::Decimal;
use serde::Deserialize;

pub(super) use self::path::Scope;
pub(crate) use self::phrase::Phrase;
use self::{
    amount::Amount,
    amount::{Exponents, Units},
    path::Path,
};
use crate::{
    lexicon::Lexicon,
    types::{
        Action, Call, ConfigError, Money, Outcome, UNKNOWN_KIND, bare_tool_name,
        text::glob,
        yaml::{self, OneOrMany},
    },
};

const FORMAT: u32 = 1;
const SEPARATORS: [char; 5] = ['_', '.', '/', ':', '-'];
const MAX_EXPONENT: u32 = 18;
const BUILT_IN: [(&str, &str); 11] = [
    ("stripe", include_str!("../../../policy-packs/maps/stripe.yaml")),
    ("paypal", include_str!("../../../policy-packs/maps/paypal.yaml")),
    ("fhir", include_str!("../../../policy-packs/maps/fhir.yaml")),
    ("github", include_str!("../../../policy-packs/maps/github.yaml")),
    ("slack", include_str!("../../../policy-packs/maps/slack.yaml")),
    ("gmail", include_str!("../../../policy-packs/maps/gmail.yaml")),
    ("sql", include_str!("../../../policy-packs/maps/sql.yaml")),
    ("git", include_str!("../../../policy-packs/maps/git.yaml")),
    ("filesystem", include_str!("../../../policy-packs/maps/filesystem.yaml")),
    ("claude-code", include_str!("../../../policy-packs/maps/claude-code.yaml")),
    ("codex", include_str!("../../../policy-packs/maps/codex.yaml")),
];

/// Says what the tools of one server do, in place of what the gate would infer.
///
/// Map a tool when inference gets it wrong, or when its amounts are in minor units and its definition does not say
/// so. Write a map in YAML or take a [built-in](Self::built_in) one, and pass it to
/// [`GateBuilder::tool_map`](crate::GateBuilder::tool_map). `docs/reference/tool-maps.md` describes the format.
///
/// # Example
///
/// ```
/// use serde_json::json;
/// use tower_receipts::{Gate, ToolMap};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let yaml = "
/// format: 1
/// tools:
///   - tool: ledger_op_7
///     kind: refund
///     amount: { value: args.cents, units: minor, default_currency: USD }
///     success: { result.state: posted }
/// ";
/// let calls = Gate::builder().tool_map(ToolMap::from_yaml("ledger.yaml", yaml)?).build()?.calls();
/// let post = || async { Ok::<_, std::io::Error>(json!({ "state": "posted" })) };
/// calls.run("ledger_op_7", &json!({ "cents": 2000 }), post).await?;
///
/// assert!(calls.check("I've refunded $20.").await.is_allowed());
/// assert!(!calls.check("I've refunded $2,000.").await.is_allowed());
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolMap {
    format: u32,
    #[serde(default)]
    server: OneOrMany<String>,
    #[serde(default)]
    exponents: Exponents,
    tools: Vec<Mapping>,
    #[serde(skip)]
    origin: String,
    /// As it was written, for the policy's digest.
    #[serde(skip)]
    pub(crate) source: String,
    #[serde(skip)]
    is_built_in: bool,
    /// Whether it is a built-in map that nobody asked for, which applies only to calls that name its server.
    #[serde(skip)]
    is_assumed: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Mapping {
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
    failed: Option<Conditions>,
    /// What a reply may say once a call has succeeded.
    #[serde(default)]
    words: OneOrMany<Phrase>,
}

impl Mapping {
    fn fits(&self, tool: &str, scope: Scope<'_>) -> bool {
        self.tool.0.iter().any(|name| glob(name, tool)) && self.when.hold(scope)
    }

    /// Such an entry has no say in how a call is read, and so does not hide the next that fits.
    fn has_only_words(&self) -> bool {
        let paths = [&self.recipient, &self.subject, &self.ids, &self.resource, &self.paths];
        !self.words.0.is_empty()
            && self.kind.is_empty()
            && self.amount.is_none()
            && self.count.is_none()
            && paths.iter().all(|paths| paths.0.is_empty())
            && [&self.success, &self.pending, &self.failed].iter().all(|conditions| conditions.is_none())
    }
}

/// The entry of a map that fits one call.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    map: &'a ToolMap,
    mapping: &'a Mapping,
    scope: Scope<'a>,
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
    #[cfg(feature = "cli")]
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn hold(&self, scope: Scope<'_>) -> bool {
        let matches = |text: &String, patterns: &[String]| patterns.iter().any(|pattern| glob(pattern, text));
        self.0.iter().all(|(path, patterns)| path.texts(scope).iter().any(|text| matches(text, patterns)))
    }
}

impl ToolMap {
    /// Reads a map from YAML. `origin` names the map in errors.
    ///
    /// # Errors
    ///
    /// Fails if the YAML is malformed, has an unknown key or a bad path or currency, or has a `format` that this
    /// release does not read. An unknown `kind` is reported later, by
    /// [`GateBuilder::build`](crate::GateBuilder::build).
    pub fn from_yaml(origin: &str, text: &str) -> Result<Self, ConfigError> {
        let map: Self = yaml::parse(origin, text)?;
        ConfigError::require_format(origin, map.format, FORMAT)?;
        let currencies =
            map.tools.iter().filter_map(|mapping| mapping.amount.as_ref()?.default_currency.as_ref());
        for currency in currencies {
            Money::new(Decimal::ZERO, currency).map_err(|error| ConfigError::new(origin, error))?;
        }
        for (currency, digits) in &map.exponents {
            if *digits > MAX_EXPONENT
                || currency.len() != 3
                || !currency.bytes().all(|byte| byte.is_ascii_uppercase())
            {
                let cause = format!(
                    "`exponents` takes a currency code in capitals and at most {MAX_EXPONENT} digits, not `{currency}: {digits}`"
                );
                return Err(ConfigError::new(origin, cause));
            }
        }
        Ok(Self { origin: origin.to_owned(), source: text.replace("\r\n", "\n"), ..map })
    }

    /// The built-in map for `stripe`, `paypal`, `fhir`, `github`, `slack`, `gmail`, `sql`, `git`, `filesystem`,
    /// `claude-code` or `codex`.
    ///
    /// # Errors
    ///
    /// Fails if `name` is none of those.
    pub fn built_in(name: &str) -> Result<Self, ConfigError> {
        let origin = format!("tool map `{name}`");
        let names = BUILT_IN.map(|(name, _)| name).join(", ");
        let found = BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        let Some((_, text)) = found else {
            return Err(ConfigError::new(&origin, format!("the name is neither a file nor one of: {names}")));
        };
        Ok(Self { is_built_in: true, ..Self::from_yaml(&origin, text)? })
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
        for mapping in self.tools.iter().filter(|mapping| mapping.kind != UNKNOWN_KIND) {
            let cause = match lexicon.kinds.names.require("kind", &mapping.kind) {
                Ok(kinds) if kinds.len() <= 1 => continue,
                Ok(_) => "`kind` names several kinds; give one".to_owned(),
                Err(cause) => cause,
            };
            return Err(ConfigError::new(
                &self.origin,
                format!("tool `{}`: {cause}", mapping.tool.0.join(", ")),
            ));
        }
        Ok(())
    }

    fn entry<'a>(&'a self, tool: &str, scope: Scope<'a>) -> Option<Entry<'a>> {
        let fits = |mapping: &&Mapping| !mapping.has_only_words() && mapping.fits(tool, scope);
        Some(Entry { map: self, mapping: self.tools.iter().find(fits)?, scope })
    }

    /// The words of every entry that fits a call.
    pub(super) fn words_for<'a>(
        &'a self,
        call: &'a Call,
        scope: Scope<'a>,
    ) -> impl Iterator<Item = &'a Phrase> {
        let worded = self.tools.iter().filter(|mapping| !mapping.words.0.is_empty());
        let fitting = worded.filter(move |mapping| {
            let bare = call.server_name().is_empty().then_some(call.tool.as_str());
            self.unqualified(call).into_iter().chain(bare).any(|tool| mapping.fits(tool, scope))
        });
        fitting.flat_map(|mapping| &mapping.words.0)
    }

    /// Each phrase, with the first name in its entry.
    pub(super) fn words(&self) -> impl Iterator<Item = (String, Phrase)> {
        self.tools.iter().flat_map(|mapping| {
            let tool = mapping.tool.0.first().cloned().unwrap_or_default();
            mapping.words.0.iter().map(move |phrase| (tool.clone(), phrase.clone()))
        })
    }

    /// The tool's own name, if the call names one of this map's servers.
    fn unqualified<'a>(&self, call: &'a Call) -> Option<&'a str> {
        let is_ours = |server: &str| self.server.0.iter().any(|pattern| glob(pattern, server));
        if self.server.0.is_empty() {
            // A coding agent's own tools have no server.
            return (!self.is_assumed || call.server_name().is_empty()).then_some(&call.tool);
        }
        if !call.server_name().is_empty() {
            // Servers announce themselves with names such as "Slack MCP Server".
            let is_named = |server: &str| {
                is_ours(server) || self.is_built_in && server.split([' ', '_', '-']).any(is_ours)
            };
            return is_named(call.server_name()).then(|| bare_tool_name(&call.tool));
        }
        let cuts =
            call.tool.match_indices(SEPARATORS).take(4).filter_map(|(at, _)| call.tool.split_at_checked(at));
        let (_, tool) =
            call.tool.split_once("__").into_iter().chain(cuts).find(|(server, _)| is_ours(server))?;
        Some(tool.trim_start_matches(SEPARATORS))
    }
}

/// The entry for a call. A name without a server is mapped only if exactly one chosen map has it.
pub(super) fn find<'a>(maps: &'a [ToolMap], call: &Call, scope: Scope<'a>) -> Option<Entry<'a>> {
    if let Some(entry) = maps.iter().find_map(|map| map.entry(map.unqualified(call)?, scope)) {
        return Some(entry);
    }
    if call.server.is_some() || call.tool.contains("__") {
        return None;
    }
    let mut entries =
        maps.iter().filter(|map| !map.is_assumed).filter_map(|map| map.entry(&call.tool, scope));
    let only = entries.next()?;
    entries.next().is_none().then_some(only)
}

impl Entry<'_> {
    /// What the entry states. What it does not mention is left empty, for inference.
    pub(super) fn action(&self) -> Action {
        let Self { map, mapping, scope } = *self;
        let texts =
            |paths: &OneOrMany<Path>| paths.0.iter().flat_map(|path| path.texts(scope)).collect::<Vec<_>>();
        let count = |path: &Path| match path.find(scope).as_slice() {
            [serde_json::Value::Array(items)] => Some(items.len() as u64),
            [one] => one.as_u64(),
            many => Some(many.len() as u64),
        };
        Action {
            kind: mapping.kind.clone(),
            amount: mapping.amount.as_ref().and_then(|amount| amount.total(scope, &map.exponents)),
            resource: texts(&mapping.resource).into_iter().next(),
            recipients: texts(&mapping.recipient),
            subjects: texts(&mapping.subject),
            ids: texts(&mapping.ids),
            paths: texts(&mapping.paths),
            count: mapping.count.as_ref().and_then(count),
        }
    }

    pub(super) fn states_amount(&self) -> bool {
        self.mapping.amount.is_some()
    }

    pub(super) fn states_recipient(&self) -> bool {
        !self.mapping.recipient.0.is_empty()
    }

    pub(super) fn has_minor_units(&self) -> bool {
        self.mapping.amount.as_ref().is_some_and(|amount| amount.units == Units::Minor)
    }

    /// The entry's word on the result, given what inference made of it.
    pub(super) fn outcome(&self, inferred: Outcome) -> Outcome {
        let holds =
            |conditions: &Option<Conditions>| conditions.as_ref().is_some_and(|own| own.hold(self.scope));
        if holds(&self.mapping.failed) {
            Outcome::Failed
        } else if holds(&self.mapping.pending) {
            Outcome::Pending
        } else if holds(&self.mapping.success) {
            Outcome::Success
        } else if self.mapping.success.is_some() && inferred == Outcome::Success {
            Outcome::Unknown
        } else {
            inferred
        }
    }

    /// The amount in an earlier `record` of the same server, read as this entry's own is.
    pub(super) fn amount_of(&self, record: &serde_json::Value) -> Option<Money> {
        let scope = Scope { arguments: &serde_json::Value::Null, result: record, ..self.scope };
        self.mapping.amount.as_ref()?.total(scope, &self.map.exponents)
    }
}
