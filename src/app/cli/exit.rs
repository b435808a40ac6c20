//! How a command ends.

use std::io;

use crate::types::ConfigError;

/// How a command ended. The worst of several wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Status {
    #[default]
    Clean = 0,
    Findings = 1,
    CouldNotRun = 2,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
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
