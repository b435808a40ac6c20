//! One request's identity, history and calls, and the evidence that they add up to.

use std::sync::{
    Arc, Mutex, OnceLock,
    atomic::{AtomicBool, Ordering},
};

use jiff::Timestamp;
use serde_json::json;
use tracing::Span;

use super::{
    call_log::CallLog,
    history::History,
    identity::{Origin, SealedIdentity},
    merge::{self, Combined},
};
use crate::{
    action::{Interpreted, Timeline},
    engine::{Conversation, Engine, Evidence},
    gate::{
        enforcement::{Enforcement, Mode},
        hold::{CallKey, Hold, full_sentence},
        services::Services,
    },
    store::{Deadline, Record, Scope, StoreError},
    types::{Call, Run, lock},
};

pub(in crate::gate) struct Context {
    pub services: Arc<Services>,
    pub enforcement: Enforcement,
    /// The method and path, for packets.
    pub route: String,
    pub started: Timestamp,
    /// The host's span, which verdicts belong to on whatever task they are reached.
    pub span: Span,
    pub identity: SealedIdentity,
    pub origin: Origin,
    pub history: History,
    pub calls: CallLog,
    /// The context of a layer nearer to the handler, which then decides instead.
    pub inner: OnceLock<Arc<Context>>,
    /// The verdict on the draft that the model has been asked to repair.
    pub repairs: Mutex<Option<String>>,
    /// Whether this layer or one further out holds the request's `Idempotency-Key`.
    has_a_key: AtomicBool,
}

/// The evidence from earlier requests.
#[derive(Default)]
pub(in crate::gate) struct EarlierEvidence {
    pub records: Vec<Arc<Record>>,
    bytes: usize,
    /// Why it could not be loaded.
    pub outage: Option<StoreError>,
    is_cut: bool,
}

impl Context {
    pub(in crate::gate) fn new(
        services: &Arc<Services>,
        mode: Mode,
        route: String,
        origin: Origin,
    ) -> Arc<Self> {
        let owner =
            origin.caller_at_entry.as_ref().map(|id| format!("caller {id}")).or(origin.client.clone());
        Arc::new(Self {
            services: Arc::clone(services),
            enforcement: Enforcement::new(mode, services.settings.fails_open),
            route,
            started: services.now(),
            span: Span::current(),
            identity: SealedIdentity::default(),
            origin,
            history: History::new(services.threads.of(owner.unwrap_or_default())),
            calls: CallLog::default(),
            inner: OnceLock::new(),
            repairs: Mutex::default(),
            has_a_key: AtomicBool::new(false),
        })
    }

    /// The request that made a hold, as far as it takes to carry that out.
    pub(in crate::gate) fn resuming(
        services: &Arc<Services>,
        route: &str,
        hold: &Hold,
        history: Run,
    ) -> Arc<Self> {
        let origin = Origin { client: hold.client.clone(), scope: hold.scope.clone(), ..Origin::default() };
        let context = Self::new(services, Mode::Enforce, route.to_owned(), origin);
        let identity = hold.identity();
        context.identity.set(identity.caller, identity.conversation);
        context.history.set(history);
        context
    }

    /// Lets a layer nearer to the handler decide, so that a route can have its own mode or gate.
    pub(in crate::gate) fn hand_over_to(&self, inner: &Arc<Self>) {
        drop(self.inner.set(Arc::clone(inner)));
        self.history.forget_body();
        if self.has_a_key() {
            inner.note_key();
        }
    }

    pub(in crate::gate) fn has_a_key(&self) -> bool {
        self.has_a_key.load(Ordering::Relaxed)
    }

    pub(in crate::gate) fn note_key(&self) {
        self.has_a_key.store(true, Ordering::Relaxed);
    }

    /// Whether a write has been started, so that repeating the request is not safe.
    pub(in crate::gate) fn has_written(&self) -> bool {
        self.calls.has_written() || self.inner.get().is_some_and(|inner| inner.has_written())
    }

    pub(in crate::gate) fn scope(&self) -> Option<Scope> {
        Scope::of(&self.identity.get()).or_else(|| self.origin.scope.clone())
    }

    /// What tells this requester from others, if the host has named neither a caller nor a conversation.
    pub(in crate::gate) fn anonymous_client(&self) -> Option<String> {
        let identity = self.identity.get();
        if identity.caller_id().or(identity.conversation_id()).is_some() {
            None
        } else {
            self.origin.client.clone().or_else(|| self.origin.session.clone())
        }
    }

    /// Names exactly this call, from this requester in this conversation.
    pub(in crate::gate) fn key_of(&self, call: &Call, input_hash: Option<&str>) -> CallKey {
        let own_hash = || self.services.keys.hash(&call.arguments.to_string()).unwrap_or_default();
        let identity = self.identity.get();
        let parts = json!([
            "hold",
            identity.caller_id(),
            identity.conversation_id(),
            call.server,
            call.tool,
            input_hash.map_or_else(own_hash, str::to_owned),
            call.declared.as_ref().map(|action| full_sentence("", action)),
        ]);
        CallKey {
            fingerprint: self.services.store.keyed_hash(&parts.to_string()),
            client: self.anonymous_client(),
        }
    }

