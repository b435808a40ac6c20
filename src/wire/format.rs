use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Transcript, transcript::Notes};

/// Teaches the gate a wire format that it does not know. Register one with
/// [`GateBuilder::format`](crate::GateBuilder::format).
///
/// A payload is a whole JSON body, or the JSON of one SSE event or NDJSON line. The format reads each payload into a
/// [`Transcript`]. The methods that have defaults shape what a client gets when its reply is stopped.
///
/// ```
/// use serde_json::Value;
/// use tower_receipts::{Format, Gate, Transcript};
///
/// struct Acme;
///
/// impl Format for Acme {
///     fn name(&self) -> &'static str {
///         "acme"
///     }
///
///     fn recognises(&self, payload: &Value) -> bool {
///         payload.get("acme_version").is_some()
///     }
///
///     fn read(&self, payload: &Value, transcript: &mut Transcript) {
///         transcript.say("reply", payload["utterance"].as_str().unwrap_or_default());
///     }
/// }
///
/// let gate = Gate::builder().format(Acme).build()?;
/// # Ok::<(), tower_receipts::ConfigError>(())
/// ```
pub trait Format: Send + Sync + 'static {
    /// A short name for packets and logs.
    fn name(&self) -> &'static str;

    /// Whether `payload` is in this format. The first format to recognise an event reads the rest of its stream.
    fn recognises(&self, payload: &Value) -> bool;

    /// Adds what `payload` says to the transcript.
    fn read(&self, payload: &Value, transcript: &mut Transcript);

    /// Adds the history in a request's body. Returns `false`, having added nothing, if it is in another format.
    fn read_request(&self, _request: &Value, _transcript: &mut Transcript) -> bool {
        false
    }

    /// The body of a 422 response. `None` stands for an RFC 9457 problem.
    fn error_body(&self, _refusal: &Refusal<'_>) -> Option<Value> {
        None
    }

    /// A whole `body` with `text` in place of its reply. `None` rejects the response instead.
    fn replace(&self, _body: Value, _text: &str) -> Option<Value> {
        None
    }

    /// The events, framed, that end a refused stream. `None` stands for an error event holding the error body.
    fn end_stream(&self, _refusal: &Refusal<'_>) -> Option<String> {
        None
    }

    /// What to send while text is held for long. `None` stands for an SSE comment, or for nothing outside SSE.
    fn keep_alive(&self) -> Option<&'static str> {
        None
    }
}

/// Why a response was stopped, and how much of it the client has seen. A [`Format`] turns it into an error that its
/// clients understand.
#[derive(Debug)]
pub struct Refusal<'a> {
    pub(crate) id: &'a str,
    pub(crate) code: &'a str,
    pub(crate) decision: &'a str,
    pub(crate) message: &'a str,
    pub(crate) completed: &'a [String],
    pub(crate) replacement: Option<&'a str>,
    pub(crate) notes: &'a Notes,
    /// The text that the client has of each lane.
    pub(crate) sent: BTreeMap<&'a str, &'a str>,
    pub(crate) events_sent: usize,
}

impl Refusal<'_> {
    /// The id of the verdict and of its failure packet.
    pub fn id(&self) -> &str {
        self.id
    }

    /// The leading finding's code, such as `unreceipted_claim`.
    pub fn code(&self) -> &str {
        self.code
    }

    /// A message for the client. It quotes nothing from the reply.
    pub fn message(&self) -> &str {
        self.message
    }

    /// In `replace` mode, the text to end the reply with.
    pub fn replacement(&self) -> Option<&str> {
        self.replacement
    }

    /// A value given to [`Transcript::note`], as of the last event that the client has received.
    pub fn note(&self, key: &str) -> &Value {
        self.notes.get(key).unwrap_or(&Value::Null)
    }

    /// The notes whose keys start with `prefix`, without it.
    pub(super) fn notes(&self, prefix: &'static str) -> impl Iterator<Item = (&str, &Value)> {
        self.notes.iter().filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value)))
    }

    pub(super) fn problem(&self) -> Value {
        json!({
            "type": "about:blank",
            "title": "Unprocessable Content",
            "status": 422,
            "detail": self.message,
            "code": self.code,
            "decision": self.decision,
            "packet_id": self.id,
            "completed": self.completed,
            "help": self.help(),
        })
    }

    /// Where the client's developer can read about the finding.
    pub(super) fn help(&self) -> String {
        format!("run `receipts explain {}`", self.code)
    }
}

/// An SSE event with no name.
pub(super) fn data(payload: &Value) -> String {
    format!("data: {payload}\n\n")
}

/// An SSE event named after its payload's `type`.
pub(super) fn typed(payload: &Value) -> String {
    format!("event: {}\n{}", payload.get("type").and_then(Value::as_str).unwrap_or_default(), data(payload))
}

/// `base` with `fields` written over it. A null removes the field.
pub(super) fn with(mut base: Value, fields: Value) -> Value {
    if let (Value::Object(kept), Value::Object(added)) = (&mut base, fields) {
        for (name, field) in added {
            match field {
                Value::Null => kept.remove(&name),
                _ => kept.insert(name, field),
            };
        }
    }
    base
}
