//! The gate's own headers, and its own answers as RFC 9457 problems.

use http::{HeaderName, HeaderValue, Response, StatusCode, header};
use serde_json::json;

pub(crate) const VERDICT_HEADER: HeaderName = HeaderName::from_static("x-receipts-verdict");
pub(crate) const PACKET_HEADER: HeaderName = HeaderName::from_static("x-receipts-packet");
pub(crate) const SHOULD_RETRY: HeaderName = HeaderName::from_static("x-should-retry");

/// Marks a response to a request that never reached the agent.
#[derive(Clone)]
pub(crate) struct Unreached;

/// `error.message` is where the model SDKs look. `state` is a hold's.
pub(super) fn problem_in<B: From<String>>(
    state: Option<&str>,
    status: StatusCode,
    detail: &str,
) -> Response<B> {
    let title = if status == StatusCode::UNPROCESSABLE_ENTITY {
        Some("Unprocessable Content")
    } else {
        status.canonical_reason()
    };
    let mut body = json!({ "type": "about:blank", "title": title, "status": status.as_u16(), "detail": detail, "error": { "message": detail } });
    body.as_object_mut()
        .into_iter()
        .for_each(|fields| fields.extend(state.map(|state| ("state".to_owned(), state.into()))));
    let mut response = Response::new(body.to_string().into());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

pub(crate) fn problem<B: From<String>>(status: StatusCode, detail: &str) -> Response<B> {
    problem_in(None, status, detail)
}

/// A refusal after which nothing has run, so that asking again is safe.
pub(crate) fn try_again<B: From<String>>(detail: &str) -> Response<B> {
    let mut response = problem(StatusCode::SERVICE_UNAVAILABLE, detail);
    response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
    response.extensions_mut().insert(Unreached);
    response
}
