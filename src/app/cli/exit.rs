//! How a command ends.

/// How a command ended. The worst of several wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Status {
    #[default]
    Clean = 0,
    Findings = 1,
    CouldNotRun = 2,
}

impl Status {
    pub(super) fn findings_if(has_findings: bool) -> Self {
        if has_findings { Self::Findings } else { Self::Clean }
    }
}
