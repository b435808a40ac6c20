//! Outgoing connections, for webhooks and the proxy.

use std::{
    error::Error,
    io,
    net::IpAddr,
    pin::Pin,
    sync::LazyLock,
    task::{Context, Poll},
    time::Duration,
};

use http::{Request, Uri, header::PROXY_AUTHORIZATION};
use hyper_rustls::{HttpsConnectorBuilder, builderstates::WantsProtocols2};
use hyper_util::{
    client::{
        legacy::connect::{Connected, Connection, HttpConnector, proxy::Tunnel},
        proxy::matcher::{Intercept, Matcher},
    },
    rt::TokioIo,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};
use tower::{BoxError, Service};

const CONNECT_TIME: Duration = Duration::from_secs(10);

pub(crate) fn tls() -> Result<HttpsConnectorBuilder<WantsProtocols2>, rustls::Error> {
    #[allow(deprecated, reason = "ring needs only a C compiler; it lacks post-quantum key exchange")]
    let provider = rustls::crypto::ring::default_provider;
    // The system's roots honour SSL_CERT_FILE. A bare container has none.
    let native = HttpsConnectorBuilder::new().with_provider_and_native_roots(provider());
    let tls = native.or_else(|_| HttpsConnectorBuilder::new().with_provider_and_webpki_roots(provider()))?;
    Ok(tls.https_or_http().enable_http1())
}

/// Whether `host` is this machine.
pub(crate) fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// Whether what is sent to `url` is encrypted, or stays on this machine.
#[cfg(feature = "oidc")]
pub(crate) fn is_confidential(url: &Uri) -> bool {
    url.scheme_str() == Some("https")
        || url.scheme_str() == Some("http") && url.host().is_some_and(is_loopback)
}

/// The proxy that `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY` choose.
///
/// A loopback address never has one, since a proxy could not reach this machine by it.
fn proxy_for(url: &Uri) -> Option<Intercept> {
    static PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);
    if is_loopback(url.host()?) { None } else { PROXIES.intercept(url) }
}

/// A request that goes through a proxy without a tunnel carries the proxy's credentials itself.
pub(crate) fn add_proxy_credentials<B>(request: &mut Request<B>) {
    if request.uri().scheme_str() == Some("http")
        && let Some(credentials) = proxy_for(request.uri()).as_ref().and_then(Intercept::basic_auth)
    {
        request.headers_mut().insert(PROXY_AUTHORIZATION, credentials.clone());
    }
}

/// Opens a TCP connection to a URL's host, or to the proxy that the environment names for it.
#[derive(Clone)]
pub(crate) struct Connector;

impl Connector {
    pub(crate) async fn connect(url: Uri) -> Result<TokioIo<Stream>, BoxError> {
        let mut direct = HttpConnector::new();
        direct.enforce_http(false);
        direct.set_nodelay(true);
        direct.set_connect_timeout(Some(CONNECT_TIME));
        let (tcp, is_to_a_proxy) = match proxy_for(&url) {
            None => (direct.call(url).await?, false),
            Some(proxy) if proxy.uri().scheme_str() != Some("http") => {
                return Err("the proxy in the environment must be an http:// one".into());
            }
            Some(proxy) if url.scheme_str() == Some("http") => {
                (direct.call(proxy.uri().clone()).await?, true)
            }
            Some(proxy) => {
                let mut tunnel = Tunnel::new(proxy.uri().clone(), direct);
                if let Some(credentials) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(credentials.clone());
                }
                (tokio::time::timeout(CONNECT_TIME, tunnel.call(url)).await??, false)
            }
        };
        Ok(TokioIo::new(Stream { tcp: tcp.into_inner(), is_to_a_proxy }))
    }
}

impl Service<Uri> for Connector {
    type Response = TokioIo<Stream>;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, BoxError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, url: Uri) -> Self::Future {
        Box::pin(Self::connect(url))
    }
}

pub(crate) struct Stream {
    tcp: TcpStream,
    /// Whether its requests must have the whole URL as their target.
    is_to_a_proxy: bool,
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        self.tcp.connected().proxy(self.is_to_a_proxy)
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.tcp).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_shutdown(cx)
    }
}

/// An error with its causes, since hyper's own text says little.
pub(crate) fn causes(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source())
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}
