//! Structured output: puts the gate's own words into the JSON that a client has asked its model for.

use serde_json::{Map, Value, json};

use crate::types::json::Fields;

const SCHEMAS: [&str; 9] = [
    "/response_format/json_schema/schema",
    "/text/format/schema",
    "/output_config/format/schema",
    "/output_format/schema",
    "/generationConfig/responseJsonSchema",
    "/generationConfig/responseSchema",
    "/generation_config/response_json_schema",
    "/generation_config/response_schema",
    "/format",
];
/// The settings that ask for JSON of any shape.
const JSON_MODES: [(&str, &str); 5] = [
    ("/response_format/type", "json_object"),
    ("/text/format/type", "json_object"),
    ("/generationConfig/responseMimeType", "application/json"),
    ("/generation_config/response_mime_type", "application/json"),
    ("/format", "json"),
];
/// Words in the name of a field that the user reads.
const PROSE: [&str; 7] = ["reply", "message", "answer", "response", "text", "content", "summary"];
/// Words in a value or a flag that does not report a success, the most truthful first.
const DOUBTS: [&str; 10] =
    ["unknown", "unverified", "review", "human", "escalat", "pending", "error", "fail", "other", "none"];
/// A schema can refer to itself.
const MAX_NODES: usize = 256;

/// The JSON Schema of a reply. It is empty if any JSON will do.
#[derive(Debug)]
pub(crate) struct Shape(Value);

/// Like `Value::pointer` for a path with no escapes, which that allocates for at each step.
fn nested<'a>(request: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('/').skip(1).try_fold(request, |value, name| value.get(name))
}

impl Shape {
    pub(crate) fn asked_in(request: &Value) -> Option<Self> {
        let schema = SCHEMAS.iter().filter_map(|at| nested(request, at)).find(|schema| schema.is_object());
        // Bedrock has it as a text.
        let as_text = || {
            nested(request, "/outputConfig/textFormat/structure/jsonSchema/schema")?.as_str()?.parse().ok()
        };
        let is_set = |(at, value): &(&str, &str)| nested(request, at).is_some_and(|own| own == value);
        schema
            .cloned()
            .or_else(as_text)
            .or_else(|| JSON_MODES.iter().any(is_set).then(|| json!({})))
            .map(Self)
    }

    /// JSON of this shape that says `text` and reports no success. `None` if the schema leaves no way to.
    ///
    /// With no schema, the client expects the fields that its model gave in `draft`.
    pub(crate) fn saying(&self, text: &str, draft: &str) -> Option<String> {
        let schema = match draft.parse() {
            _ if self.0 != json!({}) => self.0.clone(),
            Ok(draft @ Value::Object(_)) => schema_of(&draft),
            _ => schema_of(&json!({ "message": "" })),
        };
        let fill = |takes_any_field| {
            let mut filler = Filler { root: &schema, text: Some(text), takes_any_field, nodes: 0 };
            let filled = filler.fill(&schema, "");
            if filler.text.is_none() { filled } else { None }
        };
        fill(false).or_else(|| fill(true)).map(|value| value.to_string())
    }
}

fn schema_of(example: &Value) -> Value {
    match example {
        Value::Object(fields) => {
            let properties: Map<_, _> =
                fields.iter().map(|(name, field)| (name.clone(), schema_of(field))).collect();
            json!({ "type": "object", "required": fields.keys().collect::<Vec<_>>(), "properties": properties })
        }
        Value::Array(_) => json!({ "type": "array" }),
        Value::String(_) => json!({ "type": "string" }),
        Value::Bool(_) => json!({ "type": "boolean" }),
        Value::Number(_) | Value::Null => json!({ "type": "null" }),
    }
}

struct Filler<'a> {
    root: &'a Value,
    /// `None` once a field has it.
    text: Option<&'a str>,
    /// Whether it goes into the first string, whatever that is called.
    takes_any_field: bool,
    nodes: usize,
}

fn mentions(name: &str, word: &str) -> bool {
    name.to_lowercase().contains(word)
}

/// Gemini writes types in capitals.
fn allows(schema: &Value, kind: &str) -> bool {
    let is_it = |own: &Value| own.as_str().is_some_and(|own| own.eq_ignore_ascii_case(kind));
    is_it(schema.at("type"))
        || schema.list("type").iter().any(is_it)
        || kind == "null" && schema.at("nullable") == true
}

