//! Token counts, added up over the attempts at one reply.

use serde_json::{Map, Value};

use super::{Encoding, ModelApi, payloads::rewrite};
use crate::types::json::Fields;

const OLLAMA_COUNTS: [&str; 3] = ["prompt_eval_count", "eval_count", "total_duration"];

/// Counts under the API's own names.
#[derive(Clone, Debug, Default)]
pub(crate) struct Usage(Map<String, Value>);

impl Usage {
    pub(crate) fn add(&mut self, other: &Self) {
        for (name, count) in &other.0 {
            self.0.entry(name).and_modify(|own| add(own, count)).or_insert_with(|| count.clone());
        }
    }
}

fn add(count: &mut Value, more: &Value) {
    match (count, more) {
        (Value::Object(counts), _) => counts.iter_mut().for_each(|(name, count)| add(count, more.at(name))),
        (count @ Value::Number(_), Value::Number(more)) => match count.as_u64().zip(more.as_u64()) {
            Some((own, more)) => *count = own.saturating_add(more).into(),
            // Some gateways give the cost too.
            None => *count = count.as_f64().zip(more.as_f64()).map(|(own, more)| own + more).into(),
        },
        _ => {}
    }
}

impl Encoding {
    /// The counts in a stream are running totals, so the latest of each stands.
    pub(crate) fn usage(self, body: &str) -> Usage {
        let mut usage = Usage::default();
        rewrite(body, self.framing, |payloads| {
            for counts in payloads.iter_mut().filter_map(|payload| self.counts_in(payload)) {
                let given = counts.iter().filter(|(name, count)| self.is_a_count(name) && !count.is_null());
                usage.0.extend(given.map(|(name, count)| (name.clone(), count.clone())));
            }
        });
        usage
    }

    /// `body` with `usage` added wherever it gives counts. Those that it does not give go with its last.
    pub(crate) fn add_usage(self, body: &str, usage: &Usage) -> Option<String> {
        rewrite(body, self.framing, |payloads| {
            let mut missing = usage.0.clone();
            let mut last_counts = None;
            for counts in payloads.iter_mut().filter_map(|payload| self.counts_in(payload)) {
                for (name, count) in counts.iter_mut().filter(|(_, count)| !count.is_null()) {
                    usage.0.get(name).into_iter().for_each(|more| add(count, more));
                    missing.remove(name);
                }
                last_counts = Some(counts);
            }
            if let Some(counts) = last_counts {
                return counts.extend(missing);
            }
            let last = payloads.iter_mut().rev().find_map(Value::as_object_mut);
            if !missing.is_empty()
                && let Some((last, field)) = last.zip(self.field())
            {
                last.insert(field.to_owned(), missing.into());
            }
        })
    }

    /// Ollama's counts are beside its other fields.
    fn field(self) -> Option<&'static str> {
        match self.api {
            ModelApi::Gemini => Some("usageMetadata"),
            ModelApi::Ollama => None,
            ModelApi::Chat | ModelApi::Responses | ModelApi::Anthropic | ModelApi::Converse => Some("usage"),
        }
    }

    fn is_a_count(self, name: &str) -> bool {
        self.field().is_some() || OLLAMA_COUNTS.contains(&name)
    }

    fn counts_in(self, payload: &mut Value) -> Option<&mut Map<String, Value>> {
        let Some(field) = self.field() else { return payload.as_object_mut() };
        let pointers = ["", "/response", "/message", "/metadata"].map(|parent| format!("{parent}/{field}"));
        let pointer = pointers.into_iter().find(|pointer| payload.pointer(pointer).is_some())?;
        payload.pointer_mut(&pointer)?.as_object_mut()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Framing;

    #[test]
    fn counts_that_a_response_lacks_are_not_lost() {
        let encoding = Encoding { api: ModelApi::Chat, framing: Framing::Unknown };
        let earlier = encoding.usage(r#"{"usage":{"cached":3,"total":5}}"#);
        for body in ["{}", r#"{"usage":{"total":0}}"#] {
            assert_eq!(encoding.usage(&encoding.add_usage(body, &earlier).unwrap()).0, earlier.0);
        }
    }

    #[test]
    fn running_totals_count_once_and_nested_counts_are_added() {
        let encoding = Encoding { api: ModelApi::Anthropic, framing: Framing::Sse };
        let stream = concat!(
            r#"data: {"message":{"usage":{"cache":{"read":4},"input_tokens":10,"output_tokens":1}}}"#,
            "\n\n",
            r#"data: {"usage":{"input_tokens":null,"output_tokens":7}}"#,
            "\n\n",
        );
        let twice = encoding.usage(&encoding.add_usage(stream, &encoding.usage(stream)).unwrap());
        let expected = serde_json::json!({ "cache": { "read": 8 }, "input_tokens": 20, "output_tokens": 14 });
        assert_eq!(Value::from(twice.0), expected);
    }
}
