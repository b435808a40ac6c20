//! Outgoing connections, for webhooks and the proxy.

use std::{error::Error, time::Duration};

use hyper_rustls::{HttpsConnectorBuilder, builderstates::WantsProtocols2};
use hyper_util::client::legacy::connect::HttpConnector;

const CONNECT_TIME: Duration = Duration::from_secs(10);

pub(crate) fn tls() -> Result<HttpsConnectorBuilder<WantsProtocols2>, rustls::Error> {
    #[allow(deprecated, reason = "ring needs only a C compiler; it lacks post-quantum key exchange")]
    let provider = rustls::crypto::ring::default_provider;
    // The system's roots honour SSL_CERT_FILE. A bare container has none.
    let native = HttpsConnectorBuilder::new().with_provider_and_native_roots(provider());
    let tls = native.or_else(|_| HttpsConnectorBuilder::new().with_provider_and_webpki_roots(provider()))?;
    Ok(tls.https_or_http().enable_http1())
}

pub(crate) fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIME));
    tcp
}

/// An error with its causes, since hyper's own text says little.
pub(crate) fn causes(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source())
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}
