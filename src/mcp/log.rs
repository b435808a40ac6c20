//! The append-only decision log. `docs/mcp.md` lists its fields.

use std::{
    fs::{File, OpenOptions},
    io::{self, Write},
    path::Path,
    sync::Mutex,
};

use serde_json::Value;

use crate::model::{ConfigError, lock};

const FORMAT: u32 = 1;

pub(crate) struct DecisionLog(Mutex<File>);

impl DecisionLog {
    pub(crate) fn open(path: &Path) -> Result<Self, ConfigError> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.append(true).create(true).open(path);
        file.map(|file| Self(Mutex::new(file))).map_err(|error| ConfigError::new(path.display(), error))
    }

    /// One write for each line, so that the lines of several gates do not interleave.
    pub(super) fn append(&self, mut entry: Value) -> io::Result<()> {
        entry
            .as_object_mut()
            .into_iter()
            .for_each(|fields| drop(fields.insert("format".to_owned(), FORMAT.into())));
        lock(&self.0).write_all(format!("{entry}\n").as_bytes()).inspect_err(|error| {
            tracing::error!(target: "tower_receipts", %error, "the decision log cannot be written");
        })
    }
}
