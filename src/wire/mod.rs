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
mod part;
mod plain;
mod tool_use;
mod transcript;

use std::sync::Arc;

use serde_json::Value;

pub(crate) use self::{
    decoder::{Decoder, Frame},
    framing::Framing,
    mask::Mask,
    models::{CallEdit, Encoding, ModelApi, Shape},
    plain::END_OF_STREAM_ID,
    tool_use::gives_the_answer,
    transcript::{Memory, Notes, ReadHistory},
};
pub use self::{
    format::{Format, Refusal},
    transcript::Transcript,
};
use crate::types::{Run, ToolDefinition};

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

/// The formats that a gate knows, and how it reads JSON in none of them.
#[derive(Clone, Default)]
pub(crate) struct Formats {
    pub custom: Vec<Arc<dyn Format>>,
    pub reply_pointer: Option<String>,
}

impl Formats {
    fn all(&self) -> impl Iterator<Item = &Arc<dyn Format>> {
        self.custom.iter().chain(formats::BUILT_IN.iter())
    }

    pub(crate) fn recognise(&self, payload: &Value) -> Option<Arc<dyn Format>> {
        self.all().find(|format| format.recognises(payload)).cloned()
    }

    /// The conversation in a request's body, if it is in a known format.
    pub(crate) fn conversation(&self, request: &Value) -> Option<Run> {
        let mut transcript = Transcript::new(None);
        let is_read = self.read_request(request, &mut transcript);
        is_read.then(|| Run { tools: ToolDefinition::listed_in(request, &[]), ..history_in(transcript) })
    }

    /// The conversation in a request's body, with what it names from `memory`, or failing that whatever it says.
    pub(crate) fn history(&self, request: &Value, memory: Option<Arc<dyn Memory>>) -> Run {
        self.next_turn(request, memory, &mut ReadRequest::default())
    }

    /// Like [`Self::history`]. What `earlier` has of the request is not read again, and the rest is added to it.
    pub(crate) fn next_turn(
        &self,
        request: &Value,
        memory: Option<Arc<dyn Memory>>,
        earlier: &mut ReadRequest,
    ) -> Run {
        let mut transcript = Transcript::new(memory);
        transcript.read_before = earlier.history.take();
        let run = if self.read_request(request, &mut transcript) {
            earlier.history = transcript.read_before.take();
            history_in(transcript)
        } else {
            plain::read_request(request)
        };
        earlier.tools = ToolDefinition::listed_in(request, &earlier.tools);
        Run { tools: earlier.tools.clone(), ..run }
    }

    fn read_request(&self, request: &Value, transcript: &mut Transcript) -> bool {
        let is_read = self.all().any(|format| format.read_request(request, transcript));
        if is_read {
            transcript.receipts_in(request);
        }
        is_read
    }
}

/// What has been read of a conversation's latest request.
#[derive(Default)]
pub(crate) struct ReadRequest {
    /// `None` if its messages are not worth keeping.
    pub history: Option<Box<ReadHistory>>,
    tools: Vec<Arc<ToolDefinition>>,
}

fn history_in(request: Transcript) -> Run {
    let mut run = request.into_run();
    // A remembered request that this one does not answer was stopped, or never made.
    run.events.retain(|event| event.as_call().is_none_or(|call| !call.left_to_client));
    run
}
