//! The gate as a hook of a coding agent.
//!
//! Each event is a process of its own. It is answered by a [`resident`] gate if one is running, and otherwise
//! by a new one. Everything is in the store, so both give the same answer.

mod event;
pub(crate) mod install;
mod judge;
#[cfg(unix)]
pub(crate) mod resident;

pub(crate) use self::{
    event::{Host, is_before_a_tool},
    judge::answer,
};
