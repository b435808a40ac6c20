//! The append-only decision log. `docs/guides/mcp.md` lists its fields.

use std::{
    fs::{File, OpenOptions},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde_json::Value;
use tokio::sync::Mutex;

use crate::{files::identity, types::ConfigError};

const FORMAT: u32 = 2;
/// A log that takes longer than this over a line counts as one that cannot be written.
const WRITE_TIME: Duration = Duration::from_secs(10);

pub(crate) struct DecisionLog(Arc<Mutex<LogFile>>);

struct LogFile {
    path: PathBuf,
    file: File,
    identity: Option<(u64, u64)>,
}

/// A full disk can leave half a line, which must not take the next record with it.
fn ends_mid_line(mut file: &File) -> bool {
    let mut last = [0];
    file.seek(SeekFrom::End(-1)).and_then(|_| file.read_exact(&mut last)).is_ok() && last != *b"\n"
}

impl LogFile {
    fn new(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.read(path.is_file() || !path.exists()).append(true).create(true).open(path)?;
        Ok(Self { path: path.to_owned(), file, identity: identity(path) })
    }

    /// One write for each line, so that the lines of several gates do not interleave.
    fn append(&mut self, entry: &Value) -> io::Result<()> {
        // It has been rotated.
        if identity(&self.path) != self.identity {
            *self = Self::new(&self.path)?;
        }
        let start = if ends_mid_line(&self.file) { "\n" } else { "" };
        self.file.write_all(format!("{start}{entry}\n").as_bytes())
    }
}

impl DecisionLog {
    pub(crate) fn open(path: &Path) -> Result<Self, ConfigError> {
        let open = LogFile::new(path).map_err(|error| ConfigError::new(path.display(), error))?;
        Ok(Self(Arc::new(Mutex::new(open))))
    }

    pub(super) async fn append(&self, mut entry: Value) -> io::Result<()> {
        if let Some(fields) = entry.as_object_mut() {
            fields.insert("format".to_owned(), FORMAT.into());
        }
        let write = async {
            let mut open = Arc::clone(&self.0).lock_owned().await;
            tokio::task::spawn_blocking(move || open.append(&entry)).await?
        };
        let written =
            tokio::time::timeout(WRITE_TIME, write).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        written.inspect_err(
            |error| tracing::error!(target: "tower_receipts", %error, "the decision log cannot be written"),
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_record_after_a_torn_one_has_its_own_line() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "{\"tor").unwrap();
        DecisionLog::open(file.path()).unwrap().append(json!({})).await.unwrap();
        assert_eq!(std::fs::read_to_string(file).unwrap(), "{\"tor\n{\"format\":2}\n");
    }

    #[cfg(unix)]
    #[tokio::test]
    async fn a_log_that_has_been_rotated_is_opened_again() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let rotated = folder.path().join("log.1");
        let log = DecisionLog::open(&path).unwrap();
        std::fs::rename(&path, &rotated).unwrap();
        log.append(json!({})).await.unwrap();
        assert_eq!(
            [path, rotated].map(|file| std::fs::read_to_string(file).unwrap().lines().count()),
            [1, 0]
        );
    }
}
