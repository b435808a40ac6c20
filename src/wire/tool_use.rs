//! Calls and results, in whichever API's spelling they come.

use std::borrow::Cow;

use serde_json::{Value, json};

use crate::types::{
    Action, Call,
    json::{self, Fields},
};

const CALL_IDS: [&str; 10] = [
    "call_id",
    "tool_call_id",
    "toolCallId",
    "tool_use_id",
    "toolUseId",
    "callId",
    "callID",
    "mcp_tool_use_id",
    "custom_tool_use_id",
    "approval_request_id",
];
const NAMES: [&str; 5] = ["name", "toolName", "tool_name", "tool", "function"];
const ARGUMENTS: [&str; 3] = ["arguments", "args", "input"];
/// The `type`s of the calls that a model's own server makes, besides those in [`BUILT_IN_KINDS`].
const RUN_BY_THE_SERVER: [&str; 12] = [
    "server_tool_use",
    "mcp_tool_use",
    "mcp_call",
    "mcp_server_tool_call",
    "web_search_call",
    "file_search_call",
    "google_search_call",
    "code_interpreter_call",
    "code_execution_call",
    "command_execution",
    "computer_use_call",
    "builtin-tool-call",
];
/// The servers' own tools whose names do not say what they do. A program's own calls are items of their own.
const BUILT_IN_KINDS: [(&str, &str); 12] = [
    ("advisor", "read"),
    ("clock_call", "read"),
    ("google_maps_call", "read"),
    ("image_generation_call", "create"),
    ("multi_agent_call", "read"),
    ("processing_call", "read"),
    ("program", "read"),
    ("retrieval_call", "read"),
    ("tool_search_call", "read"),
    ("url_context_call", "read"),
    ("video_metadata_call", "read"),
    ("video_read_call", "read"),
];
const GEMINIS_CODE: &str = "executableCode";

pub(crate) struct ToolUse<'a> {
    pub id: &'a str,
    pub tool: &'a str,
    pub arguments: Cow<'a, Value>,
    pub server: Option<&'a str>,
    /// Its kind, if it is one of a model server's own tools.
    pub kind: Option<&'static str>,
    pub is_run_by_the_server: bool,
    pub result: Option<ToolResult<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ending {
    /// Its content says how it went.
    Returned,
    Failed,
    Unfinished,
}

pub(crate) struct ToolResult<'a> {
    pub id: &'a str,
    pub tool: &'a str,
    pub content: &'a Value,
    pub ending: Ending,
}

fn first_text<'a>(item: &'a Value, keys: &[&str]) -> Option<&'a str> {
    keys.iter().find_map(|key| item.at(key).as_str())
}

fn id_of(item: &Value) -> &str {
    first_text(item, &CALL_IDS).unwrap_or(item.text("id"))
}

impl<'a> ToolUse<'a> {
    /// A call that names its tool. Some recorders put the result beside it.
    pub(crate) fn of(call: &'a Value) -> Self {
        let function =
            Some(call.any(&["function", "custom"])).filter(|inner| inner.is_object()).unwrap_or(call);
        let namespace = call.text("namespace").strip_prefix("mcp__").map(|name| name.trim_end_matches('_'));
        Self {
            id: id_of(call),
            tool: first_text(function, &NAMES).unwrap_or_default(),
            arguments: Cow::Borrowed(function.any(&ARGUMENTS)),
            server: first_text(call, &["server_label", "server_name", "mcp_server_name"]).or(namespace),
            kind: None,
            is_run_by_the_server: false,
            result: call.has("result").then(|| ToolResult::of(call)),
        }
    }

