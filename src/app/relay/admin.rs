//! Health and Prometheus endpoints, on a port of their own.

use std::time::Duration;

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::net::TcpListener;

use crate::{gate::Gate, types::ConfigError};

const BUCKETS: [f64; 8] = [0.0001, 0.000_25, 0.001, 0.0025, 0.01, 0.05, 0.25, 1.0];
const UPKEEP: Duration = Duration::from_secs(5);

pub(crate) fn start(listener: TcpListener, gate: Gate) -> Result<(), ConfigError> {
    let recorder =
        PrometheusBuilder::new().set_buckets(&BUCKETS).and_then(PrometheusBuilder::install_recorder);
    let metrics = recorder.map_err(|error| ConfigError::new("metrics", error))?;
    let upkeep = metrics.clone();
    // Samples pile up between scrapes unless they are folded into their buckets.
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(UPKEEP).await;
            upkeep.run_upkeep();
        }
    });
    let readiness = async move || {
        if gate.is_ready().await {
            (StatusCode::OK, "ok\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "the store is down\n")
        }
    };
    let app = Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(readiness)).route(
        "/metrics",
        get(move || std::future::ready(([(CONTENT_TYPE, "text/plain; version=0.0.4")], metrics.render()))),
    );
    super::serve::announce("health and metrics on", &listener);
    tokio::spawn(axum::serve(listener, app).into_future());
    Ok(())
}
