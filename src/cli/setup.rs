//! What the commands share: the gate, and the loop over input files.

use std::{
    io,
    path::{Path, PathBuf},
};

use super::{Failure, Status, complain};
use crate::{
    config::{self, Config},
    gate::{Gate, GateBuilder},
    input::{self, Loaded},
    model::ConfigError,
};

#[derive(clap::Args, Default)]
pub(super) struct Packs {
    /// A policy pack, by name or path; may be repeated
    #[arg(long = "pack", value_name = "NAME|FILE")]
    packs: Vec<String>,
}

impl Packs {
    pub(super) fn builder(&self, config: &Config) -> Result<GateBuilder, ConfigError> {
        let add = |builder: GateBuilder, name: &String| Ok(builder.pack(config::pack(name, Path::new(""))?));
        self.packs.iter().try_fold(config.apply(Gate::builder())?, add)
    }

    /// A gate for recorded runs, which writes no packets.
    pub(super) fn offline_gate(&self, mut config: Config) -> Result<Gate, ConfigError> {
        config.packets = Default::default();
        self.builder(&config)?.build()
    }
}

/// Hands every run in `paths` to `each`. What cannot be read is reported, and the rest still is.
pub(super) fn each_run(
    paths: &[PathBuf],
    gate: &Gate,
    mut each: impl FnMut(Loaded) -> io::Result<Status>,
) -> Result<Status, Failure> {
    let mut status = Ok(Status::Clean);
    let mut take = |loaded: Result<Loaded, String>| {
        if let Ok(so_far) = status {
            let own = loaded.map(&mut each).unwrap_or_else(|message| {
                complain(&message);
                Ok(Status::CouldNotRun)
            });
            status = own.map(|own| own.max(so_far));
        }
    };
    for source in input::sources(paths) {
        let read = source.and_then(|source| match source.read() {
            Ok(bytes) => Ok((source.name(), bytes)),
            Err(cause) => Err(format!("{}: {cause}", source.name())),
        });
        match read {
            Ok((name, bytes)) => input::runs(&name, &bytes, gate.formats(), &mut take),
            Err(message) => take(Err(message)),
        }
    }
    Ok(status?)
}
