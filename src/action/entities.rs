//! Whom and what a call is about, for rules that compare calls: the patient or matter, the resource type and the ids.

use serde_json::Value;

use super::signs::SIGNS;
use crate::model::{
    Action,
    json::{self, Fields},
};

/// How deep into the arguments a subject is looked for.
const MAX_DEPTH: usize = 5;

/// Fills in what `action` does not state already.
pub(super) fn complete(action: &mut Action, arguments: &Value) {
    let mut found = Found::default();
    found.search(arguments, 0);
    action.subject = action
        .subject
        .take()
        .or(found.subjects.into_iter().next())
        .map(|subject| bare_id(&subject).to_owned());
    action.resource = action.resource.take().or(found.resource);
    if action.ids.is_empty() {
        action.ids = found.ids;
    }
    if action.subject.is_none() && action.resource.as_deref() == Some("Patient") {
        action.subject = Some(json::as_text(arguments.at("id")).into_owned()).filter(|id| !id.is_empty());
    }
}

/// `Patient/7` and `7` are one patient.
fn bare_id(reference: &str) -> &str {
    let reference = reference.trim();
    reference.split_once("Patient/").map_or(reference, |(_, id)| id)
}

/// FHIR writes its resource types as capitalised words.
fn is_resource_type(text: &str) -> bool {
    text.len() >= 4
        && text.starts_with(|c: char| c.is_ascii_uppercase())
        && text.bytes().all(|byte| byte.is_ascii_alphabetic())
}

#[derive(Default)]
struct Found {
    subjects: Vec<String>,
    resource: Option<String>,
    ids: Vec<String>,
}

impl Found {
    fn search(&mut self, value: &Value, depth: usize) {
        let signs = &SIGNS.arguments;
        for (name, field) in value.as_object().into_iter().flatten().filter(|_| depth < MAX_DEPTH) {
            let scalar = field.get("reference").unwrap_or(field);
            let text =
                if scalar.is_string() || scalar.is_number() { json::as_text(scalar) } else { "".into() };
            // An e-mail has a `subject` too.
            let is_subject = signs.subject.has(name)
                || name == "subject" && (text.contains("Patient/") || depth > 0 && !text.contains(' '));
            match field {
                _ if is_subject && !text.is_empty() => self.subjects.push(text.into_owned()),
                Value::String(url) if signs.url.has(name) && !url.contains(' ') => self.read_url(url),
                Value::String(kind) if signs.resource.has(name) && is_resource_type(kind) => {
                    self.resource.get_or_insert_with(|| kind.clone());
                }
                Value::String(body) if body.starts_with('{') => {
                    self.search(&json::opened(field.clone()), depth + 1)
                }
                Value::Object(_) => self.search(field, depth + 1),
                _ if depth == 0
                    && !text.is_empty()
                    && (signs.id.has(name) || name.ends_with("_id") || name.ends_with("Id")) =>
                {
                    self.ids.push(text.into_owned())
                }
                _ => {}
            }
        }
    }

    fn read_url(&mut self, url: &str) {
        let url = url.replace("%2F", "/").replace("%2f", "/");
        let (path, query) = url.split_once('?').unwrap_or((&url, ""));
        let segments: Vec<&str> = path.split('/').collect();
        if let Some(kind) = segments
            .iter()
            .rfind(|segment| is_resource_type(segment) && !segment.contains('.'))
            .filter(|_| !path.contains(".md"))
        {
            self.resource.get_or_insert_with(|| (*kind).to_owned());
        }
        let in_path = segments.windows(2).filter_map(|pair| {
            pair.get(1).filter(|id| {
                pair.first() == Some(&"Patient") && !id.starts_with(['$', '_']) && !id.is_empty()
            })
        });
        let is_patient_search = segments.last() == Some(&"Patient");
        let parameters = query.split('&').filter_map(|pair| pair.split_once('='));
        let in_query = parameters.filter(|(name, _)| {
            matches!(name.split(':').next(), Some("patient" | "subject"))
                || is_patient_search && *name == "_id"
        });
        // Several patients in one search are one subject that matches nobody.
        let named: Vec<&str> = in_path.copied().chain(in_query.map(|(_, id)| bare_id(id))).collect();
        self.subjects.extend((!named.is_empty()).then(|| named.join(",")));
    }
}
