//! The formats that a gate knows.

use std::sync::Arc;

use serde_json::Value;

use super::{Format, Memory, Transcript, formats, plain};
use crate::types::{Run, ToolDefinition};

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
        self.read_request(request, &mut transcript).then(|| history_in(request, transcript))
    }

    /// The conversation in a request's body, with what it names from `memory`, or failing that whatever it says.
    pub(crate) fn history(&self, request: &Value, memory: Option<Arc<dyn Memory>>) -> Run {
        let mut transcript = Transcript::new(memory);
        if self.read_request(request, &mut transcript) {
            return history_in(request, transcript);
        }
        Run { tools: ToolDefinition::listed_in(request), ..plain::read_request(request) }
    }

    /// Returns whether some format has read it.
    pub(super) fn read_request(&self, request: &Value, transcript: &mut Transcript) -> bool {
        self.all().any(|format| format.read_request(request, transcript))
    }
}

/// The run of a request whose messages have been read into `transcript`.
pub(super) fn history_in(request: &Value, mut transcript: Transcript) -> Run {
    transcript.receipts_in(request);
    let mut run = Run { tools: ToolDefinition::listed_in(request), ..transcript.into_run() };
    // A remembered request that this one does not answer was stopped, or never made.
    run.events.retain(|event| event.as_call().is_none_or(|call| !call.left_to_client));
    run
}
