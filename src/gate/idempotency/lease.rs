//! The right to run the agent for a key, and the storing of its response.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use http::{StatusCode, header, response::Parts};

use super::stored::{FORMAT, Head};
use crate::{
    gate::{
        context::Context,
        problem::{SHOULD_RETRY, Unreached, VERDICT_HEADER},
        services::{after, delete_if_unchanged},
    },
    ledger::Urgency,
    store::{Document, StoreResult, Write, kind},
};

/// A repeat reaches no authentication inside the layer, and a credential can be revoked. So where the host names no
/// caller, a response is handed out again only for as long as a client would be retrying.
const UNAUTHENTICATED_REPLAY_TIME: Duration = Duration::from_secs(5 * 60);

/// What the service has done with a keyed request's body.
#[derive(Default)]
pub(in crate::gate) struct RequestDigest {
    pub is_opened: AtomicBool,
    /// Its keyed hash, once all of it has been read.
    pub hash: OnceLock<String>,
}

/// Dropping it frees the key if the agent has not been started, and otherwise leaves the key spent.
pub(in crate::gate) struct KeyLease {
    context: Arc<Context>,
    digest: Arc<RequestDigest>,
    /// `None` once it has been stored for good, or lost to another request.
    document: Option<Document>,
    route: String,
    may_have_acted: bool,
}

impl KeyLease {
    pub(super) fn new(
        context: &Arc<Context>,
        digest: &Arc<RequestDigest>,
        document: Document,
        route: String,
    ) -> Self {
        let context = Arc::clone(context);
        let digest = Arc::clone(digest);
        Self { context, digest, document: Some(document), route, may_have_acted: false }
    }

    /// Stores the key, in place of an expired one if there is such a version. `None` if another request was quicker.
    pub(super) async fn acquire(mut self, expired_version: Option<i64>) -> StoreResult<Option<Self>> {
        let (services, Some(document)) = (&self.context.services, self.document.clone()) else {
            return Ok(None);
        };
        services.sweep_sometimes(kind::RESPONSE, &document.id);
        let write = match expired_version {
            Some(replaces) => Write::Swap { document, replaces },
            None => Write::Create(document),
        };
        if services.ledger.write(vec![write], Urgency::Essential).await? {
            return Ok(Some(self));
        }
        self.document = None;
        Ok(None)
    }

    pub(in crate::gate) fn start(&mut self) {
        self.may_have_acted = true;
    }

    /// Starts to store the response with this head. `None` if the request was turned away, which frees the key.
    pub(in crate::gate) fn record(mut self, response: &Parts, length: Option<u64>) -> Option<Recording> {
        if self.was_turned_away(response) {
            self.may_have_acted = false;
            return None;
        }
        const NOT_KEPT: [header::HeaderName; 4] =
            [header::DATE, header::SET_COOKIE, header::TRANSFER_ENCODING, header::TRAILER];
        let kept = response.headers.iter().filter(|(name, _)| !NOT_KEPT.contains(name));
        let head = Head {
            format: FORMAT,
            route: std::mem::take(&mut self.route),
            status: response.status.as_u16(),
            headers: kept.map(|(name, value)| (name.to_string(), value.as_bytes().to_vec())).collect(),
            ..Head::default()
        };
        let text =
            |name| response.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        // Erasing the verdict's content finds the response by this.
        self.document.as_mut()?.group = text(VERDICT_HEADER).to_owned();
        let announced = text(header::CONTENT_LENGTH).parse().ok();
        let length = if response.status == StatusCode::NO_CONTENT { Some(0) } else { length.or(announced) };
        Some(Recording { lease: Some(self), head, body: Vec::new(), length })
    }

    fn was_turned_away(&self, response: &Parts) -> bool {
        let should_retry = response.headers.get(SHOULD_RETRY);
        if self.context.has_written() || should_retry.is_some_and(|retry| retry == "false") {
            return false;
        }
        match response.status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => true,
            // An agent also answers this when its own model does, which may be after it has acted.
            StatusCode::TOO_MANY_REQUESTS => {
                self.context.calls.is_in_use()
                    || !self.digest.is_opened.load(Ordering::Relaxed)
                    || should_retry.is_some()
                    || response.headers.keys().any(|name| name.as_str().contains("ratelimit"))
            }
            _ => response.extensions.get::<Unreached>().is_some(),
        }
    }

    fn store(&mut self, body: Vec<u8>) {
        let Some(document) = self.document.take() else { return };
        let writes = if self.may_have_acted {
            vec![Write::Put(Document { label: String::new(), body, ..document })]
        } else {
            delete_if_unchanged(document).into()
        };
        drop(self.context.services.ledger.write(writes, Urgency::Awaited));
    }
}

impl Drop for KeyLease {
    fn drop(&mut self) {
        self.store(Vec::new());
    }
}

/// A response that is copied as it goes out.
pub(in crate::gate) struct Recording {
    /// `None` once the response has been stored or given up.
    lease: Option<KeyLease>,
    head: Head,
    body: Vec<u8>,
    /// A server stops polling once it has this much.
    length: Option<u64>,
}

impl Recording {
    pub(in crate::gate) fn push(&mut self, data: &[u8]) {
        let Some(lease) = &self.lease else { return };
        if self.body.len() + data.len() > lease.context.services.settings.max_body_bytes {
            return self.give_up();
        }
        self.body.extend_from_slice(data);
    }

    pub(in crate::gate) fn give_up(&mut self) {
        (self.lease, self.body) = (None, Vec::new());
    }

    /// Stores the response if it has ended, or has reached its announced length.
    pub(in crate::gate) fn store_if(&mut self, has_ended: bool) {
        if !has_ended && self.length != Some(self.body.len() as u64) {
            return;
        }
        let Some(mut lease) = self.lease.take() else { return };
        self.head.request = lease.digest.hash.get().cloned();
        if lease.context.origin.caller_at_entry.is_none() {
            self.head.until =
                Some(after(lease.context.services.now(), UNAUTHENTICATED_REPLAY_TIME).as_microsecond());
        }
        let head = serde_json::to_vec(&self.head).unwrap_or_default();
        lease.store([head, std::mem::take(&mut self.body)].join(&b'\n'));
    }
}
