//! Decides whether a request is checked, exempt or refused.

use std::{net::SocketAddr, sync::Arc};

use axum::body::Body;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body::Body as _;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::sync::watch;

use super::check::Checker;
use crate::{
    app::relay::Upstream,
    gate::problem::problem,
    types::{ConfigError, text::glob},
    wire::endpoints::holds_no_reply,
};

pub(super) struct Routes {
    /// Each keyed request holds a receiver, since it goes on after its client has left.
    pub carried: watch::Sender<()>,
    pub upstream: Upstream,
    checker: Checker,
    exempt: Vec<String>,
}

impl Routes {
    pub(super) fn new(
        upstream: Upstream,
        checker: Checker,
        exempt: Vec<String>,
    ) -> Result<Self, ConfigError> {
        match exempt.iter().find(|pattern| !pattern.starts_with('/')) {
            Some(pattern) => {
                Err(ConfigError::new("proxy", format!("the exempt path `{pattern}` must start with `/`")))
            }
            None => Ok(Self { carried: watch::Sender::new(()), upstream, checker, exempt }),
        }
    }

    /// The upstream may resolve `/static/../chat` to a route that is not exempt.
    fn is_exempt(&self, path: &str, method: &Method) -> bool {
        let lower = path.to_ascii_lowercase();
        let can_escape =
            ["..", "%2e", "%2f", "%5c", "%25", "\\", ";"].iter().any(|mark| lower.contains(mark));
        let at_the_upstream = [self.upstream.url.path().trim_end_matches('/'), path].concat();
        !can_escape
            && (self.exempt.iter().any(|pattern| glob(pattern, path))
                || holds_no_reply(&at_the_upstream, method == Method::GET))
    }

    /// A client that times out will ask again with its key, so such a request is carried through without it.
    pub(super) async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        peer: SocketAddr,
    ) -> Response<Body> {
        if !request.headers().contains_key("idempotency-key") {
            return self.route(request, peer).await;
        }
        let (deliver, delivered) = tokio::sync::oneshot::channel();
        let carried = self.carried.subscribe();
        tokio::spawn(async move {
            let _carried = carried;
            let unwanted = deliver.send(self.route(request, peer).await).err();
            if let Some(mut body) =
                unwanted.map(Response::into_body).filter(|body| body.size_hint().exact().is_some())
            {
                while body.frame().await.is_some_and(|frame| frame.is_ok()) {}
            }
        });
        delivered.await.unwrap_or_else(|_| {
            problem(StatusCode::FAILED_DEPENDENCY, "The request may have been carried out.")
        })
    }

    async fn route(&self, request: Request<Incoming>, peer: SocketAddr) -> Response<Body> {
        if request.method() == Method::CONNECT {
            return problem(
                StatusCode::METHOD_NOT_ALLOWED,
                "This is a reverse proxy. Point the client's base URL at it.",
            );
        }
        let request = match self.checker.accept_signature(request.map(Body::new)).await {
            Ok(request) => request,
            Err(refusal) => return refusal,
        };
        // Java's client offers h2c with every request, and goes on without it.
        let upgrade = request.headers().get(header::UPGRADE).filter(|protocol| *protocol != "h2c").cloned();
        if self.is_exempt(request.uri().path(), request.method()) {
            return self.pass(request, upgrade, peer).await;
        }
        let content_type = request.headers().get(header::CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
        if upgrade.is_some()
            || content_type.starts_with(b"application/grpc")
            || content_type.starts_with(b"application/connect+")
        {
            return problem(
                StatusCode::FORBIDDEN,
                "WebSocket and gRPC traffic cannot be checked. To let it through unchecked, exempt this path.",
            );
        }
        self.checker.forward(request, &self.upstream, peer).await
    }

    async fn pass(
        &self,
        mut request: Request<Body>,
        upgrade: Option<HeaderValue>,
        peer: SocketAddr,
    ) -> Response<Body> {
        let client = hyper::upgrade::on(&mut request);
        let mut response = self.upstream.send(request, upgrade, peer).await;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let upstream = hyper::upgrade::on(&mut response);
            tokio::spawn(async move {
                if let Ok((client, upstream)) = tokio::try_join!(client, upstream) {
                    drop(
                        tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(upstream))
                            .await,
                    );
                }
            });
        }
        response
    }
}
