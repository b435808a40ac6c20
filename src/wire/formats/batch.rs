//! The results of an Anthropic message batch, a line for each request.

use serde_json::Value;

use super::anthropic::read_message;
use crate::{
    types::json::Fields,
    wire::{Format, Transcript},
};

pub(super) struct Results;

impl Format for Results {
    fn name(&self) -> &'static str {
        "anthropic-batch"
    }

    fn recognises(&self, payload: &Value) -> bool {
        payload.has("custom_id") && payload.at("result").has("type")
    }

    fn read(&self, payload: &Value, transcript: &mut Transcript) {
        // The requests were sent long before, and no line repeats its own.
        transcript.run.links.is_cut = true;
        read_message(payload.at("result").at("message"), transcript);
        transcript.close_all();
    }
}
