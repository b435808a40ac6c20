//! The way in: a request's body is copied as the handler reads it, for the history that it holds.

use std::{
    borrow::Cow,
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

use sha2::{Digest, Sha256};

use super::{
    CallGate, Gate, Mode, ResponseBody,
    idempotency::{Claim, Key, Lookup, reused},
    problem, respond,
    session::Session,
    waiting::POLL_PARAMETER,
};
use crate::{types::lock, wire::END_OF_STREAM_ID};

/// How long to wait for the rest of a body that the handler did not read.
const DRAIN_TIME: Duration = Duration::from_millis(250);

/// How long the body of a repeated request may take, since no timeout of the service covers it.
const REPEAT_TIME: Duration = Duration::from_secs(60);

type Leftover<B> = Arc<Mutex<Option<Pin<Box<B>>>>>;

/// The request body that the inner service receives: the same frames, unbuffered.
pub struct RequestBody<B> {
    inner: Option<Pin<Box<B>>>,
    /// `None` once there is nothing more to copy.
    copy: Option<(Arc<Session>, Leftover<B>)>,
    /// For a request with an `Idempotency-Key`, until its body has ended.
    hashing: Option<Box<(Arc<Session>, Sha256)>>,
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
        self.hashing.iter_mut().zip(data).for_each(|(hashing, data)| hashing.1.update(data));
        self.hashing.take_if(|_| matches!(frame, Some(Err(_))));
        if data.is_none() || self.is_end_stream() {
            self.finish_hash();
        }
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

impl<B> RequestBody<B> {
    fn finish_hash(&mut self) {
        if let Some((session, hash)) = self.hashing.take().map(|hashing| *hashing) {
            session.state().request_hash = Some(session.gate.0.store.blind(&hex::encode(hash.finalize())));
        }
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

pub(super) fn header_text(headers: &HeaderMap, name: header::HeaderName) -> Cow<'_, str> {
    let values = headers.get_all(name).into_iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
    let text = values.reduce(|so_far, next| format!("{so_far},{next}").into()).unwrap_or_default();
    if text.bytes().any(|byte| byte.is_ascii_uppercase()) { text.to_ascii_lowercase().into() } else { text }
}

/// One request on its way through an adapter.
pub(crate) struct Exchange<B> {
    pub calls: CallGate,
    leftover: Option<Leftover<B>>,
    is_head: bool,
    is_reconnection: bool,
    /// What a poll for a held reply presents.
    ticket: Option<String>,
    key: Option<Box<Key>>,
    claim: Option<Box<Claim>>,
}

/// What becomes of a request that the gate may answer itself.
pub(crate) enum Entry<B> {
    Runs(Exchange<B>, RequestBody<B>),
    Answered(Response<Bytes>),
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
        let calls = CallGate::new(gate, mode, [method.as_str(), " ", path].concat());
        let content_type = header_text(headers, header::CONTENT_TYPE);
        // `curl -d` labels JSON as a form.
        let may_hold_history = content_type.is_empty()
            || ["json", "text/", "urlencoded"].iter().any(|part| content_type.contains(part));
        let copies = may_hold_history && !body.is_end_stream();
        let leftover = copies.then(Leftover::default);
        let copy = leftover.clone().map(|leftover| (Arc::clone(&calls.0), leftover));
        let body = RequestBody { inner: Some(Box::pin(body)), copy, hashing: None };
        let is_repeatable =
            method.is_safe() || mode == Mode::Shadow || gate.0.settings.idempotency_lifetime.is_zero();
        let key = (!is_repeatable)
            .then(|| Key::of(headers, || format!("{method} {path}?{query}")))
            .flatten()
            .map(Box::new);
        let is_reconnection =
            mode != Mode::Shadow && headers.get("last-event-id").is_some_and(|id| id == END_OF_STREAM_ID);
        let ticket = query
            .split('&')
            .find_map(|pair| pair.strip_prefix(POLL_PARAMETER))
            .filter(|_| method == Method::GET && mode != Mode::Shadow);
        // A second slash would make the URL of a poll point to another host.
        let mut state = calls.0.state();
        state.entrance.0 = ["/", path.trim_start_matches(['/', '\\'])].concat();
        state.request =
            copies.then(|| (Vec::new(), header_text(headers, header::CONTENT_ENCODING).into_owned()));
        drop(state);
        (
            Self {
                calls,
                leftover,
                is_head: method == Method::HEAD,
                is_reconnection,
                ticket: ticket.map(str::to_owned),
                key,
                claim: None,
            },
            body,
        )
    }

    /// Takes over from a layer further out, so that a route can have its own mode or gate.
    pub(crate) fn nest_in(&mut self, outer: &CallGate) {
        let mut state = outer.0.state();
        self.key.take_if(|_| state.has_claimed_key);
        self.calls.0.state().has_claimed_key = state.has_claimed_key;
        self.calls.adopt(state.identity.caller.as_ref(), state.identity.conversation.as_ref());
        (state.inner, state.request) = (Some(Arc::clone(&self.calls.0)), None);
    }

    /// Whether the request goes straight to the service, or has to [`Self::enter`]. Call it once the caller is adopted.
    pub(crate) fn is_plain(&mut self) -> bool {
        let mut state = self.calls.0.state();
        state.entrance.1 = state.identity.caller_id().map(str::to_owned);
        self.key.take_if(|key| !key.has_an_owner(state.identity.caller_id()));
        !self.is_reconnection && self.ticket.is_none() && self.key.is_none()
    }

    /// Answers a poll for a held reply, a browser that reconnects to a stream that we ended, or a repeated
    /// `Idempotency-Key`. For none of those may the agent run again.
    pub(crate) async fn enter(mut self, mut body: RequestBody<B>) -> Entry<B> {
        let session = Arc::clone(&self.calls.0);
        if let Some(ticket) = &self.ticket {
            let (path, caller) = session.state().entrance.clone();
            return Entry::Answered(
                session
                    .gate
                    .poll(format!("{path}?{POLL_PARAMETER}{ticket}"), ticket, caller.as_deref())
                    .await,
            );
        }
        let Some(key) = self.key.take().filter(|_| !self.is_reconnection) else {
            let mut response = Response::new(Bytes::new());
            *response.status_mut() = StatusCode::NO_CONTENT;
            return Entry::Answered(response);
        };
        body.hashing = Some(Box::new((Arc::clone(&session), Sha256::new())));
        if body.is_end_stream() {
            body.finish_hash();
        }
        match key.look_up(Arc::clone(&session)).await {
            Ok(Lookup::First(claim)) => (self.claim, session.state().has_claimed_key) = (Some(claim), true),
            Ok(Lookup::Repeat(response, None)) => return Entry::Answered(response),
            Ok(Lookup::Repeat(response, first)) => {
                body.copy = None;
                let read = async { while body.frame().await.is_some_and(|frame| frame.is_ok()) {} };
                if tokio::runtime::Handle::try_current().is_err() {
                    read.await;
                } else if tokio::time::timeout(REPEAT_TIME, read).await.is_err() {
                    return Entry::Answered(problem(
                        StatusCode::REQUEST_TIMEOUT,
                        "The body came too slowly.",
                    ));
                }
                return Entry::Answered(if session.state().request_hash == first {
                    response
                } else {
                    reused()
                });
            }
            Err(_) if session.gate.0.settings.fails_open => {}
            Err(_) => {
                let detail = "The Idempotency-Key could not be looked up, so nothing ran. Ask again.";
                return Entry::Answered(problem(StatusCode::SERVICE_UNAVAILABLE, detail));
            }
        }
        Entry::Runs(self, body)
    }

    /// What the client gets, if that needs no reading. Otherwise it all comes back, for [`Self::respond`].
    #[expect(clippy::result_large_err, reason = "boxing would cost what this path saves")]
    pub(crate) fn pass<R: Body>(
        self,
        response: Response<R>,
    ) -> Result<Response<ResponseBody<R>>, (Self, Response<R>)> {
        match self.claim.is_none() && self.plan(&response).is_none() {
            true => Ok(respond::pass(&self.calls.0, response)),
            false => Err((self, response)),
        }
    }

    #[cfg(feature = "actix")]
    pub(crate) fn has_a_key(&self) -> bool {
        self.claim.is_some()
    }

    fn plan<R: Body>(&self, response: &Response<R>) -> Option<respond::Plan> {
        respond::Plan::of(response).filter(|_| !self.is_head && self.calls.0.state().inner.is_none())
    }

    /// Judges the inner service's response, and returns what the client gets.
    pub(crate) async fn respond<R: Body>(mut self, response: Response<R>) -> Response<ResponseBody<R>> {
        let claim = self.claim.take();
        let response = match self.plan(&response) {
            Some(plan) => self.inspect(plan, response).await,
            None => respond::pass(&self.calls.0, response),
        };
        match claim {
            Some(claim) => claim.keep(response),
            None => response,
        }
    }

    async fn inspect<R: Body>(self, plan: respond::Plan, response: Response<R>) -> Response<ResponseBody<R>> {
        let session = self.calls.0;
        let leftover =
            self.leftover.and_then(|leftover| lock(&leftover).take()).filter(|body| !body.is_end_stream());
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
