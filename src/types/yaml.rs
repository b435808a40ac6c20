//! YAML as packs and tool maps are written.

use serde::{Deserialize, Deserializer, de::DeserializeOwned};

use super::ConfigError;

/// Far above any real pack, and low enough that an alias bomb is refused in milliseconds.
const MAX_NODES: usize = 50_000;

pub(crate) fn parse<T: DeserializeOwned>(origin: &str, text: &str) -> Result<T, ConfigError> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        budget: serde_saphyr::budget! { max_nodes: MAX_NODES, max_depth: 32 },
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let nodes = format!("budget breached: Nodes {{ nodes: {} }}", MAX_NODES + 1);
        let text = error.to_string().replace("<input>", origin);
        let text = text.replace(
            &nodes,
            "the file is over the limit of 50,000 values, with its aliases expanded; split the file",
        );
        let text = text.replace(
            "cannot deserialize null into string; use Option<String>",
            "the key needs a text; write one, or remove the key",
        );
        ConfigError::new(origin, text.trim_start_matches("error: "))
    })
}

/// A list that may be written as its only item.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OneOrMany<T>(pub Vec<T>);

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: TryFrom<String, Error: std::fmt::Display>> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use serde::de::Error;
        use serde_json::Value;
        let items = match Value::deserialize(deserializer)? {
            Value::Array(items) => items,
            one => vec![one],
        };
        let read = |item: Value| match item {
            Value::String(text) => T::try_from(text).map_err(Error::custom),
            Value::Number(_) | Value::Bool(_) => T::try_from(item.to_string()).map_err(Error::custom),
            _ => Err(Error::custom("expected a value or a list of values")),
        };
        items.into_iter().map(read).collect::<Result<_, _>>().map(Self)
    }
}
