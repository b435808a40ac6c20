//! Accepts connections, and drains them at shutdown.

use std::{convert::Infallible, io::Write, net::SocketAddr, sync::Arc, time::Duration};

use axum::body::Body;
use futures_util::FutureExt;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::{conn::auto, graceful::GracefulShutdown},
};
use tokio::net::TcpListener;

use super::idle::Watched;
use crate::model::ConfigError;

/// How long requests in flight get to finish at shutdown.
const DRAIN_TIME: Duration = Duration::from_secs(30);
const HEADER_TIME: Duration = Duration::from_secs(120);

pub(crate) async fn bind(address: SocketAddr) -> Result<TcpListener, ConfigError> {
    TcpListener::bind(address)
        .await
        .map_err(|error| ConfigError::new(address, format!("cannot listen there: {error}")))
}

/// Printed at every log level, since with port 0 it is the only way to learn the address.
pub(crate) fn announce(what: &str, listener: &TcpListener) {
    if let Ok(address) = listener.local_addr() {
        drop(writeln!(std::io::stderr(), "{what} http://{address}"));
    }
}

/// Completes on SIGINT or SIGTERM. The handlers are in place once this returns.
pub(crate) fn shutdown_signal() -> Result<impl Future<Output = ()>, ConfigError> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let listen = |kind| signal(kind).map_err(|error| ConfigError::new("signal handler", error));
        let (mut interrupt, mut terminate) =
            (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
        Ok(async move {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        })
    }
    #[cfg(not(unix))]
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

/// A connection is closed once it has been `idle` for that long.
pub(crate) async fn serve<F: Future<Output = Response<Body>> + Send + 'static>(
    listener: TcpListener,
    idle: Duration,
    answer: impl Fn(Request<Incoming>, SocketAddr) -> F + Clone + Send + 'static,
    stop: impl Future<Output = ()>,
) {
    let mut server = auto::Builder::new(TokioExecutor::new());
    server.http1().timer(TokioTimer::new()).header_read_timeout(HEADER_TIME);
    let (connections, mut stop) = (GracefulShutdown::new(), std::pin::pin!(stop));
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut stop => break,
        };
        match accepted {
            Ok((stream, peer)) => {
                drop(stream.set_nodelay(true));
                let answer = answer.clone();
                let answering = Arc::new(());
                let stream = Watched::new(stream, idle, &answering);
                let service = service_fn(move |request| {
                    let answering = Arc::clone(&answering);
                    // The body keeps it, through this closure.
                    let hold = |body: Body| body.map_err(move |error| (error, &answering).0);
                    answer(request, peer).map(|response| Ok::<_, Infallible>(response.map(hold)))
                });
                tokio::spawn(connections.watch(
                    server.serve_connection_with_upgrades(TokioIo::new(stream), service).into_owned(),
                ));
            }
            // Usually out of file descriptors, which trying again at once would not cure.
            Err(error) => {
                tracing::error!(target: "tower_receipts", %error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    tracing::info!(target: "tower_receipts", "finishing the requests in flight");
    drop(tokio::time::timeout(DRAIN_TIME, connections.shutdown()).await);
}

/// Whether an `Origin` is this machine. Any other page could reach a local server by rebinding its own name.
pub(crate) fn is_local_origin(origin: &http::HeaderValue) -> bool {
    let origin = http::Uri::try_from(origin.as_bytes());
    origin.is_ok_and(|uri| matches!(uri.host(), Some("localhost" | "127.0.0.1" | "[::1]")))
}
