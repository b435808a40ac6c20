//! What becomes of a call after its tool has returned: a payment clears, or the bank sends a refund back.

mod claims;
mod references;
mod settle;

use std::time::Duration;

pub use self::settle::SettleError;
pub(crate) use self::settle::Settled;
pub(super) use self::{
    claims::notes_on_claims,
    references::notes_on_references,
    settle::{apply_early_settlement, settle, settle_reference},
};

/// How long a call can be found by its provider's id, and its claims recalled. Card disputes take up to 120 days.
const SETTLEMENT_TIME: Duration = Duration::from_secs(180 * 24 * 60 * 60);