    /// Loads what the store has, and waits for the memory to read the history.
    pub(in crate::gate) async fn past(&self, deadline: &mut Deadline) -> EarlierEvidence {
        let services = &self.services;
        let mut past = EarlierEvidence::default();
        self.history.make_room(services).await;
        let scope = self.scope();
        let earlier_scope =
            if scope == self.origin.scope { self.origin.earlier_scope.as_ref() } else { None };
        for scope in earlier_scope.into_iter().chain(&scope) {
            match deadline.limit(services.conversations.load(&*services.store, scope)).await {
                Ok(mut loaded) => {
                    past.records.append(&mut loaded.records);
                    past.bytes += loaded.bytes;
                    past.is_cut |= loaded.is_cut;
                }
                Err(error) => past.outage = Some(error),
            }
        }
        past
    }

    /// Why some of the conversation is unknown. Ask once it has been combined, which is when its history is read.
    pub(in crate::gate) fn gap(&self, past: &EarlierEvidence) -> Option<String> {
        if let Some(error) = &past.outage {
            return Some(format!("the store failed: {error}"));
        }
        if past.is_cut {
            let cause =
                "the store no longer gives all of this conversation's calls; start a new conversation";
            return Some(cause.to_owned());
        }
        self.history.loss().map(str::to_owned)
    }

    /// About how many bytes of evidence there are.
    pub(in crate::gate) fn size(&self, past: &EarlierEvidence) -> usize {
        let own: usize = self.calls.all().iter().map(|gated| gated.call.size()).sum();
        past.bytes + self.history.size(self.services.settings.max_body_bytes) + own
    }

    /// Keeps the exchange for the requests that will name it. Returns whether it goes on from turns that are not known.
    pub(in crate::gate) fn remember(&self, response: &Run) -> bool {
        let history = self.history.run(&self.services);
        self.history.threads.remember(&history, response);
        lock(&self.history.turn).response_bytes = response.size();
        history.links.is_cut || response.links.is_cut
    }

    /// One run from every source of evidence, ending in `response`.
    pub(in crate::gate) fn combine(&self, past: &EarlierEvidence, response: Run) -> Combined {
        let services = &self.services;
        let sources = merge::Sources {
            earlier: &past.records,
            own: self.calls.all(),
            history: &self.history.run(services),
            disowns_history: self.calls.is_in_use() && services.settings.trusts_reported.is_none(),
            response,
        };
        let mut combined = merge::combine(sources, &services.keys, &self.identity.get(), services.now());
        combined.run.tools.extend_from_slice(&services.settings.tools);
        combined
    }

    /// The timeline of `run`. A call that has been interpreted already is not interpreted again.
    pub(in crate::gate) fn timeline(&self, engine: &Arc<Engine>, run: &Run) -> Timeline {
        let shared = || self.services.conversations.take_interpretation(&self.shared_scope()?);
        let known = shared().or_else(|| lock(&self.history.turn).interpretation.take());
        let known = known.filter(|(reader, _)| Arc::ptr_eq(reader, engine)).map(|(_, timeline)| timeline);
        let timeline = engine.interpreter.timeline(run, known.unwrap_or_default());
        lock(&self.history.turn).interpretation = Some((Arc::clone(engine), timeline.without_indexes()));
        timeline
    }

    /// The evidence before the reply. What has been indexed already is not indexed again.
    pub(in crate::gate) fn evidence_before(
        &self,
        engine: &Arc<Engine>,
        conversation: Conversation<'_>,
    ) -> Arc<Evidence> {
        let known = lock(&self.history.turn).indexed.take().filter(|(reader, _)| Arc::ptr_eq(reader, engine));
        let indexed = engine.index_history(conversation, known.map(|(_, indexed)| indexed));
        let evidence = Arc::clone(&indexed.evidence);
        lock(&self.history.turn).indexed = Some((Arc::clone(engine), indexed));
        evidence
    }

    /// Hands a timeline back with the indexes that it has built, and the call that has ended after it, if any.
    pub(in crate::gate) fn keep_timeline(
        &self,
        engine: Arc<Engine>,
        mut timeline: Timeline,
        ended: Option<Arc<Interpreted>>,
    ) {
        match self.shared_scope() {
            // The next request gets the call that has ended from the store.
            Some(scope) => self.services.conversations.keep_interpretation(&scope, (engine, timeline)),
            None => {
                ended.into_iter().for_each(|call| timeline.push(call));
                lock(&self.history.turn).interpretation = Some((engine, timeline));
            }
        }
    }

    /// A conversation of calls alone reads the same in each of its requests. One with messages may not.
    fn shared_scope(&self) -> Option<Scope> {
        if self.history.size(1) == 0 { self.scope() } else { None }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.services.turns.keep(&self.history.threads.owner, std::mem::take(&mut lock(&self.history.turn)));
    }
}
