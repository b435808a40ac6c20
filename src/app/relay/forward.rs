//! Sends a request on to the upstream, over pooled connections.

use std::{
    net::SocketAddr,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use axum::{BoxError, body::Body};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode, Uri, Version, header};
use http_body::{Body as HttpBody, Frame, SizeHint};
use hyper_rustls::HttpsConnector;
use hyper_util::{
    client::legacy::Client,
    rt::{TokioExecutor, TokioTimer},
};
use pin_project::pin_project;
use tokio::sync::watch;
use tower_http::timeout::TimeoutBody;

use super::{redirect, sigv4::Signer};
use crate::{
    gate::problem::{PACKET_HEADER, Unreached, VERDICT_HEADER, problem},
    sink::https,
    types::ConfigError,
};

/// Under the five seconds after which Node and uvicorn close an idle connection, so that no request races that.
const IDLE_TIME: Duration = Duration::from_secs(4);
const HOP_BY_HOP: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "proxy-authenticate",
    "proxy-authorization",
    "transfer-encoding",
    "upgrade",
];

pub(crate) struct Upstream {
    /// The scheme, the authority and any path prefix.
    base: String,
    pub url: Uri,
    /// How long it may be silent.
    idle: Duration,
    /// Turns true once the process can wait for it no longer.
    is_cut_off: watch::Sender<bool>,
    client: Client<HttpsConnector<https::Connector>, Body>,
    /// An upgrade needs HTTP/1.1, which the other client may not have negotiated.
    upgrader: Client<HttpsConnector<https::Connector>, Body>,
}

impl Upstream {
    pub(crate) fn new(url: &str, idle: Duration) -> Result<Self, ConfigError> {
        let fault = |cause: &dyn std::fmt::Display| ConfigError::new("upstream", cause);
        let uri: Uri = url.parse().map_err(|error| fault(&error))?;
        let (Some(scheme @ ("http" | "https")), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            return Err(fault(&"expected a URL that starts with http:// or https://"));
        };
        if authority.as_str().contains('@') || uri.query().is_some() {
            return Err(fault(
                &"it must have no credentials and no query; the client's own are passed through",
            ));
        }
        let connector = || https::tls().map_err(|error| fault(&error));
        let mut pool = Client::builder(TokioExecutor::new());
        pool.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_TIME);
        Ok(Self {
            base: format!("{scheme}://{authority}{}", uri.path().trim_end_matches('/')),
            url: uri.clone(),
            idle,
            is_cut_off: watch::Sender::new(false),
            upgrader: pool.build(connector()?.wrap_connector(https::Connector)),
            client: pool.build(connector()?.enable_http2().wrap_connector(https::Connector)),
        })
    }

    /// Fails every exchange with it, so that each client is told so before its connection is closed.
    pub(crate) fn cut_off(&self) {
        self.is_cut_off.send_replace(true);
    }

    fn once_cut_off(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut is_cut_off = self.is_cut_off.subscribe();
        async move {
            if is_cut_off.wait_for(|is_cut_off| *is_cut_off).await.is_err() {
                std::future::pending().await
            }
        }
    }

    pub(crate) async fn send(
        &self,
        request: Request<Body>,
        upgrade: Option<HeaderValue>,
        peer: SocketAddr,
    ) -> Response<Body> {
        let (mut parts, body) = request.into_parts();
        let target =
            parts.uri.path_and_query().map(|target| target.as_str()).filter(|target| target.starts_with('/'));
        let Some(uri) = target.and_then(|target| format!("{}{target}", self.base).parse().ok()) else {
            return problem(StatusCode::BAD_REQUEST, "The request's target is not a path.");
        };
        let host =
            parts.headers.remove(header::HOST).or_else(|| parts.uri.authority()?.as_str().parse().ok());
        (parts.uri, parts.version) = (uri, Version::HTTP_11);
        strip(&mut parts.headers);
        describe_client(&mut parts.headers, host.clone(), peer);
        let client = if upgrade.is_some() { &self.upgrader } else { &self.client };
        ask_to_upgrade(&mut parts.headers, upgrade);

        let mut request = Request::from_parts(parts, body);
        if let Some(signer) = request.extensions_mut().remove::<Signer>() {
            let Some(signed) = signer.sign(request).await else {
                return problem(StatusCode::BAD_REQUEST, "The request could not be signed for the upstream.");
            };
            request = signed;
        }
        https::add_proxy_credentials(&mut request);

        let answer = tokio::select! {
            biased;
            answer = tokio::time::timeout(self.idle, client.request(request)) => answer.ok(),
            () = self.once_cut_off() => None,
        };
        match answer {
            Some(Ok(mut response)) => {
                let is_switching = response.status() == StatusCode::SWITCHING_PROTOCOLS;
                let agreed =
                    if is_switching { response.headers().get(header::UPGRADE).cloned() } else { None };
                strip(response.headers_mut());
                redirect::keep_inside(&mut response, &self.url, host.as_ref());
                ask_to_upgrade(response.headers_mut(), agreed);
                *response.version_mut() = Version::HTTP_11;
                let cut_off = Box::pin(self.once_cut_off());
                response
                    .map(|body| Body::new(UntilCutOff { body: TimeoutBody::new(self.idle, body), cut_off }))
            }
            failure => {
                let error = failure.and_then(Result::err);
                let cause = error
                    .as_ref()
                    .map_or("it did not answer in time".to_owned(), |error| https::causes(error));
                metrics::counter!("receipts_upstream_errors_total").increment(1);
                tracing::error!(target: "tower_receipts", cause, "the upstream failed");
                if error.is_some_and(|error| error.is_connect()) {
                    let mut response = problem(
                        StatusCode::BAD_GATEWAY,
                        "The upstream could not be reached, so nothing ran.",
                    );
                    response.extensions_mut().insert(Unreached);
                    return response;
                }
                // The agent may have run, and SDKs retry a 502.
                let mut response = problem(
                    StatusCode::FAILED_DEPENDENCY,
                    "The upstream broke off or fell silent before it answered. The request may have been carried out.",
                );
                response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
                response
            }
        }
    }
}

