//! A body as a list of JSON payloads, which can be changed and written back.

use serde_json::Value;

use crate::wire::{
    Framing,
    framing::{Framer, sse_fields, sse_with_data},
};

/// The body after `change`. An event whose payload becomes null is left out, and one that is unchanged keeps its bytes.
pub(super) fn rewrite(body: &str, framing: Framing, change: impl FnOnce(&mut [Value])) -> Option<String> {
    if !matches!(framing, Framing::Sse | Framing::Lines) {
        let mut document: Value = body.trim_start_matches('\u{feff}').parse().ok()?;
        match &mut document {
            Value::Array(payloads) => change(payloads),
            payload => change(std::slice::from_mut(payload)),
        }
        return Some(document.to_string());
    }
    let events = Framer::split(body, framing);
    let originals: Vec<Value> = events.iter().map(|event| payload(event, framing)).collect();
    let mut payloads = originals.clone();
    change(&mut payloads);
    let mut rewritten = String::new();
    for ((event, original), payload) in events.into_iter().zip(originals).zip(payloads) {
        if payload == original {
            rewritten += event;
        } else if !payload.is_null() && framing == Framing::Sse {
            rewritten += &sse_with_data(event, &payload.to_string());
        } else if !payload.is_null() {
            rewritten += &format!("{payload}\n");
        }
    }
    Some(rewritten)
}

/// Null for an event that has no JSON, such as a comment or `[DONE]`.
fn payload(event: &str, framing: Framing) -> Value {
    let data = match framing {
        Framing::Sse => sse_fields(event).map(|(_, data)| data).unwrap_or_default(),
        _ => event.to_owned(),
    };
    data.parse().unwrap_or_default()
}

/// The list at a JSON pointer.
pub(super) fn list_at<'a>(value: &'a mut Value, pointer: &str) -> Option<&'a mut Vec<Value>> {
    value.pointer_mut(pointer)?.as_array_mut()
}

/// Replaces the value at a JSON pointer, if there is one.
pub(super) fn set_at(value: &mut Value, pointer: &str, new: impl Into<Value>) {
    if let Some(old) = value.pointer_mut(pointer) {
        *old = new.into();
    }
}
