use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
        mpsc::{SyncSender, sync_channel},
    },
};

use tokio::sync::watch;

use super::Sink;
use crate::{
    packet::{Incident, Packet},
    redact::Redactor,
    types::ConfigError,
};

const CAPACITY: usize = 256;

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
    sender: SyncSender<Arc<Pending>>,
    lost: Arc<AtomicU64>,
}

impl Queue {
    /// Starts the sink's thread, which ends once the queue is dropped and empty.
    pub(crate) fn start(mut sink: Box<dyn Sink>, redactor: Redactor) -> Result<Self, ConfigError> {
        let (sender, receiver) = sync_channel::<Arc<Pending>>(CAPACITY);
        let lost = Arc::new(AtomicU64::new(0));
        let counter = Arc::clone(&lost);
        let deliver = move || {
            for pending in receiver {
                let write = || sink.write(pending.packet(&redactor));
                if let Err(error) =
                    catch_unwind(AssertUnwindSafe(write)).unwrap_or_else(|_| Err("the sink panicked".into()))
                {
                    count_loss(&counter, &pending, &redactor.redact(&error.to_string()));
                }
            }
        };
        let thread = std::thread::Builder::new().name("receipts-sink".to_owned());
        thread
            .spawn(deliver)
            .map_err(|error| ConfigError::new("packet sink", format!("cannot start its thread: {error}")))?;
        Ok(Self { sender, lost })
    }

    pub(crate) fn offer(&self, pending: &Arc<Pending>) {
        if self.sender.try_send(Arc::clone(pending)).is_err() {
            count_loss(&self.lost, pending, "the sink's queue is full");
        }
    }

    pub(crate) fn lost(&self) -> u64 {
        self.lost.load(Ordering::Relaxed)
    }
}

fn count_loss(lost: &AtomicU64, pending: &Pending, cause: &str) {
    lost.fetch_add(1, Ordering::Relaxed);
    metrics::counter!("receipts_packets_lost_total").increment(1);
    tracing::error!(target: "tower_receipts", id = pending.incident.verdict.id, cause, "a failure packet was lost");
}
