//! Looking a request's key up.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, StatusCode, header};
use serde_json::json;

use super::{
    lease::{KeyLease, RequestDigest},
    stored::{not_kept, replay},
};
use crate::{
    gate::{context::Context, problem::problem, services::after},
    store::{Deadline, Document, StoreResult, kind},
};

/// The label of a key whose request is under way. Its body is when that began.
const RUNNING: &str = "running";
/// What tells callers apart when the host names none.
const CREDENTIALS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];
/// A repeat waits this long for the first request to end.
const PATIENCE: Duration = Duration::from_secs(30);
const LOOK_AGAIN: Duration = Duration::from_millis(50);
/// A first request that is this old has died with its process.
const ABANDONED_MICROSECONDS: i64 = 15 * 60 * 1_000_000;

fn joined(headers: &HeaderMap, names: &[&str]) -> Vec<u8> {
    let values = names.iter().flat_map(|name| headers.get_all(*name));
    values.map(HeaderValue::as_bytes).collect::<Vec<_>>().join(&b'\n')
}

/// A request's credentials, and its cookies, by which users who share a credential may differ.
pub(in crate::gate) fn credentials(headers: &HeaderMap) -> [Vec<u8>; 2] {
    [joined(headers, &CREDENTIALS), joined(headers, &["cookie"])]
}

/// A request's key, as keyed hashes.
pub(in crate::gate) struct Key {
    id: String,
    route: String,
}

pub(in crate::gate) enum Lookup {
    First(Box<KeyLease>),
    /// The answer, and the hash of the body that it is for.
    Repeat(Response<Bytes>, Option<String>),
}

impl Key {
    /// `None` without a key, or without anybody to own it: anonymous callers must not get each other's responses.
    pub(in crate::gate) fn of(context: &Context, headers: &HeaderMap, query: &str) -> Option<Self> {
        let value = headers.get("idempotency-key").filter(|value| !value.is_empty())?;
        let identity = context.identity.get();
        let store = &context.services.store;
        let [credentials, cookies] = match (identity.caller_id(), credentials(headers)) {
            (Some(_), _) => [None, None],
            (None, [credentials, _]) if credentials.is_empty() => return None,
            (None, both) => both.map(|bytes| Some(hex::encode(bytes))),
        };
        let target = format!("{}?{query}", context.route);
        Some(Self {
            id: store.keyed_hash(&json!([identity.caller_id(), credentials, hex::encode(value)]).to_string()),
            route: store.keyed_hash(&json!([target, identity.conversation_id(), cookies]).to_string()),
        })
    }

    pub(in crate::gate) async fn look_up(
        self,
        context: &Arc<Context>,
        digest: &Arc<RequestDigest>,
    ) -> StoreResult<Lookup> {
        let services = &context.services;
        let mut deadline = Deadline::default();
        let mut waited = Duration::ZERO;
        loop {
            let first = deadline.limit(services.store.document(kind::RESPONSE, &self.id)).await?;
            let now = services.now().as_microsecond();
            let expired_version = match first {
                None => None,
                Some(first) if first.at <= now => Some(first.version),
                Some(first) if first.label != RUNNING => {
                    let (response, request) = replay(first.body, &self.route, now);
                    return Ok(Lookup::Repeat(response, request));
                }
                Some(first) if is_abandoned(&first, now) => return Ok(Lookup::Repeat(not_kept(), None)),
                Some(_) if waited < PATIENCE && tokio::runtime::Handle::try_current().is_ok() => {
                    tokio::time::sleep(LOOK_AGAIN).await;
                    waited += LOOK_AGAIN;
                    continue;
                }
                Some(_) => return Ok(Lookup::Repeat(still_running(), None)),
            };
            let own = Document {
                kind: kind::RESPONSE,
                id: self.id.clone(),
                label: RUNNING.to_owned(),
                version: services.ids.version(),
                at: after(services.now(), services.settings.idempotency_lifetime).as_microsecond(),
                body: now.to_be_bytes().into(),
                ..Document::default()
            };
            let lease = KeyLease::new(context, digest, own, self.route.clone());
            if let Some(lease) = deadline.limit(lease.acquire(expired_version)).await? {
                return Ok(Lookup::First(Box::new(lease)));
            }
        }
    }
}

fn is_abandoned(first: &Document, now: i64) -> bool {
    first
        .body
        .first_chunk()
        .is_none_or(|began| now.saturating_sub(i64::from_be_bytes(*began)) > ABANDONED_MICROSECONDS)
}

/// Asking again with this key runs nothing, so a retry is welcome.
fn still_running() -> Response<Bytes> {
    let mut busy = problem(
        StatusCode::CONFLICT,
        "The first request with this Idempotency-Key is still running. Ask again when it has ended.",
    );
    busy.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("5"));
    busy
}
