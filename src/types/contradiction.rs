use serde::{Deserialize, Serialize};

/// A claim that was true when a customer got it, and whose call has failed since.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Contradiction {
    /// The id of the verdict that allowed the reply.
    pub verdict: String,
    /// The id of the call's receipt.
    pub call: String,
    /// The call's tool.
    pub tool: String,
    /// Who was told.
    pub caller: Option<String>,
    /// Where they were told.
    pub conversation: Option<String>,
    /// What they were told, redacted. `None` under a pack that lets no text leave the store.
    pub sentence: Option<String>,
}
