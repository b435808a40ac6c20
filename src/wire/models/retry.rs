//! Requests to a model that follow a reply of its that was stopped.

use serde_json::{Value, json};

use super::ModelApi;
use crate::{
    types::json::Fields,
    wire::{formats::REPLACED_ID, part::text_in},
};

impl ModelApi {
    /// Whether a request may be for a model at all.
    pub(crate) fn may_be_asked_by(request: &Value) -> bool {
        request.has("model") || request.has("messages") || request.has("contents") || request.has("input")
    }

    /// A client of the Responses API names earlier messages by id, and the server has none that the gate wrote.
    ///
    /// Returns whether the request named one.
    pub(crate) fn inline_replaced_messages(request: &mut Value) -> bool {
        let items = request.get_mut("input").and_then(Value::as_array_mut).into_iter().flatten();
        let mut has_one = false;
        for item in items.filter(|item| item.text("id") == REPLACED_ID) {
            let text = Some(text_in(item.at("content")).into_owned()).filter(|text| !text.is_empty());
            let text =
                text.as_deref().unwrap_or("My reply here was withheld, or is waiting for a person's review.");
            (*item, has_one) = (json!({ "role": "assistant", "content": text }), true);
        }
        has_one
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
            Self::Chat | Self::Anthropic | Self::Ollama | Self::Converse => ("messages", "assistant"),
        };
        let message = |role: &str, text: &str| match self {
            Self::Gemini => json!({ "role": role, "parts": [{ "text": text }] }),
            Self::Converse => json!({ "role": role, "content": [{ "text": text }] }),
            _ => json!({ "role": role, "content": text }),
        };
        // The server has added the input and the draft to its conversation already.
        let is_kept_by_the_server = self == Self::Responses && request.has("conversation");
        let turns = if request.at("request").has(list) { request.get_mut("request")? } else { request }
            .get_mut(list)?;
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
    fn a_reference_to_a_message_of_the_gates_becomes_a_message() {
        let reference = |id| json!({ "type": "item_reference", "id": id });
        let mut request = json!({ "input": [reference("msg_1"), reference(REPLACED_ID)] });
        assert!(ModelApi::inline_replaced_messages(&mut request));
        assert!(request["input"][0] == reference("msg_1") && request["input"][1]["role"] == "assistant");
    }

    #[test]
    fn a_draft_without_text_adds_no_empty_message() {
        assert_eq!(continued(ModelApi::Anthropic, json!({ "messages": [] }), "").list("messages").len(), 1);
    }
}
