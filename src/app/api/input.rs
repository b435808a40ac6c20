//! Reading a request, and saying what is wrong with one.

use std::collections::BTreeMap;

use axum::{
    Json,
    body::Bytes,
    extract::{FromRequest, Request},
    response::{IntoResponse, Response},
};
use http::{HeaderValue, StatusCode, header};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    gate::{
        CallGate, Gate, Origin, Trace,
        problem::{Unreached, VERDICT_HEADER, try_again},
    },
    store::StoreError,
    types::{Caller, ConversationId, Identity, json, text},
};

/// An RFC 9457 problem. Nothing has been decided or changed.
pub(super) struct Problem {
    status: StatusCode,
    detail: String,
    field: Option<String>,
}

impl Problem {
    pub(super) fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into(), field: None }
    }

    pub(super) fn in_field(field: &str, cause: &str) -> Self {
        Self {
            field: Some(field.to_owned()),
            ..Self::new(StatusCode::BAD_REQUEST, format!("`{field}`: {cause}."))
        }
    }

    pub(super) fn unavailable(cause: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, format!("{cause}. Ask again."))
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        Self::unavailable(format!("The store failed: {error}"))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Self { status, detail, field } = self;
        if status == StatusCode::SERVICE_UNAVAILABLE {
            return try_again(&detail);
        }
        let mut body = json!({
            "type": "about:blank",
            "title": status.canonical_reason(),
            "status": status.as_u16(),
            "detail": detail,
        });
        if let (Value::Object(members), Some(field)) = (&mut body, field) {
            members.insert("field".to_owned(), field.into());
        }
        let content_type = [(header::CONTENT_TYPE, "application/problem+json")];
        (status, content_type, axum::Extension(Unreached), body.to_string()).into_response()
    }
}

/// A request's JSON body, with the trace that it belongs to.
pub(super) struct Input<T>(pub T, pub Origin);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Input<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let origin = Origin { trace: Trace::of(request.headers()), ..Origin::default() };
        let bytes = Bytes::from_request(request, state).await;
        let bytes = bytes.map_err(|rejection| Problem::new(rejection.status(), rejection.body_text()))?;
        Ok(Self(parse(&bytes)?, origin))
    }
}

pub(super) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    let unreadable = |cause: String| {
        Problem::new(StatusCode::BAD_REQUEST, format!("The body cannot be read as JSON: {cause}."))
    };
    let text = text::decode(bytes).map_err(unreadable)?;
    // With a repeated key, the gate and the tool could read different payees.
    let document =
        json::parse(&text).map_err(|error| error.to_string()).and_then(json::Document::unambiguous);
    if !document.map_err(unreadable)?.is_object() {
        return Err(Problem::new(StatusCode::BAD_REQUEST, "The body must be a JSON object."));
    }
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&text)).map_err(|error| {
        let path = error.path().to_string();
        let message = error.inner().to_string();
        let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
        match cause.strip_prefix("missing field `").map(|name| name.trim_end_matches('`')) {
            Some(name) => {
                Problem::in_field(format!("{path}.{name}").trim_start_matches('.'), "it is missing")
            }
            None => Problem::in_field(&path, cause),
        }
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with an `id`")]
pub(super) struct CallerInput {
    id: String,
    #[serde(default)]
    roles: Vec<String>,
    #[serde(default)]
    attributes: BTreeMap<String, String>,
}

pub(super) fn require_text(field: &str, text: &str) -> Result<(), Problem> {
    if text.trim().is_empty() { Err(Problem::in_field(field, "it must not be empty")) } else { Ok(()) }
}

/// The call gate of this caller in this conversation.
pub(super) fn call_gate_for(
    gate: &Gate,
    caller: Option<CallerInput>,
    conversation: Option<String>,
    origin: Origin,
) -> Result<CallGate, Problem> {
    if let Some(caller) = &caller {
        require_text("caller.id", &caller.id)?;
    }
    if let Some(id) = &conversation {
        require_text("conversation", id)?;
    }
    let caller =
        caller.map(|CallerInput { id, roles, attributes }| Caller { roles, attributes, ..Caller::new(id) });
    let identity = Identity { caller, conversation: conversation.map(ConversationId::new) };
    Ok(gate.watched_calls(gate.mode(), identity, origin))
}

/// A JSON response with the verdict's id in a header,
/// by which pruning finds the copy that is kept for retries.
pub(super) fn verdict_response(id: &str, body: impl Serialize) -> Response {
    let mut response = Json(body).into_response();
    response.headers_mut().extend(HeaderValue::from_str(id).ok().map(|id| (VERDICT_HEADER, id)));
    response
}
