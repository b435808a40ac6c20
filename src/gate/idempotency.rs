//! A repeated `Idempotency-Key` gets the first response again, and does not run the agent.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, StatusCode, header};
use http_body::{Body, Frame};
use serde::{Deserialize, Serialize};

use super::{
    Gate, ResponseBody, problem,
    respond::{SHOULD_RETRY, VERDICT_HEADER},
    session::Session,
};
use crate::store::{Answer, Document, StoreError, Which, Write, kind};

const FORMAT: u32 = 1;
/// The label of a key whose request is under way. Its body is when that began.
const RUNNING: &str = "running";
/// What tells callers apart when the host names none.
const CREDENTIALS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];
/// A repeat waits this long for the first request to end.
const PATIENCE: Duration = Duration::from_secs(30);
const LOOK_AGAIN: Duration = Duration::from_millis(50);
/// A first request that is this old has died with its process.
const ABANDONED: Duration = Duration::from_secs(15 * 60);
/// About one key in this many clears expired ones away.
const SWEEP_EVERY: u8 = 16;

/// A stored response is this as a line of JSON, and then its body.
#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
struct Head {
    format: u32,
    /// Keyed hashes of the method, target and conversation, and of the body if all of it was read.
    route: String,
    request: Option<String>,
    status: u16,
    headers: Vec<(String, Vec<u8>)>,
}

/// A request's key, before it is looked up.
pub(super) struct Key {
    value: Vec<u8>,
    credentials: Vec<u8>,
    /// Users who share a credential may differ by these.
    cookies: Vec<u8>,
    route: String,
}

/// The right to run the agent for a key. Dropped before its response is complete, it leaves the key spent.
pub(super) struct Claim {
    session: Arc<Session>,
    /// `None` once it is settled.
    document: Option<Document>,
    head: Head,
    body: Vec<u8>,
}

pub(super) enum Lookup {
    First(Box<Claim>),
    /// The stored response, and the hash of the body that it answered.
    Repeat(Response<Bytes>, Option<String>),
}

fn refusal(detail: &str) -> Response<Bytes> {
    let mut response: Response<Bytes> = problem(StatusCode::UNPROCESSABLE_ENTITY, detail);
    response.headers_mut().insert(SHOULD_RETRY, HeaderValue::from_static("false"));
    response
}

pub(super) fn reused() -> Response<Bytes> {
    refusal("This Idempotency-Key was used for a different request.")
}

impl Key {
    pub(super) fn of(headers: &HeaderMap, route: impl FnOnce() -> String) -> Option<Self> {
        let value = headers.get("idempotency-key").filter(|value| !value.is_empty())?.as_bytes().to_vec();
        let joined = |names: &[&str]| {
            names
                .iter()
                .flat_map(|name| headers.get_all(*name))
                .map(HeaderValue::as_bytes)
                .collect::<Vec<_>>()
                .join(&b'\n')
        };
        Some(Self { value, credentials: joined(&CREDENTIALS), cookies: joined(&["cookie"]), route: route() })
    }

    /// Anonymous callers must not get each other's responses.
    pub(super) fn has_an_owner(&self, caller: Option<&str>) -> bool {
        caller.is_some() || !self.credentials.is_empty()
    }

