use std::task::{Context, Poll};

use http::{Request, Response};
use http_body::Body;
use tower::{Layer, Service};

use super::{future::ResponseFuture, receipt_layer::ReceiptLayer};
use crate::gate::{RequestBody, RequestHead, ResponseBody};

/// The service that [`ReceiptLayer`] makes.
#[derive(Clone, Debug)]
pub struct ReceiptService<S> {
    inner: S,
    layer: ReceiptLayer,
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
        let head = RequestHead {
            method: &parts.method,
            path: uri.path(),
            query: uri.query().unwrap_or_default(),
            headers: &parts.headers,
            caller: parts.extensions.get().cloned().or_else(|| caller.as_ref()?(&parts)),
            conversation: parts.extensions.get().cloned().or_else(|| conversation.as_ref()?(&parts)),
            outer: parts.extensions.get().cloned(),
        };
        let exchange = gate.receive(*mode, head, body);
        parts.extensions.insert(exchange.calls());
        match exchange.admit_at_once() {
            Ok((admitted, body)) => {
                ResponseFuture::running(self.inner.call(Request::from_parts(parts, body)), admitted)
            }
            Err(exchange) => {
                // The instance that was polled is the one that is ready.
                let clone = self.inner.clone();
                ResponseFuture::admitting(std::mem::replace(&mut self.inner, clone), parts, exchange.admit())
            }
        }
    }
}

impl<S> Layer<S> for ReceiptLayer {
    type Service = ReceiptService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        ReceiptService { inner, layer: self.clone() }
    }
}
