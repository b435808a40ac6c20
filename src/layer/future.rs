use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use http::{Request, Response, request::Parts};
use http_body::Body;
use pin_project::pin_project;
use tower::Service;

use crate::gate::{Entry, Exchange, RequestBody, ResponseBody};

type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// The future of [`ReceiptService`](crate::ReceiptService).
#[pin_project]
pub struct ResponseFuture<S: Service<Request<RequestBody<In>>>, In, Out: Body>(
    #[pin] State<S, S::Future, In, Out>,
);

#[pin_project(project = Projected)]
enum State<S, F, In, Out: Body> {
    /// The gate is deciding whether the service runs at all.
    Entering {
        entry: Boxed<Entry<In>>,
        waiting: Option<(S, Box<Parts>)>,
    },
    Running {
        #[pin]
        inner: F,
        exchange: Option<Exchange<In>>,
    },
    Judging(Boxed<Response<ResponseBody<Out>>>),
}

impl<S: Service<Request<RequestBody<In>>>, In, Out: Body> ResponseFuture<S, In, Out> {
    pub(super) fn entering(
        service: S,
        parts: Parts,
        entry: impl Future<Output = Entry<In>> + Send + 'static,
    ) -> Self {
        Self(State::Entering { entry: Box::pin(entry), waiting: Some((service, Box::new(parts))) })
    }

    pub(super) fn running(inner: S::Future, exchange: Exchange<In>) -> Self {
        Self(State::Running { inner, exchange: Some(exchange) })
    }
}

impl<S: Service<Request<RequestBody<In>>>, In, Out: Body> fmt::Debug for ResponseFuture<S, In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}

impl<S, In, Out> Future for ResponseFuture<S, In, Out>
where
    S: Service<Request<RequestBody<In>>, Response = Response<Out>>,
    In: Body + Send + 'static,
    Out: Body<Error: Send> + Send + 'static,
{
    type Output = Result<Response<ResponseBody<Out>>, S::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = self.project().0;
        loop {
            match state.as_mut().project() {
                Projected::Entering { entry, waiting } => {
                    match (ready!(entry.as_mut().poll(cx)), waiting.take()) {
                        (Entry::Answered(response), _) => {
                            return Poll::Ready(Ok(response.map(ResponseBody::ours)));
                        }
                        (Entry::Runs(exchange, body), Some((mut service, parts))) => {
                            let inner = service.call(Request::from_parts(*parts, body));
                            state.set(State::Running { inner, exchange: Some(exchange) });
                        }
                        (Entry::Runs(..), None) => return Poll::Pending,
                    }
                }
                Projected::Running { inner, exchange } => {
                    let response = ready!(inner.poll(cx))?;
                    let Some(exchange) = exchange.take() else { return Poll::Pending };
                    match exchange.pass(response) {
                        Ok(response) => return Poll::Ready(Ok(response)),
                        Err((exchange, response)) => {
                            state.set(State::Judging(Box::pin(exchange.respond(response))))
                        }
                    }
                }
                Projected::Judging(judging) => return judging.as_mut().poll(cx).map(Ok),
            }
        }
    }
}
