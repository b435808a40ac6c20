//! The call gate in front of an MCP server. [`screen`] decides; [`stdio`] and [`http`] carry the messages.

pub(crate) mod http;
mod log;
pub(crate) mod message;
mod screen;
pub(crate) mod stdio;

pub(crate) use self::{log::DecisionLog, screen::Screen};

/// Room for a result that carries images.
const MAX_MESSAGE: usize = 64 << 20;
