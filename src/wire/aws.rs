//! AWS's binary event stream. It is read and edited as the same events in SSE, and written back from those.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::framing::{Framer, Framing, sse_fields, sse_with_data};
use crate::types::json::{self, Fields};

/// The two lengths and their checksum.
const PRELUDE: usize = 12;
const STRING: u8 = 7;
/// An event whose payload is one of a model's own, in base64.
pub(super) const CHUNK: &str = "chunk";

fn checksum(bytes: &[u8]) -> [u8; 4] {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum().to_be_bytes()
}

fn number(bytes: &[u8]) -> Option<usize> {
    usize::try_from(u32::from_be_bytes(*bytes.first_chunk()?)).ok()
}

/// Whole messages as SSE. Each event's payload goes under its name, as the SDKs give it.
pub(super) fn to_sse(mut bytes: &[u8]) -> Result<String, String> {
    let mut events = String::new();
    while !bytes.is_empty() {
        let broken = || "the event stream is broken or cut short".to_owned();
        let (message, rest) =
            number(bytes).and_then(|length| bytes.split_at_checked(length)).ok_or_else(broken)?;
        let (name, payload) = open(message).ok_or_else(broken)?;
        let data = match name {
            CHUNK => {
                let chunk = json::parse(payload).map_err(|_| broken())?.unambiguous()?;
                let inner = BASE64_STANDARD.decode(chunk.text("bytes")).map_err(|_| broken())?;
                String::from_utf8(inner).map_err(|_| broken())?
            }
            _ => format!("{{{}:{}}}", json!(name), if payload.is_empty() { "{}" } else { payload }),
        };
        let head = if name == CHUNK { "event: chunk" } else { "" };
        events += &sse_with_data(head, &data.replace('\r', "\n"));
        bytes = rest;
    }
    Ok(events)
}

/// The name and the payload of one message.
fn open(message: &[u8]) -> Option<(&str, &str)> {
    let (covered, sum) = message.split_last_chunk()?;
    if checksum(covered) != *sum {
        return None;
    }
    let (mut headers, payload) = covered.get(PRELUDE..)?.split_at_checked(number(covered.get(4..)?)?)?;
    let mut name = "";
    while let Some((length, rest)) = headers.split_first() {
        let (header, rest) = rest.split_at_checked(usize::from(*length))?;
        let (value, rest) = match rest.split_first()? {
            (6 | &STRING, rest) => {
                let (length, rest) = rest.split_first_chunk()?;
                rest.split_at_checked(u16::from_be_bytes(*length).into())?
            }
            // Two booleans, four integers, a time and a UUID.
            (kind, rest) => {
                rest.split_at_checked(*[0, 0, 1, 2, 4, 8, 0, 0, 8, 16].get(usize::from(*kind))?)?
            }
        };
        if matches!(header, b":event-type" | b":exception-type") {
            name = str::from_utf8(value).ok()?;
        }
        headers = rest;
    }
    Some((name, str::from_utf8(payload).ok()?))
}

/// The reverse of [`to_sse`]. An event that holds an error becomes the exception that the SDKs raise.
pub(super) fn from_sse(events: &str, are_chunks: bool) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (name, data) in Framer::split(events, Framing::Sse).into_iter().filter_map(sse_fields) {
        let payload: Value = data.parse().unwrap_or_default();
        let only = payload.as_object().and_then(|fields| fields.iter().next());
        bytes.extend(if name == "error" || payload.has("error") {
            let message = payload.get("error").unwrap_or(&payload).any(&["message", "detail"]);
            self::message("exception", "validationException", &json!({ "message": message }))
        } else if let Some((name, payload)) = only.filter(|(name, _)| name.ends_with("Exception")) {
            message("exception", name, payload)
        } else if are_chunks && data != "[DONE]" {
            message("event", CHUNK, &json!({ "bytes": BASE64_STANDARD.encode(&data) }))
        } else {
            only.map(|(name, payload)| message("event", name, payload)).unwrap_or_default()
        });
    }
    bytes
}

fn message(sort: &str, name: &str, payload: &Value) -> Vec<u8> {
    let mut headers = Vec::new();
    for (header, value) in [
        (format!(":{sort}-type").as_str(), name),
        (":content-type", "application/json"),
        (":message-type", sort),
    ] {
        headers.push(header.len() as u8);
        headers.extend(
            header.bytes().chain([STRING]).chain((value.len() as u16).to_be_bytes()).chain(value.bytes()),
        );
    }
    let payload = payload.to_string();
    let lengths = [PRELUDE + headers.len() + payload.len() + 4, headers.len()];
    let mut bytes = lengths.map(|length| (length as u32).to_be_bytes()).concat();
    bytes.extend(checksum(&bytes).into_iter().chain(headers).chain(payload.into_bytes()));
    bytes.extend(checksum(&bytes));
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_and_chunks_come_back_as_they_were_written() {
        let event = "data: {\"messageStop\":{\"stopReason\":\"end_turn\"}}\n\n";
        assert_eq!(to_sse(&from_sse(event, false)).unwrap(), event);
        assert_eq!(to_sse(&from_sse(event, true)).unwrap(), format!("event: chunk\n{event}"));
    }

    #[test]
    fn a_changed_or_missing_byte_is_an_error() {
        let bytes = from_sse("data: {\"messageStart\":{}}\n\n", false);
        for at in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[at] ^= 1;
            assert!(to_sse(&changed).is_err() && to_sse(&bytes[..at.max(1)]).is_err(), "{at}");
        }
    }
}
