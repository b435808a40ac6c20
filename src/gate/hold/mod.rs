//! Calls, results and replies that wait for people.

mod ballot;
mod index;
#[cfg(feature = "review")]
pub(super) mod outbox;
mod queue;
mod quorum;
mod reviewer;
#[cfg(feature = "review")]
mod search;
mod state;
mod summary;

pub use self::reviewer::{ReviewError, Reviewer};
pub(crate) use self::{
    ballot::Ballot,
    queue::{Holds, MAX_LISTED},
    quorum::Requirement,
    state::{Held, HeldResponse, Hold, State},
};
#[cfg(feature = "review")]
pub(crate) use self::{
    index::{List, words},
    quorum::Vote,
    search::{Order, Search},
    summary::{amount_in_words, sentence},
};
pub(super) use self::{
    queue::CallKey,
    state::ECHO_TIME,
    summary::{full_sentence, summary},
};
