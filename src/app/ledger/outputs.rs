//! The files that gates write beside the store, and that pruning has to reach too.

use std::{
    collections::BTreeSet,
    fs::{File, OpenOptions},
    io::{self, BufRead, BufReader, Seek, SeekFrom, Write as _},
    path::{Path, PathBuf},
};

use pollster::block_on;
use serde_json::Value;

use crate::{
    app::failure::Failure,
    gate::Gate,
    store::{Document, Which, Write, kind},
    types::ConfigError,
};

const MAX_OUTPUTS: usize = 10_000;

#[derive(Clone, Copy)]
pub(crate) enum Output {
    PacketFolder,
    DecisionLog,
}

impl Output {
    fn label(self) -> &'static str {
        match self {
            Self::PacketFolder => "packets",
            Self::DecisionLog => "decisions",
        }
    }

    /// Notes in the store that this gate writes to `path`.
    pub(crate) fn register(self, gate: &Gate, path: &Path) -> Result<(), Failure> {
        let path = std::path::absolute(path)?.to_string_lossy().into_owned();
        let id = gate.store().keyed_hash(&path);
        let label = self.label().to_owned();
        let note = Document { kind: kind::OUTPUT, id, label, body: path.into(), ..Document::default() };
        block_on(gate.store().commit(vec![Write::Put(note)]))?;
        Ok(())
    }

    /// Those that gates have registered, and those that are `given`.
    pub(super) fn paths(self, gate: &Gate, given: &[PathBuf]) -> Result<BTreeSet<PathBuf>, Failure> {
        let notes = block_on(gate.store().documents(kind::OUTPUT, Which::Label(self.label()), MAX_OUTPUTS))?;
        let registered = notes.iter().map(|note| PathBuf::from(&*String::from_utf8_lossy(&note.body)));
        Ok(registered.chain(given.iter().cloned()).filter_map(|path| path.canonicalize().ok()).collect())
    }
}

/// The packet files of a verdict.
pub(super) fn packet_files(folders: &BTreeSet<PathBuf>, verdict: &str) -> Vec<PathBuf> {
    // An id comes from the store, and must not name a file somewhere else.
    if !verdict.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Vec::new();
    }
    let files =
        folders.iter().flat_map(|folder| ["json", "md"].map(|end| folder.join(format!("{verdict}.{end}"))));
    files.filter(|file| file.is_file()).collect()
}

/// Overwrites each line of a decision log that `edit` changes, and returns how many those are.
///
/// A line keeps its length, so a gate can go on appending meanwhile.
pub(super) fn edit_log(
    path: &Path,
    is_a_dry_run: bool,
    edit: impl Fn(&mut Value),
) -> Result<usize, ConfigError> {
    let edit_lines = || -> io::Result<usize> {
        let mut reader = BufReader::new(File::open(path)?);
        let mut writer = OpenOptions::new().write(true).open(path)?;
        let mut line = Vec::new();
        let mut offset = 0;
        let mut edited = 0;
        while reader.read_until(b'\n', &mut line)? > 0 {
            let length = line.trim_ascii_end().len();
            let old = serde_json::from_slice::<Value>(&line).unwrap_or_default();
            let mut new = old.clone();
            edit(&mut new);
            if new != old && !is_a_dry_run {
                let mut text = new.to_string().into_bytes();
                if text.len() > length {
                    text.clear();
                }
                text.resize(length, b' ');
                writer.seek(SeekFrom::Start(offset))?;
                writer.write_all(&text)?;
            }
            edited += usize::from(new != old);
            offset += line.len() as u64;
            line.clear();
        }
        writer.sync_all().map(|()| edited)
    };
    if path.is_file() { edit_lines().map_err(|error| ConfigError::new(path.display(), error)) } else { Ok(0) }
}
