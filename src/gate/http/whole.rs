//! A response that is buffered and judged before any of it goes out.

use std::{collections::VecDeque, pin::Pin, sync::Arc};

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
        reply::{Allowed, Delivery, Editable, KeepForApproval, Recorded, Refused},
        response::{Arrived, BROKEN_OFF, Read, Responding, into_bytes, over_limit},
    },
    types::Decision,
    wire::{Decoder, Framing, coding},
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

/// A response whose verdict is in the ledger.
pub(super) struct Attempt<B: Body> {
    parts: Parts,
    frames: Frames<B>,
    rest: Option<Pin<Box<B>>>,
    pub delivery: Delivery,
    pub reading: Reading,
}

pub(super) struct Reading {
    pub decoder: Decoder,
    is_read: bool,
    /// The body as it came, and its `Content-Encoding`.
    body: Bytes,
    codings: String,
    /// The body without what the packs want hidden, if that is anything.
    masked: Option<String>,
}

impl Reading {
    pub(super) fn text(&self, context: &Context) -> Option<String> {
        if self.masked.is_some() {
            return self.masked.clone();
        }
        let bytes =
            coding::decode(&self.body, &self.codings, context.services.settings.max_body_bytes).ok()?;
        Some(self.decoder.text_of(&bytes).ok()?.into_owned())
    }
}

impl<B: Body> Attempt<B> {
    pub(super) async fn judge(context: &Context, mut responding: Responding, parts: Parts, body: B) -> Self {
        let (frames, rest) =
            buffer(Box::pin(body), &mut responding, context.services.settings.max_body_bytes).await;
        let content_type = parts.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let judging = reach_verdict(responding.hand_over(), content_type.unwrap_or("text/plain").to_owned());
        let (recorded, reading) = context.services.background.carry(judging).await;
        Self { parts, frames, rest, delivery: recorded.deliver(), reading }
    }

    /// What the client gets. With `amend`, a successful body is passed through that.
    pub(super) fn answer(
        self,
        context: &Context,
        amend: Option<&dyn Fn(String) -> String>,
    ) -> Response<ResponseBody<B>> {
        let Self { mut parts, frames, rest, delivery, mut reading } = self;
        let body = match delivery {
            Delivery::Refused(refused) => refuse(context, &mut parts, &refused, &mut reading),
            Delivery::Allowed(Allowed { edits, ticket, .. }) if !edits.is_empty() => {
                ticket.into_iter().for_each(|ticket| set(&mut parts.headers, HOLD_HEADER, &ticket.url));
                let edited = || reading.decoder.encoding()?.edit_calls(&reading.text(context)?, &edits);
                edited().unwrap_or_default()
            }
            Delivery::Allowed(_) => {
                match (reading.masked.is_some() || amend.is_some()).then(|| reading.text(context)) {
                    Some(Some(text)) if rest.is_none() => text,
                    _ => return Response::from_parts(parts, ResponseBody::replayed(frames, rest)),
                }
            }
        };
        let body = match amend {
            _ if !parts.status.is_success() => body.into_bytes(),
            Some(amend) => reading.decoder.bytes_of(amend(body)),
            None => reading.decoder.bytes_of(body),
        };
        for name in OF_THE_OLD_BODY {
            parts.headers.remove(name);
        }
        Response::from_parts(parts, ResponseBody::ours(body.into()))
    }
}

/// The frames of `body`, and the rest of it if it goes past `limit`.
async fn buffer<B: Body>(
    mut body: Pin<Box<B>>,
    responding: &mut Responding,
    limit: usize,
) -> (Frames<B>, Option<Pin<Box<B>>>) {
    let mut frames = VecDeque::new();
    let mut size = 0_u64;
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

async fn reach_verdict(arrived: Arrived, content_type: String) -> (Recorded, Reading) {
    let Read { decoded, decoder, body, codings } = arrived.read().await;
    let context = Arc::clone(&decoded.context);
    let is_read = decoded.unreadable.is_none();
    let mut reading = Reading { decoder, is_read, body, codings, masked: None };
    let mut assessed = decoded.assess().await;
    if let Some(hiding) = assessed.hiding()
        && is_read
        && assessed.verdict().decision != Decision::Reject
    {
        match reading.decoder.masked(|| reading.text(&context), hiding) {
            Ok(masked) => reading.masked = masked,
            Err(_) => assessed
                .note_unreadable("the body has text that a rule hides, in a form that cannot be edited"),
        }
    }
    let is_held = is_read && assessed.verdict().decision == Decision::Escalate;
    let Some(body) = is_held.then(|| reading.text(&context)).flatten() else {
        return (assessed.record(KeepForApproval::Nothing).await, reading);
    };
    // A binary stream is kept in the form that it was read in.
    let content_type =
        if reading.decoder.framing() == Framing::Sse { "text/event-stream".to_owned() } else { content_type };
    let keep = KeepForApproval::Response(HeldResponse { content_type, body: body.clone() });
    let recorded = match reading.decoder.encoding() {
        Some(encoding) if assessed.holds_a_call() => {
            let reply = reading.decoder.transcript.snapshot();
            assessed.record_in_part(keep, Editable { encoding, body, reply }).await
        }
        _ => assessed.record(keep).await,
    };
    (recorded, reading)
}

/// Sets the status and the headers of a refusal, and returns its body.
fn refuse(context: &Context, parts: &mut Parts, refused: &Refused, reading: &mut Reading) -> String {
    let Refused { verdict, wording, .. } = refused;
    let Reading { decoder, is_read, .. } = reading;
    parts.headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    parts.headers.insert(SHOULD_RETRY, HeaderValue::from_static("false"));
    set(&mut parts.headers, PACKET_HEADER, &verdict.id);
    if let Some(ticket) = &wording.ticket {
        // A model API's client expects a completion, and any other can poll.
        if !decoder.has_format() && !decoder.is_stream() && !context.enforcement.replaces_replies() {
            parts.status = StatusCode::ACCEPTED;
            parts.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
            set(&mut parts.headers, header::LOCATION, &ticket.url);
            return ticket.body(&wording.message).to_string();
        }
        set(&mut parts.headers, HOLD_HEADER, &ticket.url);
    }
    let notes = decoder.with_envelope(&Default::default());
    let refusal = wording.refusal(verdict, &notes);
    if *is_read
        && let Some(text) = refusal.replacement()
        && let Some(replaced) = decoder.replaced(&refusal, text)
    {
        return replaced;
    }
    let (content_type, body) = decoder.error_body(&refusal);
    parts.status = StatusCode::UNPROCESSABLE_ENTITY;
    parts.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    body.to_string()
}

pub(super) fn name_verdict(headers: &mut HeaderMap, id: &str) {
    set(headers, VERDICT_HEADER, id);
}

pub(super) fn set(headers: &mut HeaderMap, name: HeaderName, value: &str) {
    if let Ok(value) = HeaderValue::from_str(value) {
        headers.insert(name, value);
    }
}
