//! The functions that conditions may call, and the conversion of JSON for them.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock, Mutex},
};

use cel::{Context, Env, ExecutionError, Value as Cel};
use regex::Regex;
use serde_json::Value;

use crate::{
    action::{SIGNS, Script, Subjects, envelope},
    lexicon::terms,
    redact::Redactor,
    types::{json, lock, text::glob},
};

pub(super) const FUNCTIONS: &[&str] = &[
    "size",
    "contains",
    "startsWith",
    "endsWith",
    "matches",
    "int",
    "double",
    "string",
    "like",
    "values",
    "items",
    "text",
    "found",
    "mentions",
    "sensitive",
    "runs",
    "keys",
    "subjects",
    "shape",
    "says",
    "choices",
];
/// Patterns come from packs, so there are few; this bounds a pack that builds them from arguments.
const MAX_CACHED_PATTERNS: usize = 256;

/// A longer text is not one of a few fixed words.
const MAX_CHOICE: usize = 48;

pub(super) static STANDARD: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(Env::stdlib()));

type CelResult = Result<Cel, ExecutionError>;

/// The root of every evaluation. A test calls each function, so none fails to register unnoticed.
pub(super) static ROOT: LazyLock<Context<'static, 'static>> = LazyLock::new(|| {
    let mut root = Context::with_env(Arc::clone(&STANDARD));
    drop(root.add_function("like", like));
    drop(root.add_function("values", values));
    drop(root.add_function("text", |value: Cel| -> CelResult { Ok(scalars(&value).join("\n").into()) }));
    drop(root.add_function("items", |value: Cel| -> CelResult {
        Ok(if matches!(value, Cel::List(_)) { value } else { list([value]) })
    }));
    drop(root.add_function("found", found));
    drop(root.add_function("mentions", mentions));
    drop(root.add_function("runs", runs));
    drop(root.add_function("keys", keys));
    drop(root.add_function("shape", shape));
    drop(root.add_function("says", says));
    drop(root.add_function("choices", choices));
    drop(root.add_function("subjects", |value: Cel| -> CelResult {
        Ok(list(Subjects::in_result(&to_json(&value))))
    }));
    drop(root.add_function("sensitive", |value: Cel| -> CelResult {
        Ok(list(Redactor::labels_in(&to_json(&value))))
    }));
    root
});

fn list<T: Into<Cel>>(items: impl IntoIterator<Item = T>) -> Cel {
    Cel::List(Arc::new(items.into_iter().map(Into::into).collect()))
}

/// Every string, number and flag in `value`, as text.
pub(super) fn scalars(value: &Cel) -> Vec<String> {
    match value {
        Cel::String(text) => vec![text.to_string()],
        Cel::List(items) => items.iter().flat_map(scalars).collect(),
        other => texts(&to_json(other)),
    }
}

fn texts(value: &Value) -> Vec<String> {
    let mut found = Vec::new();
    json::walk(value, "", &mut |_, scalar| {
        if !scalar.is_null() {
            found.push(json::as_text(scalar).into_owned());
        }
    });
    found
}

/// Whether any text in `value` matches any of the glob `patterns`.
fn like(value: Cel, patterns: Cel) -> CelResult {
    let patterns = scalars(&patterns);
    Ok(scalars(&value).iter().any(|text| patterns.iter().any(|pattern| glob(pattern, text.trim()))).into())
}

/// Whether one text in `value` has every word of one of `phrases`, in any order, number and naming style.
fn says(value: Cel, phrases: Cel) -> CelResult {
    let phrases = scalars(&phrases);
    let has_a_phrase = |text: &String| {
        let words = terms::name_words(text);
        let has = |wanted: &str| words.iter().any(|word| is_form_of(word, wanted));
        phrases.iter().any(|phrase| !phrase.is_empty() && phrase.split(' ').all(has))
    };
    Ok(scalars(&value).iter().any(has_a_phrase).into())
}

/// Whether `word` is `wanted` or its plural, or starts with a `wanted` that ends in `*`.
fn is_form_of(word: &str, wanted: &str) -> bool {
    if let Some(start) = wanted.strip_suffix('*') {
        return word.starts_with(start);
    }
    let is_plural_in_y = wanted.strip_suffix('y').is_some_and(|root| word.strip_prefix(root) == Some("ies"));
    is_plural_in_y || matches!(word.strip_prefix(wanted), Some("" | "s" | "es"))
}

/// Each field that picks one of a few fixed words, with that word, and each flag that is on:
/// `order_type lab`.
fn choices(value: Cel) -> CelResult {
    let mut found = Vec::new();
    each_field(&to_json(&value), &mut |name, field| {
        match field {
            Value::Bool(true) => found.push(name.to_owned()),
            Value::String(choice)
                if choice.len() <= MAX_CHOICE && SIGNS.arguments.choice.has_last_word_of(name) =>
            {
                found.push(format!("{name} {choice}"));
            }
            _ => {}
        }
        true
    });
    Ok(list(found))
}

/// Whether a command in these arguments fits any of `patterns`.
fn runs(arguments: Cel, patterns: Cel) -> CelResult {
    let patterns = scalars(&patterns);
    let commands = Script::in_arguments(&to_json(&arguments)).commands;
    Ok(commands.iter().any(|command| patterns.iter().any(|pattern| command.fits(pattern))).into())
}

