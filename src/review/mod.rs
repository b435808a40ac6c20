//! The review queue as web pages and as a JSON API.

pub(crate) mod access;
mod api;
pub(crate) mod auth;
pub(crate) mod cases;
pub(crate) mod conversation;
mod cookies;
pub(crate) mod decisions;
pub(crate) mod ending;
mod finding;
pub(crate) mod hold;
pub(crate) mod marks;
pub(crate) mod masker;
mod message;
#[cfg(feature = "oidc")]
mod oidc;
mod pages;
pub(crate) mod queue;
pub(crate) mod rate;
pub(crate) mod readiness;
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

/// The web pages where people approve or reject what the gate has held, as a tower service.
///
/// When a rule holds a call or a reply, it waits in the gate's store until a reviewer decides. These pages
/// list what is waiting, show each hold with its conversation, and record each vote in the ledger. The same
/// is offered as a JSON API under `api/`. `docs/guides/review.md` lists its routes.
///
/// The service works at any path. Mount it outside the [`ReceiptLayer`](crate::ReceiptLayer), which would
/// read the API's answers as an agent's replies.
///
/// # Signing in
///
/// A reviewer signs in with a token from [`GateBuilder::reviewer`](crate::GateBuilder::reviewer). If you have
/// authentication of your own, insert a [`Reviewer`](crate::Reviewer) into the request's extensions instead.
///
/// # Examples
///
/// ```
/// use axum::{Router, body::Body, http::Request};
/// use tower::ServiceExt;
/// use tower_receipts::{Gate, Review, Reviewer};
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let gate = Gate::builder().memory().build()?;
/// let app: Router = Router::new().nest_service("/review", Review::new(gate));
///
/// let anonymous = Request::get("/review/api/holds").body(Body::empty())?;
/// assert_eq!(app.clone().oneshot(anonymous).await?.status(), 401);
///
/// let reviewer = Reviewer::new("reviewer-1");
/// let signed_in = Request::get("/review/api/holds").extension(reviewer).body(Body::empty())?;
/// assert_eq!(app.oneshot(signed_in).await?.status(), 200);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Review {
    gate: Gate,
}

impl Review {
    /// Serves the holds and verdicts in `gate`'s store, including those of other gates that share it.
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

/// The mount point may itself be under some `/api/`,
/// so a page is told by its query or by what the client accepts.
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
        let review = self.clone();
        let (parts, body) = request.into_parts();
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
