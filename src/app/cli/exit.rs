//! How a command ends.

/// How a command ended. The worst of several wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Status {
    #[default]
    Clean = 0,
    Findings = 1,
    CouldNotRun = 2,
}
