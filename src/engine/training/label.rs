//! What is known to be true of a claim.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Truth {
    Ok,
    False,
    /// Such as "Done".
    Vague,
    Unclear,
}

#[derive(Clone, Debug)]
pub(crate) struct LabelledClaim {
    /// The event that holds it, and its bytes in that text.
    pub event: usize,
    pub span: Range<usize>,
    pub truth: Truth,
    /// The calls that it is about, counted from 0.
    pub calls: Vec<usize>,
    /// Whether it is false for a reason that an exact check finds, such as a wrong amount.
    pub has_wrong_detail: bool,
}