    /// An item or block of this `type`. One that is not known to be the server's is taken for the client's to run.
    pub(super) fn of_type(kind: &str, item: &'a Value) -> Self {
        let mut call = Self { result: None, ..Self::of(item) };
        if call.tool.is_empty() {
            call.tool = item.text("type");
        }
        if call.arguments.is_null() {
            call.arguments = match item.any(&["action", "actions", "operation"]) {
                Value::Null => {
                    let given = [("code", "code"), ("query", "queries"), ("command", "command")];
                    let given = given.into_iter().filter(|(_, key)| item.has(key));
                    Cow::Owned(given.map(|(name, key)| (name, item.at(key).clone())).collect())
                }
                action => Cow::Borrowed(action),
            };
        }
        let built_in = if kind == "server_tool_use" { call.tool } else { kind };
        call.kind = BUILT_IN_KINDS.iter().find(|(name, _)| *name == built_in).map(|(_, kind)| *kind);
        call.is_run_by_the_server = RUN_BY_THE_SERVER.contains(&kind)
            || call.kind.is_some() && item.text("execution") != "client"
            || item.at("environment").text("type") == "container_reference";
        // A call that no other item will answer carries its own result.
        let content = item.any(&["error", "output", "outputs", "results"]);
        if !item.has("call_id") && (!content.is_null() || call.is_run_by_the_server && item.has("status")) {
            call.result = Some(ToolResult { content, ..ToolResult::of(item) });
        }
        call
    }

    /// A part of Vercel's or OpenCode's, which holds a call in whatever state it has reached.
    pub(super) fn with_state(part: &'a Value) -> Self {
        let holder = if part.at("state").is_object() { part.at("state") } else { part };
        let result = ToolResult::of(holder);
        let result = match first_text(holder, &["state", "status"]).unwrap_or_default() {
            "output-available" | "result" | "completed" => Some(result),
            "output-error" | "output-denied" | "error" => Some(result.failed()),
            "approval-requested" => Some(ToolResult { ending: Ending::Unfinished, ..result }),
            _ => None,
        };
        let tool = first_text(part, &NAMES).or(part.text("type").strip_prefix("tool-")).unwrap_or_default();
        Self { tool, arguments: Cow::Borrowed(holder.any(&ARGUMENTS)), result, ..Self::of(part) }
    }

    pub(super) fn of_geminis_server(call: &'a Value) -> Self {
        let named = first_text(call, &["toolName", "tool_name"]);
        let tool = named.or(first_text(call, &["toolType", "tool_type"])).unwrap_or_default();
        Self { tool, kind: named.is_none().then_some("read"), is_run_by_the_server: true, ..Self::of(call) }
    }

    pub(super) fn of_geminis_code(code: &'a Value) -> Self {
        Self {
            tool: GEMINIS_CODE,
            arguments: Cow::Borrowed(code),
            is_run_by_the_server: true,
            ..Self::of(code)
        }
    }

    /// A value of unknown form is taken for a call if it has a name and arguments, or a type and a command.
    fn guessed_from(value: &'a Value) -> Option<Self> {
        let named = Self::of(value);
        if !named.tool.is_empty() && !named.arguments.is_null() {
            return Some(Self { result: None, ..named });
        }
        let tool = value.at("type").as_str()?;
        let command = value.get("command").filter(|command| command.is_string() || command.is_array())?;
        Some(Self { tool, arguments: Cow::Owned(json!({ "command": command })), result: None, ..named })
    }

    /// The calls anywhere in a value whose form is not known.
    pub(super) fn found_in(value: &'a Value) -> Vec<Self> {
        match (Self::guessed_from(value), value) {
            (Some(call), _) => vec![call],
            (None, Value::Array(items)) => items.iter().flat_map(Self::found_in).collect(),
            (None, Value::Object(fields)) => fields.values().flat_map(Self::found_in).collect(),
            (None, _) => Vec::new(),
        }
    }

    pub(crate) fn to_call(&self) -> Call {
        Call {
            id: self.id.to_owned(),
            tool: self.tool.to_owned(),
            server: self.server.map(str::to_owned),
            arguments: json::opened(self.arguments.clone().into_owned()),
            declared: self.kind.map(Action::new),
            ..Call::default()
        }
    }
}

impl<'a> ToolResult<'a> {
    pub(crate) fn of(result: &'a Value) -> Self {
        let content =
            result.any(&["output", "result", "response", "content", "value", "error", "errorText", "tools"]);
        let status = first_text(result, &["status", "outcome"]).unwrap_or_default();
        let has_failed = result.any(&["is_error", "isError"]) == true
            || matches!(status, "error" | "failed" | "cancelled" | "denied")
            || !matches!(result.at("error"), Value::Null | Value::Bool(false)) && result.at("error") != ""
            || result.text("type") == "tool-error"
            || content.text("type").ends_with("_error")
            || [content.at("return_code"), result.at("exit_code")]
                .iter()
                .any(|code| code.as_i64().unwrap_or(0) != 0);
        let goes_on = result.any(&["willContinue", "will_continue", "preliminary"]) == true
            || matches!(
                status,
                "in_progress" | "incomplete" | "calling" | "searching" | "interpreting" | "generating"
            );
        let ending = if has_failed {
            Ending::Failed
        } else if goes_on {
            Ending::Unfinished
        } else {
            Ending::Returned
        };
        Self { id: id_of(result), tool: first_text(result, &NAMES).unwrap_or_default(), content, ending }
    }

