//! Sends a request to the upstream through the gate.

use std::net::SocketAddr;

use axum::body::{Body, Bytes, HttpBody, to_bytes};
use futures_util::{StreamExt, stream};
use http::{HeaderValue, Method, Request, Response, StatusCode, header, request::Parts};
use serde_json::Value;

use crate::{
    app::relay::{
        TrustedHeaders, Upstream,
        redirect::refuse_a_way_around,
        sigv4::{self, Signer},
    },
    gate::{
        Admission, Gate, Mode, Repair, RequestHead, Share,
        problem::{problem, try_again},
    },
    types::{Caller, ConfigError, json, text},
    wire::ModelApi,
};

const OVERLOADED: &str = "The gate has too many requests in flight, so nothing ran. Ask again.";

pub(super) struct Checker {
    gate: Gate,
    headers: TrustedHeaders,
    caller_pointer: Option<String>,
    aws_keys: Option<aws_credential_types::Credentials>,
}

impl Checker {
    pub(super) fn new(
        gate: Gate,
        headers: TrustedHeaders,
        caller_pointer: Option<String>,
    ) -> Result<Self, ConfigError> {
        match caller_pointer {
            Some(pointer) if !pointer.starts_with('/') => Err(ConfigError::new(
                "proxy",
                format!("the caller's pointer `{pointer}` must start with `/`, as `/user` does"),
            )),
            _ => Ok(Self { gate, headers, caller_pointer, aws_keys: sigv4::keys_from_environment() }),
        }
    }

    /// Has a request that is signed with the proxy's own AWS keys signed again when it is sent on.
    pub(super) async fn accept_signature(
        &self,
        request: Request<Body>,
    ) -> Result<Request<Body>, Response<Body>> {
        let signer = self.aws_keys.as_ref().and_then(|keys| Signer::named_in(request.headers(), keys));
        let Some(signer) = signer else { return Ok(request) };
        let (mut parts, body) = request.into_parts();
        let mut share = self.gate.share();
        let limit = self.gate.max_body_bytes();
        if !share.try_grow(body.size_hint().upper().map_or(limit, |length| limit.min(length as usize))) {
            return Err(try_again(OVERLOADED));
        }
        let too_large =
            |_| problem(StatusCode::PAYLOAD_TOO_LARGE, "A signed request must fit in `max_body_bytes`.");
        let body = to_bytes(body, limit).await.map_err(too_large)?;
        if signer.verifies(&parts, &body) {
            parts.extensions.insert(signer);
        }
        Ok(Request::from_parts(parts, body.into()))
    }

    pub(super) async fn forward(
        &self,
        request: Request<Body>,
        upstream: &Upstream,
        peer: SocketAddr,
    ) -> Response<Body> {
        let (mut parts, mut body) = request.into_parts();
        self.headers.identify(&mut parts, peer);
        // A compressed stream would have to be buffered, and part of a body cannot be judged.
        parts.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        if parts.method != Method::GET {
            parts.headers.remove(header::RANGE);
        }
        let mode = self.gate.mode();
        let mut share = self.gate.share();
        let mut document = Value::Null;
        let may_name_our_messages = mode != Mode::Shadow && parts.uri.path().ends_with("/responses");
        if mode == Mode::Repair || self.caller_pointer.is_some() || may_name_our_messages {
            let Some(read) = self.read_ahead(body, &mut share).await else {
                return try_again(OVERLOADED);
            };
            (body, document) = read;
        }
        if may_name_our_messages && ModelApi::inline_replaced_messages(&mut document) {
            parts.headers.remove(header::CONTENT_LENGTH);
            body = document.to_string().into();
        }
        let pointer = if self.headers.trusts(peer) { self.caller_pointer.as_ref() } else { None };
        let named_in_the_body = || document.pointer(pointer?)?.as_str().map(Caller::new);
        let head = RequestHead {
            method: &parts.method,
            path: parts.uri.path(),
            query: parts.uri.query().unwrap_or_default(),
            headers: &parts.headers,
            caller: parts.extensions.get().cloned().or_else(named_in_the_body),
            conversation: parts.extensions.get().cloned(),
            outer: None,
        };
        let (admitted, body) = match self.gate.receive(mode, head, body).admit().await {
            Admission::Answered(response) => return response.map(Body::from),
            Admission::Runs(admitted, body) => (admitted, Body::new(body)),
        };
        let again =
            (mode == Mode::Repair && ModelApi::may_be_asked_by(&document)).then(|| for_another_body(&parts));
        let mut response = upstream.send(Request::from_parts(parts, body), None, peer).await;
        if mode != Mode::Shadow {
            response = refuse_a_way_around(response);
        }
        let Some(again) = again else { return admitted.respond(response).await.map(Body::new) };
        let send = |body: String| upstream.send(Request::from_parts(again.clone(), body.into()), None, peer);
        admitted.repair(response, Repair { request: document, send }).await.map(Body::new)
    }

    /// The same body, and its JSON if it has some within the size limit. `None` if there is no memory for it.
    async fn read_ahead(&self, body: Body, share: &mut Share) -> Option<(Body, Value)> {
        let mut rest = body.into_data_stream();
        let mut start = Vec::new();
        while let Some(piece) = rest.next().await {
            match piece {
                Ok(piece) if start.len() + piece.len() <= self.gate.max_body_bytes() => start.extend(piece),
                piece => {
                    let whole = stream::iter([Ok(Bytes::from(start)), piece]).chain(rest);
                    return Some((Body::from_stream(whole), Value::Null));
                }
            }
            if !share.try_grow(start.len()) {
                return None;
            }
        }
        // Parsed, it takes more room than its text.
        if !share.try_grow(start.len() + json::size_when_parsed(&start)) {
            return None;
        }
        let document = text::decode(&start).ok().and_then(|text| json::parse(&text).ok()?.unambiguous().ok());
        Some((start.into(), document.unwrap_or_default()))
    }
}

/// With the first request's key, the upstream would give the first reply again.
fn for_another_body(first: &Parts) -> Parts {
    let mut parts = first.clone();
    for name in ["content-length", "content-digest", "content-md5", "idempotency-key"] {
        parts.headers.remove(name);
    }
    parts
}
