//! Why a receipt proves nothing.

/// Why a receipt proves nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Invalid {
    #[error("the receipt {0}")]
    Malformed(&'static str),
    #[error("the receipt is signed with a key that is not configured")]
    UnknownKey,
    #[error("the receipt's signature does not match its content")]
    Tampered,
    #[error("the receipt belongs to another conversation or caller, or the request names none")]
    Foreign,
    #[error("the receipt has expired")]
    Expired,
}
