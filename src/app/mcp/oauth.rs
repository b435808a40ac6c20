//! Rewrites the server's OAuth metadata (RFC 9728) to name the gate.
//!
//! A client refuses metadata that names any other resource than the URL that it connects to.

use axum::body::{Body, to_bytes};
use http::{HeaderMap, Response, Uri, header, request::Parts};
use serde_json::Value;

use crate::app::relay::redirect::is_same_server;

pub(super) const METADATA: &str = "/.well-known/oauth-protected-resource";
const MAX_METADATA: usize = 1 << 20;

/// The gate's scheme and host, as the client of this request knows them.
pub(super) fn own_origin(request: &Parts) -> String {
    let header = |name: &str| request.headers.get(name)?.to_str().ok();
    let host = header("x-forwarded-host")
        .or(header("host"))
        .or(request.uri.authority().map(|authority| authority.as_str()));
    format!("{}://{}", header("x-forwarded-proto").unwrap_or("http"), host.unwrap_or_default())
}

/// Points a challenge at the gate's own metadata for `path`, if it points at the upstream's.
pub(super) fn rewrite_challenge(response: &mut HeaderMap, upstream: &Uri, origin: &str, path: &str) {
    let header::Entry::Occupied(mut challenges) = response.entry(header::WWW_AUTHENTICATE) else { return };
    for challenge in challenges.iter_mut() {
        let rewritten = || {
            let text = challenge.to_str().ok()?;
            let (url, _) = text.split_once("resource_metadata=\"")?.1.split_once('"')?;
            let ours = format!("{origin}{METADATA}{}", path.trim_end_matches('/'));
            let is_the_upstreams = url.contains(METADATA) || is_same_server(&url.parse().ok()?, upstream);
            is_the_upstreams.then(|| text.replace(url, &ours).parse().ok())?
        };
        if let Some(rewritten) = rewritten() {
            *challenge = rewritten;
        }
    }
}

/// The upstream's metadata, about `resource`.
pub(super) async fn rewrite_metadata(response: Response<Body>, resource: String) -> Response<Body> {
    let (mut parts, body) = response.into_parts();
    let body = to_bytes(body, MAX_METADATA).await.unwrap_or_default();
    parts.headers.remove(header::CONTENT_LENGTH);
    match serde_json::from_slice(&body) {
        Ok(Value::Object(mut metadata)) if parts.status.is_success() => {
            metadata.insert("resource".to_owned(), resource.into());
            // Its signature is over the upstream's address.
            metadata.remove("signed_metadata");
            Response::from_parts(parts, Value::from(metadata).to_string().into())
        }
        _ => Response::from_parts(parts, body.into()),
    }
}
