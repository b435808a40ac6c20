//! The vocabulary that every other module shares.

mod action;
mod contradiction;
mod error;
pub(crate) mod json;
mod money;
mod reasons;
mod run;
pub(crate) mod text;
mod tool;
mod verdict;
pub(crate) mod yaml;

pub(crate) use action::UNKNOWN_KIND;
pub use action::{Action, Outcome};
pub use contradiction::Contradiction;
pub use error::ConfigError;
pub use money::{Money, MoneyError};
pub(crate) use money::{decimal_of, is_currency, minor_digits};
#[cfg(feature = "review")]
pub(crate) use reasons::Blame;
pub use reasons::{Check, CheckedClaim, CitedCall, ClaimStatus};
#[cfg(feature = "cli")]
pub(crate) use run::bounded_id;
pub(crate) use run::{Call, CallResult, Event, Identity, Links, Run, Trust};
pub use run::{Caller, ConversationId};
pub(crate) use tool::{ToolDefinition, bare_tool_name, server_in_name};
pub use verdict::{Code, Decision, Finding, Leniency, Severity, Verdict};

/// Locks `mutex`. Nothing here leaves its state half-changed, so a panic elsewhere need not spread.
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
