//! Reading small files, and the environment.

use std::path::Path;

use crate::types::{ConfigError, text};

/// Far above any real configuration, pack, map or language file.
pub(super) const MAX_FILE_BYTES: u64 = 4 << 20;

/// The text of a small file, however it was saved.
pub(crate) fn read_text(path: &Path) -> Result<String, ConfigError> {
    use std::io::Read;
    let fault = |cause: &dyn std::fmt::Display| ConfigError::new(path.display(), cause);
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| fault(&error))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(fault(&"the file is over the limit of 4 MiB; check the path, or split the file"));
    }
    let text = text::decode(&bytes).map_err(|cause| fault(&cause))?;
    if text.contains('\0') {
        return Err(fault(
            &"the file mixes UTF-8 and UTF-16, as `>>` in Windows PowerShell can make it; \
                save it in one encoding",
        ));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

pub(crate) fn load<T>(
    path: &Path,
    parse: impl Fn(&str, &str) -> Result<T, ConfigError>,
) -> Result<T, ConfigError> {
    parse(&path.display().to_string(), &read_text(path)?)
}

pub(crate) fn from_toml<T: serde::de::DeserializeOwned>(origin: &str, text: &str) -> Result<T, ConfigError> {
    // The parser's own report quotes the line, which may hold a literal that is to be redacted.
    toml::from_str(text).map_err(|error| {
        let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
        ConfigError::new(format!("{origin}:{}", before.matches('\n').count() + 1), error.message())
    })
}

/// A value written as `$NAME` is that environment variable's, so that the file need hold no secret.
pub(crate) fn from_environment(value: &str) -> Result<String, ConfigError> {
    let Some(name) = value.strip_prefix('$') else { return Ok(value.to_owned()) };
    std::env::var(name)
        .map_err(|error| ConfigError::new(value, format!("{error}; set {name}, or write the value itself")))
}
