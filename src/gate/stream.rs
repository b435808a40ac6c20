//! Drives a [`Guard`] over a body.

use std::{
    collections::VecDeque,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http_body::{Body, Frame};
use tokio::time::Sleep;

use super::{
    guard::Guard,
    record::{Filing, Refused, kept_stream},
    request::into_bytes,
    session::Judged,
};
use crate::types::Decision;

/// Well inside the idle timeouts of common proxies and load balancers.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// How many frames are read before other tasks get a turn.
const POLL_BUDGET: usize = 64;

type Item<B> = Result<Frame<Bytes>, <B as Body>::Error>;
type Judging = Pin<Box<dyn Future<Output = Judged> + Send>>;
/// The last bytes once the verdict is recorded, and whether they are the upstream's.
type Closing = Pin<Box<dyn Future<Output = ([Bytes; 2], bool)> + Send>>;
type Version = (usize, (usize, usize));

/// Reaches and records the stream's one verdict, even if the client goes away.
struct Judge {
    id: String,
    /// `None` once the verdict is recorded.
    guard: Option<Guard>,
    unreadable: Option<String>,
    underway: Option<(Version, Judging)>,
    /// The latest verdict, which stands for as long as nothing more is said or done.
    latest: Option<(Version, Judged)>,
}

impl Judge {
    fn start(&mut self) {
        let Some(guard) = &self.guard else { return };
        let (session, version) = (Arc::clone(&guard.session), guard.version());
        self.underway =
            Some(match self.latest.take().filter(|(at, _)| *at == version && self.unreadable.is_none()) {
                Some((_, judged)) => (version, Box::pin(std::future::ready(judged))),
                None => {
                    let (id, run, unreadable) =
                        (self.id.clone(), guard.decoder.transcript.snapshot(), self.unreadable.clone());
                    (version, Box::pin(async move { session.judge(id, run, unreadable).await }))
                }
            });
    }
}

impl Drop for Judge {
    fn drop(&mut self) {
        if self.underway.is_none() {
            self.start();
        }
        if let Some((guard, (_, judging))) = self.guard.take().zip(self.underway.take()) {
            let (session, format) = (Arc::clone(&guard.session), guard.decoder.format_name());
            guard.session.gate.detach(async move {
                let judged = judging.await;
                // A write is held until its verdict is recorded, so the client never had it.
                if judged.verdict.is_allowed() && judged.needs_to_be_durable() {
                    session.take_back(&judged).await;
                }
                drop(session.record(judged, Filing::of(format)).await);
            });
        }
    }
}

pub(super) struct Guarded<B: Body> {
    /// `None` once it has ended or been refused.
    inner: Option<Pin<Box<B>>>,
    judge: Judge,
    closing: Option<Closing>,
    /// The trailers or the error that the inner body ended with.
    last: Option<Item<B>>,
    ready: VecDeque<Item<B>>,
    keep_alive: Option<Pin<Box<Sleep>>>,
}

impl<B: Body> Guarded<B> {
    pub(super) fn new(id: String, guard: Guard, body: B) -> Self {
        let judge = Judge { id, guard: Some(guard), unreadable: None, underway: None, latest: None };
        Self {
            inner: Some(Box::pin(body)),
            judge,
            closing: None,
            last: None,
            ready: VecDeque::new(),
            keep_alive: None,
        }
    }

    pub(super) fn is_end_stream(&self) -> bool {
        self.inner.is_none() && self.judge.guard.is_none() && self.closing.is_none() && self.ready.is_empty()
    }

    /// Whether the event that ends the reply has gone out.
    pub(super) fn has_said_everything(&self) -> bool {
        let is_over = |guard: &Guard| {
            !guard.is_holding()
                && self.judge.latest.as_ref().is_some_and(|(version, _)| *version == guard.version())
        };
        self.closing.is_none() && self.ready.is_empty() && self.judge.guard.as_ref().is_none_or(is_over)
    }

    fn send(&mut self, bytes: Bytes) {
        if !bytes.is_empty() {
            self.keep_alive = None;
            self.ready.push_back(Ok(Frame::data(bytes)));
        }
    }

    pub(super) fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Option<Item<B>>> {
        for _ in 0..POLL_BUDGET {
            if let Some(item) = self.ready.pop_front() {
                return Poll::Ready(Some(item));
            }
            if let Some(closing) = &mut self.closing {
                let (last_bytes, is_allowed) = ready!(closing.as_mut().poll(cx));
                self.closing = None;
                last_bytes.into_iter().for_each(|bytes| self.send(bytes));
                self.ready.extend(self.last.take().filter(|_| is_allowed));
                self.inner.take_if(|_| !is_allowed);
            } else if let Some((version, judging)) = &mut self.judge.underway {
                let (version, judged) = (*version, ready!(judging.as_mut().poll(cx)));
                self.judge.underway = None;
                self.conclude(version, judged);
            } else if self.judge.guard.is_none() {
                let Some(inner) = &mut self.inner else { return Poll::Ready(None) };
                return inner.as_mut().poll_frame(cx).map_ok(into_bytes);
            } else if !self.advance(cx) && self.poll_inner(cx).is_pending() {
                return self.poll_keep_alive(cx).map(|bytes| Some(Ok(Frame::data(bytes))));
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// Releases what can go, and starts a verdict if one is due. Returns whether either happened.
    fn advance(&mut self, cx: &Context<'_>) -> bool {
        let Some(guard) = &mut self.judge.guard else { return false };
        // Before looking at the evidence, so that a receipt that arrives just after is not missed.
        guard.session.state().waker = Some(cx.waker().clone());
        let read = guard.read(self.inner.is_none());
        let released = guard.release();
        self.judge.unreadable = read.and_then(|()| guard.check_limits()).err();
        if guard.awaits_verdict() || self.judge.unreadable.is_some() {
            self.judge.start();
        }
        self.send(released);
        self.judge.underway.is_some() || !self.ready.is_empty()
    }

    fn poll_inner(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let (Some(inner), Some(guard)) = (&mut self.inner, &mut self.judge.guard) else {
            return Poll::Ready(());
        };
        match ready!(inner.as_mut().poll_frame(cx)).map(|frame| frame.map(into_bytes)) {
            Some(Ok(frame)) if frame.is_data() => guard.push(frame.data_ref().map_or(&[], |data| data)),
            last => (self.last, self.inner) = (last, None),
        }
        Poll::Ready(())
    }

    fn poll_keep_alive(&mut self, cx: &mut Context<'_>) -> Poll<Bytes> {
        let holding = self
            .judge
            .guard
            .as_ref()
            .filter(|guard| guard.is_holding() && tokio::runtime::Handle::try_current().is_ok());
        let Some(bytes) = holding.and_then(|guard| guard.decoder.keep_alive()) else { return Poll::Pending };
        ready!(
            self.keep_alive.get_or_insert_with(|| Box::pin(tokio::time::sleep(KEEP_ALIVE))).as_mut().poll(cx)
        );
        self.keep_alive = None;
        Poll::Ready(Bytes::from_static(bytes.as_bytes()))
    }

    fn conclude(&mut self, version: Version, judged: Judged) {
        let Some(mut guard) = self.judge.guard.take() else { return };
        let is_over = self.judge.unreadable.is_some() || self.inner.is_none() && guard.is_drained();
        if judged.verdict.is_allowed() && !is_over {
            // The verdict is recorded when the body ends, and the reply's end may have to wait for that.
            if judged.needs_to_be_durable() {
                guard.defer()
            } else {
                guard.approve(judged.hiding.as_ref())
            }
            (self.judge.guard, self.judge.latest) = (Some(guard), Some((version, judged)));
            return;
        }
        let (kept, hiding) = (
            (judged.verdict.decision == Decision::Escalate).then(|| kept_stream(&judged)),
            judged.hiding.clone(),
        );
        let concluded = guard.session.conclude(judged, guard.decoder.format_name(), kept);
        self.closing = Some(Box::pin(async move {
            if let Some(Refused { verdict, wording }) = concluded.await {
                return ([guard.ending(wording, &verdict), Bytes::new()], false);
            }
            guard.approve(hiding.as_ref());
            ([guard.release(), guard.surrender()], true)
        }));
    }
}
