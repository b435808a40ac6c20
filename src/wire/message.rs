//! One message of a conversation, as any API, framework or tracer writes it.

use serde_json::Value;

use super::{
    part::Part,
    tool_use::{ToolResult, ToolUse},
};
use crate::types::json::Fields;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    System,
    User,
    Assistant,
    Tool,
    /// Reasoning, or something else that is not part of the talk.
    Aside,
}

impl Role {
    pub(crate) fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        // LangChain names a class, such as `AIMessageChunk`.
        Some(match name.trim_end_matches("chunk").trim_end_matches("message") {
            "assistant" | "ai" | "model" | "model_output" | "agent" | "role_agent" | "gpt" | "gemini"
            | "chatbot" | "bot" | "response" | "tool-call" => Self::Assistant,
            "user" | "human" | "user_input" | "role_user" | "request" => Self::User,
            "system" | "developer" | "system_input" => Self::System,
            "tool" | "function" | "toolresult" | "tool-response" | "observation" | "ipython" => Self::Tool,
            "reasoning" | "activity" | "data" | "info" | "warning" | "error" => Self::Aside,
            _ => return None,
        })
    }
}

pub(crate) struct Message<'a> {
    /// `None` for a call, a result or another item that stands outside any message.
    pub role: Option<Role>,
    pub parts: Vec<Part<'a>>,
}

/// The object that has the message's content, and the name of its role.
fn opened(raw: &Value) -> (&Value, &str) {
    if let Some(role) = raw.any(&["role", "from"]).as_str().or(raw.at("info").at("role").as_str()) {
        return (raw, role);
    }
    if let Some(inner) = [raw.at("message"), raw.at("content")].into_iter().find(|inner| inner.has("role")) {
        return (inner, inner.text("role"));
    }
    let class = raw.list("id").last().unwrap_or(raw.any(&["type", "kind"]));
    let fields = Some(raw.any(&["kwargs", "data"])).filter(|fields| fields.get("content").is_some());
    (fields.unwrap_or(raw), class.as_str().unwrap_or_default())
}

impl<'a> Message<'a> {
    /// `None` if it is neither a message with a known role nor an item.
    pub(crate) fn of(raw: &'a Value) -> Option<Self> {
        let (fields, role) = opened(raw);
        match Role::named(role) {
            Some(role) => Some(Self::in_role(role, fields)),
            // An event of Google's ADK may only change the session's state.
            None if raw.has("author") && raw.has("actions") && !raw.has("content") => {
                Some(Self::in_role(Role::Aside, fields))
            }
            None if fields.has("role") || !raw.has("type") => None,
            None => match Part::of(raw) {
                Part::Unknown(_) | Part::Text(_) => None,
                item => Some(Self { role: None, parts: vec![item] }),
            },
        }
    }

    /// A message whose role is known from elsewhere.
    pub(crate) fn in_role(role: Role, fields: &'a Value) -> Self {
        let content = match fields.at("parts") {
            parts @ Value::Array(listed) if !listed.is_empty() => parts,
            _ => fields.any(&["content", "value", "text", "refusal"]),
        };
        let mut parts: Vec<Part<'a>> = Part::all_of(content).collect();
        match role {
            Role::Tool if !parts.iter().any(|part| matches!(part, Part::Result(_))) => {
                parts = vec![Part::Result(ToolResult::of(fields))];
            }
            Role::Assistant => add_listed_calls(fields, &mut parts),
            Role::Aside => parts.clear(),
            _ => {}
        }
        Self { role: Some(role), parts }
    }

    #[cfg(feature = "cli")]
    pub(crate) fn text(&self) -> String {
        let texts = self
            .parts
            .iter()
            .filter_map(|part| if let Part::Text(text) = part { Some(&**text) } else { None });
        super::part::text_in(&texts.collect()).into_owned()
    }

    pub(crate) fn has_results(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Result(_)))
    }
}

/// LangChain has each call among the content too, where its arguments may not be complete.
fn add_listed_calls<'a>(message: &'a Value, parts: &mut Vec<Part<'a>>) {
    let lists = [
        message.list("tool_calls"),
        message.list("toolCalls"),
        message.at("additional_kwargs").list("tool_calls"),
        message.get("function_call").filter(|call| call.is_object()).map_or(&[], std::slice::from_ref),
    ];
    let listed = lists.into_iter().find(|calls| !calls.is_empty()).unwrap_or_default();
    let calls: Vec<ToolUse<'a>> = listed.iter().map(ToolUse::of).collect();
    let ids: foldhash::HashSet<&str> = calls.iter().map(|call| call.id).collect();
    parts.retain(|part| !matches!(part, Part::Call(call) if ids.contains(call.id)));
    parts.extend(calls.into_iter().map(Part::Call));
    if !parts.iter().any(|part| matches!(part, Part::Call(_))) {
        parts
            .extend(message.list("toolInvocations").iter().map(|call| Part::Call(ToolUse::with_state(call))));
    }
}
