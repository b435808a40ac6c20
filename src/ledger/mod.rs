//! The tamper-evident record of every decision. `docs/reference/ledger.md` describes its entries and its hashes.

mod basis;
pub(crate) mod chain;
mod draft;
#[cfg(feature = "review")]
pub(crate) mod erasure;
pub(crate) mod history;
mod job;
mod queue;
pub(crate) mod quotes;
#[cfg(feature = "review")]
pub(crate) mod read;
#[cfg(feature = "review")]
mod recorded;
#[cfg(feature = "cli")]
pub(crate) mod verify;
mod writer;

#[cfg(feature = "review")]
pub(crate) use self::recorded::Recorded;
#[cfg(test)]
pub(crate) use self::writer::Writer;
pub(crate) use self::{
    basis::Basis,
    draft::{Decided, Draft, publishable},
    job::Urgency,
    queue::Ledger,
};
