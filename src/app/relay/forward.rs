//! Sends a request on to the upstream, over pooled connections.

use std::{net::SocketAddr, time::Duration};

use axum::body::Body;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode, Uri, Version, header};
use hyper_rustls::HttpsConnector;
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};

use tower_http::timeout::TimeoutBody;

use crate::{
    gate::{PACKET_HEADER, Unreached, VERDICT_HEADER, problem},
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
    /// How long it may be silent.
    idle: Duration,
    client: Client<HttpsConnector<HttpConnector>, Body>,
    /// An upgrade needs HTTP/1.1, which the other client may not have negotiated.
    upgrader: Client<HttpsConnector<HttpConnector>, Body>,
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
            idle,
            upgrader: pool.build(connector()?.wrap_connector(https::tcp())),
            client: pool.build(connector()?.enable_http2().wrap_connector(https::tcp())),
        })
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
        describe_client(&mut parts.headers, host, peer);
        let client = if upgrade.is_some() { &self.upgrader } else { &self.client };
        ask_to_upgrade(&mut parts.headers, upgrade);

        match tokio::time::timeout(self.idle, client.request(Request::from_parts(parts, body))).await {
            Ok(Ok(mut response)) => {
                let agreed = response
                    .headers()
                    .get(header::UPGRADE)
                    .filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS)
                    .cloned();
                strip(response.headers_mut());
                ask_to_upgrade(response.headers_mut(), agreed);
                *response.version_mut() = Version::HTTP_11;
                response.map(|body| Body::new(TimeoutBody::new(self.idle, body)))
            }
            failure => {
                let error = failure.ok().and_then(Result::err);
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
