use crate::types::Verdict;

/// Why a gated call gave no result. Its text is fit to hand to the model.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CallError<E = std::convert::Infallible> {
    /// A rule forbids the call. The tool did not run.
    #[error("the call was denied and did not run: {}", .0.reasons())]
    Denied(Box<Verdict>),
    /// A rule wants a person to approve the call. The tool did not run. The verdict's id is the hold's.
    #[error("the call is held for a person's approval and did not run: {} (reference {})", .0.reasons(), .0.id)]
    Held(Box<Verdict>),
    /// The call could not be recorded. The tool did not run.
    #[error("the call could not be recorded and did not run: {0}")]
    Unavailable(String),
    /// The tool ran, and a rule keeps its result from the model. If the rule holds it, the verdict's id is the hold's.
    #[error("the call ran, so do not repeat it, but its result is withheld: {}", .0.reasons())]
    Withheld(Box<Verdict>),
    /// The same call ran earlier, and a reviewer has now approved its result, which this is. It did not run again.
    ///
    /// [`CallGate::run`](crate::CallGate::run) returns that result as `Ok`, if it is a `T`.
    #[error("the call ran earlier, and a reviewer has approved its result: {0}")]
    Released(serde_json::Value),
    /// The tool ran, and this is its own error.
    #[error("{0}")]
    Tool(E),
    /// The tool ran and failed, and this is its error with what a rule hides taken out.
    #[error("{0}")]
    Redacted(String),
}

impl CallError {
    /// Returns the error's text for the model. For a held call, it adds what the model should say and do while the
    /// call waits.
    pub fn for_the_model(&self) -> String {
        match self {
            Self::Held(_) => format!(
                "{self}. Tell the user that it is waiting for approval and has not been done. Go on with anything else. \
                 Once it is approved, make the same call with the same arguments."
            ),
            _ => self.to_string(),
        }
    }

    pub(crate) fn widen<E>(self) -> CallError<E> {
        match self {
            Self::Denied(verdict) => CallError::Denied(verdict),
            Self::Held(verdict) => CallError::Held(verdict),
            Self::Unavailable(cause) => CallError::Unavailable(cause),
            Self::Withheld(verdict) => CallError::Withheld(verdict),
            Self::Released(result) => CallError::Released(result),
            Self::Redacted(error) => CallError::Redacted(error),
        }
    }
}