#[pin_project]
struct UntilCutOff<B> {
    #[pin]
    body: B,
    cut_off: Pin<Box<dyn Future<Output = ()> + Send>>,
}

impl<B: HttpBody<Error = BoxError>> HttpBody for UntilCutOff<B> {
    type Data = B::Data;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, BoxError>>> {
        let this = self.project();
        let frame = this.body.poll_frame(cx);
        if frame.is_pending() && this.cut_off.as_mut().poll(cx).is_ready() {
            *this.cut_off = Box::pin(std::future::ready(()));
            return Poll::Ready(Some(Err("the gate is shutting down".into())));
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// Removes what concerns only one hop, and the headers that only we may set.
fn strip(headers: &mut HeaderMap) {
    let listed = headers
        .get_all(header::CONNECTION)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|names| names.split(','));
    let listed: Vec<HeaderName> = listed.filter_map(|name| name.trim().parse().ok()).collect();
    let wants_trailers = headers.remove(header::TE).is_some_and(|codings| codings == "trailers");
    for name in listed
        .into_iter()
        .chain(HOP_BY_HOP.map(HeaderName::from_static))
        .chain([VERDICT_HEADER, PACKET_HEADER])
    {
        headers.remove(name);
    }
    if wants_trailers {
        headers.insert(header::TE, HeaderValue::from_static("trailers"));
    }
}

fn ask_to_upgrade(headers: &mut HeaderMap, protocol: Option<HeaderValue>) {
    if let Some(protocol) = protocol {
        headers.insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
        headers.insert(header::UPGRADE, protocol);
    }
}

fn describe_client(headers: &mut HeaderMap, host: Option<HeaderValue>, peer: SocketAddr) {
    if let Ok(address) = HeaderValue::from_str(&peer.ip().to_string()) {
        headers.append("x-forwarded-for", address);
    }
    if let Some(host) = host {
        headers.entry("x-forwarded-host").or_insert(host);
    }
    // HTTP/2 splits cookies into several fields, which HTTP/1.1 does not allow.
    let cookies: Vec<&[u8]> = headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if let Some(Ok(joined)) = (cookies.len() > 1).then(|| HeaderValue::from_bytes(&cookies.join(&b"; "[..])))
    {
        headers.insert(header::COOKIE, joined);
    }
}
