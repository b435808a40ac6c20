//! The patients and matters that a call, or its result, is about.

use serde_json::Value;

use super::{each_field, name_in};
use crate::{
    action::{Purpose, SIGNS},
    lexicon::{Lexicon, terms},
    types::{
        ToolDefinition,
        json::{self, Fields},
    },
};

#[derive(Debug, Default)]
pub(crate) struct Subjects {
    pub ids: Vec<String>,
    /// Other numbers for a subject, such as a medical record number.
    pub other_ids: Vec<String>,
}

impl Subjects {
    /// `resource` is the type of record that the call is about.
    pub(crate) fn in_arguments(
        payload: &Value,
        definition: Option<&ToolDefinition>,
        purpose: &Purpose,
        resource: Option<&str>,
        lexicon: &Lexicon,
    ) -> Self {
        let mut subjects = Self::default();
        subjects.search(payload);
        let queries = SIGNS.arguments.sql.fields(payload).flat_map(|(_, query)| json::strings(query));
        for filter in queries.flat_map(|query| SIGNS.patterns.subject_in_query.groups(query).flatten()) {
            subjects.add(&filter.replace('\'', "").into());
        }
        for (key, field) in payload.as_object().into_iter().flatten() {
            let described =
                definition.map_or("", |own| own.schema.at("properties").at(key).text("description"));
            if SIGNS.patterns.subject_in_schema.is_in(described) && !SIGNS.subjects.other_id.has(key) {
                subjects.add(field);
            }
        }
        // In a FHIR search, `subject` may be a bare id.
        if resource.is_some() {
            let objects = payload.as_object().into_iter().flat_map(|fields| fields.values());
            objects.filter_map(|object| object.get("subject")).for_each(|subject| subjects.add(subject));
        }
        if resource
            .map_or_else(|| is_named_for_the_subject(purpose, lexicon), |resource| resource == "Patient")
        {
            let objects = payload.as_object().into_iter().flat_map(|fields| fields.values()).chain([payload]);
            for (key, ids) in objects.filter_map(Value::as_object).flatten() {
                if matches!(
                    &*key.to_ascii_lowercase(),
                    "id" | "ids" | "_id" | "uuid" | "resource_id" | "resourceid"
                ) {
                    subjects.add(ids);
                }
            }
        }
        subjects
    }

    /// The ids of the subjects whose records are in `result`.
    pub(crate) fn in_result(result: &Value) -> Vec<String> {
        let mut subjects = Self::default();
        subjects.search(result);
        subjects.add_people(result);
        subjects.ids
    }

    fn search(&mut self, value: &Value) {
        if let Some(text) = value.as_str() {
            return self.add_references(text);
        }
        each_field(value, &mut |key, field| {
            let items = field.as_array().map_or(std::slice::from_ref(field), Vec::as_slice);
            if SIGNS.subjects.other_id.has(key) {
                self.other_ids.extend(items.iter().filter_map(name_in));
            } else if is_subject_key(key) || key == "subject" && items.iter().all(is_fhir_subject) {
                self.add(field);
            } else {
                items.iter().filter_map(Value::as_str).for_each(|text| self.add_references(text));
            }
            true
        });
    }

    /// An id, a list of ids, or an object with one.
    fn add(&mut self, field: &Value) {
        match field {
            Value::Array(items) => items.iter().for_each(|item| self.add(item)),
            Value::Object(_) => match name_in(field.any(&["id", "Id", "ID", "uuid", "value"])) {
                Some(id) => self.ids.push(id),
                None => self.add(field.any(&["identifier", "identifiers", "Identifiers"])),
            },
            _ => {
                let listed = name_in(field).unwrap_or_default();
                // A name is no id.
                let ids = listed.split(',').map(str::trim).filter(|id| !id.is_empty() && !id.contains(' '));
                self.ids.extend(ids.map(|id| bare_id(id).to_owned()));
            }
        }
    }

