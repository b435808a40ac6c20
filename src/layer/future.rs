use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::Response;
use http_body::Body;
use pin_project::pin_project;

use crate::gate::{Exchange, ResponseBody};

/// The future of [`ReceiptService`](crate::ReceiptService).
#[pin_project]
pub struct ResponseFuture<F, In, Out: Body>(#[pin] State<F, In, Out>);

#[pin_project(project = Projected)]
enum State<F, In, Out: Body> {
    Running {
        #[pin]
        inner: F,
        exchange: Option<Exchange<In>>,
    },
    Judging(Pin<Box<dyn Future<Output = Response<ResponseBody<Out>>> + Send>>),
}

impl<F, In, Out: Body<Error: Send> + Send + 'static> ResponseFuture<F, In, Out> {
    pub(super) fn running(inner: F, exchange: Exchange<In>) -> Self {
        Self(State::Running { inner, exchange: Some(exchange) })
    }

    pub(super) fn answered(answer: impl Future<Output = Response<Bytes>> + Send + 'static) -> Self {
        Self(State::Judging(Box::pin(async { answer.await.map(ResponseBody::ours) })))
    }
}

impl<F, In, Out: Body> fmt::Debug for ResponseFuture<F, In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}

impl<F, E, In, Out> Future for ResponseFuture<F, In, Out>
where
    F: Future<Output = Result<Response<Out>, E>>,
    In: Body + Send + 'static,
    Out: Body<Error: Send> + Send + 'static,
{
    type Output = Result<Response<ResponseBody<Out>>, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = self.project().0;
        loop {
            match state.as_mut().project() {
                Projected::Running { inner, exchange } => {
                    let response = ready!(inner.poll(cx))?;
                    let Some(exchange) = exchange.take() else { return Poll::Pending };
                    state.set(State::Judging(Box::pin(exchange.respond(response))));
                }
                Projected::Judging(judging) => return judging.as_mut().poll(cx).map(Ok),
            }
        }
    }
}
