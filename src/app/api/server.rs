//! Authenticates each request, makes its retries safe, and routes it.

use std::{net::SocketAddr, sync::Arc};

use axum::{
    Json, Router,
    body::Body,
    extract::DefaultBodyLimit,
    response::Response,
    routing::{get, post},
};
use http::{HeaderMap, HeaderValue, Request, StatusCode, header};
use serde_json::Value;
use tokio::sync::watch;
use tower::ServiceExt;

use super::{calls, input::Problem, litellm, replies, settlements, stripe};
use crate::{
    app::relay::{Limits, admin, announce, bind, finish, serve, shutdown_signal},
    gate::{Admission, Gate, Mode, RequestHead, problem::problem},
    review::auth::is_same,
    types::ConfigError,
};

const MIN_TOKEN_BYTES: usize = 16;
const STRIPE_PATH: &str = "/v1/webhooks/stripe";

pub(crate) struct Secrets {
    token: String,
    stripe: Option<String>,
}

impl Secrets {
    pub(crate) fn from_environment() -> Result<Self, ConfigError> {
        let read = |name| {
            std::env::var(name).ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
        };
        match read("RECEIPTS_API_TOKEN") {
            Some(token) if token.len() >= MIN_TOKEN_BYTES => {
                Ok(Self { token, stripe: read("RECEIPTS_STRIPE_SECRET") })
            }
            _ => Err(ConfigError::new(
                "RECEIPTS_API_TOKEN",
                "set it to a secret of at least 16 characters, such as the output of `openssl rand -hex 32`",
            )),
        }
    }

    /// LiteLLM sends its key in `x-api-key`.
    fn is_presented_in(&self, headers: &HeaderMap) -> bool {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let bearer = text("authorization").and_then(|value| value.split_once(' '));
        let bearer =
            bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token);
        bearer.into_iter().chain(text("x-api-key")).any(|token| is_same(token.trim(), &self.token))
    }
}

struct Api {
    gate: Gate,
    secrets: Secrets,
    router: Router,
    /// Each request holds a receiver, since it goes on after its client has left.
    in_flight: watch::Sender<()>,
}

/// Serves until SIGINT or SIGTERM.
pub(crate) async fn run(
    gate: Gate,
    secrets: Secrets,
    listen: SocketAddr,
    admin: Option<SocketAddr>,
) -> Result<(), ConfigError> {
    let stop = shutdown_signal()?;
    let listener = bind(listen).await?;
    if let Some(address) = admin {
        admin::start(bind(address).await?, gate.clone())?;
    }
    let router = router(&gate, &secrets)?;
    let api = Arc::new(Api { gate: gate.clone(), secrets, router, in_flight: watch::Sender::new(()) });
    announce("listening on", &listener);
    let in_flight = api.in_flight.clone();
    let answer = move |request: Request<_>, _| Arc::clone(&api).answer_to_completion(request.map(Body::new));
    let deadline = serve(listener, Limits::default(), answer, stop).await;
    finish(&gate, &in_flight, deadline).await;
    Ok(())
}

fn router(gate: &Gate, secrets: &Secrets) -> Result<Router, ConfigError> {
    let description: Value = serde_saphyr::from_str(include_str!("openapi.yaml"))
        .map_err(|error| ConfigError::new("openapi.yaml", error))?;
    let mut router = Router::new()
        .route("/v1/calls", post(calls::decide))
        .route("/v1/calls/{id}/result", post(calls::report))
        .route("/v1/replies", post(replies::decide))
        .route("/v1/holds/{id}", get(replies::hold))
        .route("/v1/settlements", post(settlements::settle))
        .route("/beta/litellm_basic_guardrail_api", post(litellm::guard))
        .route("/openapi.json", get(Json(description)));
    if let Some(secret) = secrets.stripe.clone() {
        router =
            router.route(STRIPE_PATH, post(stripe::receive).layer(axum::Extension(stripe::Secret(secret))));
    }
    Ok(router
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "There is no such route. /openapi.json lists them.")
        })
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "This route takes another method.")
        })
        .layer(DefaultBodyLimit::max(gate.max_body_bytes()))
        .with_state(gate.clone()))
}

impl Api {
    /// Finishes the request even if its client leaves,
    /// so that a retry with the same key finds the stored answer.
    async fn answer_to_completion(self: Arc<Self>, request: Request<Body>) -> Response {
        let in_flight = self.in_flight.subscribe();
        let answering = tokio::spawn(async move {
            let (parts, body) = self.answer(request).await.into_parts();
            // A response is stored for a retry as it is read.
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
            drop(in_flight);
            Response::from_parts(parts, body.into())
        });
        answering.await.unwrap_or_else(|_| problem(StatusCode::INTERNAL_SERVER_ERROR, "The request failed."))
    }

    async fn answer(&self, request: Request<Body>) -> Response {
        let (parts, body) = request.into_parts();
        // Stripe cannot send a token. It signs its events instead.
        let is_from_stripe = self.secrets.stripe.is_some() && parts.uri.path() == STRIPE_PATH;
        if !is_from_stripe && !self.secrets.is_presented_in(&parts.headers) {
            let mut response =
                problem(StatusCode::UNAUTHORIZED, "Send the API's token as `Authorization: Bearer TOKEN`.");
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            return response;
        }
        let no_headers = HeaderMap::new();
        let head = RequestHead {
            method: &parts.method,
            path: parts.uri.path(),
            query: "",
            // Only a holder of the token may make the store keep a key.
            headers: if is_from_stripe { &no_headers } else { &parts.headers },
            caller: None,
            conversation: None,
            outer: None,
        };
        match self.gate.receive(Mode::Enforce, head, body).admit().await {
            Admission::Answered(response) => response.map(Body::from),
            Admission::Runs(admitted, body) => {
                let Ok(response) = self.router.clone().oneshot(Request::from_parts(parts, body)).await;
                admitted.relay(response).map(Body::new)
            }
        }
    }
}
