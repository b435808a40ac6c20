//! The way out: a response is passed, guarded as it streams, or buffered and judged.

use std::{collections::VecDeque, pin::Pin, sync::Arc};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header, response::Parts};
use http_body::{Body, Frame};
use http_body_util::BodyExt;

use super::{
    Mode, ResponseBody,
    guard::Guard,
    hold::Kept,
    observed::Observed,
    record::Refused,
    request::{header_text, into_bytes},
    session::Session,
    stream::Guarded,
};
use crate::{
    types::{Decision, text},
    wire::{Decoder, Framing, coding},
};

pub(crate) const VERDICT_HEADER: HeaderName = HeaderName::from_static("x-receipts-verdict");
pub(crate) const PACKET_HEADER: HeaderName = HeaderName::from_static("x-receipts-packet");
const HOLD_HEADER: HeaderName = HeaderName::from_static("x-receipts-hold");
pub(super) const SHOULD_RETRY: HeaderName = HeaderName::from_static("x-should-retry");

/// How to read a response, going by its head.
#[derive(Clone, Debug)]
pub(super) struct Plan {
    pub framing: Framing,
    pub is_stream: bool,
    is_json: bool,
    /// Whether the body carries a reply in a binary encoding.
    is_opaque: bool,
    codings: String,
}

impl Plan {
    /// `None` when the response carries no reply.
    pub(super) fn of<B: Body>(response: &Response<B>) -> Option<Self> {
        if !response.status().is_success() || response.status() == StatusCode::NO_CONTENT {
            return None;
        }
        let content_type = header_text(response.headers(), header::CONTENT_TYPE);
        let media = content_type.split([';', ',']).next().unwrap_or_default().trim();
        let has_length = response.body().size_hint().exact().is_some()
            || response.headers().contains_key(header::CONTENT_LENGTH);
        let (is_json, is_opaque) =
            (media.ends_with("json") && !media.ends_with("ndjson"), media.ends_with("ag-ui.event+proto"));
        let (framing, is_stream) = match media {
            "text/event-stream" => (Framing::Sse, true),
            _ if ["ndjson", "jsonl", "jsonlines", "json-lines", "stream+json"]
                .iter()
                .any(|end| media.ends_with(end)) =>
            {
                (Framing::Lines, true)
            }
            "" | "text/plain" | "text/markdown" => (Framing::Unknown, !has_length),
            _ if is_json || is_opaque => (Framing::Unknown, false),
            _ => return None,
        };
        let codings = header_text(response.headers(), header::CONTENT_ENCODING);
        // Part of a compressed stream cannot be sent on its own.
        let is_stream = is_stream && coding::codings(&codings).next().is_none();
        Some(Self {
            framing,
            is_stream,
            is_json: is_json && framing == Framing::Unknown,
            is_opaque,
            codings: codings.into_owned(),
        })
    }

    /// Reads a complete body into `decoder`.
    pub(super) fn read(&self, body: &[u8], limit: usize, decoder: &mut Decoder) -> Result<(), String> {
        if self.is_opaque {
            return Err("it is protobuf, which is not decoded".to_owned());
        }
        if body.is_empty() {
            Ok(())
        } else {
            decoder.read_body(&coding::decode(body, &self.codings, limit)?, self.is_json)
        }
    }
}

pub(super) fn over_limit(limit: usize) -> String {
    format!("it is over the limit of {limit} bytes")
}

/// Lets a response through unread. An error must not invite a retry once something has been written.
pub(super) fn pass<B: Body>(session: &Session, response: Response<B>) -> Response<ResponseBody<B>> {
    let mut response = response.map(ResponseBody::untouched);
    if response.status().as_u16() >= 400 && session.mode != Mode::Shadow && session.wrote() {
        response.headers_mut().insert(SHOULD_RETRY, HeaderValue::from_static("false"));
    }
    response
}

