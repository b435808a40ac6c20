//! The review queue as web pages and as a JSON API.

pub(crate) mod access;
mod api;
pub(crate) mod auth;
pub(crate) mod cases;
pub(crate) mod conversation;
mod cookies;
pub(crate) mod decisions;
pub(crate) mod ending;
pub(crate) mod hold;
pub(crate) mod lens;
pub(crate) mod marks;
mod message;
#[cfg(feature = "oidc")]
mod oidc;
mod pages;
pub(crate) mod queue;
pub(crate) mod rate;
pub(crate) mod readiness;
mod reason;
pub(crate) mod sample;
mod stats;

use std::{
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, request::Parts};
use http_body::Body;
use http_body_util::{BodyExt, Limited};

use self::message::respond;
use crate::gate::Gate;

pub(crate) const MAX_BODY: usize = 64 << 10;

/// The pages where people decide holds, and the same as a JSON API under `api/`. It works at any path.
///
/// A reviewer signs in with a token from [`GateBuilder::reviewer`](crate::GateBuilder::reviewer), or your own
/// authentication inserts a [`Reviewer`](crate::Reviewer) into the request's extensions. Mount it outside the
/// [`ReceiptLayer`](crate::ReceiptLayer), which would read its API's answers as replies.
///
/// ```
/// # use tower_receipts::{Gate, Review};
/// # let gate = Gate::builder().build()?;
/// let app: axum::Router = axum::Router::new().nest_service("/review", Review::new(gate));
/// # Ok::<(), tower_receipts::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Review {
    gate: Gate,
}

impl Review {
    /// The queue of `gate`'s store.
    pub fn new(gate: Gate) -> Self {
        Self { gate }
    }

    pub(crate) async fn answer(&self, request: Parts, body: Bytes) -> Response<String> {
        self.gate.catch_up().await;
        let mut response = match api_route(&request) {
            Some(route) => api::answer(&self.gate, &request, route, &body).await,
            None => pages::answer(&self.gate, &request, &body).await,
        };
        if response.status() == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(http::header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

/// The mount point may itself be under some `/api/`, so a page is told by its query or by what the client accepts.
fn api_route(request: &Parts) -> Option<&str> {
    let (_, route) = request.uri.path().rsplit_once("/api/")?;
    let query = message::params(request.uri.query().unwrap_or_default().as_bytes());
    let is_a_page = ["page", "hold", "verdict"].iter().any(|name| query.contains_key(*name))
        || message::header(request, "accept").contains("text/html");
    let is_known = ["holds", "history", "stats", "verdicts", "sample", "marks", "false-alarms"]
        .contains(&route.split('/').next().unwrap_or_default());
    (is_known || !is_a_page).then_some(route)
}

impl<B> tower::Service<Request<B>> for Review
where
    B: Body<Data: Send, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
{
    type Response = Response<String>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (review, (parts, body)) = (self.clone(), request.into_parts());
        Box::pin(async move {
            let response = match Limited::new(body, MAX_BODY).collect().await.ok().map(|body| body.to_bytes())
            {
                Some(body) => review.answer(parts, body).await,
                None => respond(
                    StatusCode::PAYLOAD_TOO_LARGE,
                    "text/plain",
                    "The request is over 64 KiB.".to_owned(),
                ),
            };
            Ok(response)
        })
    }
}
