//! What is known during one request.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    task::Waker,
    time::Instant,
};

use jiff::Timestamp;
use tracing::Instrument;

use super::{
    Gate, Mode,
    merge::{self, Combined, Own},
};
use crate::{
    action::{Interpreted, Timeline},
    engine::{Assessment, Conversation, Engine, Occasion, Vantage},
    ledger::{Basis, Urgency},
    policy::{Stage, Tally, Target},
    receipt::Receipt,
    redact::Redactor,
    store::{Record, Scope},
    types::{Code, Decision, Finding, Identity, Run, Severity, Verdict, json, lock, text},
    wire::coding,
};

pub(super) struct Session {
    pub gate: Gate,
    pub mode: Mode,
    /// The method and path, for packets.
    pub route: String,
    pub started: Timestamp,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub identity: Identity,
    /// The request's body so far, and its `Content-Encoding`. `None` once it is parsed or over the limit.
    pub request: Option<(Vec<u8>, String)>,
    pub request_too_large: bool,
    /// For a request with an `Idempotency-Key`: the keyed hash of its body, and whether the key is ours to answer.
    pub request_hash: Option<String>,
    pub has_claimed_key: bool,
    pub history: Option<Arc<Run>>,
    pub calls: Vec<Own>,
    /// The conversation's calls as far as they have been read, and the engine that read them.
    interpreted: Option<(Arc<Engine>, Vec<Arc<Interpreted>>)>,
    /// Whether a write has been started, so that repeating the request is not safe.
    pub wrote: bool,
    /// Rises with each change to `calls`, which wakes a stream that is waiting for one.
    pub revision: usize,
    pub waker: Option<Waker>,
    /// The path that the client asked for, and its caller as known before the handler ran.
    pub entrance: (String, Option<String>),
    /// The approved hold whose reply is being judged again before it is delivered.
    pub delivering: Option<super::hold::Hold>,
    /// Where evidence is kept when the host has not named both a caller and a conversation.
    pub private_scope: Option<Scope>,
    /// The verdicts on calls and results, for a driver that has asked to see them.
    pub rulings: Option<Vec<Verdict>>,
    /// The session of a layer nearer to the handler, which then decides instead.
    pub inner: Option<Arc<Session>>,
}

/// The evidence from earlier requests, or why there is none.
pub(super) type Earlier = Result<Vec<Arc<Record>>, String>;

/// A verdict that has not been recorded yet, with what it was reached from.
pub(super) struct Judged {
    pub verdict: Verdict,
    pub basis: Basis,
    /// The calls of the basis.
    pub calls: Vec<Arc<Interpreted>>,
    pub engine: Arc<Engine>,
    pub receipts: Vec<Receipt>,
    /// What the packs want hidden in the reply.
    pub hiding: Option<Redactor>,
    /// The hold that it made, waits for or spent.
    pub hold: Option<String>,
}

impl Judged {
    /// Whether it may go out only once the ledger has it, as a write that the model asks its client for does.
    pub(super) fn needs_to_be_durable(&self) -> bool {
        self.engine.policy.needs_durable_allows()
            || asks_for_a_governed_write(&self.engine, self.conversation())
    }

    pub(super) fn conversation(&self) -> Conversation<'_> {
        Conversation { run: &self.basis.run, calls: &self.calls, from: self.basis.from }
    }
}

fn asks_for_a_governed_write(engine: &Engine, conversation: Conversation<'_>) -> bool {
    engine.policy.has_packs() && conversation.requested().any(|call| call.writes)
}

/// What kept some of the evidence, or some of the response, from being read.
struct Faults {
    store: Option<String>,
    counters: Option<String>,
    unreadable: Option<String>,
}

