//! Where failure packets go. Each sink has its own thread and queue, so none can stall a request.

mod directory;
#[cfg(feature = "review")]
pub(crate) mod https;
mod queue;
#[cfg(feature = "review")]
mod webhook;

use std::error::Error;

pub use self::directory::DirectorySink;
pub(crate) use self::queue::{Pending, Queue};
#[cfg(feature = "review")]
pub use self::webhook::Webhook;
use crate::packet::Packet;

/// Receives each failure packet, already redacted.
///
/// It runs on a thread of its own and may block. A packet that it fails on, or that arrives while 256 are
/// waiting, is counted in [`Gate::lost_packets`](crate::Gate::lost_packets).
pub trait Sink: Send + 'static {
    /// Stores or sends one packet.
    fn write(&mut self, packet: &Packet) -> Result<(), Box<dyn Error + Send + Sync>>;
}

impl<F: FnMut(&Packet) + Send + 'static> Sink for F {
    fn write(&mut self, packet: &Packet) -> Result<(), Box<dyn Error + Send + Sync>> {
        self(packet);
        Ok(())
    }
}

/// Logs each packet as a `tracing` warning with the target `tower_receipts::packet`.
///
/// A packet holds the conversation, redacted only by pattern, and pruning cannot reach a log.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct TracingSink;

impl TracingSink {
    /// The sink.
    pub fn new() -> Self {
        Self
    }
}

impl Sink for TracingSink {
    fn write(&mut self, packet: &Packet) -> Result<(), Box<dyn Error + Send + Sync>> {
        tracing::warn!(target: "tower_receipts::packet", id = packet.id(), packet = %packet.as_json(), "failure packet");
        Ok(())
    }
}

/// For a gate that is given no sink: says that there is a packet, and nothing of what is in it.
pub(crate) fn announce(packet: &Packet) {
    tracing::warn!(target: "tower_receipts::packet", id = packet.id(), "failure packet");
}