    /// `Patient/7`, `/patients/7/notes` and `Observation?patient=7`.
    fn add_references(&mut self, text: &str) {
        if !text.contains(['/', '?', '%']) {
            return;
        }
        let is_prose = text.contains(char::is_whitespace);
        for word in text.split(|c: char| c.is_whitespace() || "\"'()<>".contains(c)) {
            let url = word.replace("%2F", "/").replace("%2f", "/");
            let (path, query) = url.split_once('?').unwrap_or((&url, ""));
            let segments: Vec<&str> = path.split('/').collect();
            for (collection, id) in segments.iter().zip(segments.iter().skip(1)) {
                let id = id.trim_end_matches(['.', ',', ';']).trim_end_matches(".json");
                let has_digit = id.contains(|c: char| c.is_ascii_digit());
                let is_reference =
                    *collection == "Patient" && (has_digit || !is_prose) && !id.starts_with(['$', '_']);
                if !id.is_empty()
                    && (is_reference || SIGNS.subjects.subject.has(collection) && has_digit && !is_prose)
                {
                    self.ids.push(id.to_owned());
                }
            }
            for (key, id) in query.split('&').filter_map(|pair| pair.split_once('=')) {
                let key = key.split(':').next().unwrap_or_default();
                if is_subject_key(key)
                    || key == "subject"
                    || key == "_id" && segments.last() == Some(&"Patient")
                {
                    self.add(&id.into());
                }
            }
        }
    }

    /// The records in `value` that are themselves a patient's.
    fn add_people(&mut self, value: &Value) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.add_people(item)),
            Value::Object(fields) => {
                let is_person = !value.has("resourceType")
                    && fields.keys().any(|key| SIGNS.subjects.personal.has(key))
                    && !fields.keys().any(|key| is_subject_key(key));
                if is_person || value.text("resourceType") == "Patient" {
                    self.ids.extend(name_in(value.at("id")));
                }
                // An insured relative or a next of kin has a birth date too.
                let inner = fields.iter().filter(|(key, _)| !is_person && *key != "contained");
                inner.for_each(|(_, field)| self.add_people(field));
            }
            _ => {}
        }
    }
}

/// In `update_patient_record {id}` and `get_patient_allergies {id}` the id is the patient's, and in
/// `get_patient_note {id}` the note's.
fn is_named_for_the_subject(purpose: &Purpose, lexicon: &Lexicon) -> bool {
    let mut after_subject = purpose.name.iter().skip_while(|word| !SIGNS.subjects.subject.has(word));
    let is_no_record = |word: &String| word.ends_with('s') || !lexicon.sense(word).is_noun();
    after_subject.next().is_some()
        && after_subject
            .all(|word| SIGNS.names.whole_record.has(word) || purpose.is_read(lexicon) && is_no_record(word))
}

/// `patient`, `patientid`, `target_patient_uuid` or `matterIds`.
fn is_subject_key(key: &str) -> bool {
    let signs = &SIGNS.subjects;
    let mut from_subject = terms::words(key).skip_while(|word| !signs.subject.has(word));
    let is_compound = key.to_ascii_lowercase().strip_suffix("id").is_some_and(|noun| signs.subject.has(noun));
    let is_own_word = |first: &str| {
        key.starts_with(first) || terms::words(key).last().is_some_and(|last| signs.id.has(last))
    };
    is_compound || from_subject.next().is_some_and(is_own_word) && from_subject.all(|word| signs.id.has(word))
}

/// An e-mail has a `subject` too.
fn is_fhir_subject(field: &Value) -> bool {
    field.as_str().is_some_and(|text| text.starts_with("Patient/"))
}

/// `Patient/7` and `7` are one patient.
pub(crate) fn bare_id(reference: &str) -> &str {
    let reference = reference.trim();
    reference.split_once("Patient/").map_or(reference, |(_, id)| id.split('/').next().unwrap_or(id))
}