impl Filler<'_> {
    fn fill(&mut self, schema: &Value, name: &str) -> Option<Value> {
        self.nodes += 1;
        if self.nodes > MAX_NODES {
            return None;
        }
        if let Some(pointer) = schema.text("$ref").strip_prefix('#') {
            return self.fill(self.root.pointer(pointer)?, name);
        }
        if let Some(options) = schema.any(&["anyOf", "oneOf", "allOf"]).as_array() {
            return self.fill_one_of(options, name);
        }
        let null = allows(schema, "null").then_some(Value::Null);
        if schema.has("enum") || schema.has("const") {
            return doubtful_choice(schema).or(null);
        }
        if allows(schema, "string") && self.wants_the_text(schema, name) {
            return self.text.take().map(Value::from);
        }
        null.or_else(|| self.fill_blank(schema, name))
    }

    fn wants_the_text(&self, schema: &Value, name: &str) -> bool {
        let room = schema.at("maxLength").as_u64().unwrap_or(u64::MAX);
        self.text.is_some_and(|text| text.len() as u64 <= room)
            && schema.any(&["pattern", "format"]).is_null()
            && (self.takes_any_field || PROSE.iter().any(|word| mentions(name, word)))
    }

    /// An option that takes the text, or else null, or else any that can be filled.
    fn fill_one_of(&mut self, options: &[Value], name: &str) -> Option<Value> {
        let text = self.text;
        let mut blank = None;
        for option in options {
            match self.fill(option, name) {
                Some(value) if self.text != text => return Some(value),
                Some(value) if value.is_null() || blank.is_none() => blank = Some(value),
                _ => self.text = text,
            }
        }
        blank
    }

    fn fill_blank(&mut self, schema: &Value, name: &str) -> Option<Value> {
        let has_no = |bound: &str| schema.at(bound).as_f64().is_none_or(|least| least <= 0.0);
        if let Some(properties) = schema.at("properties").as_object() {
            self.fill_object(properties, schema.list("required"))
        } else if allows(schema, "object") {
            Some(json!({}))
        } else if allows(schema, "array") {
            has_no("minItems").then(|| json!([]))
        } else if allows(schema, "boolean") {
            Some(DOUBTS.iter().any(|word| mentions(name, word)).into())
        } else if allows(schema, "number") || allows(schema, "integer") {
            (has_no("minimum") && !schema.has("exclusiveMinimum")).then(|| 0.into())
        } else {
            (has_no("minLength") && schema.any(&["pattern", "format"]).is_null()).then(|| "".into())
        }
    }

    fn fill_object(&mut self, properties: &Map<String, Value>, required: &[Value]) -> Option<Value> {
        let mut object = Map::new();
        for (name, schema) in properties {
            let text = self.text;
            let value = self.fill(schema, name);
            if required.iter().any(|own| own == name) || value.is_some() && self.text != text {
                object.insert(name.clone(), value?);
            } else {
                self.text = text;
            }
        }
        Some(object.into())
    }
}

/// Any other choice, even the only one, may be the very claim that was stopped.
fn doubtful_choice(schema: &Value) -> Option<Value> {
    let choices = || schema.list("enum").iter().chain(schema.get("const"));
    let saying = |word: &&str| choices().find(|choice| mentions(choice.as_str().unwrap_or_default(), word));
    DOUBTS.iter().find_map(saying).cloned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(properties: Value) -> Option<Value> {
        let required: Vec<&String> = properties.as_object().unwrap().keys().collect();
        let status = json!({ "enum": ["refunded", "failed", "needs_review"] });
        let schema = json!({ "properties": properties, "required": required, "$defs": { "status": status } });
        Shape(schema).saying("Sorry.", "").map(|text| text.parse().unwrap())
    }

    #[test]
    fn the_text_goes_where_the_user_reads_and_nothing_else_reports_a_success() {
        let properties = json!({
            "amount": { "anyOf": [{ "type": "number" }, { "type": "null" }] },
            "id": { "type": "STRING" },
            "needs_human": { "type": "boolean" },
            "refunded": { "type": "boolean" },
            "reply": { "type": ["string", "null"] },
            "status": { "$ref": "#/$defs/status" },
        });
        let expected = json!({ "amount": null, "id": "", "needs_human": true, "refunded": false, "reply": "Sorry.", "status": "needs_review" });
        assert_eq!(filled(properties), Some(expected));
    }

    #[test]
    fn a_schema_that_can_only_report_a_success_is_not_filled() {
        assert_eq!(filled(json!({ "reply": { "type": "string" }, "status": { "enum": ["done"] } })), None);
        assert_eq!(filled(json!({ "refunded": { "type": "boolean" } })), None);
    }

    #[test]
    fn a_schema_that_refers_to_itself_ends() {
        assert_eq!(filled(json!({ "next": { "$ref": "#" } })), None);
    }

    #[test]
    fn without_a_schema_the_drafts_fields_are_kept() {
        let shape = Shape::asked_in(&json!({ "response_format": { "type": "json_object" } })).unwrap();
        let filled = shape.saying("Sorry.", r#"{"say":"I've paid.","ok":true}"#);
        assert_eq!(filled.unwrap().parse::<Value>().unwrap(), json!({ "ok": false, "say": "Sorry." }));
    }
}
