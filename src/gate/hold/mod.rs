//! Calls, results and replies that wait for people.

#[cfg(feature = "review")]
pub(super) mod outbox;
mod queue;
mod reviewer;
mod state;
mod summary;

pub use self::reviewer::{ReviewError, Reviewer};
#[cfg(feature = "review")]
pub(crate) use self::state::Vote;
pub(super) use self::{queue::CallKey, state::ECHO_TIME, summary::sentence};
pub(crate) use self::{
    queue::{Holds, MAX_LISTED},
    state::{Held, HeldResponse, Hold, Need, State},
};
