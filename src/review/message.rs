//! What the pages and the API both do with requests and responses.

use std::collections::HashMap;

use http::{HeaderName, HeaderValue, Response, StatusCode, request::Parts};

use crate::gate::ReviewError;

/// The fields of a query or a form.
pub(crate) type Params = HashMap<String, String>;

pub(super) fn params(encoded: &[u8]) -> Params {
    form_urlencoded::parse(encoded).into_owned().collect()
}

pub(super) fn param<'a>(params: &'a Params, name: &str) -> &'a str {
    params.get(name).map_or("", String::as_str)
}

/// A filter may also be left out.
pub(super) fn require_one_of(params: &Params, name: &str, values: &[&str]) -> Result<(), ReviewError> {
    match param(params, name) {
        value if value.is_empty() || values.contains(&value) => Ok(()),
        _ => Err(ReviewError::Invalid(format!("`{name}` must be one of: {}", values.join(", ")))),
    }
}

pub(super) fn header<'a>(request: &'a Parts, name: &str) -> &'a str {
    request.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub(super) fn respond(status: StatusCode, content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let headers = [
        ("content-type", content_type),
        (
            "content-security-policy",
            "default-src 'none'; style-src 'self'; form-action 'self'; base-uri 'none'; \
             frame-ancestors 'none'",
        ),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "same-origin"),
        ("cache-control", "no-store"),
    ];
    response.headers_mut().extend(
        headers.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))),
    );
    response
}

pub(super) fn status_of(error: &ReviewError) -> StatusCode {
    match error {
        ReviewError::NotFound => StatusCode::NOT_FOUND,
        ReviewError::Closed(_) | ReviewError::NotMarked => StatusCode::CONFLICT,
        ReviewError::Forbidden(_) => StatusCode::FORBIDDEN,
        ReviewError::NoReason | ReviewError::Invalid(_) => StatusCode::BAD_REQUEST,
        ReviewError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}
