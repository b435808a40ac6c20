//! What the commands on specs share.

use std::{
    io::{self, Write},
    path::Path,
};

use crate::{
    config::{self},
    gate::Gate,
    policy::Spec,
    types::{ConfigError, text::inert},
};

/// What every verb works with.
pub(super) struct Bench {
    pub(super) gate: Gate,
    pub(super) episodes: bool,
}

impl Bench {
    /// Traces and specs hold other people's text.
    pub(super) fn say(&self, lines: impl IntoIterator<Item = String>) -> io::Result<()> {
        let mut out = io::BufWriter::new(io::stdout().lock());
        lines
            .into_iter()
            .try_for_each(|line| writeln!(out, "{}", inert(&self.gate.redactor().redact(&line))))?;
        out.flush()
    }

    pub(super) fn say_json(&self, mut value: serde_json::Value) -> io::Result<()> {
        self.gate.redactor().redact_json(&mut value);
        writeln!(io::stdout(), "{value:#}")
    }
}

pub(super) fn load(path: &Path) -> Result<Spec, ConfigError> {
    config::load(path, Spec::from_yaml)
}
