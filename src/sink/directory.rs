//! The sink that writes a file for each packet.

use std::{error::Error, fs, io::Write, path::PathBuf};

use super::Sink;
use crate::{files::create_private, packet::Packet, types::ConfigError};

/// Writes each packet to a file named after its id.
///
/// A file appears whole or not at all, so another program can watch the directory. On Unix only the owner can
/// read it.
///
/// # Examples
///
/// ```
/// use tower_receipts::{DirectorySink, Gate};
///
/// let folder = tempfile::tempdir()?;
/// let packets = folder.path().join("packets");
/// let gate = Gate::builder().memory().sink(DirectorySink::json(&packets)?).build()?;
/// assert!(packets.is_dir());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct DirectorySink {
    directory: PathBuf,
    markdown: bool,
}

impl DirectorySink {
    /// Writes `<id>.json` files, for programs to read. It creates the directory now.
    ///
    /// # Errors
    ///
    /// Fails if the directory does not exist and cannot be created.
    pub fn json(directory: impl Into<PathBuf>) -> Result<Self, ConfigError> {
        let directory = directory.into();
        fs::create_dir_all(&directory).map_err(|error| {
            ConfigError::new(directory.display(), format!("cannot create the directory: {error}"))
        })?;
        Ok(Self { directory, markdown: false })
    }

    /// Writes `<id>.md` files, for people to read. It creates the directory now.
    ///
    /// # Errors
    ///
    /// Fails if the directory does not exist and cannot be created.
    pub fn markdown(directory: impl Into<PathBuf>) -> Result<Self, ConfigError> {
        Ok(Self { markdown: true, ..Self::json(directory)? })
    }
}

impl Sink for DirectorySink {
    fn write(&mut self, packet: &Packet) -> Result<(), Box<dyn Error + Send + Sync>> {
        let (extension, text) = if self.markdown {
            ("md", packet.to_markdown())
        } else {
            ("json", format!("{:#}\n", packet.as_json()))
        };
        // Whatever watches the directory never sees half a file.
        let partial = self.directory.join(format!(".{}.{extension}.partial", packet.id()));
        create_private(&partial)?
            .write_all(text.as_bytes())
            .inspect_err(|_| drop(fs::remove_file(&partial)))?;
        Ok(fs::rename(partial, self.directory.join(format!("{}.{extension}", packet.id())))?)
    }
}
