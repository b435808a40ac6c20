//! Reading a response: how, going by its head, and what has arrived of it so far.

use std::{borrow::Cow, sync::Arc};

use bytes::{Buf, Bytes};
use http::{HeaderMap, HeaderName, Response, StatusCode, header};
use http_body::{Body, Frame};
use jiff::Timestamp;

use super::{
    budget::Share,
    context::Context,
    reply::{Decoded, KeepForApproval},
};
use crate::wire::{Decoder, Framing, coding};

#[derive(Clone, Debug)]
pub(super) struct Plan {
    pub framing: Framing,
    pub is_stream: bool,
    is_json: bool,
    /// Whether the body carries a reply in a binary encoding.
    is_opaque: bool,
    /// Its `Content-Encoding`.
    codings: String,
}

impl Plan {
    /// `None` when the response carries no reply.
    pub(super) fn of<B: Body>(response: &Response<B>) -> Option<Self> {
        // The last is what Anthropic's SDK asks for a batch's results in.
        const LINES: [&str; 6] =
            ["ndjson", "jsonl", "jsonlines", "json-lines", "stream+json", "application/binary"];
        if !response.status().is_success() || response.status() == StatusCode::NO_CONTENT {
            return None;
        }
        let content_type = header_text(response.headers(), header::CONTENT_TYPE);
        let media = content_type.split([';', ',']).next().unwrap_or_default().trim();
        let has_length = response.body().size_hint().exact().is_some()
            || response.headers().contains_key(header::CONTENT_LENGTH);
        let is_json = media.ends_with("json");
        let is_opaque = media.ends_with("ag-ui.event+proto");
        let (framing, is_stream) = match media {
            "text/event-stream" => (Framing::Sse, true),
            "application/vnd.amazon.eventstream" => (Framing::Aws, true),
            _ if (media.ends_with("html") || media.ends_with("xml")) && !media.starts_with("image/") => {
                (Framing::Markup, false)
            }
            _ if LINES.iter().any(|end| media.ends_with(end)) => (Framing::Lines, true),
            "" | "text/plain" | "text/markdown" => (Framing::Unknown, !has_length),
            _ if is_json || is_opaque => (Framing::Unknown, false),
            _ => return None,
        };
        let codings = header_text(response.headers(), header::CONTENT_ENCODING).into_owned();
        // Part of a compressed stream cannot be sent on its own.
        let is_stream = is_stream && coding::codings(&codings).next().is_none();
        Some(Self { framing, is_stream, is_json: is_json && framing == Framing::Unknown, is_opaque, codings })
    }
}

/// Every value of a header, in lower case and joined by commas.
pub(super) fn header_text(headers: &HeaderMap, name: HeaderName) -> Cow<'_, str> {
    let values = headers.get_all(name).into_iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
    let text = values.reduce(|so_far, next| format!("{so_far},{next}").into()).unwrap_or_default();
    if text.bytes().any(|byte| byte.is_ascii_uppercase()) { text.to_ascii_lowercase().into() } else { text }
}

pub(super) fn over_limit(limit: usize) -> String {
    format!("the body is over the limit of {limit} bytes; raise `max_body_bytes`")
}

pub(super) const BROKEN_OFF: &str = "the service broke off the body before its end";

/// A response that is arriving, and is judged once it is over. Dropping it judges what there is, in the background.
pub(super) struct Responding {
    arrived: Arrived,
    /// Whether somebody else records the verdict.
    is_handed_over: bool,
}

pub(super) struct Arrived {
    context: Arc<Context>,
    id: String,
    ended: Timestamp,
    plan: Plan,
    decoder: Decoder,
    /// The bytes of a body that is read whole.
    pieces: Vec<Bytes>,
    length: usize,
    share: Share,
    /// Why it cannot be read.
    fault: Option<String>,
}

/// A response that has been read, with what it takes to edit it.
pub(super) struct Read {
    pub decoded: Decoded,
    pub decoder: Decoder,
    pub body: Bytes,
    /// Its `Content-Encoding`.
    pub codings: String,
}

