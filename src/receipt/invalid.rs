//! Why a receipt proves nothing.

/// Why a receipt proves nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Invalid {
    #[error("it {0}")]
    Malformed(&'static str),
    #[error("it is signed with a key that is not configured")]
    UnknownKey,
    #[error("its signature does not match its content")]
    Tampered,
    #[error("it belongs to another conversation or caller, or the request names none")]
    Foreign,
    #[error("it has expired")]
    Expired,
}
