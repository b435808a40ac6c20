//! The built-in formats, a file each.

mod a2a;
mod ag_ui;
mod anthropic;
mod gemini;
mod ollama;
mod openai_chat;
mod openai_responses;
mod vercel;

use std::sync::{Arc, LazyLock};

pub(super) use self::openai_chat::read_messages;
#[cfg(feature = "cli")]
pub(crate) use self::openai_responses::REPLACED_ID;
use super::Format;

/// Several requests have a `messages` list, so the least particular reader comes last.
pub(super) static BUILT_IN: LazyLock<[Arc<dyn Format>; 8]> = LazyLock::new(|| {
    [
        Arc::new(anthropic::Messages),
        Arc::new(vercel::UiStream),
        Arc::new(ag_ui::AgUi),
        Arc::new(gemini::GenerateContent),
        Arc::new(a2a::A2a),
        Arc::new(ollama::Ollama),
        Arc::new(openai_chat::Chat),
        Arc::new(openai_responses::Responses),
    ]
});