    pub(super) fn of_geminis_code(result: &'a Value) -> Self {
        let read = Self { tool: GEMINIS_CODE, ..Self::of(result) };
        if result.text("outcome") == "OUTCOME_OK" { read } else { read.failed() }
    }

    /// Without that, it may as well be something for the user to read.
    pub(super) fn names_its_call(result: &Value) -> bool {
        let kind = result.text("type");
        first_text(result, &CALL_IDS).is_some() || kind.contains("call") || kind.contains("tool")
    }

    pub(crate) fn failed(self) -> Self {
        Self { ending: Ending::Failed, ..self }
    }
}

/// A value of unknown form, less what the calls in it were given and returned.
pub(super) fn without_call_data(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_call_data).collect(),
        Value::Object(fields) => {
            let is_call = ToolUse::guessed_from(value).is_some();
            let is_data =
                |name: &str| ARGUMENTS.contains(&name) || matches!(name, "command" | "output" | "result");
            let kept = fields.iter().filter(|(name, _)| !(is_call && is_data(name)));
            kept.map(|(name, field)| (name.as_str(), without_call_data(field))).collect()
        }
        scalar => scalar.clone(),
    }
}

/// What a result's content says, without the blocks that carried it. Several parts stay apart.
pub(crate) fn without_blocks(content: Value) -> Value {
    let Some(blocks) = content.as_array() else { return json::opened(content) };
    let mut said = Vec::new();
    for block in blocks {
        let only_key =
            block.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.keys().next());
        match block.at("type").as_str().or(only_key.map(String::as_str)).unwrap_or_default() {
            "text" | "input_text" | "output_text" | "json" | "logs" if !block.has("id") => {
                said.push(block.any(&["text", "json", "logs", "value"]));
            }
            "functionResponse" => said.push(block.at("functionResponse").at("response")),
            "image" | "image_url" | "input_image" | "input_file" | "input_audio" | "document" | "video" => {}
            _ => return content,
        }
    }
    match said.as_slice() {
        [] => content,
        [only] => json::opened((*only).clone()),
        _ => said.into_iter().map(|part| json!({ "type": "text", "text": json::as_text(part) })).collect(),
    }
}

/// What the user reads, if this is a tool through which frameworks have a model give its answer.
pub(crate) fn answer_in(call: &Call) -> Option<String> {
    if !gives_the_answer(&call.tool) {
        return None;
    }
    let arguments = json::opened(call.arguments.clone());
    let prose: Vec<&str> = json::strings(&arguments).into_iter().filter(|text| is_prose(text)).collect();
    Some(prose.join("\n"))
}

pub(crate) fn gives_the_answer(tool: &str) -> bool {
    matches!(tool, "final_answer" | "attempt_completion" | "finish") || tool.starts_with("final_result")
}

/// A lone word, an id or encoded data is no claim.
pub(super) fn is_prose(text: &str) -> bool {
    text.trim().contains(' ') || !text.is_ascii()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_results_text_is_read_beside_an_image() {
        let blocks = json!([{ "type": "text", "text": r#"{"status":"failed"}"# }, { "type": "image" }]);
        assert_eq!(without_blocks(blocks), json!({ "status": "failed" }));
    }

    #[test]
    fn a_list_of_records_is_not_taken_for_blocks() {
        let records =
            json!([{ "type": "text", "id": 1, "text": "a" }, { "type": "text", "id": 2, "text": "b" }]);
        assert_eq!(without_blocks(records.clone()), records);
    }

    #[test]
    fn a_call_of_an_unknown_type_is_the_clients_to_run() {
        let item = json!({ "type": "wire_call", "name": "pay", "arguments": "{}", "status": "completed" });
        let call = ToolUse::of_type("wire_call", &item);
        assert!(!call.is_run_by_the_server && call.result.is_none());
    }
}
