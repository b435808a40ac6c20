//! Finds endpoints, agent functions, tool calls and model calls in Rust, Python and TypeScript.

use std::{path::Path, sync::LazyLock};

use regex::Regex;
use tree_sitter::{Language, Node, Parser};

use crate::{
    gate::Gate,
    types::{Call, text},
};

/// A larger file is generated or minified.
const MAX_FILE_BYTES: u64 = 1 << 20;
const VENDORED: [&str; 6] = ["node_modules", "target", "venv", "site-packages", "dist", "__pycache__"];
const ROUTE_METHODS: [&str; 7] = ["get", "post", "put", "patch", "delete", "route", "api_route"];
/// The parameters that a framework fills in.
const FRAMEWORK_PARAMETERS: [&str; 7] = ["", "self", "cls", "ctx", "context", "config", "state"];
/// The kinds of call that reach outside the program.
const EXTERNAL_KINDS: [&str; 9] =
    ["send", "message", "pay", "charge", "refund", "cancel", "book", "deploy", "delete"];

static MODEL_CALL: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let pattern = concat!(
        r"(?i)(?:completions?|responses|messages|chat)\.(?:create|stream|parse)(?:_stream)?$",
        r"|generate_?content\w*$|^(?:generate|stream)(?:Text|Object)$",
        r"|(?:llm|model|chain|agent|graph)\w*\.a?(?:invoke|prompt|generate|chat)$",
        r"|(?:litellm\.a?completion|ollama\.chat)$",
    );
    Regex::new(pattern).ok()
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SiteKind {
    Endpoint,
    Agent,
    Tool,
    Model,
}

impl SiteKind {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Endpoint => "endpoint",
            Self::Agent => "agent function",
            Self::Tool => "tool call",
            Self::Model => "LLM call",
        }
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
/// A place in the source that is worth a test case.
pub(crate) struct Site {
    pub file: String,
    pub line: usize,
    pub sort: SiteKind,
    pub name: String,
    /// The names of a tool's parameters, if its definition is here.
    pub parameters: Vec<String>,
}

fn language(path: &Path) -> Option<Language> {
    Some(match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
        "rs" => tree_sitter_rust::LANGUAGE.into(),
        "py" => tree_sitter_python::LANGUAGE.into(),
        "ts" | "mts" | "cts" => tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(),
        "tsx" | "js" | "jsx" | "mjs" | "cjs" => tree_sitter_typescript::LANGUAGE_TSX.into(),
        _ => return None,
    })
}

/// The sites under `root`, and a message for each file that could not be read.
pub(crate) fn scan(root: &Path, gate: &Gate) -> (Vec<Site>, Vec<String>) {
    let mut sites = Vec::new();
    let mut faults = Vec::new();
    let mut parser = Parser::new();
    let mut walk = ignore::WalkBuilder::new(root);
    walk.require_git(false)
        .max_filesize(Some(MAX_FILE_BYTES))
        .filter_entry(|entry| VENDORED.iter().all(|name| entry.file_name() != *name));
    for entry in walk.build() {
        let Ok(entry) = entry.map_err(|error| faults.push(error.to_string())) else { continue };
        let Some(language) = language(entry.path()) else { continue };
        if !entry.path().is_file() {
            continue;
        }
        let file = entry.path().display().to_string();
        let source = std::fs::read(entry.path())
            .map_err(|error| error.to_string())
            .and_then(|bytes| text::decode(&bytes).map(String::from));
        let Ok(source) = source.map_err(|cause| faults.push(format!("{file}: {cause}"))) else { continue };
        let Some(tree) = parser.set_language(&language).ok().and_then(|()| parser.parse(&source, None))
        else {
            continue;
        };
        let source_file = SourceFile { source: &source, gate };
        let mut waiting = vec![tree.root_node()];
        while let Some(node) = waiting.pop() {
            sites.extend(source_file.site(node).map(|(sort, name, at)| Site {
                file: file.clone(),
                line: at.start_position().row + 1,
                sort,
                name,
                parameters: source_file.parameters(at),
            }));
            waiting.extend(node.named_children(&mut node.walk()));
        }
    }
    sites.sort();
    (sites, faults)
}

struct SourceFile<'a> {
    source: &'a str,
    gate: &'a Gate,
}

/// A site's kind and name, and the node that gives its line and parameters.
type SiteMatch<'t> = (SiteKind, String, Node<'t>);

