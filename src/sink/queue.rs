//! Each sink's queue and thread.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicU64, AtomicUsize, Ordering},
        mpsc::{Receiver, SyncSender, sync_channel},
    },
    time::Duration,
};

use tokio::sync::watch;

use super::Sink;
use crate::{
    packet::{Incident, Packet},
    redact::Redactor,
    types::{ConfigError, lock},
};

const CAPACITY: usize = 256;
/// How much the conversations of the packets that are waiting may have together.
const CAPACITY_BYTES: usize = 64 << 20;
/// How long a sink gets for the packets that are waiting when its gate is dropped.
const FINISH_TIME: Duration = Duration::from_secs(2);

/// A packet that the first sink to need it builds, off the request's path.
pub(crate) struct Pending {
    incident: Incident,
    packet: OnceLock<Packet>,
    /// `Gate::flush` waits until every one of these is gone.
    _work: watch::Receiver<()>,
}

impl Pending {
    pub(crate) fn new(incident: Incident, work: watch::Receiver<()>) -> Arc<Self> {
        Arc::new(Self { incident, packet: OnceLock::new(), _work: work })
    }

    pub(crate) fn packet(&self, redactor: &Redactor) -> &Packet {
        self.packet.get_or_init(|| Packet::new(&self.incident, redactor))
    }
}

pub(crate) struct Queue {
    /// `None` once it is being dropped.
    sender: Option<SyncSender<Arc<Pending>>>,
    load: Arc<Load>,
    /// Disconnects when the sink's thread ends.
    running: Mutex<Receiver<()>>,
}

#[derive(Default)]
struct Load {
    bytes: AtomicUsize,
    lost: AtomicU64,
}

impl Queue {
    /// Starts the sink's thread, which ends once the queue is dropped and empty.
    pub(crate) fn start(mut sink: Box<dyn Sink>, redactor: Redactor) -> Result<Self, ConfigError> {
        let (sender, receiver) = sync_channel::<Arc<Pending>>(CAPACITY);
        let (is_running, running) = sync_channel(0);
        let queue = Self { sender: Some(sender), load: Arc::default(), running: Mutex::new(running) };
        let load = Arc::clone(&queue.load);
        let deliver = move || {
            for pending in receiver {
                let written = catch_unwind(AssertUnwindSafe(|| sink.write(pending.packet(&redactor))));
                if let Err(error) = written.unwrap_or_else(|_| Err("the sink panicked".into())) {
                    count_loss(&load.lost, &pending, &redactor.redact(&error.to_string()));
                }
                load.bytes.fetch_sub(pending.incident.bytes, Ordering::Relaxed);
            }
            drop(is_running);
        };
        let thread = std::thread::Builder::new().name("receipts-sink".to_owned()).spawn(deliver);
        thread
            .map_err(|error| ConfigError::new("packet sink", format!("cannot start its thread: {error}")))?;
        Ok(queue)
    }

    pub(crate) fn offer(&self, pending: &Arc<Pending>) {
        let has_room = self.load.bytes.fetch_add(pending.incident.bytes, Ordering::Relaxed) < CAPACITY_BYTES;
        if !has_room
            || self.sender.as_ref().is_none_or(|sender| sender.try_send(Arc::clone(pending)).is_err())
        {
            self.load.bytes.fetch_sub(pending.incident.bytes, Ordering::Relaxed);
            count_loss(&self.load.lost, pending, "the sink's queue is full");
        }
    }

    pub(crate) fn lost(&self) -> u64 {
        self.load.lost.load(Ordering::Relaxed)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.sender = None;
        _ = lock(&self.running).recv_timeout(FINISH_TIME);
    }
}

fn count_loss(lost: &AtomicU64, pending: &Pending, cause: &str) {
    lost.fetch_add(1, Ordering::Relaxed);
    metrics::counter!("receipts_packets_lost_total").increment(1);
    let id = &pending.incident.verdict.id;
    tracing::error!(target: "tower_receipts", id, cause, "a failure packet was lost");
}
