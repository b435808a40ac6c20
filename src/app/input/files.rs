//! Finds the files to read, and undoes compression and UTF-16.

use std::{
    fs,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Of a line, or of a file that has to be read whole.
const MAX_FILE_BYTES: usize = 256 << 20;
const TOO_LARGE: &str = "it is over the limit of 256 MiB; split it";
const GZIP_MARK: &[u8] = &[0x1f, 0x8b];
const EXTENSIONS: [&str; 4] = ["json", "jsonl", "ndjson", "sse"];

pub(crate) struct Source(pub PathBuf);

/// The files that `paths` name, with folders searched in name order. An `Err` is a message for the user.
pub(crate) fn sources(paths: &[PathBuf]) -> Vec<Result<Source, String>> {
    let mut found = Vec::new();
    for path in paths {
        let before = found.len();
        if path.is_dir() {
            search(path, &mut found)
        } else {
            found.push(Ok(Source(path.clone())))
        }
        if found.len() == before {
            found.push(Err(format!("{}: it holds no .{} file", path.display(), EXTENSIONS.join(", ."))));
        }
    }
    found
}

fn search(folder: &Path, found: &mut Vec<Result<Source, String>>) {
    let mut entries = match fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
        Ok(entries) => entries,
        Err(error) => return found.push(Err(format!("{}: {error}", folder.display()))),
    };
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        let extension = name.trim_end_matches(".gz").rsplit_once('.').map_or("", |(_, extension)| extension);
        // A link to a folder is not followed, so no loop is possible.
        if name.starts_with('.') {
        } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            search(&entry.path(), found);
        } else if EXTENSIONS.contains(&extension) {
            found.push(Ok(Source(entry.path())));
        }
    }
}

/// Appends a line, or all that is left, to `bytes`, within the limit.
pub(crate) fn limited(reader: &mut dyn BufRead, bytes: &mut Vec<u8>, to_end: bool) -> io::Result<usize> {
    let mut within = reader.take(MAX_FILE_BYTES.saturating_sub(bytes.len()) as u64);
    let length = if to_end { within.read_to_end(bytes) } else { within.read_until(b'\n', bytes) }?;
    if bytes.len() >= MAX_FILE_BYTES { Err(io::Error::other(TOO_LARGE)) } else { Ok(length) }
}

/// Fails on a line that is over the limit, for a reader that has no limit of its own.
pub(crate) struct ShortLines<R>(R, usize);

impl<R> ShortLines<R> {
    pub(crate) fn new(source: R) -> Self {
        Self(source, 0)
    }
}

impl<R: Read> Read for ShortLines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        let line_end = memchr::memrchr(b'\n', buffer.get(..length).unwrap_or_default());
        self.1 = line_end.map_or(self.1 + length, |end| length - end);
        if self.1 >= MAX_FILE_BYTES { Err(io::Error::other(TOO_LARGE)) } else { Ok(length) }
    }
}

impl Source {
    pub(crate) fn name(&self) -> String {
        if self.0 == Path::new("-") { "stdin".to_owned() } else { self.0.display().to_string() }
    }

    /// The content as UTF-8, which is not validated yet: one bad line must not cost the others.
    pub(crate) fn open(&self) -> io::Result<Box<dyn BufRead>> {
        let file: Box<dyn Read> =
            if self.0 == Path::new("-") { Box::new(io::stdin()) } else { Box::new(fs::File::open(&self.0)?) };
        let mut file = BufReader::new(file);
        let unpacked: Box<dyn Read> = if file.fill_buf()?.starts_with(GZIP_MARK) {
            Box::new(flate2::bufread::MultiGzDecoder::new(file))
        } else {
            Box::new(file)
        };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(unpacked);
        Ok(Box::new(BufReader::with_capacity(1 << 16, text)))
    }

    pub(crate) fn read(&self) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        let read = self.open().and_then(|mut source| limited(&mut source, &mut bytes, true));
        read.map(|_| bytes).map_err(|error| error.to_string())
    }
}
