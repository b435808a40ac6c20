//! The append-only decision log. `docs/mcp.md` lists its fields.

use std::{
    fs::{File, OpenOptions},
    io::{self, Read, Seek, SeekFrom, Write},
    path::Path,
    sync::Mutex,
};

use serde_json::Value;

use crate::types::{ConfigError, lock};

const FORMAT: u32 = 1;

pub(crate) struct DecisionLog(Mutex<File>);

/// A full disk can leave half a line, which must not take the next record with it.
fn ends_mid_line(mut file: &File) -> bool {
    let mut last = [0];
    file.seek(SeekFrom::End(-1)).and_then(|_| file.read_exact(&mut last)).is_ok() && last != *b"\n"
}

impl DecisionLog {
    pub(crate) fn open(path: &Path) -> Result<Self, ConfigError> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.read(path.is_file() || !path.exists()).append(true).create(true).open(path);
        file.map(|file| Self(Mutex::new(file))).map_err(|error| ConfigError::new(path.display(), error))
    }

    /// One write for each line, so that the lines of several gates do not interleave.
    pub(super) fn append(&self, mut entry: Value) -> io::Result<()> {
        entry
            .as_object_mut()
            .into_iter()
            .for_each(|fields| drop(fields.insert("format".to_owned(), FORMAT.into())));
        let mut file = lock(&self.0);
        let start = if ends_mid_line(&file) { "\n" } else { "" };
        file.write_all(format!("{start}{entry}\n").as_bytes()).inspect_err(|error| {
            tracing::error!(target: "tower_receipts", %error, "the decision log cannot be written");
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_after_a_torn_one_has_its_own_line() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "{\"tor").unwrap();
        DecisionLog::open(file.path()).unwrap().append(serde_json::json!({})).unwrap();
        assert_eq!(std::fs::read_to_string(file).unwrap(), "{\"tor\n{\"format\":1}\n");
    }
}
