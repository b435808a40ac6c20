//! The caller and the conversation, from headers that the operator names.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Once,
};

use http::{HeaderMap, HeaderName, request::Parts};
use ipnet::IpNet;

use crate::{
    config::ProxySettings,
    types::{Caller, ConfigError, ConversationId},
};

pub(crate) struct TrustedHeaders {
    caller: Option<HeaderName>,
    roles: Option<HeaderName>,
    conversation: Option<HeaderName>,
    attributes: Vec<(String, HeaderName)>,
    /// The gateways that may set them. If there are none, only this machine may.
    peers: Vec<IpNet>,
}

impl TrustedHeaders {
    pub(crate) fn new(settings: &ProxySettings) -> Result<Self, ConfigError> {
        let parse = |name: &String| {
            HeaderName::try_from(name)
                .map_err(|_| ConfigError::new("proxy", format!("`{name}` is not a header name")))
        };
        let attributes =
            settings.attribute_headers.iter().map(|(attribute, name)| Ok((attribute.clone(), parse(name)?)));
        let network = |peer: &String| {
            let parsed = peer.parse().or_else(|_| peer.parse::<IpAddr>().map(IpNet::from));
            parsed.map_err(|_| {
                ConfigError::new(
                    "proxy",
                    format!(
                        "the trusted peer `{peer}` is neither an address nor a network such as 10.0.0.0/8"
                    ),
                )
            })
        };
        let headers = Self {
            peers: settings.trusted_peers.iter().map(network).collect::<Result<_, _>>()?,
            caller: settings.caller_header.as_ref().map(parse).transpose()?,
            roles: settings.roles_header.as_ref().map(parse).transpose()?,
            conversation: settings.conversation_header.as_ref().map(parse).transpose()?,
            attributes: attributes.collect::<Result<_, ConfigError>>()?,
        };
        if headers.caller.is_none() && (headers.roles.is_some() || !headers.attributes.is_empty()) {
            return Err(ConfigError::new(
                "proxy",
                "roles and attributes belong to a caller, so name its header too",
            ));
        }
        if let Some(name) = headers
            .caller
            .as_ref()
            .filter(|name| ["authorization", "x-api-key", "cookie"].contains(&name.as_str()))
        {
            return Err(ConfigError::new(
                "proxy",
                format!("`{name}` holds a credential, and the caller's id goes into receipts"),
            ));
        }
        Ok(headers)
    }

    pub(crate) fn names_conversation(&self) -> bool {
        self.conversation.is_some()
    }

    pub(crate) fn trusts(&self, peer: SocketAddr) -> bool {
        let address = peer.ip().to_canonical();
        if self.peers.is_empty() {
            address.is_loopback()
        } else {
            self.peers.iter().any(|network| network.contains(&address))
        }
    }

    /// The upstream may believe these headers too.
    fn remove_from(&self, headers: &mut HeaderMap, peer: SocketAddr) {
        static WARNING: Once = Once::new();
        let named = [&self.caller, &self.roles, &self.conversation].into_iter().flatten();
        for name in named.chain(self.attributes.iter().map(|(_, name)| name)) {
            if headers.remove(name).is_some() {
                WARNING.call_once(|| {
                    tracing::warn!(target: "tower_receipts", peer = %peer.ip(), "identity headers from this address are ignored; if it is your gateway, name it with --trusted-peer");
                });
            }
        }
    }

    pub(crate) fn identify(&self, request: &mut Parts, peer: SocketAddr) {
        if !self.trusts(peer) {
            return self.remove_from(&mut request.headers, peer);
        }
        let read = |name: Option<&HeaderName>| only_value(&request.headers, name?);
        if let Some(id) = read(self.caller.as_ref()) {
            let roles = read(self.roles.as_ref())
                .unwrap_or_default()
                .split(',')
                .map(str::trim)
                .filter(|role| !role.is_empty());
            let attributes =
                self.attributes.iter().filter_map(|(attribute, name)| Some((attribute, read(Some(name))?)));
            let caller = attributes
                .fold(roles.fold(Caller::new(id), Caller::role), |caller, (name, value)| {
                    caller.attribute(name, value)
                });
            request.extensions.insert(caller);
        }
        if let Some(id) = read(self.conversation.as_ref()) {
            request.extensions.insert(ConversationId::new(id));
        }
    }
}

/// A gateway that appends, instead of replacing, leaves the client's value beside its own. Neither counts then.
fn only_value<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    let mut values = headers.get_all(name).iter();
    let (Some(only), None) = (values.next(), values.next()) else { return None };
    std::str::from_utf8(only.as_bytes()).ok()
}
