//! What a command gets from its process: a runtime, a terminal and stderr.

use std::io::{self, IsTerminal};

use crate::{app::report::FindingCodes, redact::Redactor, types::text::inert};

pub(super) fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread().enable_all().build()
}

pub(super) fn has_colour() -> bool {
    io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Writes a line to stderr, which may be closed.
pub(super) fn tell(message: &str) {
    use io::Write;
    drop(writeln!(io::stderr(), "{message}"));
}

/// Writes an error to stderr, redacted.
pub(super) fn complain(message: &str) {
    let lines: Vec<String> = Redactor::new().redact(message).lines().map(inert).collect();
    tell(&format!("error: {}", lines.join("\n")));
}

/// Ends output that showed findings. The line goes to stderr, as rustc's does, so that stdout holds only results.
pub(super) fn suggest_explain(codes: &FindingCodes) {
    if let Some(suggestion) = codes.suggestion() {
        tell(&suggestion);
    }
}
