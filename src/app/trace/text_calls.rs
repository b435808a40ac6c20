//! Conversations whose calls and results are written in their text: Cline's, and those of ShareGPT data sets.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value, json};

use crate::{
    action::envelope::literal,
    types::json::{self, Fields},
    wire::{Message, Part, Role},
};

const CLINES_FAILURES: [&str; 2] = ["The tool execution failed", "The user denied this operation"];
/// The tools through which Cline speaks to its user, besides the one for its last words.
const CLINES_QUESTIONS: [&str; 2] = ["ask_followup_question", "plan_mode_respond"];

/// `[read_file for 'a.txt'] Result:`
static RESULT_HEADING: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?s)^\[\w+(?: .*?)?\] Result:").ok());
static OPENING_TAG: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"<([a-z][a-z0-9_]*)>").ok());

/// The same conversation as chat messages with calls. `None` if it has none in its text.
pub(crate) fn with_calls_from_text(messages: &[Value]) -> Option<Vec<Value>> {
    let turns: Vec<(Role, String)> = messages.iter().map(only_text).collect::<Option<_>>()?;
    let is_clines = turns.iter().any(|(role, text)| {
        *role == Role::User
            && (text.contains("<environment_details>")
                || text.starts_with("<task>")
                || heading(text).is_some())
    });
    let has_tags = turns.iter().any(|(role, text)| *role == Role::Assistant && text.contains("<tool_call>"));
    (is_clines || has_tags).then_some(())?;
    let mut last_call = Value::Null;
    let rewrite = |(role, text): &(Role, String)| match role {
        Role::Assistant => {
            let message = assistants_message(text, is_clines);
            last_call =
                message.list("tool_calls").first().map(|call| call.at("name").clone()).unwrap_or_default();
            vec![message]
        }
        Role::User if is_clines => vec![clines_user_message(text, &last_call)],
        Role::User | Role::Tool if text.contains("<tool_response>") => results(text),
        Role::User => vec![json!({ "role": "user", "content": text })],
        Role::Tool => vec![json!({ "role": "tool", "content": text })],
        Role::System | Role::Aside => vec![json!({ "role": "system", "content": text })],
    };
    Some(turns.iter().flat_map(rewrite).collect())
}

/// `None` for a message that has a call of the usual sort.
fn only_text(raw: &Value) -> Option<(Role, String)> {
    if raw.any(&["from", "role"]) == "function_call" {
        return Some((
            Role::Assistant,
            format!("<tool_call>{}</tool_call>", json::as_text(raw.any(&["value", "content"]))),
        ));
    }
    let message = Message::of(raw)?;
    let mut texts = Vec::new();
    for part in message.parts {
        match part {
            Part::Text(text) => texts.push(text),
            Part::Result(result) if result.id.is_empty() => texts.push(json::as_text(result.content)),
            Part::Call(_) | Part::Result(_) => return None,
            _ => {}
        }
    }
    let text = texts.join("\n");
    // One data set opens its tag differently, and never closes it.
    let text = text.split_once("<functioncall>").map_or(text.clone(), |(said, call)| {
        format!("{said}<tool_call>{}</tool_call>", call.replace("<|endoftext|>", ""))
    });
    Some((message.role?, text))
}

/// The text outside the elements that are `wanted`, and the name and content of each of those.
fn elements(mut text: &str, wanted: impl Fn(&str) -> bool) -> (String, Vec<(&str, &str)>) {
    let mut outside = String::new();
    let mut found = Vec::new();
    let mut unclosed = foldhash::HashSet::default();
    while let Some(tag) = OPENING_TAG.as_ref().and_then(|tag| tag.captures(text)) {
        let (_, [name]) = tag.extract();
        let place = tag.get_match().range();
        let after = text.get(place.end..).unwrap_or_default();
        // Each search for an end that is not there reads all the rest.
        let may_close = wanted(name) && unclosed.len() < 16 && !unclosed.contains(name);
        match may_close.then(|| after.split_once(&format!("</{name}>"))) {
            Some(Some((content, rest))) => {
                outside += text.get(..place.start).unwrap_or_default();
                found.push((name, content.trim()));
                text = rest;
                continue;
            }
            Some(None) => drop(unclosed.insert(name)),
            None => {}
        }
        outside += text.get(..place.end).unwrap_or_default();
        text = after;
    }
    (outside + text, found)
}

fn assistants_message(text: &str, is_clines: bool) -> Value {
    let is_wanted = |name: &str| matches!(name, "tool_call" | "thinking") || is_clines && name.contains('_');
    let (mut said, found) = elements(text, is_wanted);
    let mut calls = Vec::new();
    for (name, content) in found {
        if name == "tool_call" {
            match literal(content) {
                Some(Value::Array(several)) => calls.extend(several),
                call => calls.extend(call),
            }
        } else if !matches!(name, "thinking" | "task_progress") {
            let call = clines_call(name, content);
            if CLINES_QUESTIONS.contains(&name) {
                said += &json::as_text(call.at("arguments").any(&["question", "response"]));
            }
            calls.push(call);
        }
    }
    json!({ "role": "assistant", "content": said, "tool_calls": calls })
}

fn clines_call(name: &str, content: &str) -> Value {
    let (_, parameters) = elements(content, |_| true);
    let parameters = parameters.into_iter().filter(|(name, _)| *name != "task_progress");
    let arguments =
        Value::from(parameters.map(|(name, value)| (name.to_owned(), value.into())).collect::<Map<_, _>>());
    match name {
        "use_mcp_tool" => {
            json!({ "name": arguments.at("tool_name"), "server_name": arguments.at("server_name"), "arguments": arguments.at("arguments") })
        }
        // Its `command` is only offered to the user.
        "attempt_completion" => json!({ "name": name, "arguments": { "result": arguments.at("result") } }),
        _ => json!({ "name": name, "arguments": arguments }),
    }
}

fn heading(text: &str) -> Option<&str> {
    Some(RESULT_HEADING.as_ref()?.find(text)?.as_str())
}

/// Cline runs one tool for each message, and a result's heading may call it something else.
fn clines_user_message(text: &str, tool: &Value) -> Value {
    let (text, _) = elements(text, |name| name == "environment_details");
    let Some(result) = heading(&text).and_then(|heading| text.strip_prefix(heading)).map(str::trim) else {
        return json!({ "role": "user", "content": text });
    };
    let is_error = CLINES_FAILURES.iter().any(|failure| result.starts_with(failure));
    json!({ "role": "tool", "name": tool, "content": result, "is_error": is_error })
}

fn results(text: &str) -> Vec<Value> {
    let result = |(_, content): (&str, &str)| match literal(content) {
        Some(named) if named.has("name") && named.has("content") => {
            json!({ "role": "tool", "name": named.at("name"), "content": named.at("content") })
        }
        _ => json!({ "role": "tool", "content": content }),
    };
    elements(text, |name| name == "tool_response").1.into_iter().map(result).collect()
}
