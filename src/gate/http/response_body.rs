//! The body that a client gets.

use std::{
    collections::VecDeque,
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use pin_project::pin_project;

use crate::gate::{
    idempotency::Recording,
    response::into_bytes,
    stream::{Guarded, Observed},
};

/// The response body of a [`ReceiptService`](crate::ReceiptService): the inner service's body if the reply is
/// allowed, or else what the gate sends in its place.
#[pin_project]
pub struct ResponseBody<B: Body>(#[pin] Kind<B>);

#[pin_project(project = Projected)]
enum Kind<B: Body> {
    Untouched(#[pin] B),
    /// Frames that were read for the verdict, then whatever was not.
    Replayed {
        frames: VecDeque<Result<Frame<Bytes>, B::Error>>,
        rest: Option<Pin<Box<B>>>,
    },
    Guarded(Box<Guarded<B>>),
    Observed(Box<Observed<B>>),
    Recorded(Box<RecordingBody<B>>),
}

impl<B: Body> ResponseBody<B> {
    pub(super) fn untouched(body: B) -> Self {
        Self(Kind::Untouched(body))
    }

    pub(crate) fn ours(bytes: Bytes) -> Self {
        Self::replayed((!bytes.is_empty()).then(|| Ok(Frame::data(bytes))).into_iter().collect(), None)
    }

    pub(super) fn replayed(
        frames: VecDeque<Result<Frame<Bytes>, B::Error>>,
        rest: Option<Pin<Box<B>>>,
    ) -> Self {
        Self(Kind::Replayed { frames, rest })
    }

    pub(super) fn guarded(body: Guarded<B>) -> Self {
        Self(Kind::Guarded(Box::new(body)))
    }

    /// The same body, copied into `recording` as it goes out.
    pub(super) fn recorded(self, mut recording: Recording) -> Self {
        recording.store_if(self.is_end_stream());
        Self(Kind::Recorded(Box::new(RecordingBody { inner: Box::pin(self), recording })))
    }

    pub(super) fn observed(body: Observed<B>) -> Self {
        Self(Kind::Observed(Box::new(body)))
    }
}

/// An empty body, which tower-http's timeout and other layers outside this one ask for.
impl<B: Body> Default for ResponseBody<B> {
    fn default() -> Self {
        Self::ours(Bytes::new())
    }
}

impl<B: Body> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}

impl<B: Body> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        match self.project().0.project() {
            Projected::Untouched(body) => body.poll_frame(cx).map_ok(into_bytes),
            Projected::Replayed { frames, rest } => match (frames.pop_front(), rest) {
                (None, Some(rest)) => rest.as_mut().poll_frame(cx).map_ok(into_bytes),
                (frame, _) => Poll::Ready(frame),
            },
            Projected::Guarded(body) => body.poll_frame(cx),
            Projected::Observed(body) => body.poll_frame(cx),
            Projected::Recorded(body) => body.poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            Kind::Untouched(body) => body.is_end_stream(),
            Kind::Replayed { frames, rest } => {
                frames.is_empty() && rest.as_ref().is_none_or(|rest| rest.is_end_stream())
            }
            Kind::Guarded(body) => body.is_end_stream(),
            Kind::Observed(body) => body.inner.is_end_stream(),
            Kind::Recorded(body) => body.inner.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Kind::Untouched(body) => body.size_hint(),
            // HTTP/1.1 can send trailers only if the length is not announced.
            Kind::Replayed { frames, rest: None } => {
                let lengths = frames.iter().map(|frame| Some(frame.as_ref().ok()?.data_ref()?.len() as u64));
                lengths.sum::<Option<u64>>().map_or_else(SizeHint::default, SizeHint::with_exact)
            }
            Kind::Replayed { .. } | Kind::Guarded(_) => SizeHint::default(),
            Kind::Observed(body) => body.inner.size_hint(),
            Kind::Recorded(body) => body.inner.size_hint(),
        }
    }
}

struct RecordingBody<B: Body> {
    inner: Pin<Box<ResponseBody<B>>>,
    recording: Recording,
}

impl<B: Body> RecordingBody<B> {
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let frame = ready!(self.inner.as_mut().poll_frame(cx));
        match frame.as_ref().map(|frame| frame.as_ref().map(Frame::data_ref)) {
            Some(Ok(Some(data))) => {
                self.recording.push(data);
                self.recording.store_if(self.inner.is_end_stream());
            }
            Some(Err(_)) => self.recording.give_up(),
            Some(Ok(None)) | None => self.recording.store_if(true),
        }
        Poll::Ready(frame)
    }
}

/// A client may leave at the reply's last event, before the body has ended.
impl<B: Body> Drop for RecordingBody<B> {
    fn drop(&mut self) {
        self.recording.store_if(matches!(&self.inner.0, Kind::Guarded(body) if body.has_said_everything()));
    }
}
