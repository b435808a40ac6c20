use serde::{Deserialize, Serialize};

/// A claim that was true when a customer got it, and whose call has failed since.
///
/// [`GateBuilder::on_contradiction`](crate::GateBuilder::on_contradiction) delivers it, so that you can tell the
/// customer.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Contradiction {
    /// The id of the verdict that allowed the reply.
    pub verdict: String,
    /// The id of the call's receipt.
    pub call: String,
    /// The call's tool.
    pub tool: String,
    /// The id of the caller who got the claim.
    pub caller: Option<String>,
    /// The id of the conversation that the claim was made in.
    pub conversation: Option<String>,
    /// The claim, redacted. `None` under a pack that lets no text leave the store.
    pub sentence: Option<String>,
}
