//! The built-in formats, a file each.

mod a2a;
mod adk;
mod ag_ui;
mod anthropic;
mod batch;
mod bedrock;
mod cohere;
mod gemini;
mod gemini_interactions;
mod langchain;
mod ollama;
mod openai_assistants;
mod openai_chat;
mod openai_responses;
mod sessions;
mod vercel;
mod vercel_data;

use std::sync::{Arc, LazyLock};

#[cfg(feature = "cli")]
pub(crate) use self::openai_responses::REPLACED_ID;
use super::Format;

/// The first that recognises a payload reads it, so the more particular come first.
pub(super) static BUILT_IN: LazyLock<[Arc<dyn Format>; 17]> = LazyLock::new(|| {
    [
        Arc::new(openai_chat::Chat),
        Arc::new(anthropic::Messages),
        Arc::new(vercel::UiStream),
        Arc::new(vercel_data::DataStream),
        Arc::new(ag_ui::AgUi),
        Arc::new(adk::Events),
        Arc::new(gemini::GenerateContent),
        Arc::new(a2a::A2a),
        Arc::new(ollama::Ollama),
        Arc::new(openai_responses::Responses),
        Arc::new(gemini_interactions::Interactions),
        Arc::new(bedrock::Converse),
        Arc::new(cohere::Chat),
        Arc::new(langchain::Messages),
        Arc::new(sessions::Events),
        Arc::new(openai_assistants::Threads),
        Arc::new(batch::Results),
    ]
});