pub(super) async fn inspect<B: Body>(
    session: Arc<Session>,
    plan: Plan,
    response: Response<B>,
) -> Response<ResponseBody<B>> {
    let (mut parts, body) = response.into_parts();
    let id = session.gate.new_id("vrd");
    if session.mode == Mode::Shadow {
        return Response::from_parts(parts, ResponseBody::observed(Observed::new(session, id, plan, body)));
    }
    name(&mut parts.headers, VERDICT_HEADER, &id);
    if plan.is_stream {
        // The ending may not be the upstream's.
        parts.headers.remove(header::CONTENT_LENGTH);
        let (earlier, gate) = (session.earlier().await, session.gate.clone());
        let guard =
            gate.compute(session.size(&earlier), move || Guard::new(session, plan.framing, earlier)).await;
        return Response::from_parts(parts, ResponseBody::guarded(Guarded::new(id, guard, body)));
    }

    let limit = session.gate.0.settings.max_body_bytes;
    let mut decoder = Decoder::new(&session.gate.0.formats, plan.framing);
    let (frames, rest) = buffer(Box::pin(body), limit).await;
    let pieces: Vec<&Bytes> = frames.iter().flatten().filter_map(Frame::data_ref).collect();
    let whole = if let [only] = pieces.as_slice() {
        Bytes::clone(only)
    } else {
        pieces.into_iter().map(Bytes::as_ref).collect::<Vec<_>>().concat().into()
    };
    let (size, codings, body) =
        (if plan.codings.is_empty() { whole.len() } else { limit }, plan.codings.clone(), whole.clone());
    let fault = match (&rest, frames.back()) {
        (Some(_), _) => Some(over_limit(limit)),
        (None, Some(Err(_))) => Some("the service broke it off".to_owned()),
        (None, _) => None,
    };
    let decode = move || (fault.map_or_else(|| plan.read(&body, limit, &mut decoder), Err), decoder);
    let (read, mut decoder) = session.gate.compute(size, decode).await;
    let is_read = read.is_ok();
    let mut judged = session.judge(id.clone(), decoder.transcript.snapshot(), read.err()).await;
    let text = || Some(text::decode(&coding::decode(&whole, &codings, limit).ok()?).ok()?.into_owned());
    let hiding = judged.hiding.as_ref().filter(|_| is_read && judged.verdict.decision != Decision::Reject);
    let masked = hiding.map_or(Ok(None), |hiding| decoder.masked(text, hiding));
    if masked.is_err() {
        let cause = "it has text to hide, in a form that cannot be edited".to_owned();
        judged = session.judge(id, decoder.transcript.snapshot(), Some(cause)).await;
    }
    let keep = || {
        let content_type = parts
            .headers
            .get(header::CONTENT_TYPE)
            .and_then(|value| value.to_str().ok())
            .unwrap_or("text/plain");
        Some(Kept {
            content_type: content_type.to_owned(),
            body: masked.as_ref().ok()?.clone().or_else(text)?,
        })
    };
    let kept = (is_read && judged.verdict.decision == Decision::Escalate).then(keep).flatten();
    let Some(Refused { verdict, wording }) = session.conclude(judged, decoder.format_name(), kept).await
    else {
        return match masked {
            Ok(Some(masked)) => with_body(parts, masked),
            _ => Response::from_parts(parts, ResponseBody::replayed(frames, rest)),
        };
    };

    let notes = decoder.with_envelope(&Default::default());
    let refusal = wording.refusal(&verdict, &notes);
    // A model API's client expects a completion, and any other can poll.
    if let Some(ticket) = wording
        .ticket
        .as_ref()
        .filter(|_| !decoder.has_format() && !decoder.is_stream() && session.mode == Mode::Enforce)
    {
        parts.status = StatusCode::ACCEPTED;
        parts.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        name(&mut parts.headers, header::LOCATION, &ticket.url);
        return refused(parts, &verdict.id, ticket.body(&wording.message).to_string());
    }
    wording.ticket.iter().for_each(|ticket| name(&mut parts.headers, HOLD_HEADER, &ticket.url));
    let replaced =
        refusal.replacement().filter(|_| is_read).and_then(|text| decoder.replaced(&refusal, text));
    let body = replaced.unwrap_or_else(|| {
        let (content_type, body) = decoder.error_body(&refusal);
        parts.status = StatusCode::UNPROCESSABLE_ENTITY;
        parts.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        body.to_string()
    });
    refused(parts, &verdict.id, body)
}

type Frames<B> = VecDeque<Result<Frame<Bytes>, <B as Body>::Error>>;

/// The frames of `body`, and the rest of it if it goes past `limit`.
async fn buffer<B: Body>(mut body: Pin<Box<B>>, limit: usize) -> (Frames<B>, Option<Pin<Box<B>>>) {
    let (mut frames, mut size) = (VecDeque::new(), 0);
    while size as u64 + body.size_hint().lower().min(u64::MAX >> 1) <= limit as u64 {
        let Some(frame) = body.frame().await.map(|frame| frame.map(into_bytes)) else {
            return (frames, None);
        };
        let is_error = frame.is_err();
        // An endless run of empty frames must reach the limit too.
        size += frame.as_ref().ok().and_then(Frame::data_ref).map_or(0, |data| data.len().max(1));
        frames.push_back(frame);
        if is_error {
            return (frames, None);
        }
    }
    (frames, Some(body))
}

fn name(headers: &mut HeaderMap, header: HeaderName, id: &str) {
    if let Ok(id) = HeaderValue::from_str(id) {
        headers.insert(header, id);
    }
}

fn refused<B: Body>(mut parts: Parts, id: &str, body: String) -> Response<ResponseBody<B>> {
    parts.headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    parts.headers.insert(SHOULD_RETRY, HeaderValue::from_static("false"));
    name(&mut parts.headers, PACKET_HEADER, id);
    with_body(parts, body)
}

fn with_body<B: Body>(mut parts: Parts, body: String) -> Response<ResponseBody<B>> {
    const OF_THE_OLD_BODY: [&str; 12] = [
        "content-encoding",
        "content-length",
        "content-range",
        "content-md5",
        "content-digest",
        "repr-digest",
        "digest",
        "accept-ranges",
        "etag",
        "trailer",
        "transfer-encoding",
        "retry-after",
    ];
    OF_THE_OLD_BODY.into_iter().for_each(|header| drop(parts.headers.remove(header)));
    Response::from_parts(parts, ResponseBody::ours(body.into()))
}
