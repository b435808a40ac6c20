//! The folder that generated cases are written to.

use std::path::PathBuf;

use serde_json::Value;

use super::run::settings;
use crate::{
    app::cli::{Failure, files::replace_quietly, tell},
    files::Readers,
    types::{ConfigError, json::Fields, text::counted},
};

#[derive(clap::Args)]
pub(super) struct Destination {
    /// The folder to write the cases to [default: `cases_dir` in the audit's settings, or cases]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Replace cases that were edited after they were generated
    #[arg(long)]
    force: bool,
}

impl Destination {
    pub(super) fn folder(folder: PathBuf) -> Self {
        Self { output: Some(folder), force: false }
    }

    pub(super) fn write(&self, cases: &[Value]) -> Result<PathBuf, Failure> {
        let folder = self.output.clone().or(settings()?.cases_dir).unwrap_or("cases".into());
        let mut written = 0;
        for case in cases {
            let path = folder.join(format!("{}.yaml", case.text("id").replace(['/', '\\'], "_")));
            let text =
                serde_saphyr::to_string(case).map_err(|error| ConfigError::new(path.display(), error))?;
            match std::fs::read(&path) {
                Ok(old) if old != text.as_bytes() && !self.force => {
                    tell(&format!("kept {}, which differs; `--force` replaces it", path.display()))
                }
                _ => {
                    replace_quietly(&path, &text, Readers::Anyone)?;
                    written += 1;
                }
            }
        }
        tell(&format!("wrote {} to {}", counted(written, "case"), folder.display()));
        Ok(folder)
    }
}
