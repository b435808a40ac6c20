//! Numbers, hashes and commits this process's entries, and keeps those that the store fails to take.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::Ordering,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use jiff::Timestamp;
use pollster::block_on;
use serde_json::{Map, Value, json};
use tokio::sync::oneshot;

use super::{
    chain::{Checkpoint, digest, link},
    draft::{Draft, Finished},
    history::Histories,
    job::{Job, Load, MAX_BACKLOG_BYTES, Urgency},
};
use crate::{
    engine::Engine,
    receipt::Keyring,
    redact::Redactor,
    store::{Document, Entry, Store, StoreError, StoreResult, Write, kind, random},
};

/// How long a batched entry waits for others.
const LINGER: Duration = Duration::from_millis(20);
/// Memory has no sync to share, and a long batch would keep a core from the requests.
const LINGER_IN_MEMORY: Duration = Duration::from_millis(3);
const MAX_BATCH: usize = 1024;
/// About what an entry takes in the backlog, besides its writes.
const ENTRY_BYTES: usize = 2 << 10;
/// How often the backlog's first batch may fail while the store takes others.
const MAX_STRIKES: u32 = 5;
const RETRY_TIME: Duration = Duration::from_secs(1);
/// How many earlier chains a new one names, so that removing one of them shows.
const NAMED_CHAINS: usize = 8;

/// What is committed together or not at all.
struct Unit {
    entry: Option<Finished>,
    writes: Vec<Write>,
    urgency: Urgency,
    reply: Option<oneshot::Sender<StoreResult<bool>>>,
    /// Where a commit that reported a failure would have put its entry.
    tried_at: Option<(String, i64)>,
}

impl Unit {
    fn size(&self) -> usize {
        ENTRY_BYTES + self.writes.iter().map(Write::size).sum::<usize>()
    }

    fn can_lose_a_race(&self) -> bool {
        self.writes.iter().any(Write::can_lose_a_race)
    }

    fn drop_content(&mut self) {
        let is_content = |write: &Write| {
            matches!(write, Write::Put(Document { kind: kind::CONTENT | kind::HISTORY | kind::PACKET, .. }))
        };
        self.writes.retain(|write| !is_content(write));
        if let Some(entry) = &mut self.entry
            && entry.fields.remove("content_hash").is_some()
        {
            entry.fields.insert("content_lost".to_owned(), true.into());
        }
    }
}

/// How many of the first units go into one commit. One that can lose a race goes alone, and takes no other with it.
fn batch_length(units: &VecDeque<Unit>) -> usize {
    units.iter().take(MAX_BATCH).take_while(|unit| !unit.can_lose_a_race()).count().max(1)
}

/// The end of this process's chain.
#[derive(Clone, Default)]
struct Head {
    chain: String,
    seq: i64,
    hash: String,
    policy: String,
}

impl Head {
    fn append(&mut self, entry: &mut Finished) -> Write {
        self.seq += 1;
        entry.fields.insert("chain".to_owned(), self.chain.as_str().into());
        entry.fields.insert("seq".to_owned(), self.seq.into());
        let body = serde_json::to_string(&entry.fields).unwrap_or_default();
        self.hash = link(&self.hash, &digest(&body));
        Write::Entry(Entry {
            chain: self.chain.clone(),
            seq: self.seq,
            id: entry.id.clone(),
            at: entry.at.as_microsecond(),
            hash: self.hash.clone(),
            body,
        })
    }
}

pub(crate) struct Writer {
    store: Arc<dyn Store>,
    keys: Keyring,
    redactor: Redactor,
    settings: Value,
    load: Arc<Load>,
    queue: Receiver<Job>,
    histories: Histories,
    head: Option<Head>,
    backlog: VecDeque<Unit>,
    strikes: u32,
}

impl Writer {
    pub(super) fn new(
        store: Arc<dyn Store>,
        keys: Keyring,
        redactor: Redactor,
        settings: Value,
        load: Arc<Load>,
        queue: Receiver<Job>,
    ) -> Self {
        let histories = Histories::default();
        let backlog = VecDeque::new();
        Self { store, keys, redactor, settings, load, queue, histories, head: None, backlog, strikes: 0 }
    }

