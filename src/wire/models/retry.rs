//! The request that asks a model to try again.

use serde_json::{Value, json};

use super::ModelApi;
use crate::types::json::Fields;

impl ModelApi {
    /// Whether a request may be for a model at all.
    pub(crate) fn may_be_asked_by(request: &Value) -> bool {
        request.has("model") || request.has("messages") || request.has("contents") || request.has("input")
    }

    /// Continues `request` with the model's draft and the feedback on it. `None` if it has no place for them.
    pub(crate) fn add_feedback(self, request: &mut Value, draft: &str, feedback: &str) -> Option<()> {
        let (list, model_role) = match self {
            Self::Gemini => ("contents", "model"),
            Self::Responses => ("input", "assistant"),
            Self::Ollama if !request.has("messages") => {
                let prompt = format!("{}\n\nYour draft: {draft}\n\n{feedback}", request.text("prompt"));
                *request.get_mut("prompt")? = prompt.into();
                return Some(());
            }
            Self::Chat | Self::Anthropic | Self::Ollama => ("messages", "assistant"),
        };
        let message = |role: &str, text: &str| match self {
            Self::Gemini => json!({ "role": role, "parts": [{ "text": text }] }),
            _ => json!({ "role": role, "content": text }),
        };
        // The server has added the input and the draft to its conversation already.
        let is_kept_by_the_server = self == Self::Responses && request.has("conversation");
        let turns = request.get_mut(list)?;
        if is_kept_by_the_server {
            *turns = json!([message("user", feedback)]);
            return Some(());
        }
        if let Value::String(text) = turns {
            *turns = json!([message("user", text)]);
        }
        let turns = turns.as_array_mut()?;
        // The APIs refuse an empty message, and a draft may have had only calls.
        if !draft.trim().is_empty() {
            turns.push(message(model_role, draft.trim_end()));
        }
        turns.push(message("user", feedback));
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn continued(api: ModelApi, mut request: Value, draft: &str) -> Value {
        api.add_feedback(&mut request, draft, "No.").unwrap();
        request
    }

    #[test]
    fn a_bare_input_becomes_the_first_of_three_messages() {
        let request = continued(ModelApi::Responses, json!({ "input": "Pay." }), "Paid.");
        let roles: Vec<&str> = request.list("input").iter().map(|message| message.text("role")).collect();
        assert_eq!(roles, ["user", "assistant", "user"]);
    }

    #[test]
    fn a_conversation_that_the_server_keeps_gets_only_the_feedback() {
        let request =
            continued(ModelApi::Responses, json!({ "conversation": "c", "input": "Pay." }), "Paid.");
        assert_eq!(request["input"], json!([{ "role": "user", "content": "No." }]));
    }

    #[test]
    fn a_draft_without_text_adds_no_empty_message() {
        assert_eq!(continued(ModelApi::Anthropic, json!({ "messages": [] }), "").list("messages").len(), 1);
    }
}
