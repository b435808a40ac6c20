//! Shadow mode: a body goes through as it comes, and is judged once it is over.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::{Body, Frame};

use super::{
    record::Filing,
    request::into_bytes,
    respond::{Plan, over_limit},
    session::Session,
};
use crate::wire::Decoder;

pub(super) struct Observed<B> {
    pub inner: Pin<Box<B>>,
    copy: Option<Copy>,
}

struct Copy {
    session: Arc<Session>,
    id: String,
    plan: Plan,
    decoder: Decoder,
    /// The bytes of a body that is read whole.
    whole: Vec<u8>,
    read: Result<(), String>,
}

impl Copy {
    fn push(&mut self, data: &[u8]) -> Result<(), String> {
        let limit = self.session.gate.0.settings.max_body_bytes;
        if self.plan.is_stream {
            self.decoder.push(data);
            while self.decoder.next(false).transpose()?.is_some() {}
        } else if self.whole.len() + data.len() <= limit {
            self.whole.extend_from_slice(data);
        } else {
            return Err(over_limit(limit));
        }
        if self.decoder.pending().max(self.decoder.transcript.size) > limit {
            Err(over_limit(limit))
        } else {
            Ok(())
        }
    }

    async fn judge(mut self) {
        let limit = self.session.gate.0.settings.max_body_bytes;
        let read = self.read.and_then(|()| match self.plan.is_stream {
            true => self.decoder.read_rest(),
            false => self.plan.read(&self.whole, limit, &mut self.decoder),
        });
        let format = self.decoder.format_name();
        let judged = self.session.judge(self.id, self.decoder.transcript.into_run(), read.err()).await;
        drop(self.session.record(judged, Filing::of(format)).await);
    }
}

impl<B: Body> Observed<B> {
    pub(super) fn new(session: Arc<Session>, id: String, plan: Plan, body: B) -> Self {
        let decoder = Decoder::new(&session.gate.0.formats, plan.framing);
        Self {
            inner: Box::pin(body),
            copy: Some(Copy { session, id, plan, decoder, whole: Vec::new(), read: Ok(()) }),
        }
    }

    pub(super) fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let frame = ready!(self.inner.as_mut().poll_frame(cx)).map(|frame| frame.map(into_bytes));
        let data = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
        if let Some((copy, data)) = self.copy.as_mut().filter(|copy| copy.read.is_ok()).zip(data) {
            copy.read = copy.push(data);
        }
        if data.is_none() || self.inner.is_end_stream() {
            self.finish();
        }
        Poll::Ready(frame)
    }
}

impl<B> Observed<B> {
    fn finish(&mut self) {
        if let Some(copy) = self.copy.take() {
            copy.session.gate.clone().detach(copy.judge());
        }
    }
}

impl<B> Drop for Observed<B> {
    fn drop(&mut self) {
        self.finish();
    }
}