    pub(super) fn run(mut self) {
        loop {
            let first = if self.backlog.is_empty() {
                self.queue.recv().map_err(RecvTimeoutError::from)
            } else {
                self.queue.recv_timeout(RETRY_TIME)
            };
            match first {
                Ok(first) => self.work(self.gather(first)),
                Err(RecvTimeoutError::Timeout) => self.work(Vec::new()),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    /// Does what its thread would do next, with at most this many jobs.
    #[cfg(test)]
    pub(crate) fn step(&mut self, jobs: usize) {
        self.work(self.queue.try_iter().take(jobs).collect());
    }

    /// The jobs that are waiting, and for as long as nobody waits for any of them, those that come soon after.
    fn gather(&self, first: Job) -> Vec<Job> {
        let deadline = Instant::now() + if self.store.is_durable() { LINGER } else { LINGER_IN_MEMORY };
        let mut is_awaited = first.reply.is_some();
        let mut jobs = vec![first];
        while jobs.len() < MAX_BATCH {
            let patience = deadline.saturating_duration_since(Instant::now());
            match self.queue.try_recv() {
                Ok(job) => {
                    is_awaited |= job.reply.is_some();
                    jobs.push(job);
                }
                // Waiting on the queue would have every request wake this thread. Only an awaited job does.
                Err(_) if !is_awaited && !patience.is_zero() => std::thread::park_timeout(patience),
                Err(_) => break,
            }
        }
        jobs
    }

    fn work(&mut self, jobs: Vec<Job>) {
        let bytes = jobs.iter().map(|job| job.bytes).sum();
        let (flushes, jobs): (Vec<_>, Vec<_>) = jobs.into_iter().partition(Job::is_flush);
        let units: VecDeque<Unit> = jobs.into_iter().filter_map(|job| self.unit(job)).collect();
        let has_units = !units.is_empty();
        let mut result = self.write(units);
        self.load.queued_bytes.fetch_sub(bytes, Ordering::Relaxed);
        if result.is_ok() {
            result = self.retry(has_units);
        }
        for reply in flushes.into_iter().filter_map(|flush| flush.reply) {
            drop(reply.send(result.clone().map(|()| true)));
        }
    }

    /// `None` for an essential job whose sender has given up, and has acted as if the store had failed.
    fn unit(&mut self, Job { draft, mut writes, urgency, reply, .. }: Job) -> Option<Unit> {
        if urgency == Urgency::Essential && reply.as_ref().is_some_and(oneshot::Sender::is_closed) {
            return None;
        }
        let entry = draft.map(|draft| {
            let (entry, documents) = draft.finish(&*self.store, &self.redactor, &mut self.histories);
            writes.extend(documents);
            entry
        });
        Some(Unit { entry, writes, urgency, reply, tried_at: None })
    }

    /// After one failure the rest is not tried, since each try can take as long as the store's deadline.
    fn write(&mut self, mut units: VecDeque<Unit>) -> StoreResult<()> {
        let mut committed = Ok(true);
        while !units.is_empty() {
            let mut batch: Vec<Unit> = units.drain(..batch_length(&units)).collect();
            if committed.is_ok() {
                committed = self.commit(&mut batch);
            }
            for mut unit in batch {
                let reply = unit.reply.take();
                if committed.is_err() && unit.urgency != Urgency::Essential {
                    self.postpone(unit);
                }
                if let Some(reply) = reply {
                    drop(reply.send(committed.clone()));
                }
            }
        }
        committed.map(drop)
    }

    /// The gate stops taking on work once the backlog is full. Where it may not, the conversations go first.
    fn postpone(&mut self, mut unit: Unit) {
        let waiting = self.load.backlog_bytes.load(Ordering::Relaxed);
        if let Some(entry) = &mut unit.entry {
            entry.new_piece = None;
        }
        if waiting + unit.size() > 2 * MAX_BACKLOG_BYTES {
            unit.drop_content();
        }
        if waiting + unit.size() > 3 * MAX_BACKLOG_BYTES {
            return self.load.lose(usize::from(unit.entry.is_some()));
        }
        self.load.backlog_bytes.fetch_add(unit.size(), Ordering::Relaxed);
        self.backlog.push_back(unit);
    }

    /// A store that keeps taking other entries, as `is_up` says that it just has, and not these, never will.
    fn retry(&mut self, is_up: bool) -> StoreResult<()> {
        while !self.backlog.is_empty() {
            let mut batch: Vec<Unit> = self.backlog.drain(..batch_length(&self.backlog)).collect();
            match self.forget_the_stored(&mut batch).and_then(|()| self.commit(&mut batch)) {
                Ok(_) => {}
                Err(_) if is_up && self.strikes >= MAX_STRIKES => self.load.lose(batch.len()),
                Err(error) => {
                    self.strikes += u32::from(is_up);
                    batch.into_iter().rev().for_each(|unit| self.backlog.push_front(unit));
                    return Err(error);
                }
            }
            self.strikes = 0;
            self.load.backlog_bytes.fetch_sub(batch.iter().map(Unit::size).sum(), Ordering::Relaxed);
        }
        Ok(())
    }

    /// A commit can take effect and still report a failure, as when its connection breaks before the answer.
    fn forget_the_stored(&self, batch: &mut Vec<Unit>) -> StoreResult<()> {
        let chains = block_on(self.store.chains())?;
        let is_stored = |unit: &mut Unit| {
            unit.tried_at
                .as_ref()
                .is_some_and(|(id, seq)| chains.iter().any(|chain| chain.id == *id && chain.length >= *seq))
        };
        let bytes = batch.extract_if(.., is_stored).map(|unit| unit.size()).sum();
        self.load.backlog_bytes.fetch_sub(bytes, Ordering::Relaxed);
        Ok(())
    }

    fn commit(&mut self, batch: &mut [Unit]) -> StoreResult<bool> {
        let committed = self.extend_chain(batch);
        self.load.is_failing.store(committed.is_err(), Ordering::Relaxed);
        match &committed {
            Ok(true) => {
                for (group, shared, start) in
                    batch.iter().filter_map(|unit| unit.entry.as_ref()?.new_piece.as_ref())
                {
                    self.histories.confirm(group, shared, start);
                }
            }
            Ok(false) => {}
            Err(error) => {
                // Nobody knows whether the commit happened, so the next one starts a new chain.
                self.head = None;
                self.histories.clear();
                metrics::counter!("receipts_store_errors_total").increment(1);
                tracing::error!(target: "tower_receipts", cause = %self.redactor.redact(&error.0), "the ledger could not be written");
            }
        }
        committed
    }

    fn extend_chain(&mut self, batch: &mut [Unit]) -> StoreResult<bool> {
        let Some(at) = batch.iter().find_map(|unit| Some(unit.entry.as_ref()?.at)) else {
            return block_on(self.store.commit(batch.iter().flat_map(|unit| unit.writes.clone()).collect()));
        };
        let mut writes = Vec::new();
        let mut head = match self.head.clone() {
            Some(head) => head,
            None => self.new_chain(at, &mut writes)?,
        };
        let lost = self.load.lost.load(Ordering::Relaxed);
        if lost > 0 {
            writes.push(head.append(&mut self.own_entry("gap", &head.chain, at, json!({ "lost": lost }))));
        }
        for unit in batch {
            writes.extend(unit.writes.iter().cloned());
            let Some(entry) = &mut unit.entry else { continue };
            if let Some(engine) = entry.engine.as_ref().filter(|engine| engine.policy.digest != head.policy) {
                head.policy.clone_from(&engine.policy.digest);
                writes.push(head.append(&mut self.own_entry(
                    "policy",
                    &head.policy,
                    entry.at,
                    policy_summary(engine),
                )));
            }
            writes.push(head.append(entry));
            unit.tried_at = Some((head.chain.clone(), head.seq));
        }
        let signed = Checkpoint::sign(&head.chain, head.seq, &head.hash, &self.keys);
        writes.extend(signed.map(|signed| Write::Checkpoint { chain: head.chain.clone(), signed }));
        let is_made = block_on(self.store.commit(writes))?;
        if is_made {
            self.load.lost.fetch_sub(lost, Ordering::Relaxed);
            self.head = Some(head);
        }
        Ok(is_made)
    }

    fn new_chain(&mut self, at: Timestamp, writes: &mut Vec<Write>) -> StoreResult<Head> {
        let suffix = hex::encode(random::<4>().map_err(StoreError::new)?);
        let mut head =
            Head { chain: format!("{:014x}{suffix}", Timestamp::now().as_microsecond()), ..Head::default() };
        let latest = block_on(self.store.chains())?.into_iter().rev().take(NAMED_CHAINS);
        let follows: Map<_, _> = latest.map(|chain| (chain.id, chain.length.into())).collect();
        let fields = json!({ "settings": self.settings, "follows": follows });
        writes.push(head.append(&mut self.own_entry("start", &head.chain, at, fields)));
        Ok(head)
    }

    fn own_entry(&mut self, kind: &'static str, id: &str, at: Timestamp, fields: Value) -> Finished {
        Draft::new(kind, id, at, fields).finish(&*self.store, &self.redactor, &mut self.histories).0
    }
}

fn policy_summary(engine: &Engine) -> Value {
    let mut summary = engine.policy.summary();
    if let Some(fields) = summary.as_object_mut() {
        fields.insert("trust_reported".to_owned(), engine.interpreter.trusts_reported.into());
    }
    summary
}
