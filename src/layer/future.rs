use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use http::{Request, Response, request::Parts};
use http_body::Body;
use pin_project::pin_project;
use tower::Service;

use crate::gate::{Admission, Admitted, RequestBody, ResponseBody};

type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// The future of [`ReceiptService`](crate::ReceiptService).
#[pin_project]
pub struct ResponseFuture<S: Service<Request<RequestBody<In>>>, In, Out: Body>(
    #[pin] State<S, S::Future, In, Out>,
);

#[pin_project(project = Projected)]
enum State<S, F, In, Out: Body> {
    /// The gate is deciding whether the service runs at all.
    Admitting {
        admission: Boxed<Admission<In>>,
        waiting: Option<(S, Box<Parts>)>,
    },
    Running {
        #[pin]
        inner: F,
        admitted: Option<Admitted<In>>,
    },
    Judging(Boxed<Response<ResponseBody<Out>>>),
}

impl<S: Service<Request<RequestBody<In>>>, In, Out: Body> ResponseFuture<S, In, Out> {
    pub(super) fn admitting(
        service: S,
        parts: Parts,
        admission: impl Future<Output = Admission<In>> + Send + 'static,
    ) -> Self {
        Self(State::Admitting { admission: Box::pin(admission), waiting: Some((service, Box::new(parts))) })
    }

    pub(super) fn running(inner: S::Future, admitted: Admitted<In>) -> Self {
        Self(State::Running { inner, admitted: Some(admitted) })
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
                Projected::Admitting { admission, waiting } => {
                    match (ready!(admission.as_mut().poll(cx)), waiting.take()) {
                        (Admission::Answered(response), _) => {
                            return Poll::Ready(Ok(response.map(ResponseBody::ours)));
                        }
                        (Admission::Runs(admitted, body), Some((mut service, parts))) => {
                            let inner = service.call(Request::from_parts(*parts, body));
                            state.set(State::Running { inner, admitted: Some(admitted) });
                        }
                        (Admission::Runs(..), None) => return Poll::Pending,
                    }
                }
                Projected::Running { inner, admitted } => {
                    let response = ready!(inner.poll(cx))?;
                    let Some(admitted) = admitted.take() else { return Poll::Pending };
                    match admitted.pass(response) {
                        Ok(response) => return Poll::Ready(Ok(response)),
                        Err((admitted, response)) => {
                            state.set(State::Judging(Box::pin(admitted.respond(response))))
                        }
                    }
                }
                Projected::Judging(judging) => return judging.as_mut().poll(cx).map(Ok),
            }
        }
    }
}
