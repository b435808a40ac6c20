//! What each host sends, and the answers that it understands.

use serde_json::{Value, json};

use crate::{gate::Report, types::json::Fields};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Host {
    ClaudeCode,
    Codex,
    Gemini,
}

pub(super) enum Event {
    Prompt(String),
    BeforeTool(ToolUse),
    AfterTool(ToolUse, Report),
    Reply { text: String, prompt: Option<String>, is_a_second_try: bool },
    Other,
}

pub(super) struct ToolUse {
    /// The same before and after the tool.
    pub key: String,
    pub tool: String,
    pub server: Option<String>,
    pub arguments: Value,
}

pub(super) enum Answer {
    Nothing,
    DenyCall(String),
    /// The person at the terminal decides.
    AskAboutCall(String),
    /// What the model sees in place of the result, and why if it is withheld.
    ReplaceResult(Value, Option<String>),
    RejectReply(String),
    WarnUser(String),
}

pub(crate) fn is_before_a_tool(event: &Value) -> bool {
    matches!(event.text("hook_event_name"), "PreToolUse" | "BeforeTool")
}

impl Event {
    pub(super) fn read(event: &Value) -> Result<Self, String> {
        let text = |name: &str| event.at(name).as_str().map(str::to_owned);
        Ok(match event.text("hook_event_name") {
            "" => return Err("`hook_event_name` is missing".to_owned()),
            "UserPromptSubmit" | "BeforeAgent" => Self::Prompt(text("prompt").unwrap_or_default()),
            "PreToolUse" | "BeforeTool" => Self::BeforeTool(ToolUse::read(event)?),
            "PostToolUse" | "PostToolUseFailure" | "AfterTool" => {
                Self::AfterTool(ToolUse::read(event)?, report_in(event))
            }
            "Stop" | "SubagentStop" | "AfterAgent" => Self::Reply {
                text: text("last_assistant_message").or(text("prompt_response")).unwrap_or_default(),
                prompt: text("prompt"),
                is_a_second_try: event.at("stop_hook_active") == true,
            },
            _ => Self::Other,
        })
    }
}

impl ToolUse {
    fn read(event: &Value) -> Result<Self, String> {
        let tool = event.at("tool_name").as_str().ok_or("`tool_name` is missing")?;
        let arguments = event.at("tool_input").clone();
        let mcp = event.at("mcp_context");
        // Gemini CLI gives a call no id.
        let key = event.at("tool_use_id").as_str().map_or_else(|| json!([tool, arguments]), Value::from);
        Ok(Self {
            key: json!(["hook", event.at("session_id"), key]).to_string(),
            tool: mcp.at("tool_name").as_str().unwrap_or(tool).to_owned(),
            server: mcp.at("server_name").as_str().map(str::to_owned),
            arguments,
        })
    }
}

fn report_in(event: &Value) -> Report {
    let response = event.at("tool_response");
    let (content, is_error) = match (event.at("error"), response.get("llmContent")) {
        (Value::Null, Some(content)) => (content, response.has("error")),
        (Value::Null, None) => (response, false),
        (error, _) => (error, true),
    };
    Report { content: content.clone(), is_error, outcome: None }
}

impl Host {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
        }
    }

    /// Whether the host can put a call to its user. Codex treats `ask` as a broken hook, and runs the tool.
    pub(super) fn can_ask(self) -> bool {
        self == Self::ClaudeCode
    }

    /// An allowed call gets no `allow`, which would skip the host's own permission prompt.
    pub(super) fn write(self, answer: Answer) -> Value {
        let refusal = if self == Self::Gemini { "deny" } else { "block" };
        let stop = |reason: String| json!({ "decision": refusal, "reason": reason });
        let permission = |decision: &str, reason: String| {
            let output = json!({
                "hookEventName": "PreToolUse",
                "permissionDecision": decision,
                "permissionDecisionReason": reason,
            });
            json!({ "hookSpecificOutput": output })
        };
        match (answer, self) {
            (Answer::Nothing, _) => json!({}),
            (Answer::DenyCall(reason), Self::Gemini) | (Answer::RejectReply(reason), _) => stop(reason),
            (Answer::DenyCall(reason), _) => permission("deny", reason),
            (Answer::AskAboutCall(reason), _) => permission("ask", reason),
            (Answer::ReplaceResult(result, why), Self::ClaudeCode) => {
                let output = json!({ "hookEventName": "PostToolUse", "updatedToolOutput": result });
                match why {
                    Some(why) => json!({ "decision": "block", "reason": why, "hookSpecificOutput": output }),
                    None => json!({ "hookSpecificOutput": output }),
                }
            }
            (Answer::ReplaceResult(result, why), _) => {
                stop(why.unwrap_or_else(|| crate::types::json::as_text(&result).into_owned()))
            }
            (Answer::WarnUser(message), _) => json!({ "systemMessage": message }),
        }
    }
}