impl Responding {
    pub(super) fn new(context: Arc<Context>, id: String, plan: Plan) -> Self {
        Self { arrived: Arrived::new(context, id, plan), is_handed_over: false }
    }

    pub(super) fn push(&mut self, data: &Bytes) {
        if self.arrived.fault.is_none() {
            self.arrived.fault = self.arrived.push(data).err();
        }
    }

    /// Notes why the rest will not be read, unless there is an earlier cause.
    pub(super) fn fail(&mut self, cause: impl Into<String>) {
        self.arrived.fault.get_or_insert(cause.into());
    }

    /// Whoever calls this records the verdict.
    pub(super) fn hand_over(mut self) -> Arrived {
        self.take()
    }

    fn take(&mut self) -> Arrived {
        self.is_handed_over = true;
        self.arrived.ended = self.arrived.context.services.now();
        let empty = Arrived::new(Arc::clone(&self.arrived.context), String::new(), self.arrived.plan.clone());
        std::mem::replace(&mut self.arrived, empty)
    }
}

impl Drop for Responding {
    fn drop(&mut self) {
        if self.is_handed_over {
            return;
        }
        let context = Arc::clone(&self.arrived.context);
        let has_gone_out = !context.enforcement.is_on();
        if !has_gone_out {
            self.fail("the client left before the body was complete");
        }
        let arrived = self.take();
        context.services.background.spawn(async move {
            let recorded = arrived.read().await.decoded.assess().await.record(KeepForApproval::Nothing).await;
            if has_gone_out {
                recorded.deliver();
            }
        });
    }
}

impl Arrived {
    fn new(context: Arc<Context>, id: String, plan: Plan) -> Self {
        let decoder = Decoder::new(&context.services.formats, plan.framing);
        let share = context.services.budget.share();
        Self {
            ended: context.started,
            context,
            id,
            plan,
            decoder,
            pieces: Vec::new(),
            length: 0,
            share,
            fault: None,
        }
    }

    fn push(&mut self, data: &Bytes) -> Result<(), String> {
        let limit = self.context.services.settings.max_body_bytes;
        if self.plan.is_stream {
            self.decoder.push(data);
            while self.decoder.next(false).transpose()?.is_some() {}
            self.length = self.decoder.pending().max(self.decoder.transcript.size);
        } else {
            self.length += data.len();
            self.pieces.push(data.clone());
        }
        self.share.force(self.length);
        if self.length > limit { Err(over_limit(limit)) } else { Ok(()) }
    }

    pub(super) async fn read(mut self) -> Read {
        let context = Arc::clone(&self.context);
        let limit = self.context.services.settings.max_body_bytes;
        let bytes = if self.plan.codings.is_empty() { self.length } else { limit };
        let read = move || {
            let body =
                if let [only] = self.pieces.as_slice() { only.clone() } else { self.pieces.concat().into() };
            let unreadable = self.fault.take().or_else(|| self.decode(&body, limit).err());
            let format = self.decoder.format_name();
            let run = self.decoder.transcript.snapshot();
            let decoded =
                Decoded { context: self.context, id: self.id, at: self.ended, format, run, unreadable };
            Read { decoded, decoder: self.decoder, body, codings: self.plan.codings }
        };
        context.services.background.compute(bytes, read).await
    }

    fn decode(&mut self, body: &[u8], limit: usize) -> Result<(), String> {
        match &self.plan {
            Plan { is_stream: true, .. } => self.decoder.read_rest(),
            Plan { is_opaque: true, .. } => {
                Err("the body is protobuf, which the gate does not decode; ask the service for JSON"
                    .to_owned())
            }
            _ if body.is_empty() => Ok(()),
            Plan { codings, is_json, .. } => {
                self.decoder.read_body(&coding::decode(body, codings, limit)?, *is_json)
            }
        }
    }
}

pub(super) fn into_bytes(frame: Frame<impl Buf>) -> Frame<Bytes> {
    frame.map_data(|mut data| data.copy_to_bytes(data.remaining()))
}
