//! The rule store as an MCP server. The store is read for each call, so a promotion shows at once.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::store::{REPORTED, Store, write_whole};
use crate::{
    app::{
        mcp::message::{self, INVALID_REQUEST, PARSE_ERROR},
        trace,
    },
    config::standing::entries,
    ledger::chain::digest,
    policy::{
        StandingRules,
        standing::{
            file::{Rule, RuleStatus},
            within,
        },
    },
    redact::Redactor,
    types::json::{self, Fields},
};

pub(crate) const MAX_MESSAGE: usize = 1 << 20;
const MAX_REPORTS: usize = 10_000;
const BUDGET: usize = 8 << 10;
const UNKNOWN_METHOD: i64 = -32601;
const INVALID_PARAMETERS: i64 = -32602;
const UNSUPPORTED_VERSION: i64 = -32022;
/// The protocol versions, the latest first. Only the older ones have an `initialize` handshake.
const VERSIONS: [&str; 5] = ["2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
/// Each with its description, and its required and optional parameters.
const TOOLS: [(&str, &str, &[&str], &[&str]); 4] = [
    (
        "get_matching_rules",
        "The standing rules for a task or an error, most specific first. Call it before you start.",
        &["task"],
        &[],
    ),
    ("get_rule", "One standing rule, by its id.", &["rule_id"], &[]),
    (
        "list_rules",
        "The standing rules. `status` is active (the default), retired or superseded.",
        &[],
        &["status", "tag"],
    ),
    (
        "report_failure",
        "Stores a failed run, so that a rule can be learned from it. `trajectory_json` is a JSON object \
         with `task`, `success` (false) and `steps`, each with `tool`, `input`, and `output` or `error`.",
        &["trajectory_json"],
        &[],
    ),
];

pub(crate) struct Server {
    pub folder: PathBuf,
    pub redactor: Redactor,
}

/// Each tool is also listed under its name with `_tool` added.
fn tools() -> Value {
    let mut listed = Vec::new();
    for suffix in ["", "_tool"] {
        for (name, description, required, optional) in TOOLS {
            let properties: Value =
                required.iter().chain(optional).map(|key| (*key, json!({ "type": "string" }))).collect();
            let description =
                if suffix.is_empty() { description.to_owned() } else { format!("The same as {name}.") };
            listed.push(json!({
                "name": format!("{name}{suffix}"),
                "description": description,
                "annotations": { "readOnlyHint": name != "report_failure" },
                "inputSchema": { "type": "object", "properties": properties, "required": required },
            }));
        }
    }
    listed.into()
}

/// Whether an agent may see the rule. It would follow a candidate before anyone had approved it.
fn was_promoted(rule: &Rule) -> bool {
    match rule.status {
        RuleStatus::Active => true,
        RuleStatus::Candidate => false,
        RuleStatus::Retired | RuleStatus::Superseded => rule.promoted_at.is_some(),
    }
}

/// The error for a request in a revision of the protocol that is not served.
pub(crate) fn unsupported(id: &Value, version: &str) -> Option<String> {
    if VERSIONS.contains(&version) {
        return None;
    }
    let error = json!({
        "code": UNSUPPORTED_VERSION,
        "message": "this protocol version is not served",
        "data": { "supported": VERSIONS, "requested": version },
    });
    Some(json!({ "jsonrpc": "2.0", "id": id, "error": error }).to_string())
}

impl Server {
    /// `None` for a notification.
    pub(crate) fn answer(&self, text: &str) -> Option<String> {
        match message::split(text) {
            Ok((messages, is_batch)) => message::join(
                messages.iter().filter_map(|message| self.answer_one(&message.value)).collect(),
                is_batch,
            ),
            Err(cause) => Some(message::error(&Value::Null, PARSE_ERROR, &cause)),
        }
    }

    fn answer_one(&self, request: &Value) -> Option<String> {
        if !request.is_object() {
            return Some(message::error(&Value::Null, INVALID_REQUEST, "a message is a JSON object"));
        }
        if !request.has("method") {
            return None;
        }
        let id = request.get("id")?;
        let parameters = request.at("params");
        if let Some(version) = parameters.at("_meta").at("io.modelcontextprotocol/protocolVersion").as_str()
            && let Some(refusal) = unsupported(id, version)
        {
            return Some(refusal);
        }
        let name = parameters.text("name");
        let is_listed =
            TOOLS.iter().any(|(version, ..)| *version == name.strip_suffix("_tool").unwrap_or(name));
        let server_info = json!({ "name": "receipts-rules", "version": env!("CARGO_PKG_VERSION") });
        let result = match request.text("method") {
            "initialize" => {
                let [_, with_handshake @ ..] = VERSIONS;
                let version = with_handshake
                    .iter()
                    .find(|version| *parameters.at("protocolVersion") == **version)
                    .or(with_handshake.first());
                json!({
                    "protocolVersion": version,
                    "capabilities": { "tools": {} },
                    "serverInfo": server_info,
                })
            }
            "server/discover" => json!({
                "resultType": "complete",
                "ttlMs": 0,
                "cacheScope": "private",
                "supportedVersions": VERSIONS,
                "capabilities": { "tools": {} },
                "_meta": { "io.modelcontextprotocol/serverInfo": server_info },
            }),
            "ping" => json!({}),
            "tools/list" => {
                json!({ "resultType": "complete", "ttlMs": 0, "cacheScope": "private", "tools": tools() })
            }
            "tools/call" if !is_listed => {
                return Some(message::error(id, INVALID_PARAMETERS, "there is no such tool; see tools/list"));
            }
            "tools/call" => match self.call(name, parameters.at("arguments")) {
                Ok(answer) => {
                    let structured =
                        if answer.is_object() { answer.clone() } else { json!({ "result": answer }) };
                    json!({
                        "resultType": "complete",
                        "content": [{ "type": "text", "text": answer.to_string() }],
                        "structuredContent": structured,
                    })
                }
                Err(cause) => message::refusal(&self.redactor.redact(&cause)),
            },
            _ => return Some(message::error(id, UNKNOWN_METHOD, "this method is not served")),
        };
        Some(message::result(id, &result))
    }

    fn call(&self, name: &str, arguments: &Value) -> Result<Value, String> {
        let text = |key: &str| arguments.at(key).as_str().ok_or(format!("`{key}` is required"));
        let store = || Store::open(&self.folder).map_err(|error| error.to_string());
        match name.strip_suffix("_tool").unwrap_or(name) {
            "get_matching_rules" => {
                let rules = StandingRules::new(store()?.rules().cloned());
                Ok(json!(within(rules.matching(text("task")?, false), BUDGET)))
            }
            "get_rule" => {
                let store = store()?;
                let id = text("rule_id")?;
                let rule = store.get(id).ok().filter(|rule| was_promoted(rule));
                rule.map(|rule| json!(rule)).ok_or(format!("there is no promoted rule `{id}`"))
            }
            "list_rules" => {
                let status =
                    text("status").map_or(Ok(RuleStatus::Active), |status| status.to_owned().try_into())?;
                let store = store()?;
                let promoted = store.with_status(status).filter(|rule| was_promoted(rule));
                let tagged = promoted.filter(|rule| {
                    text("tag")
                        .map_or(true, |tag| rule.tags.iter().any(|known| known.eq_ignore_ascii_case(tag)))
                });
                Ok(tagged.map(|rule| json!(rule)).collect())
            }
            _ => self.report(json::opened(arguments.at("trajectory_json").clone())),
        }
    }

    fn report(&self, mut run: Value) -> Result<Value, String> {
        if !trace::is_trajectory(&run) || trace::ending(&run).failed != Some(true) {
            return Err("`trajectory_json` must be a JSON object with a `task`, `steps` and `success` false"
                .to_owned());
        }
        // JSON inside a string is parsed first, because a key such as `password` tells the redactor what to
        // hide.
        let steps = run.get_mut("steps").and_then(Value::as_array_mut).into_iter().flatten();
        for field in steps.filter_map(Value::as_object_mut).flat_map(|step| step.values_mut()) {
            *field = json::opened(field.take());
        }
        self.redactor.redact_json(&mut run);
        let id = format!("reported-{}", digest(&run.to_string()).chars().take(16).collect::<String>());
        let folder = self.folder.join(REPORTED);
        if entries(&folder).map_err(|error| error.to_string())?.len() >= MAX_REPORTS {
            return Err(format!("{MAX_REPORTS} reports are stored already; delete some from `{REPORTED}`"));
        }
        let length = run.list("steps").len();
        if let Some(fields) = run.as_object_mut() {
            fields.insert("format".to_owned(), json!(1));
            // The reporter's own id is replaced, since it could pass the report off as another run.
            fields.insert("trajectory_id".to_owned(), json!(id));
            fields.insert("timestamp".to_owned(), json!(super::now()));
            fields.insert("redacted".to_owned(), json!(true));
        }
        write_whole(&folder.join(format!("{id}.json")), &format!("{run}\n"))
            .map_err(|error| error.to_string())?;
        Ok(json!({ "accepted": true, "trajectory_length": length, "message": format!("stored as {id}") }))
    }
}