    pub(super) async fn look_up(self, session: Arc<Session>) -> Result<Lookup, StoreError> {
        let (gate, identity) = (&session.gate, session.state().identity.clone());
        let caller = identity.caller_id();
        let (store, lifetime) = (&gate.0.store, gate.0.settings.idempotency_lifetime);
        let [credentials, cookies] =
            [&self.credentials, &self.cookies].map(|own| caller.is_none().then(|| hex::encode(own)));
        let id = store.blind(&serde_json::json!([caller, credentials, hex::encode(&self.value)]).to_string());
        let (route, mut waited) = (
            store.blind(&serde_json::json!([self.route, identity.conversation_id(), cookies]).to_string()),
            Duration::ZERO,
        );
        let micros = |span: Duration| i64::try_from(span.as_micros()).unwrap_or(i64::MAX);
        loop {
            let now = gate.now().as_microsecond();
            let at = now.saturating_add(micros(lifetime));
            let mut own = Document {
                kind: kind::RESPONSE,
                id: id.clone(),
                label: RUNNING.to_owned(),
                at,
                body: now.to_be_bytes().into(),
                ..Document::default()
            };
            let write = match store.document(kind::RESPONSE, &id).await? {
                None => Write::Create(own.clone()),
                Some(expired) if expired.at <= now => {
                    own.version = expired.version + 1;
                    Write::Swap(own.clone())
                }
                Some(first) if first.label != RUNNING => return Ok(repeat(first.body, &route)),
                Some(first)
                    if first.body.first_chunk().is_none_or(|began| {
                        now.saturating_sub(i64::from_be_bytes(*began)) > micros(ABANDONED)
                    }) =>
                {
                    return Ok(repeat(Vec::new(), &route));
                }
                Some(_) if waited < PATIENCE && tokio::runtime::Handle::try_current().is_ok() => {
                    tokio::time::sleep(LOOK_AGAIN).await;
                    waited += LOOK_AGAIN;
                    continue;
                }
                // Asking again with this key runs nothing, so a retry is welcome.
                Some(_) => {
                    let mut busy: Response<Bytes> = problem(
                        StatusCode::CONFLICT,
                        "The first request with this Idempotency-Key is still running.",
                    );
                    busy.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("5"));
                    return Ok(Lookup::Repeat(busy, None));
                }
            };
            if (Claiming { gate, id: &id, answer: Some(store.commit(vec![write])) }).won().await? {
                if id.bytes().fold(0, u8::wrapping_add).is_multiple_of(SWEEP_EVERY) {
                    gate.detach(sweep(gate.clone(), now));
                }
                let head = Head { format: FORMAT, route, ..Head::default() };
                return Ok(Lookup::First(Box::new(Claim {
                    session: Arc::clone(&session),
                    document: Some(own),
                    head,
                    body: Vec::new(),
                })));
            }
        }
    }
}

/// A claim that the store has not answered yet. If the client leaves meanwhile, nothing has run, so the key is freed.
struct Claiming<'a> {
    gate: &'a Gate,
    id: &'a str,
    answer: Option<Answer<bool>>,
}

impl Claiming<'_> {
    async fn won(mut self) -> Result<bool, StoreError> {
        let Some(answer) = &mut self.answer else { return Ok(false) };
        let won = answer.await;
        self.answer = None;
        won
    }
}

impl Drop for Claiming<'_> {
    fn drop(&mut self) {
        let Some(answer) = self.answer.take() else { return };
        let (store, id) = (Arc::clone(&self.gate.0.store), self.id.to_owned());
        self.gate.detach(async move {
            if answer.await.is_ok_and(|won| won) {
                drop(store.commit(vec![Write::Delete(kind::RESPONSE, id)]).await);
            }
        });
    }
}

async fn sweep(gate: Gate, now: i64) {
    let expired = gate.0.store.documents(kind::RESPONSE, Which::Due(now), usize::from(SWEEP_EVERY) * 4).await;
    // The swap fails if the key has been claimed anew, and then nothing is deleted.
    let delete = |old: Document| {
        let delete = Write::Delete(kind::RESPONSE, old.id.clone());
        [Write::Swap(Document { version: old.version + 1, body: Vec::new(), ..old }), delete]
    };
    let writes: Vec<Write> = expired.into_iter().flatten().flat_map(delete).collect();
    if !writes.is_empty() {
        drop(gate.0.store.commit(writes).await);
    }
}

fn repeat(stored: Vec<u8>, route: &str) -> Lookup {
    let mut body = Bytes::from(stored);
    let line = body.split_to(memchr::memchr(b'\n', &body).map_or(0, |end| end + 1));
    let Some(head) = serde_json::from_slice::<Head>(&line).ok().filter(|head| head.format == FORMAT) else {
        let detail = "The first request with this Idempotency-Key may have been carried out, and its response was not kept.";
        return Lookup::Repeat(refusal(detail), None);
    };
    if head.route != route {
        return Lookup::Repeat(reused(), None);
    }
    let mut response = Response::new(body);
    *response.status_mut() = StatusCode::from_u16(head.status).unwrap_or_default();
    let headers = head.headers.iter().filter_map(|(name, value)| {
        Some((name.parse::<http::HeaderName>().ok()?, HeaderValue::from_bytes(value).ok()?))
    });
    response.headers_mut().extend(headers);
    response.headers_mut().insert("idempotent-replayed", HeaderValue::from_static("true"));
    Lookup::Repeat(response, head.request)
}

/// Marks a response to a request that never reached the agent.
#[derive(Clone)]
pub(crate) struct Unreached;

