//! Reading untrusted JSON.

use std::{
    borrow::Cow,
    cell::{Cell, RefCell},
    fmt,
    sync::LazyLock,
};

use regex::{Captures, Regex};
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value, map::Entry};

/// A parsed document.
#[derive(Debug)]
pub(crate) struct Document {
    pub value: Value,
    /// A key that was repeated with different text. Parsers disagree on which copy counts.
    pub repeated_key: Option<String>,
}

impl Document {
    /// The value, unless a repeated key makes it ambiguous.
    pub(crate) fn unambiguous(self) -> Result<Value, String> {
        self.ambiguity().map_or(Ok(self.value), Err)
    }

    pub(crate) fn ambiguity(&self) -> Option<String> {
        let key = super::text::clip(self.repeated_key.as_ref()?, 40);
        Some(format!("the JSON key {key:?} appears twice with different text"))
    }
}

/// About what a value, and the least that an object's fields, take in memory.
const VALUE_BYTES: usize = 48;
const OBJECT_BYTES: usize = 640;

/// Parses JSON nested at most 128 deep. A few bytes can take a hundred times their size, so memory is limited too.
pub(crate) fn parse(text: &str) -> Result<Document, serde_json::Error> {
    parse_within(text, (128 << 20) + text.len().saturating_mul(8))
}

/// Whether [`parse`] failed because of one of its limits, and not because the text is no JSON.
pub(crate) fn is_over_a_limit(error: &serde_json::Error) -> bool {
    error.is_data() || error.to_string().starts_with("recursion limit")
}

/// About how much memory this JSON takes once it is parsed, with any JSON inside its strings.
pub(crate) fn size_when_parsed(json: &[u8]) -> usize {
    let count = |byte| memchr::memchr_iter(byte, json).count();
    2 * json.len() + count(b',') * VALUE_BYTES + count(b'{') * OBJECT_BYTES
}

pub(crate) fn parse_within(text: &str, memory: usize) -> Result<Document, serde_json::Error> {
    parse_strictly(text, memory).or_else(|error| match mend_surrogates(text) {
        Cow::Owned(mended) => parse_strictly(&mended, memory),
        Cow::Borrowed(_) => Err(error),
    })
}

fn parse_strictly(text: &str, memory: usize) -> Result<Document, serde_json::Error> {
    let repeated = RefCell::new(None);
    let room = Cell::new(memory);
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let value = LimitedJsonSeed(&repeated, &room).deserialize(&mut deserializer)?;
    deserializer.end()?;
    Ok(Document { value, repeated_key: repeated.into_inner() })
}

/// Python and JavaScript write half an emoji when they cut a string, and both read it back.
fn mend_surrogates(text: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(?i-u)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})").ok()
    });
    if !text.contains("\\ud") && !text.contains("\\uD") {
        return text.into();
    }
    match ESCAPE.as_ref() {
        Some(escape) => escape.replace_all(text, |found: &Captures<'_>| match found.get(1) {
            Some(_) => "\\ufffd".to_owned(),
            None => found.get_match().as_str().to_owned(),
        }),
        None => text.into(),
    }
}

/// Python writes `NaN` and `Infinity`, which JSON has no words for. They become null.
#[cfg(feature = "cli")]
pub(crate) fn without_nan(text: &str) -> Cow<'_, str> {
    static WORD: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|(NaN|-?Infinity)"#).ok());
    match WORD.as_ref() {
        Some(word) if text.contains("NaN") || text.contains("Infinity") => {
            word.replace_all(text, |found: &Captures<'_>| {
                if found.get(1).is_some() { "null" } else { found.get_match().as_str() }.to_owned()
            })
        }
        _ => text.into(),
    }
}

/// Builds a `Value` in the room that is left, and notes a repeated key that displaces text.
#[derive(Clone, Copy)]
struct LimitedJsonSeed<'a>(&'a RefCell<Option<String>>, &'a Cell<usize>);

impl LimitedJsonSeed<'_> {
    fn take<E: serde::de::Error>(self, bytes: usize) -> Result<(), E> {
        let left = self
            .1
            .get()
            .checked_sub(bytes)
            .ok_or_else(|| E::custom("the JSON is over the limit on the number of values"))?;
        self.1.set(left);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for LimitedJsonSeed<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.take(VALUE_BYTES)?;
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, scalar: $type) -> Result<Value, E> {
            Ok(scalar.into())
        }
    )*};
}

