//! Live formats: bytes in, a run out, and the endings that each client understands.

mod aws;
pub(crate) mod coding;
mod decoder;
#[cfg(feature = "cli")]
pub(crate) mod endpoints;
mod format;
mod formats;
mod framing;
mod markup;
mod mask;
mod message;
mod models;
mod next_turn;
mod outline;
mod part;
mod plain;
mod registry;
mod tool_use;
mod transcript;

pub(crate) use self::{
    decoder::{Decoder, Frame},
    framing::Framing,
    mask::Mask,
    models::{CallEdit, Encoding, ModelApi, Shape},
    next_turn::ReadRequest,
    plain::END_OF_STREAM_ID,
    registry::Formats,
    tool_use::gives_the_answer,
    transcript::{Memory, Notes},
};
pub use self::{
    format::{Format, Refusal},
    transcript::Transcript,
};

#[cfg(any(feature = "cli", feature = "rmcp"))]
pub(crate) use self::transcript::META_RECEIPT;
#[cfg(feature = "cli")]
pub(crate) use self::{
    framing::{Framer, sse_fields, sse_with_data},
    message::{Message, Role},
    models::Usage,
    part::{Part, text_in},
    tool_use::{Ending, answer_in, without_blocks},
};
