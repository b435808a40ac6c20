//! Writes that a client may send again from a request that does not show the first.
//!
//! A conversation's own records cover most repeats. These notes, found by the call's key, cover the rest.

use std::{sync::Arc, time::Duration};

use super::{
    context::Context,
    hold::{CallKey, ECHO_TIME},
    services::after,
};
use crate::{
    store::{Document, StoreResult, Which, Write, kind},
    types::Call,
};

/// How many of the latest notes on one call are read.
const MAX_NOTES: usize = 16;

#[derive(Clone, Copy)]
pub(super) enum Doubt {
    /// It was made outside any conversation, and nobody knows yet how it ended.
    NoOutcome,
    /// It succeeded, and the reply that said so was withheld. Some frameworks then start their task afresh.
    ReplyWithheld,
}

impl Doubt {
    fn label(self) -> &'static str {
        match self {
            Self::NoOutcome => "no-outcome",
            Self::ReplyWithheld => "reply-withheld",
        }
    }

    fn lifetime(self) -> Duration {
        match self {
            Self::NoOutcome => Duration::from_secs(60 * 60),
            Self::ReplyWithheld => ECHO_TIME,
        }
    }

    /// `id` is the call's, or for a call that a client has named, one of the gate's own.
    pub(super) fn note(self, context: &Context, key: &CallKey, id: &str, call: &Call) -> Write {
        context.services.sweep_sometimes(kind::UNCONFIRMED, id);
        Write::Put(Document {
            kind: kind::UNCONFIRMED,
            id: id.to_owned(),
            group: group(context, key),
            label: self.label().to_owned(),
            at: after(context.services.now(), self.lifetime()).as_microsecond(),
            body: call.id.clone().into(),
            ..Document::default()
        })
    }

    /// The ids of the earlier calls with this key that are in doubt, and that `known` lacks.
    pub(super) async fn find(
        self,
        context: &Context,
        key: &CallKey,
        known: impl Iterator<Item = &Arc<Call>> + Clone,
    ) -> StoreResult<Vec<String>> {
        let notes = context
            .services
            .store
            .documents(kind::UNCONFIRMED, Which::Group(group(context, key)), MAX_NOTES)
            .await?;
        let now = context.services.now().as_microsecond();
        let current = notes.into_iter().filter(|note| note.label == self.label() && now < note.at);
        let ids = current.map(|note| String::from_utf8_lossy(&note.body).into_owned());
        let is_known =
            |id: &String| known.clone().any(|call| call.id == *id && (call.gated || call.result.is_some()));
        Ok(ids.filter(|id| !is_known(id)).collect())
    }
}

/// A retry may come in a new session, so unlike an approval a note is not bound to one.
fn group(context: &Context, key: &CallKey) -> String {
    if context.origin.client.is_some() { key.id() } else { key.fingerprint.clone() }
}

/// For a call whose outcome has become known.
pub(super) fn resolved(call: &str) -> Write {
    Write::Delete(kind::UNCONFIRMED, call.to_owned())
}
