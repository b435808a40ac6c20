//! Live formats: bytes in, a run out, and the endings that each client understands.

pub(crate) mod coding;
mod decoder;
mod format;
mod formats;
mod framing;
mod mask;
mod models;
mod plain;
mod transcript;

use std::sync::Arc;

use serde_json::Value;

pub(crate) use self::{
    decoder::{Decoder, Frame},
    framing::Framing,
    mask::Mask,
    models::{CallEdit, Encoding, ModelApi, Shape},
    plain::END_OF_STREAM_ID,
    transcript::Notes,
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
    models::Usage,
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
        let mut transcript = Transcript::new();
        let is_known = self.all().any(|format| format.read_request(request, &mut transcript));
        transcript.receipts_in(request);
        is_known.then(|| Run { tools: ToolDefinition::listed_in(request), ..transcript.into_run() })
    }

    /// The conversation in a request's body, or failing that whatever it says.
    pub(crate) fn history(&self, request: &Value) -> Run {
        self.conversation(request).unwrap_or_else(|| Run {
            tools: ToolDefinition::listed_in(request),
            ..plain::read_request(request)
        })
    }
}
