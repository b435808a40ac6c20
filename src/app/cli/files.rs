//! Finding, reading and writing the files that a command is given.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::process::tell;
use crate::{
    app::{failure::Failure, input::Source},
    files::{Readers, replace_file},
    types::{ConfigError, text},
};

/// The file with this name in the current folder, or in the nearest folder above.
pub(super) fn nearest(name: &str) -> Option<PathBuf> {
    std::env::current_dir().ok()?.ancestors().map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// The text of a file, or with `-` of stdin.
pub(super) fn read(path: &Path) -> Result<String, ConfigError> {
    let bytes = Source(path.to_owned()).read().map_err(|cause| ConfigError::new(path.display(), cause))?;
    text::decode(&bytes).map(String::from).map_err(|cause| ConfigError::new(path.display(), cause))
}

/// Writes a file, making its folder, or with `-` prints the text.
pub(super) fn save(path: &Path, text: &str) -> Result<(), Failure> {
    if path.as_os_str() == "-" {
        return Ok(io::stdout().write_all(text.as_bytes())?);
    }
    Ok(replace(path, text, Readers::Anyone)?)
}

/// Replaces a file in one step, so that a crash leaves the old text or the new.
pub(super) fn replace(path: &Path, text: &str, readers: Readers) -> Result<(), ConfigError> {
    replace_quietly(path, text, readers)?;
    tell(&format!("wrote {}", path.display()));
    Ok(())
}

/// The same for one of many files, which the caller sums up.
pub(super) fn replace_quietly(path: &Path, text: &str, readers: Readers) -> Result<(), ConfigError> {
    replace_file(path, text, readers)
        .map_err(|error| ConfigError::new(path.display(), format!("cannot write the file: {error}")))
}
