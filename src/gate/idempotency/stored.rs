//! A response as it is kept for a repeat.

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Response, StatusCode};
use serde::{Deserialize, Serialize};

use crate::gate::problem::{SHOULD_RETRY, problem};

pub(super) const FORMAT: u32 = 1;

/// A stored response is this as a line of JSON, and then its body.
#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
pub(super) struct Head {
    pub format: u32,
    /// Keyed hashes of the method, target and conversation, and of the body if all of it was read.
    pub route: String,
    pub request: Option<String>,
    pub status: u16,
    pub headers: Vec<(String, Vec<u8>)>,
    /// In microseconds. After this the key is still spent, but its response is not handed out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<i64>,
}

fn refusal(detail: &str) -> Response<Bytes> {
    let mut response: Response<Bytes> = problem(StatusCode::UNPROCESSABLE_ENTITY, detail);
    response.headers_mut().insert(SHOULD_RETRY, HeaderValue::from_static("false"));
    response
}

pub(in crate::gate) fn reused() -> Response<Bytes> {
    refusal("This Idempotency-Key was used for a different request. Use a new key for each request.")
}

pub(super) fn not_kept() -> Response<Bytes> {
    refusal(
        "The first request with this Idempotency-Key may have been carried out, and its response was not kept. Check what it did before you use a new key.",
    )
}

/// The answer to a repeat, and the hash of the body that it must have to get it.
pub(super) fn replay(stored: Vec<u8>, route: &str, now: i64) -> (Response<Bytes>, Option<String>) {
    let mut body = Bytes::from(stored);
    let line = body.split_to(memchr::memchr(b'\n', &body).map_or(0, |end| end + 1));
    let head = match serde_json::from_slice::<Head>(&line) {
        Ok(head) if head.route != route => return (reused(), None),
        Ok(head) if head.format == FORMAT && head.until.is_none_or(|until| now < until) => head,
        _ => return (not_kept(), None),
    };
    let mut response = Response::new(body);
    *response.status_mut() = StatusCode::from_u16(head.status).unwrap_or_default();
    let header = |(name, value): &(String, Vec<u8>)| {
        Some((name.parse::<HeaderName>().ok()?, HeaderValue::from_bytes(value).ok()?))
    };
    response.headers_mut().extend(head.headers.iter().filter_map(header));
    response.headers_mut().insert("idempotent-replayed", HeaderValue::from_static("true"));
    (response, head.request)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_response_stored_in_format_1_is_read() {
        let stored = b"{\"format\":1,\"route\":\"r\",\"request\":\"b\",\"status\":201,\"headers\":[[\"etag\",[55]]]}\nHello.\n";
        let (response, request) = replay(stored.to_vec(), "r", 0);
        assert_eq!((response.status().as_u16(), &response.body()[..]), (201, &b"Hello.\n"[..]));
        assert_eq!((response.headers()["etag"].as_bytes(), request.as_deref()), (&b"7"[..], Some("b")));
    }
}
