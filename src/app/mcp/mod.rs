//! The call gate in front of an MCP server. [`requests`] and [`answers`] decide; [`stdio`] and [`http`] carry the messages.

mod answers;
mod channel;
mod cors;
mod hiding;
pub(crate) mod http;
mod log;
pub(crate) mod message;
mod oauth;
mod requests;
mod screen;
pub(crate) mod stdio;

pub(crate) use self::{log::DecisionLog, screen::Screen};

/// Room for a result that carries images.
const MAX_MESSAGE: usize = 64 << 20;

/// Gives a gate the first line as its client's, and the others as its server's.
#[cfg(fuzzing)]
pub(crate) fn feed(gate: &crate::gate::Gate, text: &str) {
    static RUNTIME: std::sync::LazyLock<std::io::Result<tokio::runtime::Runtime>> =
        std::sync::LazyLock::new(|| tokio::runtime::Builder::new_current_thread().enable_all().build());
    let (Ok(runtime), Ok(log)) = (&*RUNTIME, DecisionLog::open("/dev/null".as_ref())) else { return };
    let (screen, mut lines) = (Screen::new(gate.clone(), log, None, String::new()), text.lines());
    let channel = screen.new_channel(Default::default(), Default::default());
    runtime.block_on(async {
        screen.route_request(lines.next().unwrap_or_default(), &channel).await;
        for line in lines {
            screen.route_response(line, &channel).await;
        }
    });
}
