//! The `[proxy]` table.

use std::{collections::BTreeMap, net::SocketAddr};

use serde::Deserialize;

/// Each key but `attribute_headers` is also a flag of `receipts proxy`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(
    not(feature = "cli"),
    allow(dead_code, reason = "the library accepts the file that the proxy reads")
)]
pub(crate) struct ProxySettings {
    pub listen: Option<SocketAddr>,
    pub upstream: Option<String>,
    pub admin: Option<SocketAddr>,
    pub caller_header: Option<String>,
    /// A JSON pointer to the caller's id in a request's body.
    pub caller_pointer: Option<String>,
    pub roles_header: Option<String>,
    pub conversation_header: Option<String>,
    /// The header for each of the caller's attributes.
    pub attribute_headers: BTreeMap<String, String>,
    /// The addresses and networks whose identity headers are believed.
    pub trusted_peers: Vec<String>,
    pub exempt: Vec<String>,
    pub max_connections: Option<std::num::NonZeroUsize>,
    pub idle_seconds: Option<std::num::NonZeroU32>,
}
