//! Drives a [`Guard`] over a body.

use std::{
    collections::VecDeque,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http_body::{Body, Frame};
use tokio::time::Sleep;

use super::{
    guard::{Guard, Version},
    judge::StreamJudge,
};
use crate::gate::{
    background::Boxed,
    reply::{Assessed, Delivery, KeepForApproval},
    response::{BROKEN_OFF, into_bytes},
};

/// Well inside the idle timeouts of common proxies and load balancers.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// How many frames are read before other tasks get a turn.
const POLL_BUDGET: usize = 64;

type Item<B> = Result<Frame<Bytes>, <B as Body>::Error>;
/// The last bytes once the verdict is recorded, and whether they are the upstream's.
type Closing = Boxed<(Bytes, bool)>;

pub(in crate::gate) struct Guarded<B: Body> {
    /// `None` once it has ended or been refused.
    inner: Option<Pin<Box<B>>>,
    judge: StreamJudge,
    closing: Option<Closing>,
    /// The trailers or the error that the inner body ended with.
    last: Option<Item<B>>,
    ready: VecDeque<Item<B>>,
    keep_alive: Option<Pin<Box<Sleep>>>,
}

impl<B: Body> Guarded<B> {
    pub(in crate::gate) fn new(judge: StreamJudge, body: B) -> Self {
        Self {
            inner: Some(Box::pin(body)),
            judge,
            closing: None,
            last: None,
            ready: VecDeque::new(),
            keep_alive: None,
        }
    }

    pub(in crate::gate) fn is_end_stream(&self) -> bool {
        self.inner.is_none() && self.judge.guard.is_none() && self.closing.is_none() && self.ready.is_empty()
    }

    /// Whether the event that ends the reply has gone out.
    pub(in crate::gate) fn has_said_everything(&self) -> bool {
        let is_over = |guard: &Guard| !guard.is_holding() && self.judge.is_up_to_date();
        self.closing.is_none() && self.ready.is_empty() && self.judge.guard.as_ref().is_none_or(is_over)
    }

    fn send(&mut self, bytes: Bytes) {
        if !bytes.is_empty() {
            self.keep_alive = None;
            self.ready.push_back(Ok(Frame::data(bytes)));
        }
    }

    pub(in crate::gate) fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Option<Item<B>>> {
        for _ in 0..POLL_BUDGET {
            if let Some(item) = self.ready.pop_front() {
                return Poll::Ready(Some(item));
            }
            if let Some(closing) = &mut self.closing {
                let (last_bytes, is_allowed) = ready!(closing.as_mut().poll(cx));
                self.closing = None;
                self.send(last_bytes);
                let last = self.last.take();
                if is_allowed {
                    self.ready.extend(last);
                } else {
                    self.inner = None;
                }
            } else if let Some((version, assessing)) = &mut self.judge.underway {
                let version = *version;
                let assessed = ready!(assessing.as_mut().poll(cx));
                self.judge.underway = None;
                self.conclude(version, assessed);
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
        // An error after the reply's end takes nothing from the reply.
        let is_broken_off = matches!(self.last, Some(Err(_))) && !self.judge.is_up_to_date();
        let Some(guard) = &mut self.judge.guard else { return false };
        // Before looking at the evidence, so that a receipt that arrives just after is not missed.
        guard.context.calls.wake_on_new_evidence(cx.waker());
        let read = guard.read(self.inner.is_none());
        let released = guard.release();
        self.judge.unreadable = read.and_then(|()| guard.check_limits()).err();
        if is_broken_off {
            self.judge.unreadable.get_or_insert(BROKEN_OFF.to_owned());
        }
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

    fn conclude(&mut self, version: Version, mut assessed: Assessed) {
        let Some(mut guard) = self.judge.guard.take() else { return };
        let is_over = self.judge.unreadable.is_some() || self.inner.is_none() && guard.is_drained();
        if assessed.verdict().is_allowed() && !is_over {
            // The verdict is recorded when the body ends, and the reply's end may have to wait for that.
            if assessed.needs_to_be_durable() || !assessed.answer_edits().is_empty() {
                guard.defer();
            } else {
                assessed.commit_early();
                guard.approve(assessed.hiding());
            }
            (self.judge.guard, self.judge.latest) = (Some(guard), Some((version, assessed)));
            return;
        }
        let editable = if assessed.holds_a_call() { guard.editable() } else { None };
        let recording = guard.context.services.background.carry(async {
            match editable {
                Some(response) => assessed.record_in_part(KeepForApproval::Transcript, response).await,
                None => assessed.record(KeepForApproval::Transcript).await,
            }
        });
        self.closing = Some(Box::pin(async move {
            match recording.await.deliver() {
                Delivery::Allowed(allowed) => (guard.release_all(&allowed), true),
                Delivery::Refused(refused) => (guard.ending(refused.wording, &refused.verdict), false),
            }
        }));
    }
}