impl Claim {
    /// Stores `response` as it goes out.
    pub(super) fn keep<B: Body>(
        mut self: Box<Self>,
        response: Response<ResponseBody<B>>,
    ) -> Response<ResponseBody<B>> {
        let was_turned_away = matches!(response.status().as_u16(), 401 | 403 | 429)
            || response.extensions().get::<Unreached>().is_some();
        if was_turned_away
            && !self.session.wrote()
            && response.headers().get(SHOULD_RETRY).is_none_or(|retry| retry != "false")
        {
            self.settle(|document| Write::Delete(document.kind, document.id));
            return response;
        }
        let kept = response.headers().iter().filter(|(name, _)| {
            ![header::DATE, header::SET_COOKIE, header::TRANSFER_ENCODING, header::TRAILER].contains(name)
        });
        self.head.headers = kept.map(|(name, value)| (name.to_string(), value.as_bytes().to_vec())).collect();
        self.head.status = response.status().as_u16();
        // Erasing the verdict's content finds the response by this.
        let verdict =
            response.headers().get(VERDICT_HEADER).and_then(|id| id.to_str().ok()).unwrap_or_default();
        self.document.iter_mut().for_each(|document| verdict.clone_into(&mut document.group));
        let announced = response
            .headers()
            .get(header::CONTENT_LENGTH)
            .and_then(|length| length.to_str().ok()?.parse().ok());
        let length = response
            .body()
            .size_hint()
            .exact()
            .or(announced)
            .or((response.status() == StatusCode::NO_CONTENT).then_some(0));
        response.map(|body| {
            let mut keeping = Keeping { inner: Box::pin(body), claim: Some(self), length };
            keeping.store_if(false);
            ResponseBody::kept(keeping)
        })
    }

    fn settle(&mut self, write: impl FnOnce(Document) -> Write) {
        let Some(document) = self.document.take() else { return };
        let committed = self.session.gate.0.store.commit(vec![write(Document {
            label: String::new(),
            body: Vec::new(),
            ..document
        })]);
        self.session.gate.detach(async { drop(committed.await) });
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.settle(Write::Put);
    }
}

/// A response that is copied as it goes out.
pub(super) struct Keeping<B: Body> {
    pub inner: Pin<Box<ResponseBody<B>>>,
    claim: Option<Box<Claim>>,
    /// A server stops polling once it has this much.
    length: Option<u64>,
}

impl<B: Body> Keeping<B> {
    fn store_if(&mut self, has_ended: bool) {
        let is_whole = |claim: &mut Box<Claim>| {
            has_ended || self.inner.is_end_stream() || self.length == Some(claim.body.len() as u64)
        };
        let Some(mut claim) = self.claim.take_if(is_whole) else { return };
        claim.head.request = claim.session.state().request_hash.clone();
        let body = [serde_json::to_vec(&claim.head).unwrap_or_default(), std::mem::take(&mut claim.body)]
            .join(&b'\n');
        claim.settle(|document| Write::Put(Document { body, ..document }));
    }

    pub(super) fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let frame = ready!(self.inner.as_mut().poll_frame(cx));
        let data = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
        let is_lost = |claim: &mut Box<Claim>| {
            matches!(frame, Some(Err(_)))
                || claim.body.len() + data.map_or(0, Bytes::len)
                    > claim.session.gate.0.settings.max_body_bytes
        };
        self.claim.take_if(is_lost);
        self.claim.iter_mut().zip(data).for_each(|(claim, data)| claim.body.extend_from_slice(data));
        self.store_if(data.is_none());
        Poll::Ready(frame)
    }
}

/// A client may leave at the reply's last event, before the body has ended.
impl<B: Body> Drop for Keeping<B> {
    fn drop(&mut self) {
        self.store_if(self.inner.has_said_everything());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_response_stored_in_format_1_is_read() {
        let stored = b"{\"format\":1,\"route\":\"r\",\"request\":\"b\",\"status\":201,\"headers\":[[\"etag\",[55]]]}\nHello.\n";
        let Lookup::Repeat(response, request) = repeat(stored.to_vec(), "r") else { panic!() };
        assert_eq!(
            (response.status().as_u16(), &response.body()[..], request.as_deref()),
            (201, &b"Hello.\n"[..], Some("b"))
        );
        assert_eq!(response.headers()["etag"], "7");
    }
}
