//! The caller and the conversation, from headers that the operator names.

use http::{HeaderMap, HeaderName, request::Parts};

use crate::{
    config::ProxySettings,
    types::{Caller, ConfigError, ConversationId},
};

pub(crate) struct TrustedHeaders {
    caller: Option<HeaderName>,
    roles: Option<HeaderName>,
    conversation: Option<HeaderName>,
    attributes: Vec<(String, HeaderName)>,
}

impl TrustedHeaders {
    pub(crate) fn new(settings: &ProxySettings) -> Result<Self, ConfigError> {
        let parse = |name: &String| {
            HeaderName::try_from(name)
                .map_err(|_| ConfigError::new("proxy", format!("`{name}` is not a header name")))
        };
        let attributes =
            settings.attribute_headers.iter().map(|(attribute, name)| Ok((attribute.clone(), parse(name)?)));
        let headers = Self {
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

    pub(crate) fn identify(&self, request: &mut Parts) {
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
    values
        .next()
        .filter(|_| values.next().is_none())
        .and_then(|value| std::str::from_utf8(value.as_bytes()).ok())
}
