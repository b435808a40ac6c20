//! What an agent is told about its tools.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::json::{self, Fields};

/// No model takes more tools than this.
const MAX_TOOLS: usize = 4096;

const MAX_SUMMARY: usize = 300;

/// A tool as a request, an MCP server, a trace or the host describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct ToolDefinition {
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// The JSON Schema of its arguments.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub schema: Value,
    /// MCP's `readOnlyHint`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_only: Option<bool>,
}

impl ToolDefinition {
    /// The fields of a document that [`Self::listed_in`] reads.
    pub(crate) const FIELDS: [&str; 5] = ["tools", "functions", "tool_definitions", "toolConfig", "request"];

    /// The tools that a request in any model API's format, or an MCP `tools/list` result, lists.
    pub(crate) fn listed_in(document: &Value) -> Vec<Arc<Self>> {
        let lists = [
            document.any(&["tools", "functions", "tool_definitions"]),
            document.at("toolConfig").at("tools"),
            document.at("request").at("tools"),
        ];
        lists.into_iter().flat_map(Self::all_of).collect()
    }

    /// The tools in a list of definitions, or in one.
    pub(crate) fn all_of(listed: &Value) -> Vec<Arc<Self>> {
        let items = listed.as_array().map_or(std::slice::from_ref(listed), Vec::as_slice);
        let tools = items.iter().flat_map(|item| {
            // Gemini and namespaces put several in one item.
            let group = item.any(&["functionDeclarations", "function_declarations", "tools"]).as_array();
            group.map_or(std::slice::from_ref(item), Vec::as_slice)
        });
        tools.filter_map(Self::read).take(MAX_TOOLS).map(Arc::new).collect()
    }

    fn read(item: &Value) -> Option<Self> {
        let wrapped = item.any(&["function", "toolSpec", "custom"]);
        let tool = if wrapped.is_object() { wrapped } else { item };
        let schema = tool.any(&["parameters", "input_schema", "inputSchema", "parametersJsonSchema"]);
        Some(Self {
            name: tool.as_str().or(tool.at("name").as_str()).filter(|name| !name.is_empty())?.to_owned(),
            description: tool.text("description").to_owned(),
            schema: json::opened(schema.get("json").unwrap_or(schema).clone()),
            read_only: tool.at("annotations").at("readOnlyHint").as_bool(),
        })
    }

    /// The first sentence of its description.
    pub(crate) fn summary(&self) -> &str {
        super::text::head(&self.description, MAX_SUMMARY).split(['.', '\n']).next().unwrap_or_default()
    }

    /// Its name and summary, which are enough to tell what a claim about it would say.
    pub(crate) fn brief(&self) -> Self {
        Self {
            name: self.name.clone(),
            description: self.summary().to_owned(),
            schema: Value::Null,
            read_only: self.read_only,
        }
    }
}

/// `tool` in `mcp__server__tool`.
pub(crate) fn bare_tool_name(tool: &str) -> &str {
    split_name(tool).map_or(tool, |(_, tool)| tool)
}

/// `server` in `mcp__server__tool`.
pub(crate) fn server_in_name(tool: &str) -> Option<&str> {
    split_name(tool).map(|(server, _)| server)
}

fn split_name(tool: &str) -> Option<(&str, &str)> {
    tool.strip_prefix("mcp__")?.split_once("__")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_api_lists_the_same_tool() {
        let schema = json!({ "type": "object" });
        let about = "Pays.";
        let plain = json!({ "name": "pay", "description": about, "parameters": schema });
        for request in [
            json!({ "tools": [{ "type": "function", "function": plain }] }),
            json!({ "functions": [plain] }),
            json!({ "tools": [{ "name": "pay", "description": about, "input_schema": schema }, { "type": "web_search" }] }),
            json!({ "tools": [{ "functionDeclarations": [plain] }] }),
            json!({ "toolConfig": { "tools": [{ "toolSpec": { "name": "pay", "description": about, "inputSchema": { "json": schema } } }] } }),
            json!({ "tools": [{ "name": "pay", "description": about, "inputSchema": schema }] }),
        ] {
            let expected = ToolDefinition {
                name: "pay".into(),
                description: about.into(),
                schema: schema.clone(),
                read_only: None,
            };
            assert_eq!(ToolDefinition::listed_in(&request), [Arc::new(expected)], "{request}");
        }
    }
}
