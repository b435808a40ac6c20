//! Who decides holds, and why they may not.

use super::quorum::has_role;
use crate::store::StoreError;

/// A person who decides holds, as your authentication established them.
///
/// It is a different type from [`Caller`](crate::Caller), so that signing in to your product makes nobody a reviewer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reviewer {
    pub(crate) id: String,
    pub(crate) roles: Vec<String>,
}

impl Reviewer {
    /// A reviewer with no roles. Use the id that they have as a caller, so that they cannot approve their own request.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), roles: Vec::new() }
    }

    /// Adds a role, which a rule may ask for.
    #[must_use]
    pub fn role(mut self, role: impl Into<String>) -> Self {
        self.roles.push(role.into());
        self
    }

    pub(crate) fn is(&self, id: &str) -> bool {
        id.trim().eq_ignore_ascii_case(self.id.trim())
    }

    /// Whether they have one of `roles`. An empty list asks for none.
    pub(crate) fn has_any(&self, roles: &[String]) -> bool {
        roles.is_empty() || roles.iter().any(|role| has_role(&self.roles, role))
    }
}

/// Why a hold could not be decided.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReviewError {
    /// There is no hold with this id.
    #[error("there is nothing with this id to review")]
    NotFound,
    /// The hold has been decided or has expired. The text is its state, such as `used`.
    #[error("the hold is already {0}")]
    Closed(&'static str),
    /// The verdict has no mark to take away.
    #[error("the verdict has no mark to remove")]
    NotMarked,
    /// This reviewer may not decide the hold. The text says why.
    #[error("{0}")]
    Forbidden(String),
    /// No reason was given, or one of over 2,000 bytes.
    #[error("give a reason, of at most 2,000 bytes")]
    NoReason,
    /// A search or a filter cannot be read.
    #[error("{0}")]
    Invalid(String),
    /// The store failed.
    #[error("the store failed: {0}")]
    Unavailable(String),
}

impl From<StoreError> for ReviewError {
    fn from(error: StoreError) -> Self {
        Self::Unavailable(error.0)
    }
}