impl SourceFile<'_> {
    fn text(&self, node: Node<'_>) -> &str {
        self.source.get(node.byte_range()).unwrap_or_default()
    }

    fn field(&self, node: Node<'_>, name: &str) -> &str {
        node.child_by_field_name(name).map_or("", |field| self.text(field))
    }

    /// Those of a function, or the fields of the first `z.object` in a tool's definition.
    fn parameters(&self, definition: Node<'_>) -> Vec<String> {
        let function = definition.child_by_field_name("value").unwrap_or(definition);
        let list = function.child_by_field_name("parameters").or_else(|| self.zod_object(definition));
        let entries =
            list.map(|list| list.named_children(&mut list.walk()).collect::<Vec<_>>()).unwrap_or_default();
        let names = entries.into_iter().filter_map(|entry| self.text(entry).split([':', '=', '?']).next());
        let is_name = |name: &&str| {
            name.chars().all(|c| c.is_alphanumeric() || c == '_') && !FRAMEWORK_PARAMETERS.contains(name)
        };
        names.map(str::trim).filter(is_name).map(str::to_owned).collect()
    }

    fn zod_object<'t>(&self, definition: Node<'t>) -> Option<Node<'t>> {
        let start = definition.start_byte() + self.text(definition).find("z.object(")? + "z.object(".len();
        definition
            .named_descendant_for_byte_range(start, start + 1)
            .filter(|object| object.kind() == "object")
    }

    /// The names in a callee, without the arguments of the calls in its chain: `client.chat().create`.
    fn path(&self, mut node: Node<'_>) -> Vec<&str> {
        let mut names = Vec::new();
        for _ in 0..8 {
            let child = |names: &[&str]| names.iter().find_map(|name| node.child_by_field_name(name));
            names.extend(child(&["attribute", "property", "field", "name"]).map(|name| self.text(name)));
            let Some(inner) = child(&["object", "value", "path", "function"]) else {
                names.extend(node.kind().ends_with("identifier").then(|| self.text(node)));
                break;
            };
            node = inner;
        }
        names.reverse();
        names
    }

    fn site<'t>(&self, node: Node<'t>) -> Option<SiteMatch<'t>> {
        match node.kind() {
            "call" | "call_expression" => self.call(node),
            "function_item" | "function_definition" | "function_declaration" | "method_definition" => {
                self.function(node)
            }
            "variable_declarator" | "pair" => {
                let value = node.child_by_field_name("value")?;
                let name = [self.field(node, "name"), self.field(node, "key")].concat();
                match value.kind() {
                    "arrow_function" | "function_expression" => self.function(node),
                    _ => (self.field(value, "function") == "tool")
                        .then(|| (SiteKind::Tool, name.trim_matches(['"', '\'']).to_owned(), node)),
                }
            }
            _ => None,
        }
    }

    fn function<'t>(&self, node: Node<'t>) -> Option<SiteMatch<'t>> {
        let name = self.field(node, "name");
        let attributes = std::iter::successors(node.prev_named_sibling(), Node::prev_named_sibling)
            .take_while(|attribute| matches!(attribute.kind(), "decorator" | "attribute_item"));
        for attribute in
            attributes.take(8).map(|attribute| self.text(attribute).trim_start_matches(['@', '#', '[']))
        {
            let path = attribute.split(['(', ']']).next().unwrap_or_default();
            let head = path.rsplit(['.', ':']).next().unwrap_or_default();
            let route = attribute.split(['"', '\'']).nth(1);
            match route.filter(|route| route.starts_with('/') && ROUTE_METHODS.contains(&head)) {
                Some(route) => return Some((SiteKind::Endpoint, route.to_owned(), node)),
                None if matches!(head, "tool" | "function_tool" | "tool_plain" | "kernel_function") => {
                    return Some((SiteKind::Tool, name.to_owned(), node));
                }
                None => {}
            }
        }
        let lower = name.to_lowercase();
        let is_agent = ["agent", "assistant"].iter().any(|word| lower.contains(word))
            && !lower.contains("user")
            && !lower.starts_with("test")
            || lower == "chat";
        // Next.js names a route's handlers after their methods.
        let sort = if matches!(name, "GET" | "POST" | "PUT" | "PATCH" | "DELETE") {
            Some(SiteKind::Endpoint)
        } else {
            is_agent.then_some(SiteKind::Agent)
        };
        Some((sort?, name.to_owned(), node))
    }

    fn call<'t>(&self, node: Node<'t>) -> Option<SiteMatch<'t>> {
        let path = self.path(node.child_by_field_name("function")?);
        let arguments = node.child_by_field_name("arguments")?;
        let method = *path.last()?;
        let dotted = path.join(".");
        let first = arguments
            .named_child(0)
            .filter(|first| first.kind().contains("string"))
            .map(|first| self.text(first).trim_matches(['"', '\'', '`']));
        let has_more = arguments.named_child_count() > 1;
        let is_decorator = node.parent().is_some_and(|parent| parent.kind() == "decorator");
        let is_client = path.iter().any(|name| {
            ["client", "axios", "requests", "http"].iter().any(|word| name.to_lowercase().contains(word))
        });
        let (sort, name) = match first {
            _ if is_decorator => return None,
            Some(route)
                if route.starts_with('/') && has_more && ROUTE_METHODS.contains(&method) && !is_client =>
            {
                (SiteKind::Endpoint, route.to_owned())
            }
            Some(tool)
                if has_more
                    && !tool.contains(' ')
                    && (matches!(method, "tool" | "registerTool" | "call_tool")
                        || dotted.ends_with("calls.run")
                        || dotted.ends_with("calls.begin")) =>
            {
                (SiteKind::Tool, tool.to_owned())
            }
            _ if MODEL_CALL.as_ref().is_some_and(|pattern| pattern.is_match(&dotted)) => {
                (SiteKind::Model, dotted)
            }
            _ => (SiteKind::Tool, self.external_call(&path)?),
        };
        Some((sort, name, arguments))
    }

    /// `stripe.refunds.create` reaches outside, and `channel.send` or `map.delete` does not.
    fn external_call(&self, path: &[&str]) -> Option<String> {
        let is_external = |name: &String| {
            let call = self.gate.interpret_alone(Call { tool: name.clone(), ..Call::default() });
            EXTERNAL_KINDS.contains(&call.action.kind.as_str())
                && call.purpose.words.len() > 1
                && !call.purpose.things.is_empty()
        };
        let method = path.last()?;
        // A method that acts starts with an imperative verb, unlike `ends_with` and `hasRefund`.
        let verb = method.split(|letter: char| !letter.is_lowercase()).next().unwrap_or_default();
        if matches!(verb, "" | "to" | "with" | "on") || verb.ends_with('s') && !verb.ends_with("ss") {
            return None;
        }
        let mut names = vec![(*method).to_owned()];
        if let [_, .., owner, _] = path {
            names.push(format!("{method}_{owner}"));
        }
        names.into_iter().find(is_external)
    }
}
