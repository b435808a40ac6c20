//! What every subcommand of `receipts spec` works with.

use std::{
    io::{self, Write},
    path::Path,
};

use crate::{
    config,
    gate::Gate,
    policy::Spec,
    types::{ConfigError, text::inert},
};

pub(super) struct SpecContext {
    pub(super) gate: Gate,
    /// Whether each user message starts a new trace.
    pub(super) episodes: bool,
}

impl SpecContext {
    /// Prints lines redacted, since traces and specs hold other people's text.
    pub(super) fn print(&self, lines: impl IntoIterator<Item = String>) -> io::Result<()> {
        let mut out = io::BufWriter::new(io::stdout().lock());
        lines
            .into_iter()
            .try_for_each(|line| writeln!(out, "{}", inert(&self.gate.redactor().redact(&line))))?;
        out.flush()
    }

    pub(super) fn print_json(&self, mut value: serde_json::Value) -> io::Result<()> {
        self.gate.redactor().redact_json(&mut value);
        writeln!(io::stdout(), "{value:#}")
    }
}

pub(super) fn load(path: &Path) -> Result<Spec, ConfigError> {
    config::load(path, Spec::from_yaml)
}
