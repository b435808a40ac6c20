use std::fmt::Display;

/// A setting, pack, tool map, language file or key file that cannot be used.
///
/// Its text names the source, the place and the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{origin}: {cause}")]
pub struct ConfigError {
    origin: String,
    cause: String,
}

impl ConfigError {
    pub(crate) fn new(origin: impl Display, cause: impl Display) -> Self {
        Self { origin: origin.to_string(), cause: cause.to_string().trim_end().to_owned() }
    }

    /// Refuses a stored format that this release does not know.
    pub(crate) fn require_format(origin: &str, found: u32, supported: u32) -> Result<(), Self> {
        if found == supported {
            return Ok(());
        }
        Err(Self::new(
            origin,
            format!(
                "`format` is {found}, but this release reads format {supported}; correct `format`, or use the release that wrote the file"
            ),
        ))
    }
}
