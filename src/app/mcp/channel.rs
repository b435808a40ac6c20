//! Which client a message belongs to.

use crate::{
    gate::{Gate, Origin},
    store::Scope,
    types::Identity,
};

/// One client's messages: a process's, a session's, or else one HTTP request's.
#[derive(Clone)]
pub(super) struct Channel {
    pub name: String,
    pub identity: Identity,
    pub client: Client,
}

/// What stands in for a caller and a conversation that are not named.
#[derive(Clone, Default)]
pub(super) struct Client {
    /// A keyed hash of its credentials, or over stdio of the server that it has started.
    pub key: Option<String>,
    /// The address of a client that has no session.
    ///
    /// Its calls of this hour and the last make its conversation.
    pub sessionless_peer: Option<std::net::IpAddr>,
}

impl Channel {
    pub(super) fn origin(&self, gate: &Gate, identity: &Identity) -> Origin {
        let scope = |name: &str| Scope {
            caller: identity.caller_id().unwrap_or_default().to_owned(),
            conversation: format!("{name}/{}", identity.conversation_id().unwrap_or_default()),
        };
        let Client { key, sessionless_peer } = &self.client;
        let mut name = self.name.clone();
        let mut origin = Origin { client: key.clone(), scope: Some(scope(&name)), ..Origin::default() };
        if let Some(peer) = sessionless_peer {
            let is_named = identity.caller_id().or(identity.conversation_id()).is_some();
            name = if is_named { String::new() } else { key.clone().unwrap_or_else(|| peer.to_string()) };
            let of_hour = |hour: i64| Some(scope(&format!("client:{name}:{hour}")));
            let hour = gate.now().as_second() / 3600;
            origin.scope = of_hour(hour);
            origin.earlier_scope = of_hour(hour - 1);
        }
        Origin { session: Some(gate.store().keyed_hash(&name)), ..origin }
    }
}
