use std::task::{Context, Poll};

use http::{Request, Response};
use http_body::Body;
use tower::Service;

use super::{ReceiptLayer, ResponseFuture};
use crate::gate::{Exchange, RequestBody, ResponseBody};

/// The service that [`ReceiptLayer`] makes.
#[derive(Clone, Debug)]
pub struct ReceiptService<S> {
    pub(super) inner: S,
    pub(super) layer: ReceiptLayer,
}

impl<S, In, Out> Service<Request<In>> for ReceiptService<S>
where
    S: Service<Request<RequestBody<In>>, Response = Response<Out>> + Clone,
    In: Body + Send + 'static,
    Out: Body<Error: Send> + Send + 'static,
{
    type Response = Response<ResponseBody<Out>>;
    type Error = S::Error;
    type Future = ResponseFuture<S, In, Out>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let ReceiptLayer { gate, mode, caller, conversation } = &self.layer;
        let (mut parts, body) = request.into_parts();
        // A nested router strips its prefix, and a client that polls needs it.
        #[cfg(feature = "axum")]
        let uri =
            parts.extensions.get::<axum::extract::OriginalUri>().map_or(&parts.uri, |original| &original.0);
        #[cfg(not(feature = "axum"))]
        let uri = &parts.uri;
        let (mut exchange, body) = Exchange::open(
            gate,
            *mode,
            &parts.method,
            (uri.path(), uri.query().unwrap_or_default()),
            &parts.headers,
            body,
        );
        let calls = &exchange.calls;
        calls.adopt(parts.extensions.get(), parts.extensions.get());
        calls.adopt(
            caller.as_ref().and_then(|find| find(&parts)).as_ref(),
            conversation.as_ref().and_then(|find| find(&parts)).as_ref(),
        );
        if let Some(outer) = parts.extensions.insert(calls.clone()) {
            exchange.nest_in(&outer);
        }
        if exchange.is_plain() {
            return ResponseFuture::running(self.inner.call(Request::from_parts(parts, body)), exchange);
        }
        // The instance that was polled is the one that is ready.
        let clone = self.inner.clone();
        ResponseFuture::entering(std::mem::replace(&mut self.inner, clone), parts, exchange.enter(body))
    }
}
