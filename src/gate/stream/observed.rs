//! Shadow mode: a body goes through as it comes, and is judged once it is over.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::{Body, Frame};

use crate::gate::response::{BROKEN_OFF, Responding, into_bytes};

pub(in crate::gate) struct Observed<B> {
    pub inner: Pin<Box<B>>,
    copy: Option<Responding>,
}

impl<B: Body> Observed<B> {
    pub(in crate::gate) fn new(copy: Responding, body: B) -> Self {
        Self { inner: Box::pin(body), copy: Some(copy) }
    }

    pub(in crate::gate) fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let frame = ready!(self.inner.as_mut().poll_frame(cx)).map(|frame| frame.map(into_bytes));
        let data = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
        if let Some(copy) = &mut self.copy {
            data.into_iter().for_each(|data| copy.push(data));
            if matches!(frame, Some(Err(_))) {
                copy.fail(BROKEN_OFF);
            }
        }
        if data.is_none() || self.inner.is_end_stream() {
            self.copy = None;
        }
        Poll::Ready(frame)
    }
}
