//! The layer as a reverse proxy.

mod check;
mod route;

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use self::{check::Checker, route::Routes};
use crate::{
    app::relay::{
        DRAIN_TIME, Limits, TrustedHeaders, Upstream, admin, announce, bind, finish, serve, shutdown_signal,
    },
    config::ProxySettings,
    gate::Gate,
    types::ConfigError,
};

const DEFAULT_ADDRESS: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 8787);
/// The end of the time to drain, in which the requests that are left get their errors and their verdicts.
const CLOSING_TIME: Duration = Duration::from_secs(2);

pub(crate) const CONNECTION_HINT: &str = "The proxy saw no tool call or receipt at all. Have the agent list its calls in \
    `actions` or `receipts` in its response, or put the proxy between the agent and its model API; see docs/guides/proxy.md.";

/// Serves until SIGINT or SIGTERM. `shares_store` is whether the operator named a store, which a call gate can write to.
pub(crate) async fn run(
    gate: Gate,
    upstream: &str,
    settings: ProxySettings,
    shares_store: bool,
) -> Result<(), ConfigError> {
    let headers = TrustedHeaders::new(&settings)?;
    if !(shares_store && settings.caller_header.is_some() && headers.names_conversation()) {
        require_evidence(&gate, &headers)?;
    }
    if upstream.trim_end_matches('/').ends_with("/v1") {
        tracing::warn!(target: "tower_receipts", "each request's path is added to the upstream URL, so a client that sends `/v1` reaches `/v1/v1`; leave `/v1` off one of them");
    }
    let limits = Limits::of(&settings);
    let routes = Arc::new(Routes::new(
        Upstream::new(upstream, limits.idle)?,
        Checker::new(gate.clone(), headers, settings.caller_pointer)?,
        settings.exempt,
    )?);
    let stop = shutdown_signal()?;
    let listener = bind(settings.listen.unwrap_or(SocketAddr::from(DEFAULT_ADDRESS))).await?;
    if let Some(address) = settings.admin {
        admin::start(bind(address).await?, gate.clone())?;
    }
    announce("listening on", &listener);
    let carried = routes.carried.clone();
    let draining = Arc::clone(&routes);
    let stop = async move {
        stop.await;
        tokio::spawn(async move {
            tokio::time::sleep(DRAIN_TIME - CLOSING_TIME).await;
            draining.upstream.cut_off();
        });
    };
    let answer = move |request, peer| {
        let routes = Arc::clone(&routes);
        routes.answer(request, peer)
    };
    let deadline = serve(listener, limits, answer, stop).await;
    finish(&gate, &carried, deadline).await;
    Ok(())
}

/// A proxy that can believe no write would reject every honest reply.
fn require_evidence(gate: &Gate, headers: &TrustedHeaders) -> Result<(), ConfigError> {
    let Some(cause) = gate.distrusts_reported() else { return Ok(()) };
    let lack = match (gate.has_outside_keys(), headers.names_conversation()) {
        (true, true) => return Ok(()),
        (true, false) => {
            "signed receipts are bound to a conversation, so name its header with `--conversation-header`"
        }
        (false, _) => {
            "the proxy has no other source of evidence. Have the agent sign its receipts and give `--keys` and \
             `--conversation-header`; or share a `--store` with `receipts mcp`, and name the caller's header too; \
             or accept the risk of forgery with `--trust-reported` (`trust_reported = true`)"
        }
    };
    Err(ConfigError::new("proxy", format!("{cause} accepts no reported evidence for a write, and {lack}")))
}
