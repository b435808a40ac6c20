//! A response that is buffered and judged before any of it goes out.

use std::{collections::VecDeque, pin::Pin};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header, response::Parts};
use http_body::{Body, Frame};
use http_body_util::BodyExt;

use super::response_body::ResponseBody;
use crate::{
    gate::{
        context::Context,
        hold::HeldResponse,
        problem::{PACKET_HEADER, SHOULD_RETRY, VERDICT_HEADER},
        reply::{Delivery, Keep, Recorded, Refused},
        response::{Arrived, BROKEN_OFF, Read, Responding, into_bytes, over_limit},
    },
    types::{Decision, text},
    wire::{Decoder, coding},
};

const HOLD_HEADER: HeaderName = HeaderName::from_static("x-receipts-hold");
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

type Frames<B> = VecDeque<Result<Frame<Bytes>, <B as Body>::Error>>;

struct Judgement {
    recorded: Recorded,
    decoder: Decoder,
    is_read: bool,
    /// The body without what the packs want hidden, if that is anything.
    masked: Option<String>,
}

pub(super) async fn judge<B: Body>(
    context: &Context,
    mut responding: Responding,
    parts: Parts,
    body: B,
) -> Response<ResponseBody<B>> {
    let (frames, rest) =
        buffer(Box::pin(body), &mut responding, context.services.settings.max_body_bytes).await;
    let content_type = parts.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let judging = reach_verdict(responding.hand_over(), content_type.unwrap_or("text/plain").to_owned());
    let Judgement { recorded, decoder, is_read, masked } = context.services.background.carry(judging).await;
    match (recorded.deliver(), masked) {
        (Delivery::Allowed(_), None) => Response::from_parts(parts, ResponseBody::replayed(frames, rest)),
        (Delivery::Allowed(_), Some(masked)) => with_body(parts, masked),
        (Delivery::Refused(refused), _) => refuse(context, parts, &refused, decoder, is_read),
    }
}

/// The frames of `body`, and the rest of it if it goes past `limit`.
async fn buffer<B: Body>(
    mut body: Pin<Box<B>>,
    responding: &mut Responding,
    limit: usize,
) -> (Frames<B>, Option<Pin<Box<B>>>) {
    let (mut frames, mut size) = (VecDeque::new(), 0_u64);
    while size.saturating_add(body.size_hint().lower()) <= limit as u64 {
        match body.frame().await.map(|frame| frame.map(into_bytes)) {
            Some(Ok(frame)) => {
                frame.data_ref().into_iter().for_each(|data| responding.push(data));
                // An endless run of empty frames must reach the limit too.
                size += frame.data_ref().map_or(1, |data| data.len().max(1)) as u64;
                frames.push_back(Ok(frame));
            }
            Some(Err(error)) => {
                responding.fail(BROKEN_OFF);
                frames.push_back(Err(error));
                return (frames, None);
            }
            None => return (frames, None),
        }
    }
    responding.fail(over_limit(limit));
    (frames, Some(body))
}

async fn reach_verdict(arrived: Arrived, content_type: String) -> Judgement {
    let Read { decoded, decoder, body, codings } = arrived.read().await;
    let (is_read, limit) = (decoded.unreadable.is_none(), decoded.context.services.settings.max_body_bytes);
    let mut assessed = decoded.assess().await;
    let text = || Some(text::decode(&coding::decode(&body, &codings, limit).ok()?).ok()?.into_owned());
    let masked = match assessed.hiding() {
        Some(hiding) if is_read && assessed.verdict().decision != Decision::Reject => {
            decoder.masked(text, hiding)
        }
        _ => Ok(None),
    };
    let mut keep = Keep::Nothing;
    match &masked {
        Err(_) => assessed.note_unreadable("it has text to hide, in a form that cannot be edited"),
        Ok(masked) if is_read && assessed.verdict().decision == Decision::Escalate => {
            keep = masked
                .clone()
                .or_else(text)
                .map_or(keep, |body| Keep::Response(HeldResponse { content_type, body }));
        }
        Ok(_) => {}
    }
    Judgement { recorded: assessed.record(keep).await, decoder, is_read, masked: masked.ok().flatten() }
}

fn refuse<B: Body>(
    context: &Context,
    mut parts: Parts,
    Refused { verdict, wording }: &Refused,
    mut decoder: Decoder,
    is_read: bool,
) -> Response<ResponseBody<B>> {
    parts.headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    parts.headers.insert(SHOULD_RETRY, HeaderValue::from_static("false"));
    set(&mut parts.headers, PACKET_HEADER, &verdict.id);
    if let Some(ticket) = &wording.ticket {
        // A model API's client expects a completion, and any other can poll.
        if !decoder.has_format() && !decoder.is_stream() && !context.enforcement.replaces_replies() {
            parts.status = StatusCode::ACCEPTED;
            parts.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
            set(&mut parts.headers, header::LOCATION, &ticket.url);
            return with_body(parts, ticket.body(&wording.message).to_string());
        }
        set(&mut parts.headers, HOLD_HEADER, &ticket.url);
    }
    let notes = decoder.with_envelope(&Default::default());
    let refusal = wording.refusal(verdict, &notes);
    if is_read
        && let Some(text) = refusal.replacement()
        && let Some(replaced) = decoder.replaced(&refusal, text)
    {
        return with_body(parts, replaced);
    }
    let (content_type, body) = decoder.error_body(&refusal);
    parts.status = StatusCode::UNPROCESSABLE_ENTITY;
    parts.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    with_body(parts, body.to_string())
}

pub(super) fn name_verdict(headers: &mut HeaderMap, id: &str) {
    set(headers, VERDICT_HEADER, id);
}

fn set(headers: &mut HeaderMap, name: HeaderName, value: &str) {
    if let Ok(value) = HeaderValue::from_str(value) {
        headers.insert(name, value);
    }
}

fn with_body<B: Body>(mut parts: Parts, body: String) -> Response<ResponseBody<B>> {
    for name in OF_THE_OLD_BODY {
        parts.headers.remove(name);
    }
    Response::from_parts(parts, ResponseBody::ours(body.into()))
}
