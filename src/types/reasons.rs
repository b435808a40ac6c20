//! Why each claim in a reply passed or failed.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// One exact test of a claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Check {
    /// A call was made for the claim.
    Call,
    /// That call succeeded.
    Outcome,
    /// The claim's amounts, doses and other figures are the call's, or follow from the conversation.
    Amount,
    /// The claim's dates and times are the call's.
    Date,
    /// The claim's ids, files and versions are the call's.
    Identifier,
    /// The claim names the person or address that the call did.
    Recipient,
    /// The calls cover as many items as the claim says.
    Count,
    /// Nothing later undid the call, or put its result out of date.
    Staleness,
    /// The reply does not pass over a write that failed.
    Silence,
    /// A status that the claim gives is the one that a look-up showed.
    Status,
    /// The reply does not imitate a tool's call or output.
    Source,
    /// What the reply promises is scheduled.
    Promise,
    /// The reply's language is loaded.
    Language,
}

/// What became of a claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ClaimStatus {
    /// A call backs the claim, which passed every test.
    Backed,
    /// No call was made for the claim.
    Unbacked,
    /// The claim failed another test.
    Contradicted,
    /// The claim may be false, but the gate is not sure enough to stop the reply.
    Doubtful,
}

/// A call that a claim was compared with.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct CitedCall {
    /// The call's place among the conversation's calls, counted from 1.
    pub number: usize,
    /// The call's id, which some formats leave empty.
    pub id: String,
    /// The call's tool.
    pub tool: String,
}

/// A claim in a reply, with what it was matched to and how it was tested.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct CheckedClaim {
    /// Which of the judged texts the claim is in, counted from 0.
    pub reply: usize,
    /// Where the claim is in that text, in bytes.
    pub span: Range<usize>,
    /// What became of the claim.
    pub status: ClaimStatus,
    /// The tool that took the action, or that would have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// The calls that the claim is about, the closest first.
    pub calls: Vec<CitedCall>,
    /// For a claim that no call was made for, the call that came closest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closest: Option<CitedCall>,
    /// The tests that the claim passed.
    pub passed: Vec<Check>,
    /// The test that the claim failed, which a finding describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed: Option<Check>,
    /// The one change to the configuration that would let the claim pass, in case the claim is true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

impl CheckedClaim {
    /// The fix for a claim that only a profile can let pass.
    pub(crate) const FIX_BY_MARK: &str =
        "mark the verdict with `receipts review false-alarm`, and run `receipts learn`";
}

/// What a reviewer may add when they mark a reply as false.
#[cfg(feature = "review")]
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Blame {
    /// Some words of the false claim.
    pub claim: Option<String>,
    /// The tool that it is about.
    pub tool: Option<String>,
}

#[cfg(feature = "review")]
impl Blame {
    /// A blank text counts as none.
    pub(crate) fn new(claim: &str, tool: &str) -> Self {
        let [claim, tool] =
            [claim, tool].map(|text| Some(text.trim().to_owned()).filter(|text| !text.is_empty()));
        Self { claim, tool }
    }
}