impl<'de> Visitor<'de> for LimitedJsonSeed<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        self.take(OBJECT_BYTES)?;
        let mut object = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            let value = entries.next_value_seed(self)?;
            match object.entry(key) {
                Entry::Vacant(slot) => drop(slot.insert(value)),
                Entry::Occupied(mut slot) => {
                    if *slot.get() != value && !strings(slot.get()).is_empty() {
                        self.0.replace(Some(slot.key().clone()));
                    }
                    slot.insert(value);
                }
            }
        }
        Ok(Value::Object(object))
    }
}

/// Calls `visit` with every scalar in `value` and the key that it sits under.
pub(crate) fn walk<'a>(value: &'a Value, key: &'a str, visit: &mut impl FnMut(&'a str, &'a Value)) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| walk(item, key, visit)),
        Value::Object(fields) => fields.iter().for_each(|(key, field)| walk(field, key, visit)),
        scalar => visit(key, scalar),
    }
}

/// Every string value in `value`.
pub(crate) fn strings(value: &Value) -> Vec<&str> {
    let mut found = Vec::new();
    walk(value, "", &mut |_, scalar| found.extend(scalar.as_str()));
    found
}

/// About how many bytes `value` occupies.
pub(crate) fn weight(value: &Value) -> usize {
    let mut bytes = 0;
    walk(value, "", &mut |key, scalar| bytes += key.len() + scalar.as_str().map_or(0, str::len) + 8);
    bytes
}

/// A string as itself, and anything else as JSON.
pub(crate) fn as_text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        Value::Null => "".into(),
        other => other.to_string().into(),
    }
}

pub(crate) fn may_open(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[', '"'])
}

/// Opens a string that holds a JSON object or array, as tool arguments and results often do.
pub(crate) fn opened(mut value: Value) -> Value {
    // Some frameworks encode twice.
    for _ in 0..2 {
        let inner = value.as_str().filter(|text| may_open(text));
        match inner.and_then(|text| parse(text).ok()) {
            Some(document) => value = document.value,
            None => break,
        }
    }
    value
}

/// Field access that treats a missing or mistyped field as empty.
pub(crate) trait Fields {
    fn at(&self, key: &str) -> &Value;

    fn text(&self, key: &str) -> &str {
        self.at(key).as_str().unwrap_or_default()
    }

    fn list(&self, key: &str) -> &[Value] {
        self.at(key).as_array().map_or(&[], Vec::as_slice)
    }

    fn has(&self, key: &str) -> bool {
        !self.at(key).is_null()
    }

    /// The first of `keys` that is present.
    fn any(&self, keys: &[&str]) -> &Value {
        keys.iter().map(|key| self.at(key)).find(|value| !value.is_null()).unwrap_or(&Value::Null)
    }
}

impl Fields for Value {
    fn at(&self, key: &str) -> &Value {
        let found = match self {
            // Among a few keys, comparing lengths finds one sooner than ordering them does.
            Value::Object(fields) if fields.len() <= 8 => {
                fields.iter().find(|(name, _)| *name == key).map(|(_, field)| field)
            }
            other => other.get(key),
        };
        found.unwrap_or(&Value::Null)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_key_is_noticed_only_when_it_displaces_text() {
        let repeated = |text| parse(text).unwrap().repeated_key;
        assert_eq!(repeated(r#"{"a":{"r":["sent"],"\u0072":"hi"}}"#).as_deref(), Some("r"));
        assert_eq!(repeated(r#"{"r":"hi","r":"hi","n":1,"n":2}"#), None);
    }

    #[test]
    fn half_an_emoji_is_read_as_a_replacement_character() {
        let document = parse(r#"["\ud83d", "\ud83d\ude00", "\\ud83d"]"#).unwrap();
        assert_eq!(strings(&document.value), ["\u{fffd}", "😀", "\\ud83d"]);
    }

    #[test]
    #[cfg(feature = "cli")]
    fn nan_becomes_null_except_in_a_string() {
        assert_eq!(without_nan(r#"[NaN, -Infinity, "\"NaN"]"#), r#"[null, null, "\"NaN"]"#);
    }

    #[test]
    fn a_swarm_of_tiny_objects_is_an_error() {
        let swarm = |count: usize| parse(&format!("[{}0]", r#"{"":0},"#.repeat(count)));
        assert!(swarm(1_000).is_ok() && swarm(400_000).unwrap_err().to_string().contains("limit"));
    }

    #[test]
    fn deep_nesting_is_an_error() {
        assert!(parse(&"[".repeat(100_000)).unwrap_err().to_string().contains("recursion limit"));
    }
}
