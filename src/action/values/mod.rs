//! What a call moves and whom it is about, at any depth of its arguments.

pub(super) mod ids;
pub(super) mod money;
pub(super) mod parties;
pub(super) mod role;
pub(super) mod subjects;
pub(super) mod unit;

use std::borrow::Cow;

use serde_json::{Value, json};

use super::{Purpose, SIGNS, result::envelope};
use crate::types::json;

/// How many times a string is opened inside another.
const MAX_OPENINGS: usize = 3;

/// The arguments with every string that holds JSON or a form opened, and the HTTP requests that they make.
pub(super) fn payload<'a>(arguments: &'a Value, purpose: &Purpose) -> Cow<'a, Value> {
    let requests = purpose.requests.iter().map(|request| {
        let query = request.url.split_once('?').and_then(|(_, query)| form(query));
        // Outside a script the body is among the arguments already.
        let body = if purpose.scripted { request.body.clone() } else { Value::Null };
        json!({ "url": request.url, "query": query, "body": body })
    });
    let mut payload = if purpose.scripted {
        // Code is read as code, and only the arguments beside it as values.
        let is_code = |key: &str| {
            SIGNS.arguments.command.has(key)
                || SIGNS.arguments.command_arguments.has(key)
                || SIGNS.arguments.code.has(key)
        };
        let fields = arguments.as_object().into_iter().flatten().filter(|(key, _)| !is_code(key));
        let beside: Value = fields.map(|(key, field)| (key.clone(), field.clone())).collect();
        requests.chain([beside]).collect()
    } else if purpose.requests.iter().any(|request| request.url.contains('?')) {
        json!({ "arguments": arguments, "requests": requests.collect::<Value>() })
    } else if writes_a_file(arguments) || !json::strings(arguments).into_iter().any(may_open) {
        return Cow::Borrowed(arguments);
    } else {
        arguments.clone()
    };
    open_strings(&mut payload, 0);
    Cow::Owned(payload)
}

/// What is in a file is not what the call that writes it does.
fn writes_a_file(arguments: &Value) -> bool {
    let is_file =
        |path: &str| path.rsplit('/').next().is_some_and(|name| name.contains('.')) && !path.contains("://");
    SIGNS.arguments.path.texts(arguments).any(is_file)
        && SIGNS.arguments.file_content.fields(arguments).next().is_some()
}

fn may_open(text: &str) -> bool {
    json::may_open(text) || text.contains('=') && !text.contains(char::is_whitespace)
}

fn open_strings(value: &mut Value, openings: usize) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| open_strings(item, openings)),
        Value::Object(fields) => fields.values_mut().for_each(|field| open_strings(field, openings)),
        Value::String(text) if openings < MAX_OPENINGS => {
            if let Some(opened) = envelope::literal(text).or_else(|| form(text)) {
                *value = opened;
                open_strings(value, openings + 1);
            }
        }
        _ => {}
    }
}

/// `amount=5&to=x` as a list of one object, or of more where a key comes again.
pub(super) fn form(text: &str) -> Option<Value> {
    let is_pair = |pair: &str| {
        pair.split_once('=').is_some_and(|(key, value)| {
            !value.trim_matches('=').is_empty()
                && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:[]%".contains(c))
        })
    };
    if text.contains('\n') || !text.split('&').all(is_pair) {
        return None;
    }
    let mut objects = vec![serde_json::Map::new()];
    for (key, value) in form_urlencoded::parse(text.as_bytes()) {
        if objects.last()?.contains_key(&*key) {
            objects.push(serde_json::Map::new());
        }
        objects.last_mut()?.insert(key.into_owned(), value.into_owned().into());
    }
    Some(objects.into_iter().collect())
}

/// Calls `visit` with every field in `value`, at any depth. It returns whether to look inside that field.
pub(super) fn each_field<'a>(value: &'a Value, visit: &mut impl FnMut(&'a str, &'a Value) -> bool) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| each_field(item, visit)),
        Value::Object(fields) => {
            for (key, field) in fields {
                if visit(key, field) {
                    each_field(field, visit);
                }
            }
        }
        _ => {}
    }
}

/// A string or a number that is short enough to name something.
pub(super) fn name_in(value: &Value) -> Option<String> {
    let text = (value.is_string() || value.is_number()).then(|| json::as_text(value))?;
    let text = text.trim();
    (1..=512).contains(&text.len()).then(|| text.to_owned())
}

/// The files that the arguments name.
pub(super) fn paths(payload: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    each_field(payload, &mut |key, field| {
        let is_path = SIGNS.arguments.path.has(key);
        let items = field.as_array().map_or(std::slice::from_ref(field), Vec::as_slice);
        if is_path {
            let texts = items.iter().filter_map(Value::as_str);
            paths.extend(texts.filter(|path| path.len() <= 512 && !path.contains('\n')).map(str::to_owned));
        }
        true
    });
    paths
}

/// How many items the call covers, by its result or else by its arguments.
pub(super) fn count(arguments: &Value, result: &Value) -> Option<u64> {
    [result, arguments]
        .into_iter()
        .find_map(|value| SIGNS.arguments.count.fields(value).find_map(|(_, field)| field.as_u64()))
}

/// The type of record, such as a FHIR resource type.
pub(super) fn resource(payload: &Value) -> Option<String> {
    let is_type = |text: &&str| {
        text.len() >= 4
            && text.starts_with(|c: char| c.is_ascii_uppercase())
            && text.bytes().all(|byte| byte.is_ascii_alphabetic())
    };
    let mut named = Vec::new();
    let mut in_url = None;
    each_field(payload, &mut |key, field| {
        match field.as_str() {
            Some(text) if SIGNS.arguments.resource.has(key) && is_type(&text) => named.push((key, text)),
            Some(url) if SIGNS.arguments.url.has(key) && !url.contains(' ') => {
                let path = url.split('?').next().unwrap_or_default();
                let is_file = path.rsplit('/').next().is_some_and(|name| name.contains('.'));
                in_url = in_url.or(path.rsplit('/').find(|segment| !is_file && is_type(segment)));
            }
            _ => {}
        }
        true
    });
    // A bundle is about what it carries, and an order in it is what matters most.
    let declared =
        named.iter().filter(|(key, text)| key.eq_ignore_ascii_case("resourceType") && *text != "Bundle");
    let declared = declared.map(|(_, text)| *text).min_by_key(|text| !text.ends_with("Request"));
    let outermost = SIGNS.arguments.resource.texts(payload).find(|text| is_type(text) && *text != "Bundle");
    outermost.or(declared).or(in_url).or(named.first().map(|(_, text)| *text)).map(str::to_owned)
}

/// The day on which a payment is to go out, if the arguments set one.
pub(super) fn scheduled_day(payload: &Value) -> Option<jiff::civil::Date> {
    let mut day = None;
    each_field(payload, &mut |key, field| {
        if SIGNS.arguments.scheduled.has_word_of(key) {
            day = day.or_else(|| field.as_str()?.get(..10)?.parse().ok());
        }
        true
    });
    day
}