impl Session {
    pub(super) fn new(gate: &Gate, mode: Mode, route: String) -> Self {
        Self { gate: gate.clone(), mode, route, started: gate.now(), state: Mutex::default() }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub(super) fn wrote(&self) -> bool {
        let state = self.state();
        state.wrote || state.inner.as_ref().is_some_and(|inner| inner.wrote())
    }

    /// Adds a call, or restates the one with the same id.
    pub(super) fn put(&self, own: Own) {
        let mut state = self.state();
        match state.calls.iter_mut().rfind(|kept| kept.call.id == own.call.id) {
            Some(kept) => *kept = own,
            None => state.calls.push(own),
        }
        state.revision += 1;
        let waker = state.waker.take();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }

    /// The conversation that the host loaded, or else the one in the request's body.
    pub(super) fn history(&self) -> Arc<Run> {
        let mut state = self.state();
        let parsed = state.request.as_ref().filter(|_| state.history.is_none()).and_then(|(body, coding)| {
            let body = coding::decode(body, coding, self.gate.0.settings.max_body_bytes).ok()?;
            let text = text::decode(&body).ok()?;
            match json::parse(&text) {
                Ok(document) => Some((self.gate.0.formats.history(&document.value), true)),
                // It may be JSON that has not all arrived, so this reading is not kept.
                Err(_) => Some((self.gate.0.formats.history(&text.as_ref().into()), false)),
            }
        });
        match parsed {
            Some((run, false)) => return Arc::new(run),
            Some((run, true)) => (state.history, state.request) = (Some(Arc::new(run)), None),
            None => {}
        }
        state.history.clone().unwrap_or_default()
    }

    pub(super) fn scope(&self) -> Option<Scope> {
        let state = self.state();
        Scope::of(&state.identity).or_else(|| state.private_scope.clone())
    }

    pub(super) async fn earlier(&self) -> Earlier {
        let Some(scope) = self.scope() else { return Ok(Vec::new()) };
        self.gate.0.store.conversation(&scope).await.map_err(|error| error.to_string())
    }

    /// About how many bytes of evidence there are. A compressed request can be any size.
    pub(super) fn size(&self, earlier: &Earlier) -> usize {
        let state = self.state();
        let request = state
            .request
            .as_ref()
            .map_or(0, |(body, coding)| if coding.is_empty() { body.len() } else { usize::MAX / 4 });
        let calls = earlier
            .iter()
            .flatten()
            .map(|record| &record.call)
            .chain(state.calls.iter().map(|own| &own.call));
        request
            + state.history.as_ref().map_or(0, |run| run.size())
            + calls.map(|call| call.size()).sum::<usize>()
    }

    /// One run from every source of evidence, ending in `response`.
    pub(super) fn combine(&self, earlier: &Earlier, response: Run) -> Combined {
        let history = self.history();
        let state = self.state();
        let (own, identity) = (state.calls.clone(), state.identity.clone());
        drop(state);
        let sources = merge::Sources {
            earlier: earlier.as_deref().unwrap_or_default(),
            own,
            history: &history,
            response,
        };
        let mut combined = merge::combine(sources, &self.gate.0.keys, &identity, self.gate.now());
        combined.run.tools.extend_from_slice(&self.gate.0.settings.tools);
        combined
    }

    /// The timeline of `run`. A call that this request has read already is not read again.
    pub(super) fn timeline(&self, engine: &Arc<Engine>, run: &Run) -> Timeline {
        let known = self.state().interpreted.take().filter(|(reader, _)| Arc::ptr_eq(reader, engine));
        let timeline = engine.interpreter.timeline(run, known.as_ref().map_or(&[], |(_, calls)| calls));
        self.remember(engine, timeline.calls().to_vec());
        timeline
    }

    pub(super) fn remember(&self, engine: &Arc<Engine>, calls: Vec<Arc<Interpreted>>) {
        self.state().interpreted = Some((Arc::clone(engine), calls));
    }

    /// Judges a response. `unreadable` is why some or all of it could not be read.
    pub(super) async fn judge(
        self: &Arc<Self>,
        id: String,
        response: Run,
        unreadable: Option<String>,
    ) -> Judged {
        let span = tracing::info_span!(target: "tower_receipts", "receipts.judge", id);
        let earlier = self.earlier().instrument(span.clone()).await;
        let (engine, now, size) =
            (self.gate.engine(), self.gate.now(), self.size(&earlier) + response.size());
        let (session, mut faults) =
            (Arc::clone(self), Faults { store: earlier.as_ref().err().cloned(), counters: None, unreadable });
        let gather = move || {
            let (combined, caller) =
                (session.combine(&earlier, response), session.state().identity.caller.clone());
            let calls = session.timeline(&engine, &combined.run).calls().to_vec();
            let conversation = Conversation { run: &combined.run, calls: &calls, from: combined.from };
            let requests = engine.requests(conversation, Occasion { caller: caller.as_ref(), now });
            (session, engine, combined, calls, caller, requests)
        };
        let (session, engine, mut combined, calls, caller, requests) =
            self.gate.compute(size, gather).instrument(span.clone()).await;
        for record in std::mem::take(&mut combined.first_seen) {
            self.keep(record).await;
        }
        let mut tallies = Vec::new();
        for (charges, place) in requests.iter().zip(0..) {
            let reserved = self.gate.0.store.reserve(&format!("{id}:{place}"), charges, now).await;
            tallies.push(reserved.unwrap_or_else(|error| {
                faults.counters.get_or_insert(error.0);
                Vec::new()
            }));
        }
        let started = Instant::now();
        let size = combined.run.size();
        let decide = move || {
            session.decide(
                id,
                engine,
                (combined, calls),
                Occasion { caller: caller.as_ref(), now },
                tallies,
                faults,
            )
        };
        let mut judged = self.gate.compute(size, decide).instrument(span).await;
        metrics::histogram!("receipts_judge_seconds").record(started.elapsed());
        if judged.verdict.decision != Decision::Reject
            && self.mode != Mode::Shadow
            && judged.engine.policy.has_packs()
        {
            judged.hold = self.apply_holds(&mut judged).await;
        }
        if !judged.verdict.is_allowed() && self.mode != Mode::Shadow {
            self.release_requests(&judged).await;
        }
        judged
    }

    async fn release_requests(&self, judged: &Judged) {
        for place in 0..judged.basis.tallies.len() {
            self.release(&format!("{}:{place}", judged.verdict.id)).await;
        }
    }

    /// Frees what an allowed reply's calls took, since they never went out: their charges, and their approval.
    pub(super) async fn take_back(&self, judged: &Judged) {
        self.release_requests(judged).await;
        let Some(id) = &judged.hold else { return };
        let spent = self.gate.hold(id).await.ok().flatten();
        if let Some(hold) = spent.filter(|hold| hold.closed_by.as_ref() == Some(&judged.verdict.id)) {
            self.restore(hold).await;
        }
    }

    fn decide(
        &self,
        id: String,
        engine: Arc<Engine>,
        (combined, calls): (Combined, Vec<Arc<Interpreted>>),
        occasion: Occasion<'_>,
        tallies: Vec<Vec<Tally>>,
        faults: Faults,
    ) -> Judged {
        let (settings, Combined { run, from, findings: invalid, receipts, .. }) =
            (&self.gate.0.settings, combined);
        let state = self.state();
        let is_cut = state.request_too_large && state.history.is_none();
        drop(state);
        let assessment =
            engine.judge(Conversation { run: &run, calls: &calls, from }, occasion, Vantage::Live(&tallies));
        let mut findings = assessment.findings;
        // The rules would judge such a call by a past that is not all there.
        let asks_for_a_write =
            asks_for_a_governed_write(&engine, Conversation { run: &run, calls: &calls, from });
        let basis = Basis {
            stage: Stage::Reply,
            run,
            from,
            caller: occasion.caller.cloned(),
            now: occasion.now,
            tallies,
            decision: Decision::of(&findings),
        };
        for prevented in findings.iter_mut().filter_map(|finding| finding.prevented.as_mut()) {
            *prevented &= self.mode != Mode::Shadow;
        }

        for unread in findings
            .iter_mut()
            .filter(|finding| settings.fails_open && finding.code == Code::UnreadableResponse)
        {
            unread.severity = Severity::Advisory;
        }
        let too_large =
            is_cut.then(|| "the request is over the size limit, so its history was not read".to_owned());
        if asks_for_a_write
            && !settings.fails_open
            && let Some(error) = faults.counters
        {
            // A rule whose counter could not be read has fired, and its message would mislead the agent.
            findings.retain(|finding| !finding.is_unevaluated);
            if faults.store.is_none() {
                findings
                    .insert(0, Finding::new(Code::EvidenceUnavailable, format!("the store failed: {error}")));
            }
        }
        if let Some(cause) = faults.store.map(|error| format!("the store failed: {error}")).or(too_large) {
            // Only a claim that found no call could have been backed by what is missing.
            let is_affected = |finding: &Finding| {
                finding.stops() && matches!(finding.code, Code::UnreceiptedClaim | Code::FabricatedResult)
            };
            let stops = (asks_for_a_write || findings.iter().any(is_affected)) && !settings.fails_open;
            findings = findings
                .into_iter()
                .map(|finding| (is_affected(&finding), finding))
                .map(|(affected, finding)| finding.advisory_if(affected))
                .collect();
            findings.insert(0, Finding::new(Code::EvidenceUnavailable, cause).advisory_if(!stops));
        }
        if let Some(cause) = faults.unreadable {
            let finding =
                Finding::new(Code::UnreadableResponse, format!("the response could not be read: {cause}"));
            findings.insert(0, finding.advisory_if(settings.fails_open));
        }
        findings.extend(
            invalid.into_iter().map(|finding| engine.policy.apply_shadow(finding, Target::default())),
        );
        let verdict = Assessment { findings, hiding: None, ..assessment }.verdict(id, &engine.policy);
        Judged { verdict, basis, calls, engine, receipts, hiding: assessment.hiding, hold: None }
    }

    /// Stores a record after the fact. The tool has run, so if the store fails, it can only be tried again later.
    pub(super) async fn keep(&self, record: Record) {
        drop(self.gate.file_outcome(record, Urgency::Awaited).await);
    }

    /// Takes a call off the counters. If the store fails it stays on them, which errs on the safe side.
    pub(super) async fn release(&self, call: &str) {
        if self.gate.0.store.release(call).await.is_err() {
            metrics::counter!("receipts_store_errors_total").increment(1);
        }
    }
}
