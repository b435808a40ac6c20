//! A pack before it is compiled: its text, and the changes to its limits and settings.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::{file::Limit, overrides::CounterOverride};
use crate::types::Money;

const BUILT_IN: [(&str, &str); 5] = [
    ("core", include_str!("../../policy-packs/core.yaml")),
    ("finance", include_str!("../../policy-packs/finance.yaml")),
    ("healthcare", include_str!("../../policy-packs/healthcare.yaml")),
    ("legal", include_str!("../../policy-packs/legal.yaml")),
    ("internal-tools", include_str!("../../policy-packs/internal-tools.yaml")),
];

/// A set of policy rules, each of which can deny a call, hold it for a person, or redact a result or a reply.
///
/// Give a pack to [`GateBuilder::pack`](crate::GateBuilder::pack). Start from a built-in one such as
/// [`Pack::finance`], or write your own and read it with [`Pack::from_yaml`]. `docs/reference/packs.md` lists
/// the built-in rules, and `docs/reference/pack-format.md` describes the format.
///
/// # Examples
///
/// A pack's limits and settings can be changed without copying it. A rule that needs a setting, such as the
/// name of your screening tool, is off until you give it, and
/// [`Gate::inactive_rules`](crate::Gate::inactive_rules) lists those that are.
///
/// ```
/// use tower_receipts::{Gate, Money, Pack};
///
/// let finance = Pack::finance()
///     .limit("payout", Money::parse("2500", "USD")?)
///     .setting("screening_tools", vec!["screen_payee"]);
/// let gate = Gate::builder().memory().pack(finance).build()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Pack {
    pub(super) origin: String,
    pub(crate) source: Arc<str>,
    pub(super) limits: BTreeMap<String, Limit>,
    pub(super) settings: BTreeMap<String, Value>,
    pub(super) groupings: BTreeMap<String, CounterOverride>,
}

impl Pack {
    /// Payments, refunds, duplicates, velocity, sanctions screening and card numbers.
    pub fn finance() -> Self {
        Self::built_in("finance")
    }

    /// Patient binding, access logging, bulk access, orders, break-glass and identifiers.
    pub fn healthcare() -> Self {
        Self::built_in("healthcare")
    }

    /// Ethical walls, legal holds, document versions, privilege, filings and citations.
    pub fn legal() -> Self {
        Self::built_in("legal")
    }

    /// Protected branches, production deploys, destructive SQL, access grants and secrets.
    pub fn internal_tools() -> Self {
        Self::built_in("internal-tools")
    }

    /// What the call gate enforces even with no pack.
    pub(super) fn always() -> Self {
        Self::new("the built-in rules".to_owned(), include_str!("../../policy-packs/always.yaml"))
    }

    /// Changes one of the pack's `limits`, in that amount's currency.
    ///
    /// An unknown name fails when the gate is built.
    #[must_use]
    pub fn limit(mut self, name: impl Into<String>, amount: Money) -> Self {
        self.limits.entry(name.into()).or_default().insert(amount.currency, amount.amount.to_string().into());
        self
    }

    /// Changes one of the pack's `settings`. An unknown name fails when the gate is built.
    #[must_use]
    pub fn setting(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.settings.insert(name.into(), value.into());
        self
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase().replace('_', "-");
        Self::names().find(|known| *known == name).map(Self::built_in)
    }

    pub(crate) fn names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.iter().map(|(name, _)| *name)
    }

    fn built_in(name: &str) -> Self {
        let source = BUILT_IN.iter().find(|(known, _)| *known == name).map_or("", |(_, source)| source);
        Self::new(format!("pack `{name}`"), source)
    }

    pub(crate) fn change(&mut self, limits: BTreeMap<String, Limit>, settings: BTreeMap<String, Value>) {
        for (name, amounts) in limits {
            self.limits.entry(name).or_default().extend(amounts);
        }
        self.settings.extend(settings);
    }

    pub(super) fn new(origin: String, source: &str) -> Self {
        Self {
            origin,
            source: source.into(),
            limits: BTreeMap::new(),
            settings: BTreeMap::new(),
            groupings: BTreeMap::new(),
        }
    }
}
