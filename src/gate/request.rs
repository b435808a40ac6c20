//! The way in: a request's body is copied as the handler reads it, for the history that it holds.

use std::{
    fmt,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Buf, Bytes};
use http::{HeaderMap, Method, Response, StatusCode, header};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;

use super::{CallGate, Gate, Mode, ResponseBody, respond, session::Session, waiting::POLL_PARAMETER};
use crate::{model::lock, wire::END_OF_STREAM_ID};

/// How long to wait for the rest of a body that the handler did not read.
const DRAIN_TIME: Duration = Duration::from_millis(250);

type Leftover<B> = Arc<Mutex<Option<Pin<Box<B>>>>>;

/// The request body that the inner service receives: the same frames, unbuffered.
pub struct RequestBody<B> {
    inner: Option<Pin<Box<B>>>,
    /// `None` once there is nothing more to copy.
    copy: Option<(Arc<Session>, Leftover<B>)>,
}

impl<B> fmt::Debug for RequestBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestBody").finish_non_exhaustive()
    }
}

impl<B: Body> Body for RequestBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let Some(inner) = &mut self.inner else { return Poll::Ready(None) };
        let frame = ready!(inner.as_mut().poll_frame(cx)).map(|frame| frame.map(into_bytes));
        let data = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
        if !data.zip(self.copy.as_ref()).is_some_and(|(data, (session, _))| copy(session, data)) {
            self.copy = None;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.inner.as_ref().is_none_or(|inner| inner.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.as_ref().map_or_else(|| SizeHint::with_exact(0), |inner| inner.size_hint())
    }
}

impl<B> Drop for RequestBody<B> {
    fn drop(&mut self) {
        if let Some((_, leftover)) = &self.copy {
            *lock(leftover) = self.inner.take();
        }
    }
}

pub(super) fn into_bytes(frame: Frame<impl Buf>) -> Frame<Bytes> {
    frame.map_data(|mut data| data.copy_to_bytes(data.remaining()))
}

/// Returns whether more is wanted.
fn copy(session: &Session, data: &[u8]) -> bool {
    let mut state = session.state();
    let Some((body, _)) = &mut state.request else { return false };
    if body.len() + data.len() > session.gate.0.settings.max_body_bytes {
        (state.request, state.request_too_large) = (None, true);
        return false;
    }
    body.extend_from_slice(data);
    true
}

pub(super) fn header_text(headers: &HeaderMap, name: impl header::AsHeaderName) -> String {
    let values: Vec<_> =
        headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
    values.join(",").to_ascii_lowercase()
}

/// One request on its way through an adapter.
pub(crate) struct Exchange<B> {
    pub calls: CallGate,
    leftover: Leftover<B>,
    is_head: bool,
    is_reconnection: bool,
    /// What a poll for a held reply presents.
    ticket: Option<String>,
}

impl<B: Body> Exchange<B> {
    pub(crate) fn open(
        gate: &Gate,
        mode: Mode,
        method: &Method,
        (path, query): (&str, &str),
        headers: &HeaderMap,
        body: B,
    ) -> (Self, RequestBody<B>) {
        let calls = CallGate::new(gate, mode, format!("{method} {path}"));
        let content_type = header_text(headers, header::CONTENT_TYPE);
        // `curl -d` labels JSON as a form.
        let may_hold_history = content_type.is_empty()
            || ["json", "text/", "urlencoded"].iter().any(|part| content_type.contains(part));
        let copies = may_hold_history && !body.is_end_stream();
        calls.0.state().request =
            copies.then(|| (Vec::new(), header_text(headers, header::CONTENT_ENCODING)));
        let leftover = Leftover::default();
        let body = RequestBody {
            inner: Some(Box::pin(body)),
            copy: copies.then(|| (Arc::clone(&calls.0), Arc::clone(&leftover))),
        };
        let is_reconnection =
            mode != Mode::Shadow && headers.get("last-event-id").is_some_and(|id| id == END_OF_STREAM_ID);
        let ticket = query
            .split('&')
            .find_map(|pair| pair.strip_prefix(POLL_PARAMETER))
            .filter(|_| method == Method::GET && mode != Mode::Shadow);
        // A second slash would make the URL of a poll point to another host.
        calls.0.state().entrance.0 = format!("/{}", path.trim_start_matches(['/', '\\']));
        (
            Self {
                calls,
                leftover,
                is_head: method == Method::HEAD,
                is_reconnection,
                ticket: ticket.map(str::to_owned),
            },
            body,
        )
    }

    /// Takes over from a layer further out, so that a route can have its own mode or gate.
    pub(crate) fn nest_in(&self, outer: &CallGate) {
        let mut state = outer.0.state();
        self.calls.adopt(state.identity.caller.as_ref(), state.identity.conversation.as_ref());
        (state.inner, state.request) = (Some(Arc::clone(&self.calls.0)), None);
    }

    /// Answers a poll for a held reply, or a browser that reconnects to a stream that we ended. The agent must not
    /// run again. Call it once the caller is adopted.
    pub(crate) fn answer_without_running(
        &self,
    ) -> Option<impl Future<Output = Response<Bytes>> + Send + use<B>> {
        let mut state = self.calls.0.state();
        state.entrance.1 = state.identity.caller_id().map(str::to_owned);
        (self.is_reconnection || self.ticket.is_some()).then(|| {
            let (gate, ticket, (path, caller)) =
                (self.calls.0.gate.clone(), self.ticket.clone(), state.entrance.clone());
            async move {
                let Some(ticket) = ticket else {
                    let mut response = Response::new(Bytes::new());
                    *response.status_mut() = StatusCode::NO_CONTENT;
                    return response;
                };
                gate.poll(format!("{path}?{POLL_PARAMETER}{ticket}"), &ticket, caller.as_deref()).await
            }
        })
    }

    /// Judges the inner service's response, and returns what the client gets.
    pub(crate) async fn respond<R: Body>(self, response: Response<R>) -> Response<ResponseBody<R>> {
        let session = self.calls.0;
        let is_superseded = session.state().inner.is_some();
        let Some(plan) = respond::Plan::of(&response).filter(|_| !self.is_head && !is_superseded) else {
            return respond::pass(&session, response);
        };
        let leftover = lock(&self.leftover).take().filter(|body| !body.is_end_stream());
        if let Some(mut body) = leftover.filter(|_| tokio::runtime::Handle::try_current().is_ok()) {
            let drain = async {
                while body
                    .frame()
                    .await
                    .and_then(|frame| into_bytes(frame.ok()?).into_data().ok())
                    .is_some_and(|data| copy(&session, &data))
                {}
            };
            drop(tokio::time::timeout(DRAIN_TIME, drain).await);
        }
        respond::inspect(session, plan, response).await
    }
}
