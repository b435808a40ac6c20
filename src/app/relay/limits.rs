//! How many connections a server takes, and how long it keeps a silent one.

use std::{num::NonZeroUsize, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::config::ProxySettings;

/// As long as the model SDKs wait.
const IDLE_TIME: Duration = Duration::from_secs(600);
const CONNECTIONS: usize = 10_000;
/// How many connections may be getting their refusal at once. Any more are just closed.
pub(super) const MAX_REFUSALS: usize = 64;
/// For the store, the logs and the listeners.
const OTHER_FILES: usize = 64;
const REFUSAL_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub idle: Duration,
    connections: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { idle: IDLE_TIME, connections: CONNECTIONS }
    }
}

impl Limits {
    pub(crate) fn of(settings: &ProxySettings) -> Self {
        Self {
            idle: settings
                .idle_seconds
                .map_or(IDLE_TIME, |seconds| Duration::from_secs(seconds.get().into())),
            connections: settings.max_connections.map_or(CONNECTIONS, NonZeroUsize::get),
        }
    }

    /// Raises the process's limit on open files as far as it needs and may, and returns the connections that allows.
    pub(super) fn connections(self) -> usize {
        // Each has another to the upstream.
        let wanted = self.connections.saturating_mul(2).saturating_add(MAX_REFUSALS + OTHER_FILES);
        let files =
            rlimit::increase_nofile_limit(wanted as u64).map_or(wanted, |files| wanted.min(files as usize));
        let connections = (files.saturating_sub(MAX_REFUSALS + OTHER_FILES) / 2).max(1);
        if connections < self.connections / 2 {
            tracing::warn!(target: "tower_receipts", files, connections, "the limit on open files allows under half of `max_connections`; raise it with `ulimit -n`");
        }
        connections
    }
}

/// Answers 503 without reading the request.
pub(super) async fn refuse(mut stream: TcpStream) {
    const BODY: &str = r#"{"type":"about:blank","title":"Service Unavailable","status":503,"error":{"message":"The gate has too many connections, so nothing ran. Ask again."}}"#;
    let head = "HTTP/1.1 503 Service Unavailable\r\ncontent-type: application/problem+json\r\nretry-after: 1\r\nconnection: close";
    let answer = async {
        // A client takes an answer that comes before its request for a broken connection.
        let mut unread = [0; 4096];
        _ = stream.read(&mut unread).await?;
        stream
            .write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{BODY}", BODY.len()).as_bytes())
            .await?;
        // Closing with bytes unread would reset the connection, and the answer with it.
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    drop(tokio::time::timeout(REFUSAL_TIME, answer).await);
}
