//! What a format reads a body into. Its texts, calls, receipts and whole messages have a file each.

mod calls;
mod history;
mod messages;
mod receipts;
mod state;
mod texts;

#[cfg(any(feature = "cli", feature = "rmcp"))]
pub(crate) use self::receipts::META_RECEIPT;
pub use self::state::Transcript;
pub(crate) use self::state::{Changes, Memory, Notes};
pub(super) use self::state::{Checkpoint, Resumption};
