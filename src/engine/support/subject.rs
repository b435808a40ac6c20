//! What a statement is about, and what stands behind it.

use super::super::timeline::{Entry, Tool};
use crate::{
    claim::{StatedValue, ValueKind},
    engine::timeline::identity,
    lexicon::terms::{self, Term},
};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Subject<'a> {
    /// No action: policy, history, advice, or the reply's own text.
    Speech,
    Call(&'a Entry),
    /// A call of this tool that was never made.
    Tool(&'a Tool),
    /// An action for which no tool is known.
    Unlisted,
}

impl<'a> Subject<'a> {
    pub(crate) fn call(self) -> Option<&'a Entry> {
        if let Self::Call(entry) = self { Some(entry) } else { None }
    }

    pub(in crate::engine) fn tool(self) -> Option<&'a Tool> {
        match self {
            Self::Call(entry) => Some(&entry.tool),
            Self::Tool(tool) => Some(tool),
            Self::Speech | Self::Unlisted => None,
        }
    }
}

/// What stands behind a statement.
pub(in crate::engine) enum Support<'a> {
    /// It claims nothing.
    Speech,
    /// The calls that back it, the best first.
    Backed(Vec<&'a Entry>),
    /// It is about something that did not happen.
    Lacking { lack: MissingEvidence<'a>, is_sure: bool },
    /// The same by a profile, where the built-in weights found something else.
    Overruled { lack: MissingEvidence<'a>, inferred: Box<Self> },
}

/// What a false statement lacks.
#[derive(Clone, Copy)]
pub(in crate::engine) enum MissingEvidence<'a> {
    /// The call that it is about did not succeed.
    Success(&'a Entry),
    /// No call was made for it. `tool` would have done it.
    Call { tool: Option<&'a str>, closest: Option<&'a Entry> },
}

/// The terms by which a stated value is looked up.
pub(super) fn terms_of(value: &StatedValue) -> Vec<Term> {
    match &value.kind {
        ValueKind::Id | ValueKind::Email | ValueKind::Path | ValueKind::LastFour | ValueKind::Literal => {
            vec![identity(&value.text)]
        }
        ValueKind::Name => vec![terms::stem(&value.text)],
        ValueKind::Date(days) => days.clone(),
        ValueKind::Time(time) => vec![*time],
        ValueKind::Money(_) | ValueKind::Quantity { .. } | ValueKind::Count { .. } | ValueKind::Number => {
            value.figures().collect()
        }
    }
}
