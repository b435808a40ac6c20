//! The cookies of the pages.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::{HeaderValue, request::Parts};

use super::message::header;
use crate::gate::Gate;

#[derive(Clone, Copy)]
pub(super) struct Cookie {
    name: &'static str,
    pub seconds: i64,
}

pub(super) const SESSION: Cookie = Cookie { name: "receipts_review", seconds: 12 * 60 * 60 };
/// A hold's id and a reason that was typed for it, while its writer signs in again.
pub(super) const DRAFT: Cookie = Cookie { name: "receipts_draft", seconds: 60 * 60 };
/// Ties a provider's answer to the browser that asked for it.
#[cfg(feature = "oidc")]
pub(super) const SIGN_IN: Cookie = Cookie { name: "receipts_sign_in", seconds: 10 * 60 };

impl Cookie {
    /// A browser sends one for each path that it was set on.
    pub(super) fn values(self, request: &Parts) -> Vec<String> {
        let headers = request.headers.get_all("cookie").iter().filter_map(|value| value.to_str().ok());
        let cookies = headers.flat_map(|value| value.split(';')).map(str::trim);
        let values = cookies.filter_map(|cookie| cookie.strip_prefix(self.name)?.strip_prefix('='));
        values
            .take(4)
            .filter_map(|value| String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(value).ok()?).ok())
            .collect()
    }

    /// The `Set-Cookie` header. An empty value removes the cookie.
    pub(super) fn set(self, gate: &Gate, request: &Parts, value: &str) -> Option<HeaderValue> {
        let is_secure = header(request, "origin").starts_with("https:")
            || header(request, "x-forwarded-proto") == "https"
            || request.uri.scheme_str() == Some("https")
            || gate.review_url().is_some_and(|url| is_at(url, header(request, "host")));
        let name = self.name;
        let seconds = if value.is_empty() { 0 } else { self.seconds };
        let value = BASE64_URL_SAFE_NO_PAD.encode(value);
        let secure = if is_secure { "; Secure" } else { "" };
        format!("{name}={value}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}").try_into().ok()
    }
}

/// Whether `url` is an encrypted one on `host`.
fn is_at(url: &str, host: &str) -> bool {
    url.strip_prefix("https://").and_then(|rest| rest.split('/').next()) == Some(host)
}
