//! Who a request is from.

use std::sync::Mutex;

use super::trace::Trace;
use crate::{
    store::Scope,
    types::{Caller, ConversationId, Identity, lock},
};

/// How a request came in. That stands in for a caller and a conversation that the host has not named.
#[derive(Clone, Debug, Default)]
pub(crate) struct Origin {
    /// Keyed hashes of the client's credentials, and of its session.
    pub client: Option<String>,
    pub session: Option<String>,
    /// The caller as known before the handler ran, which is all that a poll for a held reply can show.
    pub caller_at_entry: Option<String>,
    /// Where its evidence is kept.
    pub scope: Option<Scope>,
    /// Where the evidence from before that is.
    pub earlier_scope: Option<Scope>,
    pub trace: Option<Trace>,
}

/// The caller and the conversation. The first call seals them, since its receipt and its counters are bound to them.
#[derive(Default)]
pub(in crate::gate) struct SealedIdentity(Mutex<State>);

#[derive(Default)]
struct State {
    identity: Identity,
    is_sealed: bool,
    /// Whether the host has tried to change it since.
    is_contradicted: bool,
}

impl SealedIdentity {
    pub(in crate::gate) fn get(&self) -> Identity {
        lock(&self.0).identity.clone()
    }

    /// Fixes it for the rest of the request. `None` if the host has since named somebody else.
    pub(in crate::gate) fn seal(&self) -> Option<Identity> {
        let mut state = lock(&self.0);
        state.is_sealed = true;
        (!state.is_contradicted).then(|| state.identity.clone())
    }

    /// Replaces each part that is given.
    pub(in crate::gate) fn set(&self, caller: Option<Caller>, conversation: Option<ConversationId>) {
        let state = &mut *lock(&self.0);
        let named = Identity {
            caller: caller.or_else(|| state.identity.caller.clone()),
            conversation: conversation.or_else(|| state.identity.conversation.clone()),
        };
        if !state.is_sealed {
            state.identity = named;
        } else if named != state.identity {
            state.is_contradicted = true;
            tracing::error!(target: "tower_receipts", "the caller or the conversation was set after the request's first call, so the request's later calls are refused; set both before any call");
        }
    }

    /// Fills in each part that is missing.
    #[cfg(any(feature = "axum", feature = "actix"))]
    pub(in crate::gate) fn adopt(&self, caller: Option<&Caller>, conversation: Option<&ConversationId>) {
        let known = self.get();
        self.set(
            known.caller.or_else(|| caller.cloned()),
            known.conversation.or_else(|| conversation.cloned()),
        );
    }
}
