use std::{
    fmt,
    future::{Ready, ready},
    pin::Pin,
    rc::Rc,
    sync::Arc,
};

use actix_web::{
    Error, HttpMessage, HttpResponse,
    body::MessageBody,
    dev::{Payload, Service, ServiceRequest, ServiceResponse, Transform, forward_ready},
    error::InternalError,
};

use super::convert::{self, FromActix, FromPayload, ToActix};
use crate::{
    gate::{Admission, Admitted, Gate, Mode, RequestHead, ResponseBody},
    types::{Caller, ConversationId},
};

type Lookup<T> = Option<Arc<dyn Fn(&ServiceRequest) -> Option<T> + Send + Sync>>;

/// Checks every reply of an actix-web service, as [`ReceiptLayer`](crate::ReceiptLayer) does for tower.
///
/// Add it with `.wrap`, before `Compress`. The [module's guide](crate::actix) has a fuller example.
///
/// ```
/// use actix_web::{App, web};
/// use tower_receipts::{CallGate, Gate, actix::ReceiptMiddleware};
///
/// let gate = Gate::builder().build()?;
/// let app = App::new()
///     .route("/chat", web::post().to(|_calls: CallGate| async { "Hello." }))
///     .wrap(ReceiptMiddleware::new(gate));
/// # Ok::<(), tower_receipts::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct ReceiptMiddleware {
    gate: Gate,
    mode: Mode,
    caller: Lookup<Caller>,
    conversation: Lookup<ConversationId>,
}

impl ReceiptMiddleware {
    /// A middleware in the gate's mode. Build the gate outside `HttpServer::new`, so that workers share it.
    pub fn new(gate: Gate) -> Self {
        Self { mode: gate.mode(), gate, caller: None, conversation: None }
    }

    /// Sets the mode for the routes under this middleware.
    #[must_use]
    pub fn mode(mut self, mode: Mode) -> Self {
        self.mode = mode;
        self
    }

    /// Finds the caller when the request has no [`Caller`] extension. Use only what you have authenticated.
    #[must_use]
    pub fn caller(
        mut self,
        find: impl Fn(&ServiceRequest) -> Option<Caller> + Send + Sync + 'static,
    ) -> Self {
        self.caller = Some(Arc::new(find));
        self
    }

    /// Finds the conversation when the request has no [`ConversationId`] extension.
    #[must_use]
    pub fn conversation(
        mut self,
        find: impl Fn(&ServiceRequest) -> Option<ConversationId> + Send + Sync + 'static,
    ) -> Self {
        self.conversation = Some(Arc::new(find));
        self
    }
}

impl fmt::Debug for ReceiptMiddleware {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReceiptMiddleware")
            .field("gate", &self.gate)
            .field("mode", &self.mode)
            .finish_non_exhaustive()
    }
}

impl<S, B> Transform<S, ServiceRequest> for ReceiptMiddleware
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>, Error = Error> + 'static,
    B: MessageBody + 'static,
{
    type Response = ServiceResponse;
    type Error = Error;
    type Transform = ReceiptMiddlewareService<S>;
    type InitError = ();
    type Future = Ready<Result<Self::Transform, ()>>;

    fn new_transform(&self, inner: S) -> Self::Future {
        ready(Ok(ReceiptMiddlewareService { inner: Rc::new(inner), middleware: self.clone() }))
    }
}

/// The service that [`ReceiptMiddleware`] makes.
#[derive(Debug)]
pub struct ReceiptMiddlewareService<S> {
    inner: Rc<S>,
    middleware: ReceiptMiddleware,
}

impl<S, B> Service<ServiceRequest> for ReceiptMiddlewareService<S>
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>, Error = Error> + 'static,
    B: MessageBody + 'static,
{
    type Response = ServiceResponse;
    type Error = Error;
    type Future = Pin<Box<dyn Future<Output = Result<ServiceResponse, Error>>>>;

    forward_ready!(inner);

    fn call(&self, mut request: ServiceRequest) -> Self::Future {
        let ReceiptMiddleware { gate, mode, caller, conversation } = &self.middleware;
        let method = http::Method::from_bytes(request.method().as_str().as_bytes()).unwrap_or_default();
        let payload = FromPayload(request.take_payload());
        let headers = convert::headers(request.headers());
        let own_caller = request.extensions().get().cloned();
        let own_conversation = request.extensions().get().cloned();
        let outer = request.extensions().get().cloned();
        let head = RequestHead {
            method: &method,
            path: request.path(),
            query: request.query_string(),
            headers: &headers,
            caller: Option::or_else(own_caller, || caller.as_ref()?(&request)),
            conversation: Option::or_else(own_conversation, || conversation.as_ref()?(&request)),
            outer,
        };
        let exchange = gate.receive(*mode, head, payload);
        let inner = Rc::clone(&self.inner);
        request.extensions_mut().insert(exchange.calls());
        Box::pin(async move {
            let (admitted, body) = match exchange.admit().await {
                Admission::Runs(admitted, body) => (admitted, body),
                Admission::Answered(answer) => {
                    let head = HttpResponse::Ok().finish().drop_body();
                    let has_body = answer.status() != http::StatusCode::NO_CONTENT;
                    return Ok(request.into_response(convert::restore(
                        head,
                        answer.map(ResponseBody::<FromActix>::ours),
                        has_body,
                    )));
                }
            };
            request.set_payload(Payload::Stream { payload: Box::pin(ToActix(Box::pin(body))) });
            match inner.call(request).await {
                Ok(response) => {
                    let (request, response) = response.map_into_boxed_body().into_parts();
                    Ok(ServiceResponse::new(request, respond(admitted, response).await))
                }
                // An inner middleware's error, such as a timeout, becomes a response further out.
                Err(error) if admitted.needs_every_response() => {
                    let response = respond(admitted, error.error_response()).await;
                    Err(InternalError::from_response(error, response).into())
                }
                Err(error) => Err(error),
            }
        })
    }
}

async fn respond(admitted: Admitted<FromPayload>, response: HttpResponse) -> HttpResponse {
    let (head, response) = convert::split(response);
    let has_body = response.body().is_present();
    convert::restore(head, admitted.respond(response).await, has_body)
}
