//! What operators and auditors do with a ledger: read it, export it, verify it, replay it and prune it.

pub(super) mod describe;
pub(super) mod export;
pub(super) mod filter;
pub(super) mod legal_hold;
pub(super) mod outputs;
pub(super) mod prune;
pub(super) mod replay;
pub(super) mod report;
pub(super) mod verify;
