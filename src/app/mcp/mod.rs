//! The call gate in front of an MCP server.
//!
//! [`requests`], [`responses`] and [`questions`] decide; [`stdio`] and [`http`] carry the messages.

mod channel;
mod cors;
pub(crate) mod http;
mod log;
pub(crate) mod message;
mod oauth;
mod questions;
mod redaction;
mod requests;
mod responses;
mod server_gate;
pub(crate) mod stdio;

pub(crate) use self::{log::DecisionLog, server_gate::ServerGate};

/// Room for a result that carries images.
const MAX_MESSAGE: usize = 64 << 20;

/// Gives a gate the first line as its client's, and the others as its server's.
#[cfg(fuzzing)]
pub(crate) fn feed(gate: &crate::gate::Gate, text: &str) {
    static RUNTIME: std::sync::LazyLock<std::io::Result<tokio::runtime::Runtime>> =
        std::sync::LazyLock::new(|| tokio::runtime::Builder::new_current_thread().enable_all().build());
    let (Ok(runtime), Ok(log)) = (&*RUNTIME, DecisionLog::open("/dev/null".as_ref())) else { return };
    let server_gate = ServerGate::new(gate.clone(), log, None, String::new());
    let mut lines = text.lines();
    let channel = server_gate.new_channel(Default::default(), Default::default());
    runtime.block_on(async {
        server_gate.route_request(lines.next().unwrap_or_default(), &channel).await;
        for line in lines {
            server_gate.route_response(line, &channel).await;
        }
    });
}