/// Calls `visit` with each field at any depth. It returns whether to look inside that field.
fn each_field(value: &Value, visit: &mut impl FnMut(&str, &Value) -> bool) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| each_field(item, visit)),
        Value::Object(fields) => {
            for (name, field) in fields {
                if visit(name, field) {
                    each_field(field, visit);
                }
            }
        }
        // A request's body is often JSON inside a string.
        Value::String(text) if text.trim_start().starts_with(['{', '[']) => {
            envelope::literal(text).iter().for_each(|inner| each_field(inner, visit));
        }
        _ => {}
    }
}

/// The texts under any of the keys `names`, at any depth and in any naming style.
fn values(value: Cel, names: Cel) -> CelResult {
    let names: Vec<String> = scalars(&names).iter().map(|name| normalise_key(name)).collect();
    let mut found = Vec::new();
    each_field(&to_json(&value), &mut |name, field| {
        let is_wanted = names.contains(&normalise_key(name));
        if is_wanted {
            found.extend(texts(field));
        }
        !is_wanted
    });
    Ok(list(found))
}

/// The name of each field that holds something, at any depth, in snake case.
fn keys(value: Cel) -> CelResult {
    let mut found = Vec::new();
    each_field(&to_json(&value), &mut |name, field| {
        if !field.is_null() {
            found.push(terms::name_words(name).join("_"));
        }
        true
    });
    Ok(list(found))
}

/// What ids of one series share: `M-0042` and `M-1077` are both `M-9999`, and UUIDs are all alike.
fn shape(id: Arc<String>) -> CelResult {
    let is_uuid = id.len() == 36 && id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    Ok(id
        .chars()
        .map(|c| if c.is_ascii_digit() || is_uuid && c != '-' { '9' } else { c })
        .collect::<String>()
        .into())
}

fn normalise_key(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Each match of `pattern` in the texts of `value`, or its first group if it has one.
fn found(value: Cel, pattern: Arc<String>) -> CelResult {
    static PATTERNS: LazyLock<Mutex<HashMap<String, Arc<Regex>>>> = LazyLock::new(Mutex::default);
    let cached = lock(&PATTERNS).get(&*pattern).cloned();
    let regex = cached
        .map_or_else(|| Regex::new(&with_ascii_boundaries(&pattern)).map(Arc::new), Ok)
        .map_err(|error| ExecutionError::function_error("found", error))?;
    let mut patterns = lock(&PATTERNS);
    if patterns.len() < MAX_CACHED_PATTERNS && !patterns.contains_key(&*pattern) {
        patterns.insert(pattern.to_string(), Arc::clone(&regex));
    }
    drop(patterns);
    let texts = scalars(&value);
    let matches = texts.iter().filter(|text| regex.is_match(text)).flat_map(|text| regex.captures_iter(text));
    Ok(list(matches.map(|groups| groups.get(1).unwrap_or(groups.get_match()).as_str().to_owned())))
}

/// `\b` as CEL specifies it. The Unicode one is hundreds of times slower once a text has a curly apostrophe.
fn with_ascii_boundaries(pattern: &str) -> String {
    pattern.split(r"\\").map(|part| part.replace(r"\b", r"(?-u:\b)")).collect::<Vec<_>>().join(r"\\")
}

/// Whether `value` has the words of `phrase` in a row, whatever their case and punctuation.
fn mentions(value: Cel, phrase: Arc<String>) -> CelResult {
    let words = |text: &str| {
        let joined = text.replace(['.', '\'', '’'], "").to_lowercase();
        // Spaces are kept only around numbers, so that "F. 3d" matches "F.3d" but "12" does not match "123".
        let spaced: Vec<&str> =
            joined.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let mut packed = String::from(" ");
        for word in spaced {
            let is_number = word.bytes().all(|byte| byte.is_ascii_digit());
            if is_number && !packed.ends_with(' ') {
                packed.push(' ');
            }
            packed.push_str(word);
            if is_number {
                packed.push(' ');
            }
        }
        packed
    };
    let wanted = words(&phrase);
    let starts_with_number = phrase.starts_with(|c: char| c.is_ascii_digit());
    let wanted = if starts_with_number { &wanted } else { wanted.trim_start() };
    Ok((!wanted.trim().is_empty() && scalars(&value).iter().any(|text| words(text).contains(wanted))).into())
}

/// Whole numbers become CEL ints, which unlike its uints mix with the literals in a rule.
///
/// Null fields are left out.
pub(super) fn to_cel(value: &Value) -> Cel {
    match value {
        Value::Null => Cel::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().unwrap_or(f64::NAN).into(), Into::into)
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => list(items.iter().map(to_cel)),
        Value::Object(fields) => {
            let present = fields.iter().filter(|(_, field)| !field.is_null());
            present.map(|(name, field)| (name.clone(), to_cel(field))).collect::<HashMap<_, _>>().into()
        }
    }
}

fn to_json(value: &Cel) -> Value {
    match value {
        Cel::Bool(flag) => (*flag).into(),
        Cel::Int(number) => (*number).into(),
        Cel::UInt(number) => (*number).into(),
        Cel::Float(number) => (*number).into(),
        Cel::String(text) => text.as_str().into(),
        Cel::List(items) => items.iter().map(to_json).collect(),
        Cel::Map(fields) => {
            fields.map.iter().map(|(name, field)| (name.to_string(), to_json(field))).collect()
        }
        _ => Value::Null,
    }
}
