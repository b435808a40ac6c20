//! Keeps a client that follows a `Location` behind the gate.

use axum::body::Body;
use http::{HeaderValue, Response, StatusCode, Uri, header::LOCATION};

use crate::{
    gate::problem::{SHOULD_RETRY, problem},
    sink::https::is_loopback,
};

/// Marks a redirect that would take its client to another server.
#[derive(Clone)]
struct Elsewhere;

/// Turns a `Location` at the upstream into the same place at the gate, whose address for this client is `host`.
pub(super) fn keep_inside<B>(response: &mut Response<B>, upstream: &Uri, host: Option<&HeaderValue>) {
    let Some(location) = response.headers().get(LOCATION) else { return };
    let host = host.and_then(|host| host.to_str().ok()).unwrap_or_default();
    let inside =
        location.to_str().ok().and_then(|location| at_the_gate(location, upstream, host)?.parse().ok());
    if let Some(inside) = inside {
        response.headers_mut().insert(LOCATION, inside);
    } else if response.status().is_redirection() {
        response.extensions_mut().insert(Elsewhere);
    }
}

/// `None` if the gate has no such place.
fn at_the_gate(location: &str, upstream: &Uri, host: &str) -> Option<String> {
    // Browsers drop a tab, and take a backslash for a slash.
    if location.contains(['\\', '\t']) {
        return None;
    }
    let has_scheme = location.split(['/', '?', '#']).next().is_some_and(|first| first.contains(':'));
    let target = match location.strip_prefix("//") {
        None if !has_scheme && !location.starts_with('/') => return Some(location.to_owned()),
        None if !has_scheme => location.to_owned(),
        rest => {
            let url: Uri = rest.map_or(location.to_owned(), |rest| format!("http://{rest}")).parse().ok()?;
            // An upstream that heeds `X-Forwarded-Host` names the gate itself.
            if url.authority().is_some_and(|authority| *authority == host) {
                return Some(location.to_owned());
            }
            is_same_server(&url, upstream)
                .then(|| url.path_and_query().map_or("/".to_owned(), ToString::to_string))?
        }
    };
    let inside = target.strip_prefix(upstream.path().trim_end_matches('/'))?;
    (inside.starts_with('/') && !inside.starts_with("//")).then(|| inside.to_owned())
}

/// The scheme is left out, since a server behind TLS often believes that it speaks plain HTTP.
pub(crate) fn is_same_server(one: &Uri, other: &Uri) -> bool {
    let port = |url: &Uri| url.port_u16().filter(|port| !matches!(port, 80 | 443));
    let Some((own, others)) = one.host().zip(other.host()) else { return false };
    (own.eq_ignore_ascii_case(others) || is_loopback(own) && is_loopback(others)) && port(one) == port(other)
}

/// The response, unless it sends its client where nothing would be checked.
pub(crate) fn refuse_a_way_around(response: Response<Body>) -> Response<Body> {
    if response.extensions().get::<Elsewhere>().is_none() {
        return response;
    }
    let mut refusal = problem(
        StatusCode::FAILED_DEPENDENCY,
        "The upstream redirected to another server, whose answer would not be checked. Make that server the upstream, \
         or exempt this path if it holds no reply.",
    );
    refusal.headers_mut().insert(SHOULD_RETRY, HeaderValue::from_static("false"));
    refusal
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(location: &str) -> Option<String> {
        at_the_gate(location, &Uri::from_static("http://127.0.0.1:8000/v1"), "gate:8787")
    }

    #[test]
    fn a_place_at_the_upstream_becomes_the_same_place_at_the_gate() {
        for location in
            ["http://127.0.0.1:8000/v1/chat/?a=1", "https://localhost:8000/v1/chat/?a=1", "/v1/chat/?a=1"]
        {
            assert_eq!(rewritten(location).as_deref(), Some("/chat/?a=1"));
        }
        assert_eq!(rewritten("http://gate:8787/chat").as_deref(), Some("http://gate:8787/chat"));
    }

    #[test]
    fn any_other_server_is_elsewhere_however_it_is_spelt() {
        for location in [
            "http://127.0.0.1:9000/v1/a",
            "//other/v1/a",
            "/\\other",
            "/v1//other",
            "HTTP://other/v1/a",
            "/v2/a",
        ] {
            assert_eq!(rewritten(location), None, "{location}");
        }
    }
}
