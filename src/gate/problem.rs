//! The gate's own answers, as RFC 9457 problems.

use http::{HeaderValue, Response, StatusCode, header};
use serde_json::json;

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
