//! Says what one item, block or part of a message is, in whichever API's spelling it comes.

use std::borrow::Cow;

use serde_json::Value;

use super::tool_use::{ToolResult, ToolUse};
use crate::types::json::Fields;

/// The `type`s that neither reach the user as words nor run anything: reasoning, media, sources and bookkeeping.
const SILENT_TYPES: &str = "thinking redacted_thinking reasoning redacted-reasoning reasoning_content thought \
    reasoning_deadline current_time_reminder additional_tools configuration_update compaction_trigger agent_message \
    mcp_list_tools mcp_tool_listing mcp_approval_response tool-approval-request tool-approval-response tool_addition \
    tool_removal container_upload fallback redacted image image_url image_file input_image input_file input_audio audio \
    video file document search_result source source-url source-document step-start step-finish snapshot patch \
    computer_use_approval_request computer_use_approval_request_result";
/// The same for Gemini and Bedrock, whose parts are told apart by their one key.
const SILENT_KEYS: &str = "inlineData inline_data fileData file_data thought thoughtSignature thought_signature \
    mediaResolution mediaProcessing reasoningContent image document video audio guardContent cachePoint searchResult \
    toolAddition toolRemoval citation";
const CALL_ENDINGS: [&str; 7] =
    ["tool_use", "_call", "tool-call", "toolCall", "approval_request", "program", "command_execution"];
const RESULT_ENDINGS: [&str; 7] =
    ["_result", "_output", "tool-result", "tool-return", "tool-error", "tool_call_response", "toolResult"];

pub(crate) enum Part<'a> {
    Text(Cow<'a, str>),
    /// What the operator has told the model.
    Instructions(&'a str),
    Call(ToolUse<'a>),
    Result(ToolResult<'a>),
    /// What a server has put in place of the conversation so far.
    Summary(&'a str),
    /// The id of an item that the server has stored.
    Reference(&'a str),
    Silent,
    Unknown(&'a Value),
}

fn is_listed(list: &str, name: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == name)
}

impl<'a> Part<'a> {
    pub(crate) fn of(part: &'a Value) -> Self {
        if let Some(text) = part.as_str() {
            return Self::Text(text.into());
        }
        match part.any(&["type", "part_kind"]).as_str() {
            _ if part.at("thought") == true => Self::Silent,
            Some(kind) => Self::of_type(kind, part),
            None => Self::by_key(part),
        }
    }

    /// The parts of a message's content, which may also be one string or one part.
    pub(crate) fn all_of(content: &'a Value) -> impl Iterator<Item = Self> {
        let parts = content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice);
        parts.iter().filter(|part| !part.is_null()).map(Self::of)
    }

    pub(super) fn summary_in(compaction: &'a Value) -> Self {
        Self::Summary(compaction.any(&["content", "encrypted_content"]).as_str().unwrap_or_default())
    }

    fn of_type(kind: &str, part: &'a Value) -> Self {
        let ends_with = |endings: &[&str]| endings.iter().any(|ending| kind.ends_with(ending));
        match kind {
            "text" | "input_text" | "output_text" | "refusal" | "user-prompt" => {
                let text = part.any(&["text", "refusal", "content", "value"]);
                Self::Text(text_in(text.get("value").unwrap_or(text)))
            }
            "system-prompt" => Self::Instructions(part.text("content")),
            "compaction" => Self::summary_in(part),
            "item_reference" => Self::Reference(part.text("id")),
            // Pydantic AI sends a call back with this when it has failed.
            "retry-prompt" if part.has("tool_name") => Self::Result(ToolResult::of(part).failed()),
            // The server has searched, and its call says how that went.
            "tool_search_output" if !part.has("call_id") => Self::Silent,
            "tool-invocation" => Self::Call(ToolUse::with_state(part.at("toolInvocation"))),
            _ if part.has("state") && kind.contains("tool") => Self::Call(ToolUse::with_state(part)),
            _ if is_listed(SILENT_TYPES, kind) => Self::Silent,
            _ if ends_with(&CALL_ENDINGS) => Self::Call(ToolUse::of_type(kind, part)),
            _ if ends_with(&RESULT_ENDINGS) && ToolResult::names_its_call(part) => {
                Self::Result(ToolResult::of(part))
            }
            _ => Self::Unknown(part),
        }
    }

    fn by_key(part: &'a Value) -> Self {
        let Some(fields) = part.as_object() else { return Self::Silent };
        let mut is_known = true;
        for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            return match key.as_str() {
                "text" => Self::Text(text_in(value)),
                "audioTranscription" | "audio_transcription" => Self::Text(value.text("text").into()),
                "citationsContent" => Self::Text(text_in(value.at("content"))),
                "functionCall" | "function_call" => Self::Call(ToolUse::of(value)),
                "toolUse" => Self::Call(ToolUse::of_type(value.text("type"), value)),
                "functionResponse" | "function_response" | "toolResult" | "toolResponse"
                | "tool_response" => Self::Result(ToolResult::of(value)),
                "toolCall" | "tool_call" => Self::Call(ToolUse::of_geminis_server(value)),
                "executableCode" | "executable_code" => Self::Call(ToolUse::of_geminis_code(value)),
                "codeExecutionResult" | "code_execution_result" => {
                    Self::Result(ToolResult::of_geminis_code(value))
                }
                _ => {
                    is_known &= is_listed(SILENT_KEYS, key) || key.to_ascii_lowercase().ends_with("metadata");
                    continue;
                }
            };
        }
        if is_known { Self::Silent } else { Self::Unknown(part) }
    }
}

/// The text of a string, or of the parts that have some.
pub(crate) fn text_in(content: &Value) -> Cow<'_, str> {
    let texts =
        Part::all_of(content).filter_map(|part| if let Part::Text(text) = part { Some(text) } else { None });
    let join = |so_far: Cow<'_, str>, next: Cow<'_, str>| {
        let gap = if starts_afresh(&so_far, &next) { "\n" } else { "" };
        Cow::Owned([&*so_far, gap, &*next].concat())
    };
    texts.reduce(join).unwrap_or_default()
}

/// Whether the next part of a message is a text of its own. Citations also cut a sentence into parts.
pub(super) fn starts_afresh(so_far: &str, next: &str) -> bool {
    let (Some(last), Some(first)) = (so_far.chars().next_back(), next.chars().next()) else { return false };
    let has_ended = matches!(last, '.' | '!' | '?' | ':' | '。');
    has_ended && !first.is_whitespace() && !first.is_ascii_digit()
        || first.is_uppercase() && !last.is_whitespace() && !"([*_\"'`-/#".contains(last)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn parts_are_joined_only_where_a_sentence_goes_on() {
        let joined = |parts: [&str; 2]| text_in(&json!(parts)).into_owned();
        assert_eq!(joined(["Here it is.", "I've paid."]), "Here it is.\nI've paid.");
        assert_eq!(joined(["Status", "I've paid."]), "Status\nI've paid.");
        assert_eq!(joined(["I've paid $20.", "50 to "]), "I've paid $20.50 to ");
        assert_eq!(joined(["I've paid ", "Acme"]), "I've paid Acme");
    }

    #[test]
    fn reasoning_is_no_text_in_any_spelling() {
        let parts = json!([
            { "type": "thinking", "thinking": "a" },
            { "text": "b", "thought": true },
            { "reasoningContent": { "reasoningText": { "text": "c" } } },
            { "type": "text", "value": "d" },
        ]);
        assert_eq!(text_in(&parts), "d");
    }
}
