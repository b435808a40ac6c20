//! Editing the traffic of a model's API: its requests, the calls that it asks for, and its token counts.

mod calls;
mod payloads;
#[cfg(feature = "cli")]
mod retry;
mod shape;
#[cfg(feature = "cli")]
mod usage;

#[cfg(feature = "cli")]
pub(crate) use self::usage::Usage;
pub(crate) use self::{calls::CallEdit, shape::Shape};
use super::Framing;

/// The formats whose server is a model. The others are agents, which must never be asked twice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ModelApi {
    Chat,
    Responses,
    Anthropic,
    Gemini,
    Ollama,
    Converse,
}

/// How one response of a model is written.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Encoding {
    pub api: ModelApi,
    /// `Unknown` for one JSON document.
    pub framing: Framing,
}

impl ModelApi {
    pub(crate) fn of(format_name: &str) -> Option<Self> {
        match format_name {
            "openai-chat" => Some(Self::Chat),
            "openai-responses" => Some(Self::Responses),
            "anthropic-messages" => Some(Self::Anthropic),
            "gemini" => Some(Self::Gemini),
            "ollama" => Some(Self::Ollama),
            "bedrock-converse" => Some(Self::Converse),
            _ => None,
        }
    }
}
