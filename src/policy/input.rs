//! What a rule is evaluated against.

use cel::Context;
use jiff::Timestamp;
use serde_json::Value;

use super::functions::{ROOT, to_cel};
use crate::{
    action::{Interpreted, Timeline},
    types::{Caller, Code},
};

/// The functions and the pack's settings, which are bound once when the pack loads.
pub(super) struct Constants(pub(super) Context<'static, 'static>);

impl Constants {
    pub(super) fn new(settings: &Value) -> Self {
        let mut context = ROOT.new_inner_scope();
        context.add_variable_from_value("settings", to_cel(settings));
        Self(context)
    }
}

impl std::fmt::Debug for Constants {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Constants").finish_non_exhaustive()
    }
}

/// The call or reply being judged, with its context.
#[derive(Clone, Copy)]
pub(crate) struct RuleInput<'a> {
    pub call: Option<&'a Interpreted>,
    pub reply: Option<&'a str>,
    /// What the claim checks have against the reply.
    pub findings: &'a [Code],
    /// The calls before this one.
    pub history: &'a Timeline,
    pub caller: Option<&'a Caller>,
    pub now: Timestamp,
}
