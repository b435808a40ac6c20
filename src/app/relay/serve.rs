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
use tokio::{net::TcpListener, sync::watch, task::JoinSet, time::Instant};

use super::{
    idle::Watched,
    limits::{Limits, MAX_REFUSALS, refuse},
};
use crate::{gate::Gate, types::ConfigError};

/// How long requests in flight get to finish at shutdown.
pub(crate) const DRAIN_TIME: Duration = Duration::from_secs(30);
/// How long the sinks get after that.
const FLUSH_TIME: Duration = Duration::from_secs(10);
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
        // Log rotation sends this, and it would otherwise end the process. The logs reopen by themselves.
        drop(listen(SignalKind::hangup())?);
        let mut interrupt = listen(SignalKind::interrupt())?;
        let mut terminate = listen(SignalKind::terminate())?;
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

/// Returns when the time to drain ends, or ended.
pub(crate) async fn serve<F: Future<Output = Response<Body>> + Send + 'static>(
    listener: TcpListener,
    limits: Limits,
    answer: impl Fn(Request<Incoming>, SocketAddr) -> F + Clone + Send + 'static,
    stop: impl Future<Output = ()>,
) -> Instant {
    let mut server = auto::Builder::new(TokioExecutor::new());
    server.http1().timer(TokioTimer::new()).header_read_timeout(HEADER_TIME);
    let connections = GracefulShutdown::new();
    let mut stop = std::pin::pin!(stop);
    let mut tasks = JoinSet::new();
    let mut refusals = JoinSet::new();
    let max_connections = limits.connections();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut stop => break,
        };
        while tasks.try_join_next().is_some() || refusals.try_join_next().is_some() {}
        match accepted {
            Ok((stream, _)) if tasks.len() >= max_connections => {
                metrics::counter!("receipts_overload_refusals_total").increment(1);
                if refusals.is_empty() {
                    tracing::warn!(target: "tower_receipts", max_connections, "refusing connections, since the limit is reached");
                }
                if refusals.len() < MAX_REFUSALS {
                    refusals.spawn(refuse(stream));
                }
            }
            Ok((stream, peer)) => {
                drop(stream.set_nodelay(true));
                let answer = answer.clone();
                let answering = Arc::new(());
                let stream = Watched::new(stream, limits.idle, &answering);
                let service = service_fn(move |request| {
                    let answering = Arc::clone(&answering);
                    // The body keeps it, through this closure.
                    let hold = |body: Body| body.map_err(move |error| (error, &answering).0);
                    answer(request, peer).map(|response| Ok::<_, Infallible>(response.map(hold)))
                });
                tasks.spawn(connections.watch(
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
    let deadline = Instant::now() + DRAIN_TIME;
    drop(tokio::time::timeout_at(deadline, connections.shutdown()).await);
    // A stream records its verdict when it is dropped, which has to be before the ledger is flushed.
    tasks.shutdown().await;
    deadline
}

/// Waits until `deadline` for the requests that outlive their connections, and then flushes the gate.
///
/// Each such request holds a receiver of `in_flight`.
pub(crate) async fn finish(gate: &Gate, in_flight: &watch::Sender<()>, deadline: Instant) {
    drop(tokio::time::timeout_at(deadline, in_flight.closed()).await);
    drop(tokio::time::timeout(FLUSH_TIME, gate.flush()).await);
}

/// Whether an `Origin` is this machine. Any other page could reach a local server by rebinding its own name.
pub(crate) fn is_local_origin(origin: &http::HeaderValue) -> bool {
    let origin = http::Uri::try_from(origin.as_bytes());
    origin.is_ok_and(|uri| matches!(uri.host(), Some("localhost" | "127.0.0.1" | "[::1]")))
}

#[cfg(test)]
mod tests {
    use std::sync::Weak;

    use futures_util::{StreamExt, stream};
    use tokio::{io::AsyncWriteExt, net::TcpStream, sync::mpsc};

    use super::*;

    #[tokio::test]
    async fn a_stream_that_outlasts_the_drain_is_dropped_before_serving_ends() {
        let listener = bind(([127, 0, 0, 1], 0).into()).await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        client.write_all(b"GET / HTTP/1.1\r\nhost: a\r\n\r\n").await.unwrap();
        let (opened, mut bodies) = mpsc::unbounded_channel();
        let mut body = Weak::new();
        let endless = move |_, _| {
            let alive = Arc::new(());
            opened.send(Arc::downgrade(&alive)).unwrap();
            let pieces =
                stream::pending::<Result<String, Infallible>>().inspect(move |_| drop(Arc::clone(&alive)));
            std::future::ready(Response::new(Body::from_stream(pieces)))
        };
        let once_it_is_open = async {
            body = bodies.recv().await.unwrap();
            tokio::time::pause();
        };
        serve(listener, Limits::default(), endless, once_it_is_open).await;
        assert!(body.upgrade().is_none());
    }
}
