//! A request's body is copied as the handler reads it, for the history that it holds.

use std::{
    fmt,
    pin::Pin,
    sync::{Arc, Mutex, atomic::Ordering},
    task::{self, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use sha2::{Digest, Sha256};

use crate::{
    gate::{context::Context, idempotency::RequestDigest, response::into_bytes},
    types::lock,
};

/// How long to wait for the rest of a body that the handler did not read.
const DRAIN_TIME: Duration = Duration::from_millis(250);

/// Where a body goes that is dropped before all of it has been copied.
pub(super) struct Leftover<B>(Arc<Mutex<Option<Pin<Box<B>>>>>);

/// The request body that the service inside a [`ReceiptLayer`](crate::ReceiptLayer) receives. It has the frames of
/// the original body, and does not hold them back.
pub struct RequestBody<B> {
    inner: Option<Pin<Box<B>>>,
    context: Arc<Context>,
    /// `None` once there is nothing more to copy.
    copying: Option<Leftover<B>>,
    /// For a request with an `Idempotency-Key`, until its body has ended.
    hashing: Option<Box<(Arc<RequestDigest>, Sha256)>>,
}

impl<B> fmt::Debug for RequestBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestBody").finish_non_exhaustive()
    }
}

impl<B: Body> RequestBody<B> {
    pub(super) fn new(context: &Arc<Context>, body: B) -> Self {
        Self { inner: Some(Box::pin(body)), context: Arc::clone(context), copying: None, hashing: None }
    }

    /// Starts to copy it into the context's history.
    pub(super) fn copy(&mut self) -> Leftover<B> {
        Leftover(Arc::clone(&self.copying.insert(Leftover(Arc::default())).0))
    }

    pub(super) fn hash_into(&mut self, digest: &Arc<RequestDigest>) {
        self.hashing = Some(Box::new((Arc::clone(digest), Sha256::new())));
        if self.is_end_stream() {
            self.finish_hash();
        }
    }

    /// Reads it to its end only for its hash.
    pub(super) async fn discard(mut self) {
        self.copying = None;
        while self.frame().await.is_some_and(|frame| frame.is_ok()) {}
    }

    fn finish_hash(&mut self) {
        if let Some((digest, hash)) = self.hashing.take().map(|hashing| *hashing) {
            drop(digest.hash.set(self.context.services.store.keyed_hash(&hex::encode(hash.finalize()))));
        }
    }
}

impl<B: Body> Body for RequestBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut task::Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let Some(inner) = &mut self.inner else { return Poll::Ready(None) };
        let frame = ready!(inner.as_mut().poll_frame(cx)).map(|frame| frame.map(into_bytes));
        let data = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
        if let Some((digest, hash)) = self.hashing.as_deref_mut() {
            digest.is_opened.store(true, Ordering::Relaxed);
            hash.update(data.map_or(&[][..], |data| data));
        }
        if matches!(frame, Some(Err(_))) {
            self.hashing = None;
        } else if data.is_none() || self.is_end_stream() {
            self.finish_hash();
        }
        if self.copying.is_some() && !data.is_some_and(|data| copy(&self.context, data)) {
            self.copying = None;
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
        if let Some(leftover) = &self.copying {
            *lock(&leftover.0) = self.inner.take();
        }
    }
}

/// Returns whether more is wanted.
fn copy(context: &Context, data: &[u8]) -> bool {
    context.history.push(data, context.services.settings.max_body_bytes)
}

impl<B: Body> Leftover<B> {
    /// Copies what the handler did not read.
    pub(super) async fn drain(self, context: &Context) {
        let Some(mut body) = lock(&self.0).take().filter(|body| !body.is_end_stream()) else { return };
        let drain = async {
            while let Some(data) =
                body.frame().await.and_then(|frame| into_bytes(frame.ok()?).into_data().ok())
            {
                if !copy(context, &data) {
                    break;
                }
            }
        };
        if tokio::runtime::Handle::try_current().is_ok() {
            drop(tokio::time::timeout(DRAIN_TIME, drain).await);
        }
    }
}
