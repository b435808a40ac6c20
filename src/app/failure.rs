//! Why a command could not run.

use std::io;

use crate::types::ConfigError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the store failed: {0}")]
    Store(#[from] crate::store::StoreError),
    #[error(transparent)]
    Review(#[from] crate::gate::ReviewError),
    #[error("{0}")]
    Other(String),
}
